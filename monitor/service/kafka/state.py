"""Reading the state topics."""

from collections.abc import Callable

from aiokafka import TopicPartition

from monitor.config.service import KafkaSettings
from monitor.service.kafka import clients
from monitor.service.kafka.chunks import Chunks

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
