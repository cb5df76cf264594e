"""The topics that the daemon needs: finding them, checking them, and creating its own."""

import asyncio
from collections.abc import Collection
from contextlib import closing
from dataclasses import dataclass, field

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from monitor.config.service import KafkaSettings
from monitor.errors import MonitorError
from monitor.service.kafka import access, clients, cluster
from monitor.service.kafka.cluster import Topic

REPLICAS = 3
_HOUR = 3_600_000
COMPACTED = {
    "cleanup.policy": "compact",
    # A takeover reads the whole partition, and only closed segments are compacted.
    "segment.bytes": str(64 * 1024 * 1024),
    "segment.ms": str(_HOUR),
    "delete.retention.ms": str(_HOUR),
}
_SETTINGS = ("cleanup.policy", "min.compaction.lag.ms", "max.message.bytes")


class MissingTopicError(errors.KafkaError):  # type: ignore[misc]
    """An input topic, which its producer may yet create."""

    def __str__(self) -> str:
        return f"the topic {self.args[0]!r} does not exist"


@dataclass(frozen=True)
class Wanted:
    name: str
    partitions: int = 1
    configs: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Survey:
    found: dict[str, Topic]
    settings: dict[str, dict[str, str]]  # of the topics whose settings this user may read
    missing: list[Wanted]
    outgrown: dict[str, int]  # state topics, with the partitions that their inputs have now
    notes: list[str]

    def is_compacted(self, topic: str) -> bool:
        """Whether records that a replay would need can vanish."""
        settings = self.settings.get(topic, {})
        lag = int(settings.get("min.compaction.lag.ms") or 0)
        return "compact" in settings.get("cleanup.policy", "") and lag < 24 * _HOUR


async def inspect(admin: AIOKafkaAdminClient, kafka: KafkaSettings, *, routes: bool = False) -> Survey:
    """Raises MonitorError if a grant is missing, or if a topic would lose state."""
    with closing(await clients.connect(kafka)) as broker:
        seen = await cluster.describe(broker, access.needs(kafka, routes=routes), operations=True)
        await access.prove(broker, kafka, seen.topics, routes=routes)
    found = {name: topic for name, topic in seen.topics.items() if topic.partitions}
    for topic in kafka.topics:
        if topic not in found:
            raise MissingTopicError(topic)
    states = [Wanted(kafka.state_topic(topic), found[topic].partitions, COMPACTED) for topic in kafka.topics]
    wanted = [
        *states,
        Wanted(kafka.own_topic("seeds"), configs=COMPACTED),
        Wanted(kafka.own_topic("commands")),
        Wanted(kafka.own_topic("audit"), configs={"retention.ms": "-1"}),
        Wanted(kafka.alerts_topic),
        Wanted(kafka.dead_letter_topic),
    ]
    if kafka.scores_topic:
        wanted.append(Wanted(kafka.scores_topic, max(state.partitions for state in states)))
    if routes:
        wanted.append(Wanted(kafka.own_topic("routes"), configs=COMPACTED))
    settings = await _settings(admin, found)
    for name in settings.keys() & {topic.name for topic in wanted if topic.configs is COMPACTED}:
        if settings[name].get("cleanup.policy", "compact") != "compact":
            raise MonitorError(
                f"the topic {name!r} would lose models to retention; set its cleanup.policy to compact"
            )
    missing = [topic for topic in wanted if topic.name not in found]
    outgrown = {
        t.name: t.partitions for t in states if t.name in found and found[t.name].partitions < t.partitions
    }
    survey = Survey(found, settings, missing, outgrown, [])
    if unread := sorted(found.keys() - settings.keys()):
        survey.notes.append(
            f"Kafka does not grant this user DescribeConfigs on {', '.join(map(repr, unread))}, "
            "so a cleanup.policy that loses input or models would go unnoticed"
        )
    for name in filter(survey.is_compacted, kafka.topics):
        survey.notes.append(
            f"the topic {name!r} is compacted, so Kafka may delete records that are still unread, and every "
            "commit must store whole models; set its min.compaction.lag.ms to a day or more"
        )
    enough = min(REPLICAS, len(seen.brokers))
    if thin := [t.name for t in wanted if t.name in found and min(map(len, found[t.name].replicas)) < enough]:
        survey.notes.append(
            f"fewer than {enough} replicas keep {', '.join(map(repr, thin))}; have more assigned"
        )
    return survey


