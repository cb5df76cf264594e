"""Lets a stream's alerts, their evidence and its commands follow it to another instance.

Each owner writes them to one topic. An instance that gains a partition reads the topic again for its streams,
and goes on following it, since the last owner may still be writing.
"""

import asyncio
import uuid
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from itertools import islice
from weakref import WeakSet

import msgspec
from aiokafka import AIOKafkaConsumer, ConsumerRecord

from monitor.config.service import KafkaSettings
from monitor.engine.fleet import Fleet
from monitor.errors import MonitorError
from monitor.history.history import History, Parcel
from monitor.service.kafka.side_topic import SideTopic
from monitor.service.view import DaemonView

TOPIC_BYTES = 256 * 2**20
_KEPT_UNSENT = 200  # parcels, while the topic cannot be written
_LAST_SEND = 3.0

_parcel = msgspec.msgpack.Decoder(Parcel).decode


class Archive:
    def __init__(self, kafka: KafkaSettings, view: DaemonView, history: History) -> None:
        configs = {
            "retention.ms": int(1000 * history.settings.history.retention.total_seconds()),
            "retention.bytes": TOPIC_BYTES,
            "segment.bytes": TOPIC_BYTES // 8,
        }
        purpose = "for alerts and their evidence to stay on the page after a restart"
        self._topic = SideTopic(kafka, kafka.own_topic("history"), configs, purpose)
        self._view, self._history, self._name = view, history, uuid.uuid4().bytes
        self._outbox = history.outbox = deque[Parcel]()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._topic.running(self._follow):
            sending = asyncio.create_task(self._keep_sending())
            try:
                yield
            finally:
                sending.cancel()
                await asyncio.to_thread(self._history.flush)
                with suppress(MonitorError, TimeoutError):
                    await asyncio.wait_for(self._send(), _LAST_SEND)

    async def _keep_sending(self) -> None:
        while True:
            try:
                await self._send()
            except MonitorError:
                while len(self._outbox) > _KEPT_UNSENT:
                    self._outbox.popleft()
            await asyncio.sleep(0.2)

    async def _send(self) -> None:
        """A key is the writing instance and the stream. What is sent twice is taken once."""
        while parcels := list(islice(self._outbox.copy(), 1000)):
            await self._topic.send(
                [(self._name + parcel.stream.encode(), msgspec.msgpack.encode(parcel)) for parcel in parcels]
            )
            for _ in parcels:
                self._outbox.popleft()

    async def _follow(self, reader: AIOKafkaConsumer) -> None:
        known = WeakSet[Fleet]()
        while True:
            if not all(fleet in known for fleet in self._view.fleets()):
                known.update(self._view.fleets())
                await reader.seek_to_beginning(self._topic.where)
            records = (await reader.getmany(timeout_ms=200)).get(self._topic.where, [])
            if theirs := [
                record for record in records if not (record.key or self._name).startswith(self._name)
            ]:
                await asyncio.to_thread(self._take, theirs)

    def _take(self, records: list[ConsumerRecord]) -> None:
        fleets, parcels = self._view.fleets(), []
        for record in records:
            stream = record.key[len(self._name) :].decode(errors="replace")
            if any(stream in fleet for fleet in fleets):
                with suppress(msgspec.DecodeError):  # from another version
                    parcels.append(_parcel(record.value or b""))
        if parcels:
            self._history.add_events(parcels)
            self._history.flush()
