"""An earlier release builds up state of every kind, and this checkout must carry on from it.

    python -m benchmarks.upgrade OLD/.venv/bin/python [stdin stdin_killed kafka_killed rolling]

Each stream is named for the state that it is in at the upgrade, and has a fresh fault near its end. The
trials on Kafka need Java and Maven.
"""

import argparse
import asyncio
import json
import logging
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from monitor.engine.fleet import prepare
from tests.support.daemon import MONITOR, Running, kafka_section, until, write_config
from tests.support.kafka import Broker
from tests.support.operators import Hook
from tests.support.plants import WARMUP, Plant

ACCEPTED, UPGRADED, REPAIRED, ROLLED_BACK, FRESH_FAULT, END = 1500, 2000, 2400, 3000, 3300, 3400  # steps
STREAMS = ("warm", "warming", "modes", "alarmed", "held", "accepted", "seeded", "assembled")
FIRST_STEP = {"warming": UPGRADED - 300, "seeded": UPGRADED}
MODEL = {"inputs": ["u0", "u1"], "outputs": ["y0", "y1", "y2"], "silence_after": "1h"}
MODELS = [
    MODEL | {"streams": "modes", "mode_field": "grade"},
    MODEL | {"streams": "assembled", "period": "100ms", "wait": "1s"},
    MODEL,
]
WAITING = 11  # rows of `assembled`, for stragglers
START = int(time.time()) - END // 10  # recent enough for routes to page


def messages(stream, first, last):
    """With the step of each."""
    plant = Plant(STREAMS.index(stream), inputs=2, outputs=3)
    rows, grades = plant.run(END), np.arange(END) // 300 % 2
    rows[:, 2:] += 30 * grades[:, None] * (stream == "modes")
    rows[UPGRADED - 200 : REPAIRED, 3] += 10 * (stream == "alarmed")
    rows[ACCEPTED - 300 :, 3] += 10 * (stream == "accepted")
    rows[FRESH_FAULT:, 2] += 15
    for step in range(first, last):
        head = {"stream": stream, "time": 1000 * START + 100 * step, "grade": "AB"[grades[step]]}
        values = list(zip(plant.tags, rows[step].tolist(), strict=True))
        for part in (values[:2], values[2:]) if stream == "assembled" else (values,):
            yield step, (stream.encode(), json.dumps(head | dict(part)).encode())


def stretch(first, last):
    found = [each for name in STREAMS for each in messages(name, max(first, FIRST_STEP.get(name, 0)), last)]
    return [message for _, message in sorted(found, key=lambda each: each[0])]


class Site:
    """The running instances, and their input."""

    def __init__(self, stack, config, broker, kafka):
        self.config, self.broker, self.kafka, self._stack = config, broker, kafka, stack
        self.daemons, self.started = [], []

    async def start(self, program):
        self.started.append(daemon := self._stack.enter_context(Running(self.config, program=program)))
        self.daemons.append(daemon)
        await until(lambda: "reading" in daemon.log or daemon.process.poll() is not None, 300, "for a start")

    def statuses(self):
        answers = [each.get("/api/v1/status")[1] for each in self.daemons if each.process.poll() is None]
        return {
            each["stream"]: each for answer in answers if answer for each in json.loads(answer)["streams"]
        }

    async def send(self, first, last):
        if self.kafka:
            await self.broker.produce(self.kafka["topics"][0], stretch(first, last))
        else:
            await asyncio.to_thread(self.daemons[0].feed, stretch(first, last))

    async def run(self, first, last):
        await self.send(first, last)
        expected = {name: last for name in STREAMS if last > FIRST_STEP.get(name, 0)}
        expected["assembled"] -= WAITING
        if "warming" in expected:
            expected["warming"] -= FIRST_STEP["warming"]
        await until(
            lambda: expected == {name: each["records"] for name, each in self.statuses().items()},
            what=f"for step {last}",
        )
        await asyncio.sleep(2)  # for the commit
        return self.statuses()

    async def call(self, program, *arguments):
        command = [*program, *arguments, "-c", self.config]
        done = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    async def command(self, program, action, stream):
        await self.call(program, "baseline", action, stream, "--url", self.daemons[0].url)

    async def alerts(self):
        if self.kafka:
            return [json.loads(each.value) for each in await self.broker.read(self.kafka["alerts_topic"])]
        return [alert for daemon in self.started for alert in daemon.alerts]


