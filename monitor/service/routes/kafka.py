"""The outbox with Kafka: a compacted topic, in the hands of one instance at a time.

The topic has one partition, and the member of a consumer group that is assigned it does the routing.
Entries and our place in the alerts topic change in one transaction, whose id fences an earlier holder.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from typing import Any

import msgspec
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRebalanceListener, TopicPartition

from monitor.config.service import KafkaSettings
from monitor.engine.alerts import Alert
from monitor.service.kafka import clients
from monitor.service.kafka.cluster import watched
from monitor.service.kafka.topics import create_topic
from monitor.service.kafka.transaction import GROUP, Transaction

log = logging.getLogger(__name__)

_CURSOR = b"cursor"
_ENTRY = b"alert:"
_LOOK_AROUND_EVERY = 15.0
_STALLED_AFTER = 60.0


class _Turn(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self) -> None:
        self.ours = False
        self.rebalances = 0

    def on_partitions_revoked(self, revoked: Any) -> None:
        self.ours = False
        self.rebalances += 1

    def on_partitions_assigned(self, assigned: Any) -> None:
        self.ours = any(partition.partition == 0 for partition in assigned)


@asynccontextmanager
async def turns(kafka: KafkaSettings) -> AsyncIterator[Election]:
    name = kafka.own_topic("routes")
    session_ms = int(kafka.session_timeout.total_seconds() * 1000)
    async with watched(kafka):
        await create_topic(kafka, name, partitions=1, compacted=True)
        async with clients.consumer(
            kafka,
            group_id=name,
            auto_offset_reset="latest",
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=min(1000, session_ms // 3),
        ) as member:
            yield Election(kafka, name, member)


class Election:
    """After an error, leave and join again: a fenced instance would otherwise fence the rightful one."""

    def __init__(self, kafka: KafkaSettings, name: str, member: AIOKafkaConsumer) -> None:
        self.kafka = kafka
        self.home = TopicPartition(name, 0)
        self._member = member
        self._turn = _Turn()
        self._won_after = 0
        member.subscribe([name], listener=self._turn)

    @asynccontextmanager
    async def won(self) -> AsyncIterator[SharedStore]:
        """Wait for this instance's turn, however long."""
        while not self._turn.ours:
            await self._member.getmany(timeout_ms=200)
        self._won_after = self._turn.rebalances
        async with (
            clients.producer(self.kafka, self.home.topic) as writer,
            clients.consumer(self.kafka) as reader,
            clients.consumer(self.kafka, isolation_level="read_uncommitted") as watermarks,
        ):
            yield SharedStore(self, writer, reader, watermarks)

    async def still_ours(self) -> bool:
        if self._turn.ours:
            await self._member.getmany()  # a member that does not poll is dropped from its group
        return self._turn.rebalances == self._won_after


