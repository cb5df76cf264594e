import asyncio
from datetime import UTC, datetime, timedelta
from unittest.mock import ANY

import msgspec
import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from monitor import plant
from monitor.service import launch
from monitor.service.daemon import Daemon
from tests.support.kafka import unique
from tests.support.operators import Hook, eventually, firing, resolved, running, settings


@pytest.fixture
async def kafka(broker):
    return {
        "bootstrap_servers": broker.address,
        "topics": [await broker.create_topic(unique("in"))],
        "alerts_topic": await broker.create_topic(unique("alerts"), 2),
        "group_id": unique("group"),
        "session_timeout": "3s",
    }


@pytest.fixture
def publish(broker, kafka):
    def send(*alerts):
        return broker.produce(
            kafka["alerts_topic"], [(a.stream.encode(), msgspec.json.encode(a)) for a in alerts]
        )

    return send


async def test_only_committed_alerts_are_routed(new_router, hook, broker, kafka, publish):
    async with AIOKafkaProducer(bootstrap_servers=broker.address, transactional_id=unique("t")) as producer:
        await producer.begin_transaction()
        await producer.send_and_wait(kafka["alerts_topic"], msgspec.json.encode(firing("aborted")), b"kiln")
        await producer.abort_transaction()
    await broker.produce(kafka["alerts_topic"], [(b"kiln", b"\xff not an alert"), (b"kiln", None)])
    await publish(firing())
    async with running(new_router(hook.url, kafka=kafka)):
        await eventually(lambda: hook.events)
    assert hook.events == [("a1", "firing")]


async def test_one_instance_routes_and_another_takes_over_what_is_undelivered(
    new_router, hook, kafka, publish
):
    late = Hook()
    routers = [new_router(hook.url, late.url, kafka=kafka) for _ in range(2)]
    tasks = [asyncio.create_task(router.run()) for router in routers]
    try:
        await publish(firing("over"), resolved(firing("over")), firing("open"))
        await eventually(lambda: ("open", "firing") in hook.events)
        await eventually(lambda: sum(router.outbox is not None for router in routers) == 1)
        leaving = tasks[routers[0].outbox is None]
        leaving.cancel()
        await asyncio.wait([leaving])
        async with late:
            await publish(resolved(firing("open")))
            await eventually(lambda: all(("open", "resolved") in got.events for got in (hook, late)))
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    expected = [(name, status) for name in ("over", "open") for status in ("firing", "resolved")]
    assert late.events == expected
    assert list(dict.fromkeys(hook.events)) == expected  # a handover may repeat the delivery in flight


async def test_open_alerts_are_resent_after_a_restart_though_the_topic_has_lost_them(
    new_router, hook, broker, kafka, publish
):
    await publish(firing())
    async with running(new_router(hook.url, kind="alertmanager", kafka=kafka)):
        await eventually(lambda: hook.taken)
    hook.taken.clear()
    emptied = kafka | {"alerts_topic": await broker.create_topic(unique("alerts"))}
    async with running(new_router(hook.url, kind="alertmanager", kafka=emptied)):
        [[alert], *_] = await eventually(lambda: hook.taken)
    assert alert["labels"]["alert_id"] == "a1"


async def test_a_fenced_instance_rejoins_and_loses_nothing(new_router, hook, broker, kafka, publish):
    async with running(new_router(hook.url, kafka=kafka)) as router:
        await eventually(lambda: router.outbox is not None)
        async with AIOKafkaProducer(
            bootstrap_servers=broker.address, transactional_id=f"{kafka['group_id']}.routes"
        ):
            pass
        await publish(firing())
        await eventually(lambda: hook.events == [("a1", "firing")])


async def test_old_alerts_wait_until_the_group_has_read_the_input(new_router, hook, broker, kafka, publish):
    over, still_open = firing("over", timedelta(days=2)), firing("open", timedelta(days=2))
    await broker.produce(kafka["topics"][0], [(b"kiln", b"{}")] * 50)
    await publish(over, still_open)
    async with running(new_router(hook.url, kafka=kafka)) as router:
        await eventually(lambda: router.outbox and len(router.outbox.held()) == 2)
        await asyncio.sleep(1)  # several times the wait that applies when no input is left
        await publish(resolved(over))
        async with AIOKafkaConsumer(bootstrap_servers=broker.address, group_id=kafka["group_id"]) as daemon:
            daemon.assign([partition := TopicPartition(kafka["topics"][0], 0)])
            await daemon.commit({partition: 50})
        await eventually(lambda: hook.events)
    assert hook.events == [("open", "firing")]
    assert router.skipped == 1


async def test_a_daemon_that_works_through_old_faults_pages_for_the_lasting_one_alone(hook, broker, kafka):
    readings = plant.Plant(1, start=datetime.now(UTC) - timedelta(days=3), faults=False).advance(3000)
    readings.values[1000:1100, 0, -1] += 2
    readings.values[2900:, 0, -1] += 2
    await broker.produce(kafka["topics"][0], [(name.encode(), body) for name, body in readings.messages()])
    routes = [{"kind": "webhook", "urls": [hook.url], "kinds": ["process"]}]
    daemon = Daemon(settings(models=[plant.MODEL], kafka=kafka, routes=routes))
    serving = asyncio.create_task(launch.serve(daemon))
    try:
        await eventually(lambda: hook.taken, seconds=180)
    finally:
        daemon.stopping.set()
        await serving
    published = [msgspec.json.decode(record.value) for record in await broker.read(kafka["alerts_topic"])]
    *over, lasting = [alert for alert in published if alert["kind"] == "process"]
    assert len(over) >= 2
    assert hook.taken == [lasting | {"url": ANY}]


async def test_groups_that_share_the_alerts_topic_route_only_their_own(
    new_router, hook, broker, kafka, publish
):
    await broker.produce(kafka["topics"][0], [(b"kiln", b'{"a": 1, "b": 1}')])
    model = {"inputs": ["a"], "outputs": ["b"], "silence_after": "100ms"}
    other = Daemon(settings(models=[model], kafka=kafka | {"group_id": unique("other")}))
    serving = asyncio.create_task(launch.serve(other))
    try:
        await broker.wait_for(kafka["alerts_topic"], len)
    finally:
        other.stopping.set()
        await serving
    await publish(firing())  # after the other group's, on the same partition
    async with running(new_router(hook.url, kafka=kafka)):
        await eventually(lambda: hook.events)
    assert hook.events == [("a1", "firing")]
