"""A gateway's per-tag messages, through the real broker and a restart, to an alert."""

import json

import numpy as np

from tests.support.daemon import Running, committed, kafka_section, replay, write_config
from tests.support.messages import T0

SCANS, FAULT = 400, 300
STILL_WAITING = 2  # rows at the end of a topic, which only replay knows to be the last
MODEL = {"inputs": ["Flow", "Valve"], "outputs": ["Temp"], "kind": "linear", "warmup": 150, "period": "10s"}


def kepware_messages():
    """Two boilers. The valve reports only on change, and B2's temperature fails."""
    random = np.random.default_rng(0)
    for scan in range(SCANS):
        for unit in ("B1", "B2"):
            flow, valve = random.normal(20, 2), scan // 25 % 2
            temp = 300 + 4 * flow + 5 * valve + random.normal() + 30 * (unit == "B2" and scan >= FAULT)
            values = {"Temp": temp, "Flow": flow} | ({} if scan % 25 else {"Valve": bool(valve)})
            for tag, value in values.items():
                good = not (tag == "Temp" and scan == 200)
                stamp = (T0 + 10 * scan) * 1000 - int(random.integers(900))
                item = {"id": f"Plant.{unit}.{tag}", "v": value if good else 0, "q": good, "t": stamp}
                message = unit.encode(), json.dumps({"values": [item]}).encode()
                yield message
                if scan == 220:
                    yield message
                if scan == 240:
                    yield unit.encode(), json.dumps({"values": [item | {"t": stamp + 86_400_000}]}).encode()


async def test_per_tag_messages_give_the_alerts_and_scores_of_replay(broker, tmp_path):
    kafka = await kafka_section(broker, partitions=2)
    gateway = {"format": "kepware", "tag_pattern": "Plant.{stream}.{tag}"}
    config = write_config(tmp_path, kafka=kafka, input=gateway, models=[MODEL])
    messages = list(kepware_messages())
    topic, half = kafka["topics"][0], len(messages) // 2 | 1

    await broker.produce(topic, messages[:half])
    with Running(config) as daemon:
        await committed(broker, kafka, 300)
        assert daemon.terminate() == 0
    await broker.produce(topic, [*messages[half:], (None, messages[-1][1])])
    with Running(config):
        alerts, scores = await committed(broker, kafka, 2 * (SCANS - STILL_WAITING))
        (dead_letter,) = await broker.wait_for(kafka["dead_letter_topic"], len)

    replayed_alerts, replayed_scores = replay(config, messages)
    assert alerts == replayed_alerts
    for unit, rows in replayed_scores.items():
        assert len(rows) == SCANS
        assert scores[unit][: SCANS - STILL_WAITING] == rows[:-STILL_WAITING]
    assert list(alerts) == ["B2"]
    assert (alerts["B2"][0]["kind"], alerts["B2"][0]["tags"][0]["name"]) == ("process", "Temp")
    assert "no_key" in str(dead_letter)