async def page_trouble(admin: AIOKafkaAdminClient, kafka: KafkaSettings) -> str | None:
    """What keeps this user from the topics of the live page. The daemon finds out as it uses them."""
    needs = access.page_needs(kafka)
    with closing(await clients.connect(kafka)) as broker:
        seen = (await cluster.describe(broker, needs, operations=True)).topics
    if lacking := list(access.lacking_on_topics(seen, needs)):
        return f"Kafka does not grant this user {'; '.join(lacking)}"
    try:
        await create(admin, [Wanted(name) for name in needs if not seen[name].partitions], dry_run=True)
    except MonitorError as error:
        return str(error)
    return None


async def prepare(kafka: KafkaSettings, *, routes: bool = False) -> Survey:
    """Create what is missing. The caller must `grow` what is outgrown."""
    async with clients.admin(kafka) as admin:
        while (survey := await inspect(admin, kafka, routes=routes)).missing:
            await create(admin, survey.missing)
    return survey


async def create_topic(
    kafka: KafkaSettings, name: str, partitions: int = 1, *, compacted: bool = False
) -> None:
    """Unless it exists."""
    await ensure(kafka, Wanted(name, partitions, COMPACTED if compacted else {}))


async def ensure(kafka: KafkaSettings, topic: Wanted) -> None:
    async with clients.admin(kafka) as admin:
        if topic.name not in await _partition_counts(admin):
            await create(admin, [topic])


async def create(admin: AIOKafkaAdminClient, topics: list[Wanted], *, dry_run: bool = False) -> None:
    """With as many replicas as the cluster has brokers, up to three. One that is down counts."""
    partitions = [part for topic in await admin.describe_topics() for part in topic["partitions"]]
    least = min(REPLICAS, len({node for part in partitions for node in part["replicas"]}) or 1)
    for replicas in range(REPLICAS, least - 1, -1):
        requests = [NewTopic(t.name, t.partitions, replicas, topic_configs=t.configs) for t in topics]
        answers = (await admin.create_topics(requests, validate_only=dry_run)).topic_errors
        if all(code != errors.InvalidReplicationFactorError.errno for _, code, *_ in answers):
            break
    for name, code, *message in answers:
        error = errors.for_code(code)
        if error.retriable or error is errors.InvalidReplicationFactorError:  # until a broker is back
            raise error(f"{name}: {message and message[0]}")
        if error not in (errors.NoError, errors.TopicAlreadyExistsError):
            topic = next(topic for topic in topics if topic.name == name)
            why = "this user lacks Create on it" if error in clients.NOT_ALLOWED else message and message[0]
            raise MonitorError(
                f"cannot create the topic {name!r} ({error.message}: {why}). "
                f"Have it created with {topic.partitions} partitions and the settings {topic.configs}"
            )
    if not dry_run:
        await _wait_for(admin, dict.fromkeys((topic.name for topic in topics), 1))


async def grow(admin: AIOKafkaAdminClient, counts: dict[str, int], *, dry_run: bool = False) -> None:
    for name, count in counts.items():
        try:
            await admin.create_partitions({name: NewPartitions(count)}, validate_only=dry_run)
        except errors.InvalidPartitionsError:  # another instance came first
            pass
        except clients.NOT_ALLOWED:
            raise MonitorError(
                f"the input has gained partitions, and Kafka does not grant this user Alter on the topic "
                f"{name!r}. Grant it, or have that topic given {count} partitions"
            ) from None
    if not dry_run:
        await _wait_for(admin, counts)


async def _wait_for(admin: AIOKafkaAdminClient, counts: dict[str, int]) -> None:
    while True:
        found = await _partition_counts(admin)
        if all(found.get(name, 0) >= count for name, count in counts.items()):
            return
        await asyncio.sleep(0.05)


async def _partition_counts(admin: AIOKafkaAdminClient) -> dict[str, int]:
    # Asking for a topic by name could have the broker create it, with the wrong settings.
    return {t["topic"]: len(t["partitions"]) for t in await admin.describe_topics() if t["partitions"]}


async def _settings(admin: AIOKafkaAdminClient, topics: Collection[str]) -> dict[str, dict[str, str]]:
    asked = [ConfigResource(ConfigResourceType.TOPIC, topic, dict.fromkeys(_SETTINGS)) for topic in topics]
    settings = {}
    for answer in await admin.describe_configs(asked):
        for code, _, _, topic, entries in answer.resources:
            if (error := errors.for_code(code)).retriable:
                raise error(topic)
            if not code:
                settings[topic] = {key: value for key, value, *_ in entries}
    return settings
