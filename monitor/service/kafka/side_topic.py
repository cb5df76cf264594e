"""A topic that only the pages need. Trouble with it never stops the scoring."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from monitor.config.service import KafkaSettings
from monitor.errors import MonitorError
from monitor.service.kafka import clients, cluster, topics

log = logging.getLogger(__name__)

RETRY = 2.0
_REMIND_EVERY = 300  # failures

Work = Callable[[AIOKafkaConsumer], Awaitable[None]]


class SideTopic:
    def __init__(self, kafka: KafkaSettings, name: str, configs: dict[str, int], purpose: str) -> None:
        self.where = TopicPartition(name, 0)
        self._kafka, self._purpose = kafka, purpose
        self._wanted = topics.Wanted(name, configs={key: str(value) for key, value in configs.items()})
        self._producer: AIOKafkaProducer | None = None
        self._trouble = "still connecting"
        self._failed: asyncio.Future[None] | None = None

    @asynccontextmanager
    async def running(self, work: Work) -> AsyncIterator[None]:
        """`work` is given a reader of the topic, and begun again after any failure."""
        task = asyncio.create_task(self._run(work))
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task], timeout=5)

    async def send(self, messages: list[tuple[bytes, bytes]]) -> None:
        """Keys and values. Raises MonitorError."""
        producer, failed = self._producer, self._failed
        if producer is None or failed is None:
            raise MonitorError(f"cannot use the topic {self.where.topic!r} ({self._trouble})")
        try:
            sent = [await producer.send(self.where.topic, value, key, 0) for key, value in messages]
            await asyncio.gather(*map(asyncio.shield, sent))
        except clients.RETRIABLE as error:
            if not failed.done():
                failed.set_exception(error)
            raise MonitorError(f"cannot write to {self.where.topic!r} ({clients.describe(error)})") from error

    async def _run(self, work: Work) -> None:
        failures = 0
        while True:
            try:
                async with cluster.watched(self._kafka):
                    await self._connect_and(work)
            except (MonitorError, *clients.RETRIABLE) as error:
                self._trouble = clients.describe(error)
                # An outage is the source's to report.
                if isinstance(error, (MonitorError, *clients.NOT_ALLOWED)):
                    if failures % _REMIND_EVERY == 0:
                        log.warning("%r is needed %s: %s", self.where.topic, self._purpose, self._trouble)
                    failures += 1
            except Exception:
                log.exception("%r is needed %s", self.where.topic, self._purpose)
            await asyncio.sleep(RETRY)

    async def _connect_and(self, work: Work) -> None:
        await topics.ensure(self._kafka, self._wanted)
        async with clients.producer(self._kafka) as producer, clients.consumer(self._kafka) as reader:
            reader.assign([self.where])
            reader.seek(self.where, (await reader.end_offsets([self.where]))[self.where])
            self._producer, self._failed = producer, asyncio.get_running_loop().create_future()
            ends = [asyncio.ensure_future(work(reader)), self._failed]
            try:
                done, _ = await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
                done.pop().result()
            finally:
                self._producer = None
                for end in ends:
                    end.cancel()
