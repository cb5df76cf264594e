"""Topics that grow, are made anew, are compacted or take only small messages."""

import json
import time
from contextlib import AsyncExitStack

import pytest
from aiokafka import TopicPartition

from monitor import plant
from monitor.config.settings import load_settings
from monitor.service.check import check
from monitor.service.kafka import cluster
from monitor.service.shards import homes
from monitor.service.shards.commit import Checkpoint, unseal
from tests.support.daemon import committed, kafka_section, plant_messages, replay, until, write_config

UNITS = 8
MESSAGES = plant_messages(UNITS, 1000)
IN_FAULT = UNITS * (plant.FIRST_FAULT + plant.FAULT_LENGTH // 2)


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    alerts, scores = replay(write_config(tmp_path_factory.mktemp("replay")), MESSAGES)
    assert alerts
    return alerts, scores


async def test_streams_follow_their_keys_between_running_instances(broker, tmp_path, running, expected):
    kafka = await kafka_section(broker, 2, session_timeout="2s")
    (topic,), config = kafka["topics"], write_config(tmp_path, kafka=kafka)
    async with running(config), running(config):
        await broker.produce(topic, MESSAGES[:IN_FAULT])
        await broker.grow_topic(topic, 3)
        await broker.produce(topic, MESSAGES[IN_FAULT:])
        assert await committed(broker, kafka, len(MESSAGES)) == expected
    assert not await broker.read(kafka["dead_letter_topic"])


async def test_streams_follow_a_producer_that_learns_late_of_new_partitions(
    broker, tmp_path, running, expected
):
    kafka = await kafka_section(broker, 3)
    (topic,), config = kafka["topics"], write_config(tmp_path, kafka=kafka)
    async with running(config) as daemon:
        await broker.produce(topic, MESSAGES[:IN_FAULT], 0)  # as when the topic had no other
        await until(lambda: daemon.totals.records == IN_FAULT)
        await broker.produce(topic, MESSAGES[IN_FAULT:])
        await until(lambda: daemon.totals.records == len(MESSAGES))
    assert not daemon.totals.rejected
    assert await committed(broker, kafka, len(MESSAGES)) == expected


@pytest.mark.parametrize("is_running", [False, True])
async def test_streams_that_are_unread_when_the_topic_grows_start_at_their_first_record(
    broker, tmp_path, running, expected, monkeypatch, is_running
):
    kafka = await kafka_section(broker, 2)
    (topic,), config = kafka["topics"], write_config(tmp_path, kafka=kafka)
    monkeypatch.setattr(cluster, "LOOK_EVERY", 3600)  # it reads on before it has noticed
    async with AsyncExitStack() as stack:
        daemon = await stack.enter_async_context(running(config))
        if is_running:
            member = daemon._source._member
            member.hold(TopicPartition(topic, 0), True)
            monkeypatch.setattr(member, "hold", lambda *_: None)  # until the daemon joins anew
        else:
            await stack.aclose()
        await broker.produce(topic, [(b"junk", b"{}")] * 3000 + MESSAGES[:IN_FAULT], 0)
        await broker.grow_topic(topic, 3)
        await broker.produce(topic, MESSAGES[IN_FAULT:])
        if not is_running:
            daemon = await stack.enter_async_context(running(config))
        await until(lambda: daemon.totals.records == 3000 + len(MESSAGES))
    assert daemon.totals.rejected.total() == 3000, daemon.totals.rejected
    assert await committed(broker, kafka, len(MESSAGES)) == expected


async def test_streams_follow_after_their_backlog(broker, tmp_path, running, expected):
    kafka = await kafka_section(broker, 2)
    (topic,), config = kafka["topics"], write_config(tmp_path, kafka=kafka)
    await broker.produce(topic, MESSAGES[: IN_FAULT - 400])
    async with running(config) as daemon:
        await until(lambda: daemon.totals.records == IN_FAULT - 400)
    await broker.delete_topic(f"{kafka['group_id']}.seeds")  # version 0.1 leaves no directory
    await broker.produce(topic, MESSAGES[IN_FAULT - 400 : IN_FAULT])
    await broker.grow_topic(topic, 5)
    await broker.produce(topic, MESSAGES[IN_FAULT:])
    async with running(config):
        assert await committed(broker, kafka, len(MESSAGES)) == expected


@pytest.mark.parametrize(("before", "after", "read"), [(1, 1, 2000), (1, 1, IN_FAULT), (3, 2, IN_FAULT)])
async def test_a_topic_made_anew_is_read_from_its_start(
    broker, tmp_path, running, expected, before, after, read
):
    kafka = await kafka_section(broker, before)
    (topic,), config = kafka["topics"], write_config(tmp_path, kafka=kafka)
    await broker.produce(topic, MESSAGES[:read])
    async with running(config) as daemon:
        await until(lambda: daemon.totals.records == read)
    await broker.delete_topic(topic)
    await broker.create_topic(topic, after)
    await broker.produce(topic, MESSAGES[read:])
    async with running(config):
        assert await committed(broker, kafka, len(MESSAGES)) == expected


async def test_a_stream_under_two_keys_on_two_instances_is_modelled_once(
    broker, tmp_path, running, monkeypatch
):
    kafka, messages = await kafka_section(broker, 2, session_timeout="2s"), plant_messages(1, 50)
    (topic,), config = kafka["topics"], write_config(tmp_path, kafka=kafka)
    async with running(config) as first, running(config) as second:
        await until(lambda: len(first.fleets()) == len(second.fleets()) == 1)
        there_and_back = [(0, b"a", 0), (10, b"b", 1), (20, b"a", 0)]
        for start, key, partition in there_and_back:
            await broker.produce(
                topic, [(key, value) for _, value in messages[start : start + 10]], partition
            )
            await committed(broker, kafka, start + 10)
        monkeypatch.setattr(homes, "BARRED", 1.0)
        await broker.produce(topic, [(b"b", value) for _, value in messages[30:40]], 1)
        letters = await broker.wait_for(kafka["dead_letter_topic"], lambda found: len(found) == 10)
        assert {dict(letter.headers)["reason"] for letter in letters} == {b"split_stream"}

        monkeypatch.setattr(homes, "SETTLED", 0.0)  # the first key has long been out of use
        home = first._source._control.directory.homes["column-1"]
        await until(lambda: time.time() > home.barred_until + 0.2)
        await broker.produce(topic, [(b"b", value) for _, value in messages[40:]], 1)
        await committed(broker, kafka, 40)
        (holder,) = [fleet for each in (first, second) for fleet in each.fleets() if "column-1" in fleet]
        assert holder.status("column-1").records == 40


async def test_a_compacted_input_is_reported_and_never_needed_twice(broker, tmp_path, running, caplog):
    kafka = await kafka_section(broker)
    kafka["topics"] = [await broker.create_topic(f"{kafka['group_id']}.c", **{"cleanup.policy": "compact"})]
    (topic,), config = kafka["topics"], write_config(tmp_path, kafka=kafka)
    async with running(config) as daemon:
        for read in (80, 160):
            await broker.produce(topic, MESSAGES[read - 80 : read])
            await until(lambda read=read: daemon.totals.records == read)
        state = await broker.read(f"{kafka['group_id']}.state.{topic}")
    checkpoints = [unseal(record.value[4:], Checkpoint) for record in state if record.key == b"0/"]
    assert checkpoints[-1].position == 160
    assert all(each.replay_from == each.position for each in checkpoints)
    assert "is compacted" in caplog.text
    assert any(["is compacted" in text async for _, text in check(load_settings(config))])


async def test_small_size_limits_block_nothing(broker, tmp_path, running):
    kafka = await kafka_section(broker)
    (topic,), small = kafka["topics"], {"max.message.bytes": "4000"}
    for name in (kafka["dead_letter_topic"], kafka["scores_topic"]):
        await broker.create_topic(name, **small)
    await broker.create_topic(f"{kafka['group_id']}.state.{topic}", **small, **{"cleanup.policy": "compact"})
    await broker.produce(topic, [(b"k" * 5000, b"x" * 50_000)] * 3 + MESSAGES[:800])
    async with running(write_config(tmp_path, kafka=kafka)) as daemon:
        await committed(broker, kafka, 800)
    letters = await broker.read(kafka["dead_letter_topic"])
    assert [(dict(each.headers)["bytes"], each.value[:1000]) for each in letters] == [
        (b"50000", b"x" * 1000)
    ] * 3
    assert not daemon.totals.commit_failures


async def test_check_says_what_an_edit_will_do_and_a_typo_costs_nothing(broker, tmp_path, running, expected):
    kafka = await kafka_section(broker)
    (topic,), config = kafka["topics"], write_config(tmp_path, kafka=kafka)
    await broker.produce(topic, MESSAGES[:IN_FAULT])
    async with running(config) as daemon:
        await until(lambda: daemon.totals.records == IN_FAULT)
    for edit, words in [
        ({"kind": "linear"}, "will restart"),
        ({"streams": "colunm-*"}, "will not be watched"),
    ]:
        edited = write_config(tmp_path, kafka=kafka, models=[plant.MODEL | edit])
        findings = [finding async for finding in check(load_settings(edited))]
        assert f"{UNITS} stored stream(s) {words}" in json.dumps(findings)
    async with running(edited):
        pass
    await broker.produce(topic, MESSAGES[IN_FAULT:])
    async with running(config):
        assert await committed(broker, kafka, len(MESSAGES)) == expected
