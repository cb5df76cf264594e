"""Reading the state topics."""

import time
from collections.abc import Callable

from aiokafka import TopicPartition

from monitor.config.service import KafkaSettings
from monitor.service.kafka import clients
from monitor.service.kafka.chunks import Chunks
from monitor.service.kafka.control import Control
from monitor.service.kafka.topics import Survey
from monitor.service.kafka.transaction import Transaction
from monitor.service.shards.commit import seal
from monitor.service.shards.homes import HOME, Home, Partitioning
from monitor.service.shards.shelf import is_earlier

CHECKPOINT = ""  # no stream has this name


async def read_state(
    kafka: KafkaSettings,
    where: TopicPartition,
    beat: Callable[[], None] = lambda: None,
    *,
    open_transactions: bool = True,
) -> Chunks:
    chunks = Chunks()
    async with clients.consumer(kafka, fetch_max_wait_ms=50) as reader:
        reader.assign([where])
        async for records in clients.read_to_end(reader, where, open_transactions=open_transactions):
            chunks.read(records)
            beat()
    return chunks


async def complete_directory(
    kafka: KafkaSettings, survey: Survey, control: Control, beat: Callable[[], None]
) -> None:
    """Before streams move to new partitions, enter those that a version without a directory has stored."""
    seeds = kafka.own_topic("seeds")
    async with clients.producer(kafka, seeds) as producer:  # which fences another instance doing the same
        await control.settle()
        transaction = Transaction(producer)
        for topic in kafka.topics:
            if (state := kafka.state_topic(topic)) not in survey.outgrown:
                continue
            layout = Partitioning(survey.found[topic].id, survey.found[state].partitions)
            for number in range(layout.partitions):
                chunks = await read_state(kafka, TopicPartition(state, number), beat, open_transactions=False)
                for stream in chunks.values.keys() - control.directory.homes.keys() - {CHECKPOINT}:
                    if not is_earlier(stream):
                        home = seal(Home((topic, number), layout, time.time()))
                        transaction.add(seeds, 0, control.seeds.write(HOME + stream, home))
        await transaction.commit({}, kafka.group_id)
