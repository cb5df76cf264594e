"""The daemon's source on Kafka: a shard for each partition that the group gives us.

Any failure ends the whole membership, and the daemon joins again and restores. A zombie therefore goes back
to the group before it makes a new producer, and cannot keep fencing the rightful owner.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from aiokafka import TopicPartition, errors

from monitor.config.service import KafkaSettings
from monitor.errors import MonitorError
from monitor.service.daemon import Daemon, OutageError
from monitor.service.kafka import clients, topics
from monitor.service.kafka.cluster import Watch, watched
from monitor.service.kafka.control import Control
from monitor.service.kafka.growth import complete_directory
from monitor.service.kafka.member import Fetched, Member, join
from monitor.service.kafka.partition import Partition
from monitor.service.kafka.registry import Registry
from monitor.service.kafka.topics import Survey
from monitor.service.kafka.transaction import TooLargeError
from monitor.service.shards.commit import Checkpoint, Commit
from monitor.service.shards.homes import Partitioning, Place, Residence, Want
from monitor.service.shards.roster import Commons
from monitor.service.shards.shard import QUIET_COMMIT, Delivery, Shard
from monitor.service.view import AuditRecord, Command

log = logging.getLogger(__name__)

MAX_RECORDS = 10_000  # a turn
WHILE_GROWING = 250  # each new stream adds a snapshot to its commit
SHORTEST_TURN = 0.025  # seconds; shorter turns cost more than they save in latency
_LEAST_GUESS = 2048  # bytes
SUSPECT = 3.0  # seconds without an answer, after which the broker counts as away


class KafkaConnector:
    """Outlives each connection, with what only a failure can teach."""

    def __init__(self, kafka: KafkaSettings) -> None:
        self._kafka = kafka
        self._limits: dict[str, int] = {}  # guessed, for topics whose settings this user may not read
        self._registry = Registry(kafka.schema_registry) if kafka.schema_registry else None
        self._noted: set[str] = set()

    @asynccontextmanager
    async def __call__(self, daemon: Daemon) -> AsyncIterator[KafkaSource]:
        kafka = self._kafka
        try:
            async with AsyncExitStack() as stack, watched(kafka, kafka.topics) as watch:
                survey = await topics.prepare(kafka, routes=bool(daemon.settings.routes))
                watch.expect(survey.found)
                for note in set(survey.notes) - self._noted:
                    log.warning("%s", note)
                self._noted = set(survey.notes)
                layouts = {
                    t: Partitioning(survey.found[t].id, survey.found[t].partitions) for t in kafka.topics
                }
                control = Control(kafka, await stack.enter_async_context(clients.consumer(kafka)), layouts)
                await control.catch_up()
                following = asyncio.create_task(control.follow())
                stack.callback(following.cancel)
                if survey.outgrown:
                    await complete_directory(kafka, survey, control, daemon, self._registry)
                    async with clients.admin(kafka) as admin:
                        await topics.grow(admin, survey.outgrown)
                member = await stack.enter_async_context(join(kafka))
                source = KafkaSource(
                    kafka, daemon, member, control, watch, survey, self._limits, self._registry, following
                )
                stack.push_async_callback(source.close)
                yield source
        except clients.NOT_ALLOWED as error:
            raise MonitorError(f"Kafka does not allow this user what the daemon needs: {error}") from error
        except errors.ProducerFenced as error:
            raise OutageError(
                "another instance has taken over a partition, so this one joins anew"
            ) from error
        except clients.RETRIABLE as error:
            if isinstance(error, TooLargeError):
                self._limits[error.args[0]] = max(_LEAST_GUESS, error.args[1] // 2)
            raise OutageError(f"Kafka: {clients.describe(error)}") from error


class KafkaSource:
    def __init__(
        self,
        kafka: KafkaSettings,
        daemon: Daemon,
        member: Member,
        control: Control,
        watch: Watch,
        survey: Survey,
        guessed_limits: dict[str, int],
        registry: Registry | None,
        following: asyncio.Task[None],
    ) -> None:
        self.shards: list[Shard] = []
        self._kafka, self._daemon, self._totals = kafka, daemon, daemon.totals
        self._member, self._control, self._watch, self._survey = member, control, watch, survey
        self._counts = {name: topic.partitions for name, topic in survey.found.items()} | survey.outgrown
        self._totals.partitions = sum(self._counts[topic] for topic in kafka.topics)
        self._limits = guessed_limits | {
            name: int(limit)
            for name, known in survey.settings.items()
            if (limit := known.get("max.message.bytes"))
        }
        self._partitions: dict[TopicPartition, Partition] = {}
        self._failures: dict[TopicPartition, Exception] = {}
        self._ends: dict[tuple[str, Want], int] = {}  # of the home's input, when each want was first seen
        self._commons = Commons(daemon.settings, daemon.totals, registry.schemas if registry else None)
        self._registry = registry
        self._background = [following, asyncio.create_task(self._watch_broker())]

    async def deliveries(self, stopping: asyncio.Event) -> AsyncIterator[list[Delivery]]:
        streams, busy = -1, False
        compacted = any(map(self._survey.is_compacted, self._kafka.topics))
        while not stopping.is_set():
            started, growing = time.monotonic(), len(self._commons.owners) > streams or not streams
            streams = len(self._commons.owners)
            await self._keep_up_with_group()
            wants = await self._wants()
            try:
                fetched = await self._member.fetch(WHILE_GROWING if growing else MAX_RECORDS, wait=not busy)
            except errors.OffsetOutOfRangeError as error:
                for where in self._partitions.keys() & error.args[0]:
                    await self._find_place(self._partitions[where])
                continue
            taking = list(self._partitions.values())
            deliveries = [self._deliver(each, fetched.get(each.where), wants[each.where]) for each in taking]
            yield deliveries
            for partition, delivery in zip(taking, deliveries, strict=True):
                partition.unread = partition.unread[len(delivery.messages) - len(delivery.left_over()) :]
                self._member.hold(partition.where, bool(partition.unread))
            busy = any(each.left_over() and not each.shard.awaited for each in deliveries)
            if not any(self._totals.lag.values()):
                await asyncio.sleep(
                    started + (QUIET_COMMIT if compacted else SHORTEST_TURN) - time.monotonic()
                )
        if self._totals.source_up:
            yield [Delivery(shard, [], shard.position, closing=True) for shard in self.shards]

    def _deliver(
        self, partition: Partition, fetched: Fetched | None, wants: list[tuple[str, Want, int]]
    ) -> Delivery:
        shard, control, seeds = partition.shard, self._control, self._control.seeds.values
        if fetched:
            partition.unread = [*partition.unread, *fetched.records] if partition.unread else fetched.records
            partition.fetched_to = fetched.position
            if fetched.lag is not None:
                self._totals.lag[partition.where] = fetched.lag + len(partition.unread) - len(fetched.records)
        listening, commands = bool(fetched and fetched.listening), control.commands.since(shard.next_command)
        if self._registry and not self._registry.is_ready_for(partition.unread):
            return Delivery(shard, [], shard.position, commands=commands, seeds=seeds, wants=wants)
        return Delivery(shard, partition.unread, partition.fetched_to, listening, commands, seeds, wants)

    async def _wants(self) -> defaultdict[Place, list[tuple[str, Want, int]]]:
        """What other partitions ask of ours."""
        directory, wants = self._control.directory, defaultdict(list)
        homes = {pair: directory.place_of(directory.homes.get(pair[0])) for pair in directory.wants.items()}
        ours = {
            pair: TopicPartition(*place)
            for pair, place in homes.items()
            if place in self._partitions and place
        }
        if fresh := {where for pair, where in ours.items() if pair not in self._ends}:
            await self._watch.look()  # the topic may have grown a moment ago
            ends = await self._member.ends(list(fresh))
            self._ends = {pair: self._ends.get(pair) or ends.get(where, 0) for pair, where in ours.items()}
        for pair, where in ours.items():
            wants[where].append((*pair, self._ends[pair]))
        return wants

    async def commit(self, shard: Shard, commit: Commit) -> bool:
        partition = next((each for each in self._partitions.values() if each.shard is shard), None)
        if partition is None or partition.where in self._failures:
            return False
        try:
            if commit.directory:  # if the topic has grown unnoticed, a new stream may have begun elsewhere
                await self._watch.look()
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
        if not self._totals.source_up:
            return "Kafka does not answer"
        if self._registry and self._registry.trouble:
            return self._registry.trouble
        waiting = (
            f"{each.name} waits for the state of stream {each.awaited!r}"
            for each in self.shards
            if each.awaited
        )
        return self._member.why_unready() or next(waiting, None)

    async def close(self) -> None:
        if self._registry:
            self._registry.stop()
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
        lost = self._partitions.keys() - assigned
        await asyncio.gather(*map(self._release, lost | self._failures.keys()))
        for shard in self.shards:  # they keep their memory; if one had another owner meanwhile, this fails
            shard.commit_soon()
        with self._member.staying():
            await self._take_over(sorted(assigned - self._partitions.keys()))
        for partition in self._partitions.values():
            partition.unread, partition.fetched_to = (), partition.shard.position
        self._member.read_from({where: each.shard.position for where, each in self._partitions.items()})
        log.info("reading %s", ", ".join(shard.name for shard in self.shards) or "nothing, on standby")

    async def _take_over(self, assigned: list[TopicPartition]) -> None:
        control = self._control
        for where in assigned:
            name, keyed = f"{where.topic}[{where.partition}]", self._counts[where.topic] > 1
            residence, rereadable = (
                Residence(control.directory, (*where,)),
                not self._survey.is_compacted(where.topic),
            )
            shard = Shard(self._commons, name, keyed=keyed, rereadable=rereadable, residence=residence)
            self._partitions[where] = Partition(
                self._kafka, where, shard, self._counts, self._limits, control.seeds
            )
        taken = [self._partitions[where] for where in assigned]
        reading = (partition.read_state(self._daemon.beat) for partition in taken)
        for failure in filter(None, await asyncio.gather(*reading, return_exceptions=True)):
            raise failure
        if taken:
            await control.settle()
        for partition in taken:
            shard, topic_id = partition.shard, self._survey.found[partition.where.topic].id
            if not await self._daemon.work(partition.restore, self._daemon.beat):
                start = await self._member.first_offset(partition.where)
                shard.resume(Checkpoint(start, start, self._control.commands.next_offset))
            else:
                first, end = await self._member.extent(partition.where)
                if shard.reaches_past(end) or (topic_id and shard.topic_id not in ("", topic_id)):
                    _start_over(shard, first)
            shard.topic_id = topic_id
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
        await self._watch.look()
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
            _start_over(shard, first)
        partition.unread, partition.fetched_to = (), shard.position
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


def _start_over(shard: Shard, first: int) -> None:
    log.warning("%s was cut short or made anew, so its streams go on from its first record", shard.name)
    shard.start_over(first)
