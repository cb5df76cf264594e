"""`replay --save-state --replace` on a daemon that has a baseline of its own."""
# ruff: noqa: ASYNC221

import json
import subprocess

import numpy as np

from tests.support.daemon import MONITOR, Running
from tests.support.files import command, save
from tests.support.needs import free_port


def messages(start, stop, offset):
    u, noise = np.random.default_rng(start).normal(size=(2, stop - start)).tolist()
    return [
        (None, json.dumps({"time": 1.7e9 + 60 * i, "u": x, "y": 2 * x + 0.1 * e + offset}).encode())
        for i, x, e in zip(range(start, stop), u, noise, strict=True)
    ]


async def test_a_baseline_is_replaced_only_when_asked_and_can_be_rolled_back(tmp_path):
    config = save(
        tmp_path,
        f"""
        state.directory = {json.dumps(str(tmp_path / "state"))}
        http = {{ listen = "127.0.0.1:{free_port()}", token = "a-token-for-this-test" }}
        [[models]]
        inputs = ["u"]
        outputs = ["twice"]
        calculated.twice = "2 * y"
        """,
        "monitor.toml",
    )
    history = save(tmp_path, b"\n".join(line for _, line in messages(0, 700, 5)), "history.jsonl")

    def changes(records):
        with Running(config) as daemon:
            daemon.feed(records)
            assert daemon.finish() == 0
        return [alert["status"] for alert in daemon.alerts]

    assert changes(messages(1000, 1700, 0)) == []
    command("replay", "-c", config, history, "--save-state")
    assert changes(messages(1700, 1750, 5)) == ["firing"]
    command("replay", "-c", config, history, "--save-state", "--replace")
    assert changes(messages(1750, 1900, 5)) == ["resolved"]
    with Running(config) as daemon:
        daemon.feed(messages(1900, 1910, 5))
        await daemon.consumed(10)
        subprocess.run([*MONITOR, "baseline", "rollback", "default", "-c", config], check=True)
        daemon.feed(messages(1910, 2000, 0) + messages(2000, 2050, 5))
        assert daemon.finish() == 0
    assert [(alert["status"], alert["tags"][0]["name"]) for alert in daemon.alerts] == [("firing", "twice")]
    assert daemon.alerts[0]["time"] >= "2023-11-16T07:33"  # record 2000
