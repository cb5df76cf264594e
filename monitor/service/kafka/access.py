"""Whether this user has each grant that the daemon needs. Finding out changes nothing."""

import asyncio
from collections.abc import Iterator, Mapping

from aiokafka import errors
from aiokafka.conn import AIOKafkaConnection
from aiokafka.protocol.transaction import AddOffsetsToTxnRequest

from monitor.config.service import KafkaSettings
from monitor.errors import MonitorError
from monitor.service.kafka.cluster import Topic

_BITS = {"Read": 1 << 3, "Write": 1 << 4}


def needs(kafka: KafkaSettings, *, routes: bool) -> dict[str, tuple[str, ...]]:
    """The operations on each topic."""
    both = [*map(kafka.state_topic, kafka.topics), kafka.own_topic("seeds"), kafka.own_topic("commands")]
    written = [kafka.own_topic("audit"), kafka.alerts_topic, kafka.dead_letter_topic, kafka.scores_topic]
    if routes:
        both += [kafka.own_topic("routes"), kafka.alerts_topic]
    return {
        **dict.fromkeys(kafka.topics, ("Read",)),
        **dict.fromkeys(filter(None, written), ("Write",)),
        **dict.fromkeys(both, ("Read", "Write")),
    }


def page_needs(kafka: KafkaSettings) -> dict[str, tuple[str, ...]]:
    """Without these, only the live page suffers."""
    return dict.fromkeys((kafka.own_topic("history"), kafka.own_topic("pages")), ("Read", "Write"))


async def prove(
    broker: AIOKafkaConnection, kafka: KafkaSettings, found: Mapping[str, Topic], *, routes: bool
) -> None:
    """Raises MonitorError, which names every grant that is missing."""
    lacking = list(lacking_on_topics(found, needs(kafka, routes=routes)))
    pairs = [
        (kafka.transactional_id(topic, partition), kafka.group_id)
        for topic in kafka.topics
        for partition in range(found[topic].partitions or 1)
    ]
    pairs.append((kafka.own_topic("seeds"), kafka.group_id))
    if routes:
        pairs.append((kafka.own_topic("routes"), kafka.own_topic("routes")))
    # A broker checks both grants before it looks at the producer, and there is no producer -1.
    asking = (broker.send(AddOffsetsToTxnRequest(owner, -1, -1, group)) for owner, group in pairs)
    refused = []
    for (owner, group), answer in zip(pairs, await asyncio.gather(*asking), strict=True):
        if answer.error_code == errors.TransactionalIdAuthorizationFailed.errno:
            refused.append(owner)
        elif answer.error_code == errors.GroupAuthorizationFailedError.errno:
            lacking.append(f"Read on the group {group!r}")
    if refused:
        lacking.append(
            f"Write on the transactional ids that start with {kafka.group_id!r}, such as {refused[0]!r}"
        )
    if lacking:
        raise MonitorError(f"Kafka does not grant this user {'; '.join(dict.fromkeys(lacking))}")


def lacking_on_topics(found: Mapping[str, Topic], needed: dict[str, tuple[str, ...]]) -> Iterator[str]:
    for name, operations in needed.items():
        if (allowed := found[name].operations) is None:
            continue
        if denied := [operation for operation in operations if not allowed & _BITS[operation]]:
            yield f"{' and '.join(denied)} on the topic {name!r}"
