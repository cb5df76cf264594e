"""The daemon's speed on a real broker, beside its peers. Linux only; needs Java and Maven.

Settings are the defaults, so transactions are on and history is stored.
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from datetime import datetime, timedelta
from itertools import chain, islice
from pathlib import Path

import msgspec
import numpy as np
from aiokafka import AIOKafkaConsumer, TopicPartition
from scipy.signal import lfilter

from monitor import plant
from monitor.config.models import DEFAULT_WARMUP
from monitor.config.service import KafkaSettings
from monitor.config.settings import load_settings
from monitor.engine.fleet import Fleet, prepare
from monitor.formats.messages import Decoder, Line
from monitor.service.kafka import clients
from monitor.service.kafka.control import save_seeds
from monitor.service.kafka.transaction import Transaction
from tests.support.daemon import Running, kafka_section, until, write_config
from tests.support.kafka import Broker, unique

WARM = 2000  # records of each stream before any clock starts


def model(tags):
    names = [f"tag{number}" for number in range(tags)]
    return {"inputs": names[: tags // 4], "outputs": names[tags // 4 :]}


def records(tags, streams=1, first_step=0):
    """A healthy process with correlated, autocorrelated tags, as (stream number, key, JSON) without end."""
    names, keys = [f"tag{n}" for n in range(tags)], [f"unit-{n}" for n in range(streams)]
    mixing = np.random.default_rng(0).normal(size=(tags, tags)) / np.sqrt(tags) + np.eye(tags)
    random, state, step = np.random.default_rng(first_step + 1), np.zeros((1, streams, tags)), first_step
    while True:
        noise = random.normal(size=(max(1, 5000 // streams), streams, tags))
        drivers, state = lfilter([1], [1, -0.7], noise, axis=0, zi=state)
        for rows in (100 + drivers @ mixing).round(4).tolist():
            stamp, step = plant.START + timedelta(seconds=step), step + 1
            for number, (key, row) in enumerate(zip(keys, rows, strict=True)):
                record = {"stream": key, "time": stamp, "values": dict(zip(names, row, strict=True))}
                yield number, key.encode(), msgspec.json.encode(record)


async def fill(kafka, source, count, partitions=1):
    """Records in one transaction appear at once, so a reader meets them as a backlog."""
    async with clients.producer(KafkaSettings(**kafka), unique("fill")) as producer:
        transaction, spread = Transaction(producer), defaultdict(list)
        for number, key, value in islice(source, count):
            spread[number % partitions].append((key, value))
        for partition, keyed in spread.items():
            transaction.add(kafka["topics"][0], partition, keyed)
        await transaction.commit({}, "")


def cpu_seconds(daemon):
    fields = Path(f"/proc/{daemon.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def memory_mib(daemon, kind="VmHWM"):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(status.partition(f"{kind}:")[2].split()[0]) / 1024


async def caught_up(kafka):
    """Asks the broker, so that watching costs the daemons nothing."""
    settings = KafkaSettings(**kafka)
    async with clients.consumer(settings, group_id=settings.group_id) as watcher:
        await watcher.topics()
        async with clients.admin(settings) as admin:
            (topic,) = await admin.describe_topics(list(settings.topics))
        partitions = [TopicPartition(topic["topic"], each["partition"]) for each in topic["partitions"]]
        await asyncio.sleep(0.3)  # for the last transaction's markers
        for where, end in (await watcher.end_offsets(partitions)).items():
            while (await watcher.committed(where) or 0) < end:  # noqa: ASYNC110
                await asyncio.sleep(0.1)


async def rate(kafka, daemons, source, count, partitions=1):
    """Records per CPU second, over all the daemons' threads."""
    await caught_up(kafka)
    await fill(kafka, source, count, partitions)  # leaves them idle until its last moment
    before = sum(map(cpu_seconds, daemons)), sum(each.metric("monitor_records_total") for each in daemons)
    await caught_up(kafka)
    spent = sum(map(cpu_seconds, daemons)) - before[0]
    return (sum(each.metric("monitor_records_total") for each in daemons) - before[1]) / spent


async def single_stream(broker, folder, tags, count, **more):
    kafka, source = await kafka_section(broker, **{"scores_topic": None} | more), records(tags)
    await fill(kafka, source, WARM)
    with Running(write_config(folder, kafka=kafka, models=[model(tags)])) as daemon:
        await daemon.consumed(WARM)
        return kafka, await rate(kafka, [daemon], source, count)


