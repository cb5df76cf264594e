"""The topics that the daemon needs: finding them, checking them, and creating its own."""

import asyncio
from dataclasses import dataclass, field

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from monitor.config.service import KafkaSettings
from monitor.errors import MonitorError
from monitor.service.kafka import clients

_HOUR = 3_600_000
COMPACTED = {
    "cleanup.policy": "compact",
    # A takeover reads the whole partition, and only closed segments are compacted.
    "segment.bytes": str(64 * 1024 * 1024),
    "segment.ms": str(_HOUR),
    "delete.retention.ms": str(_HOUR),
}


class MissingTopicError(errors.KafkaError):  # type: ignore[misc]
    """An input topic, which its producer may yet create."""

    def __str__(self) -> str:
        return f"the topic {self.args[0]!r} does not exist, or this user may not see it"


@dataclass(frozen=True)
class Wanted:
    name: str
    partitions: int = 1
    configs: dict[str, str] = field(default_factory=dict)


async def inspect(admin: AIOKafkaAdminClient, kafka: KafkaSettings) -> tuple[dict[str, int], list[Wanted]]:
    """Every topic's number of partitions, and the topics of our own that are still to be created."""
    found = await _partition_counts(admin)
    for topic in kafka.topics:
        if topic not in found:
            raise MissingTopicError(topic)
        if (before := found.get(kafka.state_topic(topic), found[topic])) != found[topic]:
            raise MonitorError(
                f"the topic {topic!r} has {found[topic]} partitions, but its state topic "
                f"{kafka.state_topic(topic)!r} has {before}, so streams have parted from their models. "
                "Choose a new kafka.group_id, and warm it with `monitor replay --save-state`"
            )
    wanted = [
        *(Wanted(kafka.state_topic(topic), found[topic], COMPACTED) for topic in kafka.topics),
        Wanted(kafka.own_topic("seeds"), configs=COMPACTED),
        Wanted(kafka.own_topic("commands")),
        Wanted(kafka.own_topic("audit"), configs={"retention.ms": "-1"}),
        Wanted(kafka.alerts_topic),
        Wanted(kafka.dead_letter_topic),
    ]
    if kafka.scores_topic:
        wanted.append(Wanted(kafka.scores_topic, max(found[topic] for topic in kafka.topics)))
    await _require_compaction(admin, [t.name for t in wanted if t.configs is COMPACTED and t.name in found])
    return found, [topic for topic in wanted if topic.name not in found]


async def prepare(kafka: KafkaSettings) -> dict[str, int]:
    """Create what is missing, and give every topic's number of partitions."""
    async with clients.admin(kafka) as admin:
        found, missing = await inspect(admin, kafka)
        return await create(admin, missing) if missing else found


async def create_topic(
    kafka: KafkaSettings, name: str, partitions: int = 1, *, compacted: bool = False
) -> None:
    """Unless it exists."""
    await ensure(kafka, Wanted(name, partitions, COMPACTED if compacted else {}))


async def ensure(kafka: KafkaSettings, topic: Wanted) -> None:
    async with clients.admin(kafka) as admin:
        if topic.name not in await _partition_counts(admin):
            await create(admin, [topic])


async def create(
    admin: AIOKafkaAdminClient, topics: list[Wanted], *, dry_run: bool = False
) -> dict[str, int]:
    replicas = min(3, len((await admin.describe_cluster())["brokers"]))
    requests = [NewTopic(t.name, t.partitions, replicas, topic_configs=t.configs) for t in topics]
    answers = (await admin.create_topics(requests, validate_only=dry_run)).topic_errors
    for name, code, *message in answers:
        error = errors.for_code(code)
        if error.retriable:
            raise error(name)
        if error not in (errors.NoError, errors.TopicAlreadyExistsError):
            topic = next(topic for topic in topics if topic.name == name)
            raise MonitorError(
                f"cannot create the topic {name!r} ({error.message}: {message and message[0]}). "
                f"Have it created with {topic.partitions} partitions and the settings {topic.configs}"
            )
    found = await _partition_counts(admin)
    while not dry_run and any(topic.name not in found for topic in topics):
        await asyncio.sleep(0.05)
        found = await _partition_counts(admin)
    return found


async def _partition_counts(admin: AIOKafkaAdminClient) -> dict[str, int]:
    # Asking for a topic by name could have the broker create it, with the wrong settings.
    return {t["topic"]: len(t["partitions"]) for t in await admin.describe_topics() if t["partitions"]}


async def _require_compaction(admin: AIOKafkaAdminClient, topics: list[str]) -> None:
    asked = [ConfigResource(ConfigResourceType.TOPIC, topic, {"cleanup.policy": None}) for topic in topics]
    for answer in await admin.describe_configs(asked):
        for _, _, _, topic, entries in answer.resources:  # none, if this user may not read them
            if any(policy != "compact" for _, policy, *_ in entries):
                raise MonitorError(
                    f"the topic {topic!r} would lose models to retention; set its cleanup.policy to compact"
                )
