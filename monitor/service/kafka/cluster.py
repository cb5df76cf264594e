"""What the cluster says of its brokers and topics, and a watch on the changes that no client would notice."""

import asyncio
import logging
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from io import BytesIO
from typing import Any

from aiokafka import errors
from aiokafka.conn import AIOKafkaConnection
from aiokafka.protocol.api import RequestStruct, Response
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.types import Boolean, CompactArray, CompactString, Int16, Int32, Schema

from monitor.config.service import KafkaSettings
from monitor.service.kafka import clients

log = logging.getLogger(__name__)

LOOK_EVERY = 1.0
_ANSWER_WITHIN = 2.0
_METADATA, _UNSTATED = 3, -(2**31)


@dataclass(frozen=True, slots=True)
class Topic:
    """One that does not exist has no partitions. Brokers before Kafka 2.8 give no id and no operations."""

    id: str
    replicas: list[list[int]]  # of each partition
    operations: int | None  # a bit for each that this user is allowed

    @property
    def partitions(self) -> int:
        return len(self.replicas)


@dataclass(frozen=True, slots=True)
class Cluster:
    brokers: dict[int, tuple[str, int]]  # those in service
    topics: dict[str, Topic]


class _Uuid:
    @staticmethod
    def encode(value: bytes) -> bytes:
        return value

    @staticmethod
    def decode(data: BytesIO) -> bytes:
        return data.read(16)


def _struct(**fields: Any) -> Schema:
    return Schema(*fields.items(), tagged_fields=())


_TEXT, _NUMBERS = CompactString("utf-8"), CompactArray(Int32)


class _Response10(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = _METADATA, 10
    _PARTITION = _struct(
        error=Int16, index=Int32, leader=Int32, epoch=Int32, replicas=_NUMBERS, isr=_NUMBERS, offline=_NUMBERS
    )
    _TOPIC = _struct(
        error=Int16, name=_TEXT, id=_Uuid, internal=Boolean, parts=CompactArray(_PARTITION), operations=Int32
    )
    SCHEMA = _struct(
        throttle=Int32,
        brokers=CompactArray(_struct(id=Int32, host=_TEXT, port=Int32, rack=_TEXT)),
        cluster=_TEXT,
        controller=Int32,
        topics=CompactArray(_TOPIC),
        operations=Int32,
    )


class _Request10(RequestStruct):  # type: ignore[misc]
    """The first version with topic ids. aiokafka's own stop at 5."""

    API_KEY, API_VERSION, RESPONSE_TYPE = _METADATA, 10, _Response10
    SCHEMA = _struct(
        topics=CompactArray(_struct(id=_Uuid, name=_TEXT)),
        create=Boolean,
        cluster_operations=Boolean,
        topic_operations=Boolean,
    )


@dataclass(frozen=True, slots=True)
class _Request:
    topics: list[str]
    operations: bool

    def prepare(self, versions: dict[int, tuple[int, int]]) -> Any:
        if versions[_METADATA][0] <= _Request10.API_VERSION <= versions[_METADATA][1]:
            return _Request10([(bytes(16), name) for name in self.topics], False, False, self.operations)
        return MetadataRequest(self.topics, allow_auto_topic_creation=False).prepare(versions)


async def describe(
    broker: AIOKafkaConnection, names: Collection[str], *, operations: bool = False
) -> Cluster:
    """Asking for `operations` leaves each denied one in the brokers' audit log."""
    answer = await broker.send(_Request(list(names), operations))
    topics = {}
    for code, name, *rest in answer.topics:
        if isinstance(answer, _Response10):
            topic_id, _, parts, allowed = rest
            replicas = [part[4] for part in parts]
        else:
            topic_id, allowed, replicas = b"", _UNSTATED, [part[3] for part in rest[-1]]
        if code == errors.TopicAuthorizationFailedError.errno:
            allowed = 0
        topics[name] = Topic(
            topic_id.hex() if any(topic_id) else "", replicas, None if allowed < 0 else allowed
        )
    return Cluster({node: (host, port) for node, host, port, *_ in answer.brokers}, topics)


class ChangedError(ConnectionError):
    """The clients that were open have been closed, and new ones will do."""


class Watch:
    def __init__(self, kafka: KafkaSettings, topics: Collection[str], scope: asyncio.Timeout) -> None:
        self.change: str | None = None
        self._kafka, self._topics, self._scope = kafka, topics, scope
        self._broker: AIOKafkaConnection | None = None
        self._known: dict[int, tuple[str, int]] = {}
        self._expected: dict[str, Topic] = {}
        self._looking = asyncio.Lock()

    def expect(self, topics: dict[str, Topic]) -> None:
        self._expected = topics

    async def look(self) -> None:
        """Raises ChangedError."""
        async with self._looking:
            cluster = await self._describe()
            gone = {node: address for node, address in self._known.items() if node not in cluster.brokers}
            self._known = cluster.brokers
        for name in self._topics:
            now, was = cluster.topics[name], self._expected.get(name)
            if was and (now.id != was.id or now.partitions != was.partitions):
                how = "has gained partitions" if now.id == was.id and now.partitions else "was deleted"
                raise ChangedError(f"the topic {name!r} {how}")
        for node, (host, port) in gone.items():
            if await self._hangs(host, port):
                raise ChangedError(
                    f"broker {node} at {host}:{port} hangs, and the cluster goes on without it"
                )

    async def run(self) -> None:
        try:
            while self.change is None:
                try:
                    await self.look()
                except ChangedError as change:
                    self.change = str(change)
                    self._scope.reschedule(0)
                except Exception as error:  # the clients meet the same trouble, and report it
                    log.debug("cannot look at the cluster: %s", clients.describe(error))
                await asyncio.sleep(LOOK_EVERY)
        finally:
            if self._broker:
                self._broker.close()

    async def _describe(self) -> Cluster:
        if broker := self._broker:
            with suppress(*clients.RETRIABLE):
                async with asyncio.timeout(_ANSWER_WITHIN):
                    return await describe(broker, self._topics)
            broker.close()
        self._broker = None
        self._broker = await clients.connect(self._kafka, list(self._known.values())[:3])
        return await describe(self._broker, self._topics)

    async def _hangs(self, host: str, port: int) -> bool:
        """A broker that has ended closes its connections, which the clients do notice."""
        try:
            async with asyncio.timeout(_ANSWER_WITHIN / 2):
                (await clients.connect_to(self._kafka, host, port)).close()
        except clients.RETRIABLE as error:
            return not isinstance(error, ConnectionRefusedError)
        return False


@asynccontextmanager
async def watched(kafka: KafkaSettings, topics: Collection[str] = ()) -> AsyncIterator[Watch]:
    """Ends its block with ChangedError when a broker hangs, or when one of `topics` changes.

    A client waits 40 s for each request to a broker that is frozen or cut off, and may then ask it again.
    """
    watch = None
    try:
        async with asyncio.timeout(None) as scope:
            watch = Watch(kafka, topics, scope)
            watching = asyncio.create_task(watch.run())
            try:
                yield watch
            finally:
                watching.cancel()
    except TimeoutError:
        if watch and watch.change:
            raise ChangedError(watch.change) from None
        raise
