from monitor import plant
from monitor.config.service import KafkaSettings
from monitor.config.settings import load_settings
from monitor.service.check import check
from monitor.service.kafka.control import save_seeds
from tests.support.daemon import kafka_section, plant_messages, write_config
from tests.support.needs import free_port


async def failures(folder, **sections):
    findings = [finding async for finding in check(load_settings(write_config(folder, **sections)))]
    return "\n".join(text for verdict, text in findings if verdict == "FAIL"), findings


async def test_it_says_which_tags_it_saw_and_missed_and_creates_nothing(broker, tmp_path):
    kafka = await kafka_section(broker, 2)
    await broker.produce(kafka["topics"][0], plant_messages(4, 20))
    failed, findings = await failures(tmp_path, kafka=kafka)
    assert not failed
    assert any("saw 9 of 9 tags" in text for _, text in findings)

    failed, findings = await failures(tmp_path, kafka=kafka, models=[plant.MODEL | {"outputs": ["purity"]}])
    assert "missed the tag 'purity'; did you mean 'purity_pct'?" in failed
    assert any(kafka["alerts_topic"] in text for _, text in findings)  # still to be created


async def test_it_refuses_a_stream_spread_over_partitions(broker, tmp_path):
    kafka, messages = await kafka_section(broker, 2), plant_messages(1, 4)
    for partition in (0, 1):
        await broker.produce(kafka["topics"][0], messages[partition::2], partition)
    assert "spread over partitions, such as 'column-1'" in (await failures(tmp_path, kafka=kafka))[0]


async def test_it_names_what_it_cannot_reach(broker, tmp_path):
    kafka = {"bootstrap_servers": broker.address, "topics": ["no-such-topic"]}
    assert "'no-such-topic' does not exist" in (await failures(tmp_path, kafka=kafka))[0]
    kafka["bootstrap_servers"] = f"127.0.0.1:{free_port()}"
    assert "cannot reach Kafka at 127.0.0.1" in (await failures(tmp_path, kafka=kafka))[0]
    (tmp_path / "state").write_text("a file")
    assert "state.directory" in (await failures(tmp_path))[0]


async def test_it_says_which_streams_will_start_warm(broker, tmp_path):
    kafka = await kafka_section(broker, 1)
    await broker.produce(kafka["topics"][0], plant_messages(2, 5))
    await save_seeds(KafkaSettings(**kafka), {"column-1": b"a model", "default": b"another"})
    _, findings = await failures(tmp_path, kafka=kafka)
    assert ("ok", "1 stream(s) will start warm: 'column-1'") in findings
    [cold] = [text for _, text in findings if "warm up first" in text]
    assert "such as 'default'" in cold and cold.endswith(": 'column-2'")