async def roll(site):
    """A new instance works beside an old one, and then leaves it snapshots that it cannot read."""
    first, second = site.daemons
    assert first.terminate() == 0
    site.daemons = [second]
    await site.start(MONITOR)
    await site.run(UPGRADED, UPGRADED + 100)
    assert all(each.metric("monitor_streams") for each in site.daemons)
    await site.send(UPGRADED + 100, UPGRADED + 200)
    assert site.daemons.pop().terminate() == 0
    assert await asyncio.to_thread(second.process.wait, 60) == 1
    assert "from a newer version" in second.log
    site.daemons = []


async def trial(name, old, folder, broker):
    kafka = broker and await kafka_section(broker, 4, session_timeout="4s")
    hook = Hook(lambda _: 503)
    sections = {
        "models": MODELS,
        "http": {"listen": "127.0.0.1:0", "token": "0123456789abcdef0123456789abcdef"},
        "routes": [{"kind": "webhook", "urls": [hook.url]}],
    }
    history = folder / "history.jsonl"
    history.write_bytes(b"\n".join(value for _, (_, value) in messages("seeded", 0, UPGRADED)))
    async with hook:
        with ExitStack() as stack:
            config = write_config(folder, **sections | ({"kafka": kafka} if kafka else {}))
            site = Site(stack, config, broker, kafka)
            await site.call(old, "replay", history, "--save-state")
            for _ in range(2 if kafka else 1):
                await site.start(old)
            await site.run(0, ACCEPTED)
            await site.command(old, "accept", "accepted")
            await site.command(old, "hold", "held")
            before = await site.run(ACCEPTED, UPGRADED)
            assert [stream for stream, each in before.items() if each["alerts"]] == ["alarmed"]
            assert hook.requests and not hook.taken
            await site.call(MONITOR, "check")

            instances, reached = len(site.daemons), UPGRADED
            if name == "rolling":
                await roll(site)
                reached += 200
            while site.daemons:
                daemon = site.daemons.pop()
                daemon.kill() if name.endswith("killed") else daemon.terminate()
            for _ in range(instances):
                await site.start(MONITOR)
            hook.answer = lambda _: 200
            after = await site.run(reached, REPAIRED - 100)
            assert after["alarmed"]["alerts"] == before["alarmed"]["alerts"]
            assert [stream for stream, each in after.items() if each["held"]] == ["held"]
            await site.run(REPAIRED - 100, ROLLED_BACK)
            await site.command(MONITOR, "rollback", "accepted")
            after = await site.run(ROLLED_BACK, END)
            alerts = await site.alerts()
            events = [(alert["id"], alert["status"]) for alert in alerts]
            await until(lambda: set(hook.events) == set(events), what="for the webhook")

    assert len(set(events)) == len(events)
    assert not [each for each in site.started if "Traceback" in each.log]
    for stream in STREAMS:
        told = [(each["status"], each["tags"][0]["name"]) for each in alerts if each["stream"] == stream]
        earlier = [("firing", "y1"), ("resolved", "y1")] * (stream in ("alarmed", "accepted"))
        assert told == earlier + [("firing", "y1")] * (stream == "accepted") + [("firing", "y0")], (
            stream,
            told,
        )
        warmups = 2 if stream == "modes" else 1
        assert after[stream]["records"] - after[stream]["scored"] == WARMUP * warmups, after[stream]
    if kafka:
        scores = [json.loads(each.value) for each in await broker.read(kafka["scores_topic"])]
        once = {(each["stream"], each["time"]) for each in scores}
        assert len(scores) == len(once) == END * len(STREAMS) - sum(FIRST_STEP.values()) - WAITING
    return f"{len(events)} alert events, each published once and delivered"


async def main(python, names):
    prepare()
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    old, folder = [python, "-I", "-m", "monitor"], tempfile.mkdtemp(prefix="upgrade-")
    print(f"logs are in {folder}, which stays if a trial fails", flush=True)
    with ExitStack() as stack:
        broker = None
        for name in names or ("stdin", "stdin_killed", "kafka_killed", "rolling"):
            if not (local := name.startswith("stdin")):
                broker = broker or stack.enter_context(Broker(tempfile.mkdtemp(dir=folder)))
            result = await trial(name, old, Path(tempfile.mkdtemp(dir=folder)), None if local else broker)
            print(f"{name}: passed: {result}", flush=True)
    shutil.rmtree(folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("python", help="of an environment that has the earlier release")
    parser.add_argument("names", nargs="*")
    asyncio.run(main(**vars(parser.parse_args())))
