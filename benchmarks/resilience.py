"""The delivery guarantees, tried at length on real brokers. Linux only; needs Java and Maven.

On one broker:  python -m benchmarks.resilience [kills comings_and_goings zombie broker_restarts memory]
On three:       python -m benchmarks.resilience [replicas hung_brokers mixed] [--faults 200]

`full_disk` fills the file system of `--small-disk DIRECTORY`, and is left out without one. Give it one of
its own, of 16 MB or so, such as a tmpfs.
"""
# ruff: noqa: ASYNC240

import argparse
import asyncio
import itertools
import logging
import shutil
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from benchmarks.daemon_speed import caught_up, fill, memory_mib
from monitor.config.service import KafkaSettings
from monitor.engine.fleet import prepare
from monitor.plant import Plant
from monitor.service.kafka import topics
from tests.support import ordeals
from tests.support.daemon import (
    Running,
    alerts_by_stream,
    kafka_section,
    plant_messages,
    replay,
    write_config,
)
from tests.support.kafka import Broker, Cluster

TIMES = {"kills": 50, "comings_and_goings": 10, "zombie": 5, "broker_restarts": 3}
ON_THREE = ("replicas", "hung_brokers", "mixed")


async def ordeal(broker, folder, name):
    async with ordeals.trial(broker, folder) as run:
        await getattr(ordeals, name)(run, TIMES[name])
    return f"{TIMES[name]} times; {compared(run)}"


def compared(run):
    return f"{len(run.sent):,} scores and {run.alerts:,} alerts equal those of replay"


async def replicas(cluster):
    kafka, down = KafkaSettings(**await kafka_section(cluster, 2)), cluster.nodes[0]
    down.process.terminate()
    await asyncio.to_thread(down.process.wait)
    survey = await topics.prepare(kafka)
    await asyncio.to_thread(down.start)
    await cluster.in_sync()
    assert {len(each) for topic in survey.found.values() for each in topic.replicas} == {3}
    return f"{len(survey.found) - 1} topics made while a broker was down have three replicas"


async def hung_brokers(cluster, folder):
    async with ordeals.trial(cluster, folder, steps=1, session_timeout=None) as run:
        seconds = await ordeals.hung_brokers(run, 3)
    assert max(seconds) < 30, seconds
    return f"scoring again after {', '.join(f'{each:.0f}' for each in seconds)} s; {compared(run)}"


async def mixed(cluster, folder, faults):
    async with ordeals.trial(cluster, folder, steps=2, session_timeout="4s") as run:
        done = await ordeals.mixed(run, faults)
    assert not await cluster.read(run.kafka["dead_letter_topic"])
    return f"{dict(done)}; {compared(run)}"


async def memory(broker, folder, millions=10):
    kafka, sizes = await kafka_section(broker, 4, scores_topic=None), []
    messages = enumerate(Plant(100).messages())
    source = ((number, key.encode(), value) for number, (key, value) in messages)
    with Running(write_config(folder, kafka=kafka)) as daemon:
        for _ in range(millions):
            await fill(kafka, source, 1_000_000, 4)
            await caught_up(kafka)
            sizes.append(round(memory_mib(daemon, "VmRSS")))
        assert daemon.metric("monitor_records_total") == millions * 1_000_000
    assert sizes[-1] <= 1.1 * max(sizes[:3]), sizes
    return f"resident MiB after each million records: {sizes}"


async def full_disk(folder, disk):
    messages = plant_messages(4, 5000)
    assert shutil.disk_usage(disk).total < 1 << 30, "--small-disk must be a small file system of its own"
    with tempfile.TemporaryDirectory(dir=disk) as small:
        config, ballast = write_config(folder, state={"directory": f"{small}/state"}), Path(small, "ballast")
        expected, _ = replay(config, messages)

        async def run(first, last, *, freed):
            with Running(config) as daemon:
                await daemon.ready()
                with suppress(OSError):
                    ballast.write_bytes(bytes(shutil.disk_usage(disk).total))
                daemon.feed(messages[first:last])
                await daemon.consumed(last - first)
                assert "No space left" in daemon.get("/readyz")[1]
                if freed:
                    ballast.unlink()
                    await daemon.ready()
                else:
                    assert daemon.finish() == 1
                    ballast.unlink()
            return daemon.alerts

        saved = await run(0, 8000, freed=True)
        unsaved = await run(8000, len(messages), freed=False)
        with Running(config) as again:
            again.feed(messages[8000:])
            assert again.finish() == 0
    assert alerts_by_stream(saved + unsaved) == alerts_by_stream(saved + again.alerts) == expected
    return "alerts went on; saving resumed once there was room; the earlier state outlived a failed save"


async def main(names, small_disk, faults):
    prepare()
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # its retries, while a broker is down
    names = names or [*TIMES, "memory", *(["full_disk"] if small_disk else []), *ON_THREE]
    folder = tempfile.mkdtemp(prefix="resilience-")
    print(f"logs are in {folder}, which stays if a trial fails", flush=True)
    for kind, chosen in itertools.groupby(names, lambda name: Cluster if name in ON_THREE else Broker):
        with kind(tempfile.mkdtemp(dir=folder)) as kafka:
            others = {
                "memory": partial(memory, kafka, folder),
                "full_disk": partial(full_disk, folder, small_disk),
                "replicas": partial(replicas, kafka),
                "hung_brokers": partial(hung_brokers, kafka, folder),
                "mixed": partial(mixed, kafka, folder, faults),
            }
            for name in chosen:
                started = time.monotonic()
                result = await (ordeal(kafka, folder, name) if name in TIMES else others[name]())
                print(f"{name}: passed in {time.monotonic() - started:.0f} s: {result}", flush=True)
    shutil.rmtree(folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--small-disk", type=Path)
    parser.add_argument("--faults", type=int, default=200)
    asyncio.run(main(**vars(parser.parse_args())))
