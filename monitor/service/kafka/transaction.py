"""Records for several topics, written in one Kafka transaction."""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaError, MessageSizeTooLargeError

from monitor.service.kafka.clients import BATCH_BYTES, DEADLINE

Headers = Sequence[tuple[str, bytes]]

GROUP = "group"  # the header that tells whose an alert is, since groups share the alerts topic by default
OVERHEAD = 256  # bytes of a batch of one record, beyond its key, value and headers


class TooLargeError(KafkaError):  # type: ignore[misc]
    def __str__(self) -> str:
        return f"the topic {self.args[0]!r} refused {self.args[1]} bytes; raise its max.message.bytes"


class Transaction:
    def __init__(self, producer: AIOKafkaProducer, limits: Mapping[str, int] | None = None) -> None:
        """`limits` are the most bytes that each topic takes in a batch."""
        self._producer, self._limits = producer, limits or {}
        self._batches: defaultdict[tuple[str, int], deque[Any]] = defaultdict(deque)
        self._now = int(time.time() * 1000)

    def add(
        self,
        topic: str,
        partition: int,
        records: Iterable[tuple[bytes | None, bytes | None]],
        headers: Headers = (),
    ) -> None:
        """Fills batches directly: `send` costs a future and several awaits for every record."""
        batches, now, headers = self._batches[topic, partition], self._now, list(headers)
        limit = self._limits.get(topic, BATCH_BYTES)
        extra = OVERHEAD + sum(len(name) + len(value) for name, value in headers)
        for key, value in records:
            if (
                limit < BATCH_BYTES
                and batches
                and batches[-1].size() + len(key or b"") + len(value or b"") + extra > limit
            ):
                batches.append(self._producer.create_batch())
            while not batches or not batches[-1].append(timestamp=now, key=key, value=value, headers=headers):
                batches.append(self._producer.create_batch())

    async def commit(self, offsets: Mapping[TopicPartition, int], group: str) -> None:
        """After an error the producer must be dropped. Its successor aborts whatever it left open."""
        try:
            await self._producer.begin_transaction()
            # aiokafka would commit in spite of a failed send, so each one is awaited first.
            await asyncio.gather(*(self._send(*where, batches) for where, batches in self._batches.items()))
            async with asyncio.timeout(DEADLINE):
                if offsets:
                    await self._producer.send_offsets_to_transaction(offsets, group)
                await self._producer.commit_transaction()
        except AssertionError as error:  # how aiokafka says that the producer has failed in the background
            raise KafkaError(str(error)) from error

    async def _send(self, topic: str, partition: int, batches: deque[Any]) -> None:
        while batches:
            batch = batches.popleft()
            try:
                async with asyncio.timeout(DEADLINE):
                    await (await self._producer.send_batch(batch, topic, partition=partition))
            except MessageSizeTooLargeError:
                raise TooLargeError(topic, batch.size()) from None
