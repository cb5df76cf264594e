"""This instance's membership of the consumer group, and its reading of the input."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, ConsumerRecord, TopicPartition

from monitor.config.service import KafkaSettings
from monitor.service.kafka import clients

IDLE_TURN = 0.1
FRESH = 1.0  # seconds for which a partition's last answer shows that it has nothing more
LONGEST_ABSENCE = 300.0  # seconds without a fetch, after which the client leaves the group


class Fetched(NamedTuple):
    records: Sequence[ConsumerRecord]
    position: int
    lag: int | None
    listening: bool


@asynccontextmanager
async def join(kafka: KafkaSettings) -> AsyncIterator[Member]:
    session = kafka.session_timeout.total_seconds()
    async with clients.consumer(
        kafka,
        group_id=kafka.group_id,
        auto_offset_reset="none",
        session_timeout_ms=int(1000 * session),
        heartbeat_interval_ms=int(1000 * min(1.0, session / 4)),
        request_timeout_ms=int(1000 * (session + clients.DEADLINE)),
        max_poll_interval_ms=int(1000 * LONGEST_ABSENCE),
        metadata_max_age_ms=30_000,
    ) as consumer:
        member = Member(consumer, patience=clients.DEADLINE + 2 * session)
        consumer.subscribe(kafka.topics, listener=member)
        try:
            yield member
        finally:
            member.stop()


class Member(ConsumerRebalanceListener):  # type: ignore[misc]
    """Each assignment starts paused. The caller takes it with `new_assignment`, restores, and `read_from`."""

    def __init__(self, consumer: AIOKafkaConsumer, patience: float) -> None:
        self.is_reading = False
        self._consumer, self._patience = consumer, patience
        self._assigned: set[TopicPartition] | None = None  # None during a rebalance
        self._taken: set[TopicPartition] | None = None
        self._fetching: asyncio.Task[dict[TopicPartition, Fetched]] | None = None
        self._waited = 0.0  # since every partition last answered

    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        self._assigned, self.is_reading = None, False

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        self._assigned = set(assigned)
        for where in self._assigned:
            self._consumer.pause(where)
            self._consumer.seek(where, 0)  # or the client would look for a position by itself

    def new_assignment(self) -> set[TopicPartition] | None:
        if self._assigned is None or self._assigned is self._taken:
            return None
        self._taken = self._assigned
        if self._fetching and self._fetching.done():  # what it holds is from before the rebalance
            self._fetching.exception()
            self._fetching = None
        return self._taken

    def read_from(self, positions: dict[TopicPartition, int]) -> None:
        if self._assigned is self._taken:
            self.is_reading, self._waited = True, 0.0
            for where, position in positions.items():
                self._consumer.seek(where, position)
                self._consumer.resume(where)

    def seek(self, where: TopicPartition, position: int) -> None:
        if self.is_reading:
            self._consumer.seek(where, position)

    def hold(self, where: TopicPartition, held: bool) -> None:
        if self.is_reading and held != (where in self._consumer.paused()):
            (self._consumer.pause if held else self._consumer.resume)(where)

    async def fetch(self, most: int, *, wait: bool = True) -> dict[TopicPartition, Fetched]:
        """`getmany` waits out a rebalance whatever its timeout, and must not be cancelled: hence a task."""
        started = time.monotonic()
        fetching = self._fetching = self._fetching or asyncio.create_task(self._getmany(most, wait))
        await asyncio.wait([fetching], timeout=2 * IDLE_TURN)
        self._waited += min(time.monotonic() - started, FRESH)
        if self._waited > self._patience:
            raise TimeoutError(self.why_unready())
        if not fetching.done():
            return {}
        self._fetching = None
        return fetching.result()

    @contextmanager
    def staying(self) -> Iterator[None]:
        """While nothing is read. Instances would otherwise take a long restore from each other for ever."""

        async def fetch_now_and_then() -> None:
            while True:
                await asyncio.sleep(LONGEST_ABSENCE / 8)
                with suppress(*clients.RETRIABLE):  # a lasting failure meets the next real fetch too
                    await self.fetch(1, wait=False)

        task = asyncio.create_task(fetch_now_and_then())
        try:
            yield
        finally:
            task.cancel()

    async def _getmany(self, most: int, wait: bool) -> dict[TopicPartition, Fetched]:
        consumer = self._consumer
        records = await consumer.getmany(timeout_ms=1000 * IDLE_TURN * wait, max_records=most)
        if not self.is_reading:
            return {}
        fetched, now, all_answer = {}, time.time(), True
        held = consumer.paused()
        for where in consumer.assignment():
            position, end = await consumer.position(where), consumer.last_stable_offset(where)
            lag = None if end is None else max(0, end - position)
            fresh = now - (consumer.last_poll_timestamp(where) or 0) / 1000 < FRESH
            fetched[where] = Fetched(records.get(where, ()), position, lag, listening=fresh and lag == 0)
            all_answer = all_answer and (fresh or where in records or where in held)
        if all_answer:
            self._waited = 0.0
        return fetched

    def why_unready(self) -> str | None:
        if not self.is_reading:
            return "joining the consumer group, or restoring streams"
        return "a partition's leader does not answer" if self._waited > 3 * FRESH else None

    async def first_offset(self, where: TopicPartition) -> int:
        """Where to start with no state: at the group's offset if someone has set one, else the earliest."""
        async with asyncio.timeout(clients.DEADLINE):
            committed: int | None = await self._consumer.committed(where)
        return (await self.extent(where))[0] if committed is None else committed

    async def ends(self, partitions: list[TopicPartition]) -> dict[TopicPartition, int]:
        return dict(await self._consumer.end_offsets(partitions))

    async def extent(self, where: TopicPartition) -> tuple[int, int]:
        first, end = (
            await self._consumer.beginning_offsets([where]),
            await self._consumer.end_offsets([where]),
        )
        return first[where], end[where]

    def stop(self) -> None:
        if self._fetching and not self._fetching.cancel():
            self._fetching.exception()
