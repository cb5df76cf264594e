"""Failures inflicted on real daemons under load. Tests run them briefly, benchmarks/resilience.py at length.

Each one ends by comparing the committed alerts and scores with those of `monitor replay`.
"""

import asyncio
import itertools
import random
import signal
import time
from collections import Counter
from contextlib import ExitStack, asynccontextmanager

from confluent_kafka import Producer

from monitor.plant import MODEL, Plant
from tests.support.daemon import Running, committed, kafka_section, replay, until, write_config

UNITS, PARTITIONS = 16, 4
SESSION_TIMEOUT = "2s"


class Trial:
    def __init__(self, broker, kafka, config, stack):
        self.broker, self.kafka, self.config = broker, kafka, config
        self.sent = []
        self.loading, self.pause = True, 0.04
        self._stack = stack

    def start(self):
        return self._stack.enter_context(Running(self.config))

    async def load(self, steps):
        """So many steps 25 times a second, after enough at once to reach the first faults."""
        plant, failures = Plant(UNITS), []
        producer = Producer(
            {
                "bootstrap.servers": self.broker.address,
                "enable.idempotence": True,
                "socket.timeout.ms": 3000,
                "socket.connection.setup.timeout.ms": 3000,
                "topic.metadata.refresh.interval.ms": 2000,
                "message.timeout.ms": 900_000,
                "log_level": 0,
                "on_delivery": lambda error, _: error and failures.append(error),
            }
        )
        for count in itertools.chain([800], itertools.repeat(steps)):
            if not self.loading:
                return
            messages = [(name.encode(), body) for name, body in plant.advance(count).messages()]
            for key, body in messages:
                producer.produce(self.kafka["topics"][0], body, key)
            assert not await asyncio.to_thread(producer.flush, 900)
            assert not failures
            self.sent += messages
            await asyncio.sleep(self.pause)

    async def working(self, *daemons):
        """Until each has committed records that it had not before."""
        for daemon in daemons:
            await daemon.ready()
            await daemon.consumed(daemon.metric("monitor_records_total") + 1)


@asynccontextmanager
async def trial(broker, folder, steps=10, session_timeout=SESSION_TIMEOUT):
    kafka = await kafka_section(broker, PARTITIONS, session_timeout=session_timeout)
    with ExitStack() as stack:
        run = Trial(broker, kafka, write_config(folder, kafka=kafka), stack)
        loading = asyncio.create_task(run.load(steps))
        try:
            yield run
        finally:
            run.loading = False
            await asyncio.wait_for(loading, 120)
        alerts, scores = await committed(broker, kafka, len(run.sent), seconds=300)
    expected_alerts, expected_scores = replay(run.config, run.sent)
    run.alerts = sum(map(len, alerts.values()))
    assert run.alerts > 0
    assert alerts == expected_alerts
    assert scores.keys() == expected_scores.keys()
    assert [stream for stream in scores if scores[stream] != expected_scores[stream]] == []


async def kills(run, times):
    """kill -9 one of two working instances at a random moment; every fifth time, both, wherever they are."""
    chance = random.Random(0)
    pair, killed = [run.start(), run.start()], 0
    while killed < times:
        victim = chance.randrange(2)
        await run.working(pair[victim])
        await asyncio.sleep(chance.uniform(0, 0.5))
        for index in (0, 1) if killed % 5 == 3 else (victim,):
            pair[index].kill()
            pair[index], killed = run.start(), killed + 1


async def comings_and_goings(run, times):
    first = run.start()
    for _ in range(times):
        await run.working(first)
        second = run.start()
        await run.working(second)
        assert first.terminate() == 0
        first = second


async def zombie(run, times):
    pair = [run.start(), run.start()]
    for _ in range(times):
        sleeper, other = pair
        await run.working(sleeper, other, sleeper)
        sleeper.process.send_signal(signal.SIGSTOP)
        await until(lambda other=other: _partitions(other) == PARTITIONS, what="for the takeover")
        await run.working(other)
        sleeper.process.send_signal(signal.SIGCONT)
        await until(lambda other=other: 0 < _partitions(other) < PARTITIONS, what="for the zombie to rejoin")
        pair.reverse()


