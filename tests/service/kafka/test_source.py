# ruff: noqa: ASYNC221
import csv
import json
import subprocess
import time
from datetime import UTC, datetime

import numpy as np
import pytest
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete

from monitor import plant
from monitor.config.service import KafkaSettings
from monitor.errors import MonitorError, SnapshotError
from monitor.service.kafka import clients, member
from monitor.service.shards.roster import Roster
from monitor.service.view import Command
from tests.support.daemon import (
    Running,
    committed,
    kafka_section,
    plant_messages,
    replay,
    until,
    write_config,
)
from tests.support.kafka import PASSWORD, USERNAME, unique
from tests.support.needs import program, public_data

IN_FAULT = plant.FIRST_FAULT + plant.FAULT_LENGTH // 2


def command(stream, action):
    return Command(unique("command"), stream, action, datetime.now(UTC), "a test")


def streams(daemon):
    return {name: fleet.status(name) for fleet in daemon.fleets() for name in fleet.names()}


async def test_tennessee_eastman_fault_1(broker, tmp_path):
    promtool, messages = program("promtool"), []
    for name in ("train", "test01"):
        (path,) = public_data("tep").glob(f"{name}.csv*")
        rows = csv.DictReader(subprocess.check_output(["zcat", "-f", path], text=True).splitlines())
        for row in rows:
            record = {"time": row.pop("time"), "stream": "tep"} | {k: float(v) for k, v in row.items()}
            messages.append((b"tep", json.dumps(record).encode()))
    model = {"inputs": [f"XMV{n}" for n in range(1, 12)], "outputs": [f"XMEAS{n}" for n in range(1, 42)]}
    kafka = await kafka_section(broker, 3)
    config = write_config(tmp_path, kafka=kafka, models=[model])
    await broker.produce(kafka["topics"][0], messages)
    with Running(config) as daemon:
        await daemon.consumed(len(messages))
        alerts, scores = await committed(broker, kafka, len(messages))
        metrics = daemon.get("/metrics")[1]
        assert daemon.terminate() == 0
    fault_began = json.loads(messages[660][1])["time"]
    assert any(a["status"] == "firing" and a["time"][:19] >= fault_began[:19] for a in alerts["tep"])
    assert (alerts, scores) == replay(config, messages)
    subprocess.run([promtool, "check", "metrics"], input=metrics, text=True, check=True)


async def test_a_firing_alert_moves_and_resolves_once(broker, tmp_path, running):
    kafka, messages = await kafka_section(broker), plant_messages(1, 1100)
    config = write_config(tmp_path, kafka=kafka)
    await broker.produce(kafka["topics"][0], messages[:IN_FAULT])
    async with running(config) as first:
        await until(lambda: first.totals.records == IN_FAULT)
        (firing,) = streams(first)["column-1"].alerts
    async with running(config) as second:
        assert streams(second)["column-1"].alerts == [firing]
        await broker.produce(kafka["topics"][0], messages[IN_FAULT:])
        alerts, _ = await committed(broker, kafka, len(messages))
    assert [a["status"] for a in alerts["column-1"] if a["id"] == firing.id] == ["firing", "resolved"]


async def test_commands_reach_the_owner_from_any_instance_and_last(broker, tmp_path, running):
    kafka, messages = await kafka_section(broker, 2, session_timeout="2s"), plant_messages(2, 520)
    config = write_config(tmp_path, kafka=kafka)
    for partition in (0, 1):
        await broker.produce(kafka["topics"][0], messages[partition::2], partition)
    async with running(config) as first, running(config) as second:
        await until(lambda: len(streams(first)) == len(streams(second)) == 1)
        (theirs,) = streams(second)
        assert (await first.command(command(theirs, "hold"))).result == "done"
        assert streams(second)[theirs].held
        assert (await first.command(command(theirs, "rollback"))).result == "refused"
        assert (await first.command(command("no-such", "hold"))).result == "unknown_stream"
    async with running(config) as third:
        assert [name for name, status in streams(third).items() if status.held] == [theirs]
    audit = [json.loads(record.value) for record in await broker.read(f"{kafka['group_id']}.audit")]
    assert [(a["command"]["action"], a["result"]) for a in audit] == [
        ("hold", "done"),
        ("rollback", "refused"),
    ]


async def test_a_seed_starts_a_stream_warm_and_is_used_up(broker, tmp_path, running):
    kafka, messages = await kafka_section(broker, 2), plant_messages(1, 620)
    config = write_config(tmp_path, kafka=kafka)
    replay(config, messages[:600], "--save-state")
    await broker.produce(kafka["topics"][0], messages[600:])
    async with running(config):
        _, scores = await committed(broker, kafka, 20)
    assert {state for _, state, *_ in scores["column-1"]} == {"scored"}
    assert (await broker.read(f"{kafka['group_id']}.seeds"))[-1].value is None


async def test_a_model_larger_than_a_kafka_message_survives_a_restart(broker, tmp_path, running):
    tags = [f"t{number}" for number in range(800)]
    rows = np.random.default_rng(0).normal(size=(620, len(tags))).tolist()
    messages = [
        (b"wide", json.dumps({"time": 1.7e9 + n} | dict(zip(tags, row, strict=True))).encode())
        for n, row in enumerate(rows)
    ]
    kafka = await kafka_section(broker)
    model = {"inputs": tags[:100], "outputs": tags[100:], "kind": "linear", "warmup": 600}
    config = write_config(tmp_path, kafka=kafka, models=[model])
    await broker.produce(kafka["topics"][0], messages)
    async with running(config) as daemon:
        await until(lambda: daemon.totals.records == len(messages))
        before = daemon.fleets()[0].snapshot("wide")
    async with running(config) as daemon:
        assert daemon.fleets()[0].snapshot("wide") == before
    assert len(before) > 1024 * 1024


