"""The delivery guarantees, tried at length on a real broker. Linux only; needs Java and Maven.

    python -m benchmarks.resilience [kills comings_and_goings zombie broker_restarts memory full_disk]

`full_disk` fills the file system of `--small-disk DIRECTORY`, and is left out without one. Give it one of
its own, of 16 MB or so, such as a tmpfs.
"""
# ruff: noqa: ASYNC240

import argparse
import asyncio
import logging
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.daemon_speed import caught_up, fill, memory_mib
from monitor.engine.fleet import prepare
from monitor.plant import Plant
from tests.support import ordeals
from tests.support.daemon import (
    Running,
    alerts_by_stream,
    kafka_section,
    plant_messages,
    replay,
    write_config,
)
from tests.support.kafka import Broker

TIMES = {"kills": 50, "comings_and_goings": 10, "zombie": 5, "broker_restarts": 3}


async def ordeal(broker, folder, name):
    async with ordeals.trial(broker, folder) as run:
        await getattr(ordeals, name)(run, TIMES[name])
    return f"{TIMES[name]} times; {len(run.sent):,} scores and {run.alerts:,} alerts equal those of replay"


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


async def main(names, small_disk):
    prepare()
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # the load's retries, while the broker is down
    with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker:
        for name in names or [*TIMES, "memory", *(["full_disk"] if small_disk else [])]:
            started = time.monotonic()
            if name in TIMES:
                result = await ordeal(broker, folder, name)
            else:
                result = await (memory(broker, folder) if name == "memory" else full_disk(folder, small_disk))
            print(f"{name}: passed in {time.monotonic() - started:.0f} s: {result}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--small-disk", type=Path)
    asyncio.run(main(**vars(parser.parse_args())))
