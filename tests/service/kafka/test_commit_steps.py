"""A failure between each pair of a commit's steps, and inside a send."""

import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import KafkaError

from tests.support.daemon import committed, kafka_section, plant_messages, replay, until, write_config

MESSAGES = plant_messages(1, 1000)
QUIET = 600  # records before the fault, so that the commit which fails holds its alerts


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    alerts, scores = replay(write_config(tmp_path_factory.mktemp("replay")), MESSAGES)
    assert alerts
    return alerts, scores


@pytest.mark.parametrize(
    ("step", "topic"),
    [
        ("begin_transaction", None),
        ("send_batch", ".alerts"),
        ("send_batch", ".state."),
        ("send_offsets_to_transaction", None),
        ("commit_transaction", None),
    ],
)
async def test_a_failure_just_after_a_step(broker, tmp_path, running, monkeypatch, expected, step, topic):
    kafka, real = await kafka_section(broker), getattr(AIOKafkaProducer, step)

    async def fail_once(*arguments, **options):
        result = await real(*arguments, **options)
        if topic and topic not in arguments[2]:
            return result
        if topic:
            await result
        monkeypatch.undo()
        raise KafkaError("injected")

    await broker.produce(kafka["topics"][0], MESSAGES[:QUIET])
    async with running(write_config(tmp_path, kafka=kafka)) as daemon:
        await until(lambda: daemon.totals.records == QUIET)
        monkeypatch.setattr(AIOKafkaProducer, step, fail_once)
        await broker.produce(kafka["topics"][0], MESSAGES[QUIET:-1])
        await until(lambda: daemon.totals.commit_failures)
        await broker.produce(kafka["topics"][0], MESSAGES[-1:])
        assert await committed(broker, kafka, len(MESSAGES)) == expected


async def test_a_send_that_the_broker_refuses_commits_nothing(broker, tmp_path, running, expected):
    kafka = await kafka_section(broker)
    await broker.create_topic(kafka["alerts_topic"], **{"max.message.bytes": "100"})
    await broker.produce(kafka["topics"][0], MESSAGES)
    async with running(write_config(tmp_path, kafka=kafka)) as daemon:
        await until(lambda: daemon.totals.commit_failures)
        assert len(await broker.read(kafka["scores_topic"])) < len(MESSAGES)

        admin = AIOKafkaAdminClient(bootstrap_servers=broker.address)
        await admin.start()
        limit = {"max.message.bytes": "1000000"}
        await admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, kafka["alerts_topic"], limit)])
        await admin.close()
        assert await committed(broker, kafka, len(MESSAGES)) == expected
