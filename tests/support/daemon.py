"""`monitor run` as a process, and `monitor replay` as the yardstick for what it commits."""

import asyncio
import csv
import json
import re
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections import defaultdict
from pathlib import Path

from monitor import plant
from tests.support.forks import Forked
from tests.support.kafka import unique

MONITOR = [sys.executable, "-m", "monitor"]
FORKING = False  # the tests turn it on; benchmarks measure real starts
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def write_config(folder, **sections):
    """Each section is a dict, or a list of them. The plant's model and a free port are the defaults."""
    sections = {"models": [plant.MODEL], "http": {"listen": "127.0.0.1:0"}} | sections
    sections["state"] = {"directory": str(Path(folder) / "state")} | sections.get("state", {})
    lines = []
    for name, tables in sections.items():
        for table in tables if isinstance(tables, list) else [tables]:
            lines.append(f"[[{name}]]" if isinstance(tables, list) else f"[{name}]")
            lines += [f"{key} = {_toml(value)}" for key, value in table.items() if value is not None]
    path = Path(folder) / f"{unique('config')}.toml"
    path.write_text("\n".join(lines) + "\n")
    return path


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(each)}" for key, each in value.items()) + "}"
    return json.dumps(value)


async def kafka_section(broker, partitions=1, **more):
    """A new input topic, and names for everything else that nobody shares."""
    name = unique("t")
    return {
        "bootstrap_servers": broker.address,
        "topics": [await broker.create_topic(f"{name}.in", partitions)],
        "group_id": name,
        "alerts_topic": f"{name}.alerts",
        "scores_topic": f"{name}.scores",
        "dead_letter_topic": f"{name}.dead",
    } | more


def plant_messages(units, steps, seed=0):
    """(key, value) pairs, ready for `Broker.produce`."""
    return [(name.encode(), body) for name, body in plant.Plant(units, seed=seed).advance(steps).messages()]


async def until(condition, seconds=90, what=""):
    started = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - started
        assert waited < seconds, f"gave up waiting {what}"
        await asyncio.sleep(min(0.02 + waited / 10, 0.2))  # a look at /metrics is not free
    return result


class Running:
    """`with Running(config) as daemon:` kills the process at the end, if it is still there."""

    def __init__(self, config, arguments=None, program=None, **options):
        arguments = arguments or ("run", "-c", config)
        self._log, self._out = (Path(config).with_name(unique(kind)) for kind in ("log", "out"))
        with self._log.open("wb") as log, self._out.open("wb") as out:
            options = {"stdout": out, "stderr": log} | options
            if FORKING and not program and options.keys() == {"stdout", "stderr"}:
                self.process = Forked(arguments, **options)
            else:
                command = [*(program or MONITOR), *arguments]
                self.process = subprocess.Popen(command, **{"stdin": subprocess.PIPE} | options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        with self.process:
            pass

    @property
    def log(self):
        return self._log.read_text()

    @property
    def alerts(self):
        return [json.loads(line) for line in self._out.read_text().splitlines()]

    @property
    def url(self):
        found = re.search(r"listening on (http://[\d.:]+)", self.log)
        return found and found[1]

    def get(self, path):
        """The status and the text; (None, "") while nothing listens."""
        assert self.process.poll() is None, self.log
        try:
            with _DIRECT.open(self.url + path, timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except TypeError, OSError:
            return None, ""

    def metric(self, name):
        """The sum of the series that start so."""
        series = re.findall(rf"^{re.escape(name)}\S*(?: .*)? (\S+)$", self.get("/metrics")[1], re.MULTILINE)
        return sum(map(float, series))

    async def ready(self):
        await until(lambda: self.get("/readyz")[0] == 200, 180, "for /readyz")
        return self

    async def consumed(self, records):
        await until(lambda: self.metric("monitor_records_total") >= records, 180, f"for {records} records")

    def feed(self, messages):
        self.process.stdin.write(b"".join(value + b"\n" for _, value in messages))
        self.process.stdin.flush()

    def finish(self):
        """End the input, and give the exit code."""
        self.process.stdin.close()
        return self.process.wait(180)

    def terminate(self):
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()


def replay(config, messages, *arguments):
    """The alerts and the scores of an uninterrupted run, by stream."""
    data, alerts, scores = (config.with_name(unique("replay") + end) for end in (".jsonl", ".out", ".csv"))
    data.write_bytes(b"".join(value + b"\n" for _, value in messages))
    command = ["replay", "-c", config, data, "--alerts", alerts, "--scores", scores, *arguments]
    with Running(config, command) as job:
        assert job.process.wait() == 0, job.log
    with scores.open(newline="") as file:
        rows = scores_by_stream(csv.DictReader(file))
    return alerts_by_stream(map(json.loads, alerts.read_text().splitlines())), rows


def alerts_by_stream(alerts):
    """Without `silence`, which follows the wall clock."""
    grouped = defaultdict(list)
    for alert in alerts:
        if alert["kind"] != "silence":
            grouped[alert["stream"]].append(alert)
    return dict(grouped)


def scores_by_stream(rows):
    grouped = defaultdict(list)
    for row in rows:
        score = None if row["score"] in (None, "") else float(row["score"])
        facts = (row["time"], row["state"], score, int(row["outlier"]), int(row["alarm"]))
        grouped[row["stream"]].append(facts)
    return dict(grouped)


async def committed(broker, kafka, records, seconds=90):
    """What `replay` gives, but from the topics, once they hold the scores of so many records."""
    scores = await broker.wait_for(kafka["scores_topic"], lambda found: len(found) >= records, seconds)
    alerts = await broker.read(kafka["alerts_topic"])
    return (
        alerts_by_stream(json.loads(alert.value) for alert in alerts),
        scores_by_stream(json.loads(score.value) for score in scores),
    )
