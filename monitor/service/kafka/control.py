"""The two topics that every instance reads whole: commands and answers; seeds and the directory."""

import asyncio
import logging
import time

import msgspec
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from monitor.config.service import KafkaSettings
from monitor.errors import MonitorError
from monitor.service.kafka import clients
from monitor.service.kafka.chunks import Chunks
from monitor.service.kafka.topics import create_topic
from monitor.service.kafka.transaction import Transaction
from monitor.service.shards.commands import Commands
from monitor.service.shards.homes import Directory, Partitioning
from monitor.service.view import AuditRecord, Command

log = logging.getLogger(__name__)


class Request(msgspec.Struct, tag="request"):
    command: Command


class CommandReply(msgspec.Struct, tag="answer"):
    command_id: str
    record: AuditRecord | None


_decode = msgspec.json.Decoder(Request | CommandReply).decode


class Control:
    def __init__(
        self, kafka: KafkaSettings, reader: AIOKafkaConsumer, layouts: dict[str, Partitioning]
    ) -> None:
        self.commands = Commands(shards=sum(layout.partitions for layout in layouts.values()))
        self.seeds, self.directory = Chunks(), Directory(layouts)
        self._kafka, self._reader = kafka, reader
        self._commands = TopicPartition(kafka.own_topic("commands"), 0)
        self._seeds = TopicPartition(kafka.own_topic("seeds"), 0)
        self._opened_at = time.time()
        reader.assign([self._commands, self._seeds])

    @property
    def unanswered_for(self) -> float:
        """Seconds since the broker last answered, which it does twice a second."""
        answered = (self._reader.last_poll_timestamp(self._commands) or 0) / 1000
        return time.time() - max(answered, self._opened_at)

    async def catch_up(self) -> None:
        for where in (self._commands, self._seeds):
            async for records in clients.read_to_end(self._reader, where, open_transactions=False):
                self._take(where, records)

    async def settle(self) -> None:
        """While `follow` runs: wait until it has all that is, or is being, committed to the directory."""
        async with clients.consumer(self._kafka, isolation_level="read_uncommitted") as marks:
            end = (await marks.end_offsets([self._seeds]))[self._seeds]
        async with asyncio.timeout(2 * clients.DEADLINE):
            while await self._reader.position(self._seeds) < end:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
        await asyncio.sleep(0)  # `follow` takes records just after the position has passed them

    async def follow(self) -> None:
        while True:
            for where, records in (await self._reader.getmany(timeout_ms=1000)).items():
                self._take(where, records)

    def _take(self, where: TopicPartition, records: list[ConsumerRecord]) -> None:
        if where == self._seeds:
            for name in dict.fromkeys(self.seeds.read(records)):
                if name.startswith("\0"):
                    self.directory.take(name, self.seeds.values.pop(name, None))
            return
        for record in records:
            try:
                message = _decode(record.value or b"")
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                log.warning("ignoring offset %d of %s: %s", record.offset, where.topic, error)
                continue
            if isinstance(message, Request):
                self.commands.add(record.offset, message.command)
            else:
                self.commands.answer(message.command_id, message.record)

    async def command(self, command: Command) -> AuditRecord:
        try:
            async with asyncio.timeout(clients.DEADLINE), clients.producer(self._kafka) as producer:
                request = msgspec.json.encode(Request(command))
                sending = producer.send_and_wait(self._commands.topic, request, partition=0)
                return await self.commands.ask(command, sending)
        except clients.RETRIABLE as error:
            raise MonitorError(f"cannot send the command to Kafka: {clients.describe(error)}") from error


async def save_seeds(kafka: KafkaSettings, snapshots: dict[str, bytes]) -> None:
    topic = kafka.own_topic("seeds")
    try:
        await create_topic(kafka, topic, compacted=True)
        async with clients.producer(kafka, topic) as producer:
            transaction = Transaction(producer)
            for stream, snapshot in snapshots.items():
                transaction.add(topic, 0, Chunks().write(stream, snapshot))
            await transaction.commit({}, kafka.group_id)
    except clients.RETRIABLE as error:
        raise MonitorError(f"cannot save the state to {topic!r}: {clients.describe(error)}") from error