async def broker_restarts(run, times):
    daemon = run.start()
    for _ in range(times):
        await run.working(daemon)
        run.broker.kill()
        try:
            await until(lambda: daemon.get("/readyz")[0] == 503, what="for /readyz to show the outage")
            await until(lambda: daemon.metric("monitor_source_up") == 0)
            assert daemon.get("/healthz")[0] == 200
        finally:
            await asyncio.to_thread(run.broker.start)
    await run.working(daemon)


async def hung_brokers(run, times):
    """On a cluster. Gives the seconds from each freeze until both instances were committing again."""
    pair, seconds = [run.start(), run.start()], []
    for node in itertools.islice(itertools.cycle(run.broker.nodes), times):
        await run.working(*pair, *pair)
        seconds.append(await _freeze_broker(run, node, pair))
    return seconds


async def mixed(run, times):
    """On a cluster: faults of every kind in random order, with two or three instances. Counts them."""
    chance, done, partitions = random.Random(0), Counter(), PARTITIONS
    daemons, run.pause = [run.start(), run.start()], 0.25

    async def replace(index):
        assert daemons[index].terminate() == 0
        daemons[index] = run.start()
        await run.working(daemons[index])

    async def restart(node, how):
        node.process.send_signal(how)
        await asyncio.to_thread(node.process.wait)
        await asyncio.to_thread(node.start)
        await run.broker.in_sync()

    while done.total() < times:
        await run.working(*daemons)
        await asyncio.sleep(chance.uniform(0, 0.5))
        index, node = chance.randrange(len(daemons)), chance.choice(run.broker.nodes)
        (fault,) = chance.choices(list(_MIX), list(_MIX.values()))
        print(f"{time.strftime('%X')} {done.total() + 1}: {fault}", flush=True)
        match fault:
            case "instance killed":
                daemons[index].kill()
                daemons[index] = run.start()
            case "instance frozen":
                daemons[index].process.send_signal(signal.SIGSTOP)
                await asyncio.sleep(chance.uniform(1, 8))
                daemons[index].process.send_signal(signal.SIGCONT)
            case "instance joins or leaves":
                if len(daemons) == 3:
                    assert daemons.pop(index).terminate() == 0
                else:
                    daemons.append(run.start())
            case "rolling config change":
                spare = {"streams": f"spare-{done.total()}", "inputs": ["a"], "outputs": ["b"]}
                models = [MODEL | {"silence_after": f"{chance.randint(5, 60)}m"}]
                models.insert(chance.randrange(2), spare)
                run.config = write_config(run.config.parent, kafka=run.kafka, models=models)
                for each in range(len(daemons)):
                    await replace(each)
            case "broker killed":
                await restart(node, signal.SIGKILL)
            case "broker frozen":
                await _freeze_broker(run, node, daemons)
            case "rolling restart of brokers":
                for each in run.broker.nodes:
                    await restart(each, signal.SIGTERM)
            case "partition added":
                await run.broker.grow_topic(run.kafka["topics"][0], partitions := partitions + 1)
        done[fault] += 1
    await run.working(*daemons)
    return done


_MIX = {
    "instance killed": 25,
    "instance frozen": 20,
    "instance joins or leaves": 20,
    "rolling config change": 8,
    "broker killed": 12,
    "broker frozen": 10,
    "rolling restart of brokers": 3,
    "partition added": 2,
}


async def _freeze_broker(run, node, daemons):
    started = time.monotonic()
    node.process.send_signal(signal.SIGSTOP)
    try:
        sent = len(run.sent)
        await until(lambda: len(run.sent) > sent + 2 * UNITS, 180, "for the load to get past the broker")
        await run.working(*daemons)
        seconds = time.monotonic() - started
    finally:
        node.process.send_signal(signal.SIGCONT)
    await run.broker.in_sync()
    return seconds


def _partitions(daemon):
    return daemon.get("/metrics")[1].count("\nmonitor_lag")
