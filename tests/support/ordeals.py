"""Failures inflicted on real daemons under load. Tests run them briefly, benchmarks/resilience.py at length.

Each one ends by comparing the committed alerts and scores with those of `monitor replay`.
"""

import asyncio
import random
import signal
from contextlib import ExitStack, asynccontextmanager

from aiokafka import AIOKafkaProducer

from monitor.plant import Plant
from tests.support.daemon import Running, committed, kafka_section, replay, until, write_config

UNITS, PARTITIONS = 16, 4
SESSION_TIMEOUT = "2s"


class Trial:
    def __init__(self, broker, kafka, config, stack):
        self.broker, self.kafka, self.config = broker, kafka, config
        self.sent = []
        self.loading = True
        self._stack = stack

    def start(self):
        return self._stack.enter_context(Running(self.config))

    async def load(self):
        """About 3,000 records a second, after enough at once to reach the first faults."""
        plant, steps = Plant(UNITS), 800
        options = {"enable_idempotence": True, "linger_ms": 5, "request_timeout_ms": 300_000}
        async with AIOKafkaProducer(bootstrap_servers=self.broker.address, **options) as producer:
            while self.loading:
                messages = [(name.encode(), body) for name, body in plant.advance(steps).messages()]
                sends = [await producer.send(self.kafka["topics"][0], body, key) for key, body in messages]
                await asyncio.gather(*sends)
                self.sent += messages
                steps = 10
                await asyncio.sleep(0.04)

    async def working(self, *daemons):
        """Until each has committed records that it had not before."""
        for daemon in daemons:
            await daemon.ready()
            await daemon.consumed(daemon.metric("monitor_records_total") + 1)


@asynccontextmanager
async def trial(broker, folder):
    kafka = await kafka_section(broker, PARTITIONS, session_timeout=SESSION_TIMEOUT)
    with ExitStack() as stack:
        run = Trial(broker, kafka, write_config(folder, kafka=kafka), stack)
        loading = asyncio.create_task(run.load())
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


def _partitions(daemon):
    return daemon.get("/metrics")[1].count("\nmonitor_lag")
