"""Before streams move to an input's new partitions, each needs an entry in the directory to move from."""

import time
from collections.abc import AsyncIterator
from contextlib import suppress

from aiokafka import ConsumerRecord, TopicPartition

from monitor.config.service import KafkaSettings
from monitor.errors import SnapshotError
from monitor.formats.messages import Decoder
from monitor.service.daemon import Daemon
from monitor.service.kafka import clients
from monitor.service.kafka.control import Control
from monitor.service.kafka.registry import Registry
from monitor.service.kafka.state import CHECKPOINT, read_state
from monitor.service.kafka.topics import Survey
from monitor.service.kafka.transaction import Transaction
from monitor.service.shards.commit import Checkpoint, seal, unseal
from monitor.service.shards.homes import HOME, Home, Partitioning
from monitor.service.shards.shelf import is_earlier


async def complete_directory(
    kafka: KafkaSettings, survey: Survey, control: Control, daemon: Daemon, registry: Registry | None
) -> None:
    homes = {}
    for topic in kafka.topics:
        if (state := kafka.state_topic(topic)) in survey.outgrown:
            layout = Partitioning(survey.found[topic].id, survey.found[state].partitions)
            for stream, number in (await _first_partitions(kafka, topic, survey, daemon, registry)).items():
                homes[stream] = Home((topic, number), layout, time.time())
    seeds = kafka.own_topic("seeds")
    async with clients.producer(kafka, seeds) as producer:  # which fences another instance doing the same
        await control.settle()
        transaction = Transaction(producer)
        for stream in homes.keys() - control.directory.homes.keys():
            transaction.add(seeds, 0, control.seeds.write(HOME + stream, seal(homes[stream])))
        await transaction.commit({}, kafka.group_id)


async def _first_partitions(
    kafka: KafkaSettings, topic: str, survey: Survey, daemon: Daemon, registry: Registry | None
) -> dict[str, int]:
    """Where each stream is stored, or else has its earliest unread record. Version 0.1 entered neither."""
    state, stored, starts = kafka.state_topic(topic), dict[str, int](), dict[int, int]()
    for number in range(survey.found[state].partitions):
        chunks = await read_state(kafka, TopicPartition(state, number), daemon.beat, open_transactions=False)
        with suppress(SnapshotError):  # there is none, or the partition's owner will report it
            checkpoint = unseal(chunks.values.pop(CHECKPOINT, b""), Checkpoint)
            starts[number] = checkpoint.position if checkpoint.topic_id in ("", survey.found[topic].id) else 0
        stored |= {stream: number for stream in chunks.values if not is_earlier(stream)}

    decoder = Decoder(daemon.settings, registry.schemas if registry else None)
    earliest: dict[str, tuple[int, int]] = {}  # the time and partition of a stream's first record
    for number in range(survey.found[topic].partitions):
        async for records in _backlog(kafka, TopicPartition(topic, number), starts.get(number, 0)):
            if registry and (lacking := registry.lacks(records)):
                await registry.learn(lacking)
            for batch in (await daemon.work(decoder.decode, records)).batches:
                firsts = dict(zip(reversed(batch.streams), batch.times[::-1].tolist(), strict=True))
                for stream, first in firsts.items():
                    if stream in earliest or len(earliest) < daemon.settings.limits.streams:
                        earliest[stream] = min((first, number), earliest.get(stream, (first, number)))
            daemon.beat()
    return {stream: number for stream, (_, number) in earliest.items()} | stored


async def _backlog(
    kafka: KafkaSettings, where: TopicPartition, start: int
) -> AsyncIterator[list[ConsumerRecord]]:
    async with clients.consumer(kafka, fetch_max_wait_ms=50) as reader:
        reader.assign([where])
        reader.seek(where, max(start, (await reader.beginning_offsets([where]))[where]))
        async for records in clients.read_to_end(reader, where, open_transactions=False):
            yield records