class SharedStore:
    """Its methods must not overlap: `save` stores the place that the last `poll` reached."""

    def __init__(
        self,
        election: Election,
        writer: AIOKafkaProducer,
        reader: AIOKafkaConsumer,
        watermarks: AIOKafkaConsumer,
    ) -> None:
        self._election = election
        self._kafka = election.kafka
        self._writer = writer
        self._reader = reader
        self._watermarks = watermarks
        self._cursor: dict[str, int] = {}  # the next offset, by "topic:partition"
        self._saved_cursor: dict[str, int] = {}
        self._in_doubt = False
        self._looked_at = 0.0
        self._short_of_mark: dict[TopicPartition, int] = {}
        self._moved_at = 0.0

    async def load(self) -> list[bytes]:
        home = self._election.home
        stored: dict[bytes, bytes | None] = {}
        self._reader.assign([home])
        async for records in clients.read_to_end(self._reader, home):
            stored |= {record.key: record.value for record in records}
        self._cursor = msgspec.json.decode(stored.pop(_CURSOR, None) or b"{}")
        self._saved_cursor = dict(self._cursor)
        await self._follow_alerts()
        return [entry for entry in stored.values() if entry is not None]

    async def poll(self) -> list[tuple[Alert, float]] | None:
        if time.monotonic() - self._looked_at > _LOOK_AROUND_EVERY:
            # This also fails if we are cut off from Kafka, where we would resend what others have resolved.
            await self._follow_alerts()
        async with asyncio.timeout(clients.DEADLINE):
            if not await self._election.still_ours():
                return None
        events, ours = [], self._kafka.group_id.encode()
        for partition, records in (await self._reader.getmany(timeout_ms=250, max_records=2000)).items():
            self._cursor[_cursor_key(partition)] = records[-1].offset + 1
            for record in records:
                if dict(record.headers).get(GROUP, ours) != ours:
                    continue
                try:
                    events.append(
                        (msgspec.json.decode(record.value or b"", type=Alert), record.timestamp / 1000)
                    )
                except msgspec.DecodeError, UnicodeDecodeError:
                    log.warning(
                        "%s holds something other than an alert at %d", partition.topic, record.offset
                    )
        return events

    async def save(self, changes: dict[str, bytes | None]) -> None:
        records = {_ENTRY + key.encode(): entry for key, entry in changes.items()}
        if self._cursor != self._saved_cursor:
            records[_CURSOR] = msgspec.json.encode(self._cursor)
        if not records:
            return
        if self._in_doubt:  # our place may be past alerts that were never stored
            raise ConnectionError("an earlier write was cut short")
        transaction = Transaction(self._writer)
        transaction.add(self._election.home.topic, 0, records.items())
        self._in_doubt = True
        await transaction.commit({}, self._kafka.group_id)
        self._in_doubt = False
        self._saved_cursor = dict(self._cursor)

    async def mark(self) -> dict[tuple[str, int], int]:
        self._moved_at = time.monotonic()
        inputs = await self._partitions(self._kafka.topics)
        async with asyncio.timeout(clients.DEADLINE):
            starts = await self._watermarks.beginning_offsets(inputs)
            ends = await self._watermarks.end_offsets(inputs)
        return {partition: end for partition, end in ends.items() if end > starts[partition]}

    async def has_passed(self, mark: dict[tuple[str, int], int]) -> bool:
        """First the daemons must commit the input. Then we must read the alerts that they wrote by then."""
        alerts = list(self._reader.assignment())
        async with asyncio.timeout(clients.DEADLINE):
            if not mark.keys() >= set(alerts):
                if not await self._input_is_committed(mark):
                    return False
                mark |= await self._watermarks.end_offsets(alerts)
            return all([await self._reader.position(partition) >= mark[partition] for partition in alerts])

    async def _input_is_committed(self, mark: dict[tuple[str, int], int]) -> bool:
        async with clients.admin(self._kafka) as admin:
            committed = await admin.list_consumer_group_offsets(self._kafka.group_id)
        reached = {
            partition: committed[partition].offset if partition in committed else -1 for partition in mark
        }
        # The last offset may be a producer's transaction marker, which nobody consumes.
        short = {partition: offset for partition, offset in reached.items() if offset < mark[partition] - 1}
        if short != self._short_of_mark:
            self._short_of_mark, self._moved_at = short, time.monotonic()
        # A partition that is stuck must not keep every other stream's alerts from paging.
        return not short or time.monotonic() - self._moved_at > _STALLED_AFTER

    async def _follow_alerts(self) -> None:
        partitions = await self._partitions([self._kafka.alerts_topic])
        if not partitions:
            raise ConnectionError(f"the topic {self._kafka.alerts_topic} does not exist yet")
        self._looked_at = time.monotonic()
        if set(partitions) != self._reader.assignment():
            self._reader.assign(partitions)
            for partition in partitions:
                if offset := self._cursor.get(_cursor_key(partition)):
                    self._reader.seek(partition, offset)

    async def _partitions(self, topics: Collection[str]) -> list[TopicPartition]:
        async with clients.admin(self._kafka) as admin:
            described = await admin.describe_topics()  # asking by name could have the broker create one
        wanted = [topic for topic in described if topic["topic"] in topics]
        return [TopicPartition(t["topic"], p["partition"]) for t in wanted for p in t["partitions"]]


def _cursor_key(partition: TopicPartition) -> str:
    return f"{partition.topic}:{partition.partition}"