async def throughput(broker, folder, peer_python=sys.executable, count=400_000):
    """52 tags, in records per CPU second."""
    kafka, ours = await single_stream(broker, folder, 52, count)
    _, with_scores = await single_stream(broker, folder, 52, count // 4, scores_topic=unique("scores"))

    def peer(name, python, count):
        script = Path(__file__).with_name("daemon_peers.py")
        command = [python, script, name, broker.address, kafka["topics"][0], str(WARM), str(count)]
        return float(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split()[0])

    bare, quix = peer("msgspec", sys.executable, count), peer("quix", peer_python, count // 10)
    return {
        "daemon, records per CPU second": ours,
        "daemon with a scores topic": with_scores,
        "bare aiokafka loop, decoding with msgspec": bare,
        "Quix Streams with river": quix,
        "daemon / bare loop with msgspec": ours / bare,
        "daemon / Quix Streams": ours / quix,
    }


def seed(settings, count):
    """A stream of 8 tags after so many records."""
    teacher = Fleet(settings)
    lines = [Line(value, n) for n, (_, _, value) in enumerate(islice(records(8), count))]
    teacher.process(*Decoder(settings).decode(lines).batches)
    return teacher.snapshot("unit-0")


async def fleet(broker, folder, streams=10_000, rounds=150):
    """Interleaved streams of 8 tags, started from a seed so that all are scoring; then a takeover."""
    _, single = await single_stream(broker, folder, 8, 400_000)
    kafka = await kafka_section(broker, scores_topic=None)
    config = write_config(folder, kafka=kafka, models=[model(8)])
    settings, source = load_settings(config), records(8, streams, first_step=WARM)
    await save_seeds(
        settings.kafka, dict.fromkeys(map("unit-{}".format, range(streams)), seed(settings, WARM))
    )
    await fill(kafka, source, streams)
    with Running(config) as daemon:
        await daemon.ready()
        await caught_up(kafka)
        many = await rate(kafka, [daemon], source, streams * rounds)
        memory, snapshots = memory_mib(daemon), daemon.metric("monitor_snapshots_total") - streams
    await asyncio.sleep(settings.kafka.session_timeout.total_seconds())  # for the group to miss it
    with Running(config) as heir:
        await until(lambda: heir.url)
        started, before = time.monotonic(), cpu_seconds(heir)
        while heir.get("/readyz")[0] != 200:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        takeover, effort = time.monotonic() - started, cpu_seconds(heir) - before
        assert heir.metric("monitor_streams{") == streams
        memory = max(memory, memory_mib(heir))
    return {
        "one stream, records per CPU second": single,
        f"{streams:,} streams": many,
        "many / one": many / single,
        "snapshots meanwhile": snapshots,
        "peak memory, MiB": memory,
        "takeover after kill -9, from joining to ready, s": takeover,
        "of which CPU, s": effort,
    }


async def latency(broker, folder, seconds=40, units=200, steps_a_second=50):
    """From a record's due time until its alert is read, with a scrape each second."""
    kafka, columns = await kafka_section(broker, 4, scores_topic=None), plant.Plant(units)

    def step():
        return [(n, key.encode(), value) for n, (key, value) in enumerate(columns.advance(1).messages())]

    await fill(kafka, (record for _ in range(600) for record in step()), 600 * units, 4)
    steps, delays = [step() for _ in range(seconds * steps_a_second)], []

    async def send():
        async with clients.producer(KafkaSettings(**kafka)) as producer:
            for number, due in enumerate(steps):
                await asyncio.sleep(started + number / steps_a_second - time.monotonic())
                for partition in range(4):
                    batch = producer.create_batch()
                    for _, key, value in due[partition::4]:
                        batch.append(timestamp=None, key=key, value=value)
                    await producer.send_batch(batch, kafka["topics"][0], partition=partition)

    async def receive():
        async for message in reader:
            number = (datetime.fromisoformat(json.loads(message.value)["time"]) - plant.START).total_seconds()
            if number >= 600:
                delays.append(time.monotonic() - started - (number - 600) / steps_a_second)

    async def scrape():
        while True:
            await asyncio.gather(asyncio.to_thread(daemon.get, "/metrics"), asyncio.sleep(1))

    with Running(write_config(folder, kafka=kafka)) as daemon:
        await daemon.ready()
        await caught_up(kafka)
        options = {"bootstrap_servers": broker.address, "isolation_level": "read_committed"}
        async with AIOKafkaConsumer(kafka["alerts_topic"], **options) as reader:
            started, before = time.monotonic() + 0.5, cpu_seconds(daemon)
            watchers = [asyncio.create_task(receive()), asyncio.create_task(scrape())]
            await send()
            await caught_up(kafka)
            for watcher in watchers:
                assert watcher.cancel(), watcher.exception()
        load = (cpu_seconds(daemon) - before) / seconds
    median, p99, worst = 1000 * np.percentile(delays, [50, 99, 100])
    return {
        "alerts": len(delays),
        "median, ms": median,
        "p99, ms": p99,
        "worst, ms": worst,
        "cores used": load,
    }


async def light_latency(broker, folder):
    return await latency(broker, folder, steps_a_second=5)


async def warmups(broker, folder, streams=1000):
    """How long a stream's alert waits behind the records that end other streams' warm-ups."""
    kafka = await kafka_section(broker, scores_topic=None)
    config = write_config(folder, kafka=kafka, models=[model(8)])
    settings, step = load_settings(config), DEFAULT_WARMUP - 2
    seeds = dict.fromkeys(map("unit-{}".format, range(streams)), seed(settings, step))
    await save_seeds(settings.kafka, seeds | {"faulty": seed(settings, WARM)})
    source, faulty = records(8, streams, first_step=step), []
    for _, _, value in islice(records(8, first_step=WARM), 100):
        record = json.loads(value)
        record["values"]["tag7"] += 50
        faulty.append((0, b"faulty", json.dumps(record | {"stream": "faulty"}).encode()))
    await fill(kafka, source, streams)
    with Running(config) as daemon:
        await daemon.ready()
        await caught_up(kafka)
        options = {"bootstrap_servers": broker.address, "isolation_level": "read_committed"}
        async with AIOKafkaConsumer(kafka["alerts_topic"], auto_offset_reset="earliest", **options) as reader:
            await fill(kafka, chain(islice(source, streams), faulty), streams + len(faulty))
            sent, before = time.monotonic(), cpu_seconds(daemon)
            alert = await reader.getone()
            delay, spent = time.monotonic() - sent, cpu_seconds(daemon) - before
        assert alert.key == b"faulty"
        assert daemon.metric("monitor_refits_total") >= streams
    return {
        f"behind {streams:,} warm-ups of 8 tags, s": delay,
        "CPU for each warm-up, ms": 1000 * spent / streams,
    }


async def scale_out(broker, folder, count=400_000):
    """16 streams of 52 tags on 4 partitions."""
    kafka, source = await kafka_section(broker, 4, scores_topic=None), records(52, 16)
    config = write_config(folder, kafka=kafka, models=[model(52)])
    await fill(kafka, source, 16 * WARM, 4)
    with Running(config) as first:
        await first.consumed(16 * WARM)
        one = await rate(kafka, [first], source, count, 4)
        with Running(config) as second:
            await second.ready()
            await first.ready()
            two = await rate(kafka, [first, second], source, count, 4)
    return {"one instance, records per CPU second": one, "two": two, "CPU per record, two / one": one / two}


async def stalls(broker, folder, tags=500):
    """The slowest answer from /healthz while a wide model ends its warm-up, refits and is snapshotted."""
    kafka, waits = await kafka_section(broker, scores_topic=None), []
    with Running(write_config(folder, kafka=kafka, models=[model(tags)])) as daemon:
        await daemon.ready()
        await fill(kafka, records(tags), 5000)
        working = asyncio.create_task(caught_up(kafka))
        while not working.done():
            asked = time.monotonic()
            assert daemon.get("/healthz")[0] == 200
            waits.append(time.monotonic() - asked)
            await asyncio.sleep(0.02)
        rejoins = daemon.log.count(" reading ") - 1
    return {"slowest /healthz, ms": 1000 * max(waits), "times dropped from the group": rejoins}


MEASURES = {
    each.__name__: each for each in (throughput, fleet, latency, light_latency, warmups, scale_out, stalls)
}


def measure(names=MEASURES, peer_python=sys.executable):
    """Yields each measure's name and its figures."""
    prepare()
    with tempfile.TemporaryDirectory() as folder, Broker(folder, java_options=("-Xmx1g",)) as broker:
        for name in names:
            options = {"peer_python": peer_python} if name == "throughput" else {}
            yield name, asyncio.run(MEASURES[name](broker, folder, **options))
