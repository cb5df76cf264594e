"""One owned input partition: taking it over, and committing for it.

Each partition has its own transactional id, so a new owner's producer fences the old owner's.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack
from functools import lru_cache

import msgspec
from aiokafka import AIOKafkaProducer, ConsumerRecord, TopicPartition
from aiokafka.partitioner import murmur2

from monitor.config.service import KafkaSettings
from monitor.errors import SnapshotError
from monitor.service.kafka import clients
from monitor.service.kafka.chunks import CHUNK_BYTES, Chunks
from monitor.service.kafka.control import CommandReply
from monitor.service.kafka.state import CHECKPOINT, read_state
from monitor.service.kafka.transaction import GROUP, OVERHEAD, Headers, Transaction
from monitor.service.shards.commit import Checkpoint, Commit, seal, unseal
from monitor.service.shards.shard import Shard

log = logging.getLogger(__name__)

_encode = msgspec.json.Encoder().encode


class Partition:
    _producer: AIOKafkaProducer

    def __init__(
        self,
        kafka: KafkaSettings,
        where: TopicPartition,
        shard: Shard,
        counts: dict[str, int],
        limits: dict[str, int],
        seeds: Chunks,
    ) -> None:
        """`counts` are the topics' partitions, and `limits` their `max.message.bytes`."""
        self.where, self.shard = where, shard
        self.unread: Sequence[ConsumerRecord] = ()  # fetched, and left for another turn
        self.fetched_to = 0
        self._kafka, self._counts, self._limits, self._seeds = kafka, counts, limits, seeds
        self._state = TopicPartition(kafka.state_topic(where.topic), where.partition)
        self._chunks = Chunks()
        self._orphans: dict[int, Chunks] = {}  # state whose partition a topic made anew does not have
        self._open = AsyncExitStack()

    async def read_state(self, beat: Callable[[], None]) -> None:
        kafka, (topic, number) = self._kafka, self._state
        owner = kafka.transactional_id(*self.where)
        self._producer = await self._open.enter_async_context(clients.producer(kafka, owner))
        self._chunks = await read_state(kafka, self._state, beat)
        inputs = self._counts[self.where.topic]
        for orphan in range(number + inputs, self._counts[topic], inputs):
            self._orphans[orphan] = await read_state(kafka, TopicPartition(topic, orphan), beat)

    def restore(self, beat: Callable[[], None]) -> bool:
        """False if nothing was ever committed for this partition."""
        stored = self._chunks.values | {
            name: b"".join(parts) for name, parts in self._chunks.unfinished.items()
        }
        self._chunks.values, self._chunks.unfinished = {}, {}
        if not stored:
            return False
        try:
            self.shard.resume(unseal(stored.pop(CHECKPOINT, b""), Checkpoint))
        except SnapshotError as error:
            raise SnapshotError(
                f"cannot read the checkpoint in partition {self._state.partition} of {self._state.topic!r}: "
                f"{error}. It is left as it is. Run the version that wrote it, or choose a new kafka.group_id"
            ) from error
        for orphan in self._orphans.values():
            stored = {name: value for name, value in orphan.values.items() if name != CHECKPOINT} | stored
        self.shard.restore(stored, beat)
        if any(orphan.values for orphan in self._orphans.values()):
            self.shard.store_anew()
        return True

    async def commit(self, commit: Commit) -> None:
        """Outputs, state and the consumed offset become visible together, or not at all."""
        transaction = await asyncio.to_thread(self._fill, commit)
        await transaction.commit({self.where: commit.checkpoint.position}, self._kafka.group_id)

    async def close(self) -> None:
        self.shard.release()
        await self._open.aclose()

    def _fill(self, commit: Commit) -> Transaction:
        kafka, transaction = self._kafka, Transaction(self._producer, self._limits)
        alerts = [(alert.stream, _encode(alert)) for alert in commit.alerts]
        self._by_stream(transaction, kafka.alerts_topic, alerts, [(GROUP, kafka.group_id.encode())])
        if kafka.scores_topic:
            self._by_stream(transaction, kafka.scores_topic, commit.scores)
        self._dead_letters(transaction, commit)
        seeds = kafka.own_topic("seeds")
        for name, value in (commit.directory | dict.fromkeys(commit.used_seeds)).items():
            transaction.add(seeds, 0, self._seeds.write(name, value, self._room(seeds)))
        for command_id, record in commit.answers.items():
            transaction.add(
                kafka.own_topic("commands"), 0, [(None, _encode(CommandReply(command_id, record)))]
            )
            if record:
                self._by_stream(
                    transaction, kafka.own_topic("audit"), [(record.command.stream, _encode(record))]
                )
        transaction.add(self._state.topic, self._state.partition, self._state_records(commit))
        while self._orphans:
            number, orphan = self._orphans.popitem()
            for name in orphan.values:
                transaction.add(self._state.topic, number, orphan.write(name, None))
        return transaction

    def _room(self, topic: str) -> int:
        return self._limits.get(topic, 2 * CHUNK_BYTES) - OVERHEAD

    def _state_records(self, commit: Commit) -> Iterator[tuple[bytes, bytes | None]]:
        room = self._room(self._state.topic)
        for stream, stored in commit.streams.items():
            yield from self._chunks.write(stream, None if stored is None else seal(stored), room)
        yield from self._chunks.write(CHECKPOINT, seal(commit.checkpoint))

    def _by_stream(
        self, transaction: Transaction, topic: str, values: list[tuple[str, bytes]], headers: Headers = ()
    ) -> None:
        partitions, records = self._counts[topic], defaultdict(list)
        for stream, value in values:
            key, spread = _key(stream)
            records[spread % partitions].append((key, value))
        for partition, keyed in records.items():
            transaction.add(topic, partition, keyed, headers)

    def _dead_letters(self, transaction: Transaction, commit: Commit) -> None:
        topic, where = self._kafka.dead_letter_topic, self.where
        room = max(0, self._room(topic))
        messages = {message.offset: message for message in commit.messages} if commit.rejections else {}
        for origin, reason, detail in commit.rejections:
            key, value = messages[origin].key, messages[origin].value
            facts = {
                "reason": reason,
                "detail": detail[: room // 4],
                "topic": where.topic,
                "partition": where.partition,
                "offset": origin,
                "bytes": len(value or b""),
            }
            headers = [(name, str(fact).encode(errors="backslashreplace")) for name, fact in facts.items()]
            key = key and key[: min(4096, room // 4)]
            left = room - len(key or b"") - sum(len(name) + len(fact) for name, fact in headers)
            if left >= 0:  # else the log and the metrics alone tell of it
                letter = (key, value and value[: min(left, CHUNK_BYTES)])
                transaction.add(topic, where.partition % self._counts[topic], [letter], headers)


@lru_cache(maxsize=1 << 17)
def _key(stream: str) -> tuple[bytes, int]:
    """A stream's key, and the hash by which Kafka's own clients would place it."""
    key = stream.encode()
    return key, murmur2(key) & 0x7FFFFFFF
