import asyncio
import socket

import pytest
from aiokafka import TopicPartition

from monitor.config.service import KafkaSettings
from monitor.service.kafka import clients, cluster
from monitor.service.kafka.transaction import Transaction
from tests.support.kafka import unique
from tests.support.needs import free_port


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


async def test_a_bootstrap_server_that_hangs_is_passed_over(broker):
    with socket.create_server(("127.0.0.1", 0)) as hung:
        servers = f"127.0.0.1:{hung.getsockname()[1]},{broker.address}"
        options = await clients.reach(KafkaSettings(bootstrap_servers=servers, topics=["t"]))
    assert options["bootstrap_servers"] == broker.address


async def test_work_is_interrupted_when_the_cluster_drops_a_broker_that_hangs(broker, monkeypatch):
    real, kafka = cluster.describe, KafkaSettings(bootstrap_servers=broker.address, topics=["t"])

    async def listed_once(*arguments):
        monkeypatch.setattr(cluster, "describe", real)
        found = await real(*arguments)
        found.brokers.update({2: ("127.0.0.1", free_port()), 3: hung.getsockname()})
        return found

    monkeypatch.setattr(cluster, "describe", listed_once)
    monkeypatch.setattr(cluster, "LOOK_EVERY", 0.01)
    with (
        socket.create_server(("127.0.0.1", 0)) as hung,
        pytest.raises(cluster.ChangedError, match="broker 3"),
    ):
        async with cluster.watched(kafka):
            await asyncio.sleep(60)
