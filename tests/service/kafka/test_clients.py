import asyncio

from aiokafka import TopicPartition

from monitor.config.service import KafkaSettings
from monitor.service.kafka import clients
from monitor.service.kafka.transaction import Transaction
from tests.support.kafka import unique


async def test_a_compacted_topic_is_read_after_its_transaction_markers_are_emptied(broker):
    eager = {"segment.ms": "1", "delete.retention.ms": "0", "min.cleanable.dirty.ratio": "0"}
    topic = await broker.create_topic(unique("compacted"), **eager, **{"cleanup.policy": "compact"})
    kafka, where = KafkaSettings(bootstrap_servers=broker.address, topics=[topic]), TopicPartition(topic, 0)
    async with clients.producer(kafka, topic) as killed:
        await killed.begin_transaction()
        await killed.send_and_wait(topic, b"aborted", b"key")
        async with clients.producer(kafka, topic):
            pass
    for number in range(8):
        async with clients.producer(kafka, unique("owner")) as producer:
            transaction = Transaction(producer)
            transaction.add(topic, 0, [(b"key", b"%d" % number)])
            await transaction.commit({}, "")
        await asyncio.sleep(0.15)  # for the cleaner to come by
        async with clients.consumer(kafka, fetch_max_wait_ms=20) as reader:
            reader.assign([where])
            values = [r.value async for records in clients.read_to_end(reader, where) for r in records]
        assert values[-1] == b"%d" % number
    assert len(values) < 8
