"""Records for several topics, written in one Kafka transaction."""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaError

from monitor.service.kafka.clients import DEADLINE

Headers = Sequence[tuple[str, bytes]]


class Transaction:
    def __init__(self, producer: AIOKafkaProducer) -> None:
        self._producer = producer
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
        for key, value in records:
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
            async with asyncio.timeout(DEADLINE):
                await (await self._producer.send_batch(batches.popleft(), topic, partition=partition))
