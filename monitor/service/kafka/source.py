"""The daemon's source on Kafka: a shard for each partition that the group gives us.

Any failure ends the whole membership, and the daemon joins again and restores. A zombie therefore goes back
to the group before it makes a new producer, and cannot keep fencing the rightful owner.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from aiokafka import TopicPartition, errors

from monitor.config.service import KafkaSettings
from monitor.errors import MonitorError
from monitor.service.commit import Checkpoint, Commit
from monitor.service.daemon import Daemon, OutageError
from monitor.service.kafka import clients, topics
from monitor.service.kafka.control import Control
from monitor.service.kafka.member import Member, join
from monitor.service.kafka.partition import Partition
from monitor.service.shard import Commons, Delivery, Shard
from monitor.service.view import AuditRecord, Command

log = logging.getLogger(__name__)

MAX_RECORDS = 10_000  # a turn
WHILE_GROWING = 1000  # each new stream adds a snapshot to its commit
SHORTEST_TURN = 0.025  # seconds; shorter turns cost more than they save in latency
SUSPECT = 3.0  # seconds without an answer, after which the broker counts as away


@asynccontextmanager
async def connect(kafka: KafkaSettings, daemon: Daemon) -> AsyncIterator["KafkaSource"]:
    try:
        counts = await topics.prepare(kafka)
        async with AsyncExitStack() as stack:
            reader = await stack.enter_async_context(clients.consumer(kafka))
            control = Control(kafka, reader, shards=sum(counts[topic] for topic in kafka.topics))
            await control.catch_up()
            member = await stack.enter_async_context(join(kafka))
            source = KafkaSource(kafka, daemon, member, control, counts)
            stack.push_async_callback(source.close)
            yield source
    except clients.NOT_ALLOWED as error:
        raise MonitorError(f"Kafka does not allow this user what the daemon needs: {error}") from error
    except errors.ProducerFenced as error:
        raise OutageError("another instance has taken over a partition, so this one joins anew") from error
    except clients.RETRIABLE as error:
        raise OutageError(f"Kafka: {clients.describe(error)}") from error


class KafkaSource:
    def __init__(
        self, kafka: KafkaSettings, daemon: Daemon, member: Member, control: Control, counts: dict[str, int]
    ) -> None:
        self.shards: list[Shard] = []
        self._kafka, self._daemon, self._totals = kafka, daemon, daemon.totals
        self._member, self._control, self._counts = member, control, counts
        self._totals.partitions = sum(counts[topic] for topic in kafka.topics)
        self._partitions: dict[TopicPartition, Partition] = {}
        self._failures: dict[TopicPartition, Exception] = {}
        self._commons = Commons(daemon.settings, daemon.totals)
        self._background = [asyncio.create_task(control.follow()), asyncio.create_task(self._watch_broker())]

    async def deliveries(self, stopping: asyncio.Event) -> AsyncIterator[list[Delivery]]:
        streams = -1
        while not stopping.is_set():
            started, growing = time.monotonic(), len(self._commons.owners) > streams or not streams
            streams = len(self._commons.owners)
            await self._keep_up_with_group()
            try:
                fetched = await self._member.fetch(WHILE_GROWING if growing else MAX_RECORDS)
            except errors.OffsetOutOfRangeError as error:
                for where in self._partitions.keys() & error.args[0]:
                    await self._find_place(self._partitions[where])
                continue
            deliveries = []
            for where, partition in self._partitions.items():
                shard = partition.shard
                records, position, lag, listening = fetched.get(where, ([], shard.position, None, False))
                commands, seeds = self._control.commands.since(shard.next_command), self._control.seeds.values
                deliveries.append(Delivery(shard, records, position, listening, commands, seeds))
                if lag is not None:
                    self._totals.lag[where] = lag
            yield deliveries
            if not any(self._totals.lag.values()):
                await asyncio.sleep(started + SHORTEST_TURN - time.monotonic())
        if self._totals.source_up:
            yield [Delivery(shard, [], shard.position, closing=True) for shard in self.shards]

    async def commit(self, shard: Shard, commit: Commit) -> bool:
        partition = next((each for each in self._partitions.values() if each.shard is shard), None)
        if partition is None or partition.where in self._failures:
            return False
        try:
            await partition.commit(commit)
        except clients.RETRIABLE as error:
            self._totals.commit_failures += 1
            log.warning(
                "a commit for %s failed, and will be done again: %s", shard.name, clients.describe(error)
            )
            if self._partitions.get(partition.where) is partition:
                self._failures[partition.where] = error
            return False
        return True

    async def command(self, command: Command) -> AuditRecord:
        return await self._control.command(command)

    def why_unready(self) -> str | None:
        return self._member.why_unready() if self._totals.source_up else "Kafka does not answer"

    async def close(self) -> None:
        for task in self._background:
            task.cancel()
        await asyncio.gather(*self._background, return_exceptions=True)
        await asyncio.gather(*map(self._release, list(self._partitions)))

    async def _keep_up_with_group(self) -> None:
        for task in self._background:
            if task.done():
                task.result()
        if self._member.is_reading and self._failures:
            raise next(iter(self._failures.values()))
        if (assigned := self._member.new_assignment()) is None:
            return
        for topic in self._kafka.topics:
            if self._member.partition_count(topic) > self._counts[topic]:
                raise OutageError(f"the topic {topic!r} has gained partitions")
        lost = self._partitions.keys() - assigned
        await asyncio.gather(*map(self._release, lost | self._failures.keys()))
        for shard in self.shards:  # they keep their memory; if one had another owner meanwhile, this fails
            shard.commit_soon()
        await self._take_over(sorted(assigned - self._partitions.keys()))
        self._member.read_from({where: each.shard.position for where, each in self._partitions.items()})
        log.info("reading %s", ", ".join(shard.name for shard in self.shards) or "nothing, on standby")

    async def _take_over(self, assigned: list[TopicPartition]) -> None:
        for where in assigned:
            name, keyed = f"{where.topic}[{where.partition}]", self._counts[where.topic] > 1
            shard = Shard(self._commons, name, keyed=keyed)
            self._partitions[where] = Partition(self._kafka, where, shard, self._counts, self._control.seeds)
        taken = [self._partitions[where] for where in assigned]
        reading = (partition.read_state(self._daemon.beat) for partition in taken)
        for failure in filter(None, await asyncio.gather(*reading, return_exceptions=True)):
            raise failure
        for partition in taken:
            shard = partition.shard
            if not await self._daemon.work(partition.restore):
                start = await self._member.first_offset(partition.where)
                shard.resume(Checkpoint(start, start, self._control.commands.next_offset))
            if len(shard.fleet):
                log.info("continuing with %d streams of %s", len(shard.fleet), shard.name)
            self.shards.append(shard)
            self._daemon.beat()

    async def _release(self, where: TopicPartition) -> None:
        partition = self._partitions.pop(where)
        self.shards = [shard for shard in self.shards if shard is not partition.shard]
        self._totals.lag.pop(where, None)
        self._failures.pop(where, None)
        await partition.close()

    async def _find_place(self, partition: Partition) -> None:
        shard, (first, end) = partition.shard, await self._member.extent(partition.where)
        if shard.position < first:
            self._totals.offsets_lost += first - shard.position
            log.error(
                "DATA LOST: Kafka deleted offsets %d to %d of %s before they were read or saved in a "
                "snapshot; give the topic a longer retention",
                *(shard.position, first - 1, shard.name),
            )
            shard.position = first
        elif shard.position > end:
            log.error(
                "%s ends at offset %d, before our %d: it was cut or made anew, so it is read again",
                *(shard.name, end, shard.position),
            )
            shard.start_over(first)
        self._member.seek(partition.where, shard.position)

    async def _watch_broker(self) -> None:
        """A task of its own, since an outage can hold up the main loop."""
        was_up = True
        while True:
            self._totals.source_up = up = self._control.unanswered_for < SUSPECT
            if up != was_up:
                log.warning("Kafka answers again" if up else "Kafka does not answer; still trying")
            was_up = up
            await asyncio.sleep(0.25)