async def test_rejected_messages_become_dead_letters(broker, tmp_path, running):
    kafka, messages = await kafka_section(broker, 2), plant_messages(1, 4)
    (topic,) = kafka["topics"]
    async with running(write_config(tmp_path, kafka=kafka)) as daemon:
        await broker.produce(topic, [(b"k", b"{not json")], partition=0)
        for number, message in enumerate(messages):  # the stream follows there and back, and is then split
            await broker.produce(topic, [message], partition=number % 2)
            await until(lambda: daemon.totals.records == number + 2)  # noqa: B023
        garbage, split = await broker.wait_for(kafka["dead_letter_topic"], lambda found: len(found) == 2)
    assert (garbage.key, garbage.value) == (b"k", b"{not json")
    assert {"topic": topic.encode(), "partition": b"0", "offset": b"0"}.items() < dict(
        garbage.headers
    ).items()
    assert dict(split.headers)["reason"] == b"split_stream"
    assert b"as the key" in dict(split.headers)["detail"]


async def test_offsets_lost_to_retention_are_reported(broker, tmp_path, running, caplog):
    kafka, messages = await kafka_section(broker), plant_messages(1, 30)
    (topic,), config = kafka["topics"], write_config(tmp_path, kafka=kafka)
    await broker.produce(topic, messages[:10])
    async with running(config) as daemon:
        await until(lambda: daemon.totals.records == 10)
    await broker.produce(topic, messages[10:])
    async with clients.admin(KafkaSettings(**kafka)) as admin:
        await admin.delete_records({TopicPartition(topic, 0): RecordsToDelete(25)})
    async with running(config) as daemon:
        await until(lambda: daemon.totals.records == 5)
    assert daemon.totals.offsets_lost == 15
    assert "DATA LOST: Kafka deleted offsets 10 to 24" in caplog.text


async def test_a_damaged_snapshot_is_refused_and_left_alone(broker, tmp_path, running):
    kafka = await kafka_section(broker)
    config, state = write_config(tmp_path, kafka=kafka), f"{kafka['group_id']}.state.{kafka['topics'][0]}"
    await broker.produce(kafka["topics"][0], plant_messages(1, 10))
    async with running(config) as daemon:
        await until(lambda: daemon.totals.records == 10)
    good = [record for record in await broker.read(state) if record.key == b"0/column-1"][-1]
    await broker.produce(state, [(good.key, good.value[:-5] + b"wrong")])
    with pytest.raises(SnapshotError, match=r"'column-1'.*damaged"):
        async with running(config):
            pass
    assert (await broker.read(state))[-1].value.endswith(b"wrong")
    async with running(write_config(tmp_path, kafka=kafka, state={"discard_unreadable": True})) as daemon:
        assert streams(daemon) == {}


async def test_a_stream_that_stops_raises_silence(broker, tmp_path, running):
    kafka, messages = await kafka_section(broker), plant_messages(1, 21)
    async with running(
        write_config(tmp_path, kafka=kafka, models=[plant.MODEL | {"silence_after": "500ms"}])
    ):
        await broker.produce(kafka["topics"][0], messages[:20])
        await broker.wait_for(kafka["alerts_topic"], len)
        await broker.produce(kafka["topics"][0], messages[20:])
        found = await broker.wait_for(kafka["alerts_topic"], lambda found: len(found) >= 2)
    firing, resolved = (json.loads(record.value) for record in found[:2])
    assert (firing["kind"], resolved["status"], resolved["id"]) == ("silence", "resolved", firing["id"])


async def test_scram_over_tls(broker, tmp_path):
    kafka = await kafka_section(
        broker,
        bootstrap_servers=broker.secure_address,
        security_protocol="SASL_SSL",
        sasl_username=USERNAME,
        sasl_password=PASSWORD,
        ssl_cafile=str(broker.ca_file),
    )
    await broker.produce(kafka["topics"][0], plant_messages(1, 10))
    with (
        Running(write_config(tmp_path, kafka=kafka, log={"level": "debug"})) as right,
        Running(write_config(tmp_path, kafka=kafka | {"sasl_password": "not-the-one"})) as wrong,
    ):
        await right.consumed(10)
        pages = [right.get(path)[1] for path in ("/", "/metrics", "/readyz")]
        assert PASSWORD not in "".join([*pages, right.log])
        assert wrong.process.wait(60) == 1
        assert "refused the login of 'monitor'" in wrong.log
        assert "not-the-one" not in wrong.log and "Traceback" not in wrong.log
    with pytest.raises(MonitorError, match="not trusted; check ssl_cafile"):
        await clients.reach(KafkaSettings(**kafka | {"ssl_cafile": None}))


async def test_a_long_restore_is_no_stall_and_keeps_its_partition(
    broker, tmp_path, running, monkeypatch, caplog
):
    kafka, messages = await kafka_section(broker, session_timeout="2s"), plant_messages(30, 2)
    config = write_config(tmp_path, kafka=kafka, limits={"stall": "3s"})
    await broker.produce(kafka["topics"][0], messages)
    async with running(config):
        await committed(broker, kafka, len(messages))
    stalls, restore, daemons = [], Roster.restore, []

    def slowly(*arguments):
        time.sleep(0.15)
        stalls.append(daemons[0].why_unhealthy())
        return restore(*arguments)

    monkeypatch.setattr(Roster, "restore", slowly)
    monkeypatch.setattr(member, "LONGEST_ABSENCE", 3.0)
    caplog.set_level("INFO", "aiokafka")
    caplog.clear()
    async with running(config, daemons.append):
        assert stalls == [None] * 30
        assert "LeaveGroup" not in caplog.text
