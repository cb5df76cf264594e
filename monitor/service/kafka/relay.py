"""Carries the live page's questions to the other instances, and their answers back.

They meet in a topic, so they need not know or reach one another's addresses.
"""

import asyncio
import time
import uuid
import zlib
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager, suppress

import msgspec
from aiokafka import AIOKafkaConsumer

from monitor.config.service import KafkaSettings
from monitor.errors import MonitorError
from monitor.service.kafka.side_topic import SideTopic
from monitor.service.web.instances import PATIENCE, Instances
from monitor.service.web.questions import Answer, Question

_TEN_MINUTES = 600_000
_CONFIGS = {"retention.ms": _TEN_MINUTES, "segment.ms": _TEN_MINUTES}
_ASKS, _ANSWERS = b"?", b"!"  # a key is one of these, the asking instance and the question's id
_MOST_AT_ONCE = 8

_question = msgspec.json.Decoder(Question).decode


class Relay:
    def __init__(self, kafka: KafkaSettings, instances: Instances) -> None:
        purpose = "for the live page to show other instances' streams"
        self._topic = SideTopic(kafka, kafka.own_topic("pages"), _CONFIGS, purpose)
        self._instances, self._name = instances, uuid.uuid4().hex.encode()
        self._waiting: dict[bytes, asyncio.Queue[bytes]] = {}
        self._answering: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._instances.others = self._ask
        async with self._topic.running(self._listen):
            yield

    async def _ask(self, question: Question) -> AsyncGenerator[Answer]:
        identity = self._name + uuid.uuid4().hex.encode()
        answers = self._waiting[identity] = asyncio.Queue()
        try:
            await self._topic.send([(_ASKS + identity, msgspec.json.encode(question))])
            while True:
                with suppress(msgspec.DecodeError, zlib.error):  # from another version
                    yield msgspec.json.decode(zlib.decompress(await answers.get()), type=Answer)
        finally:
            del self._waiting[identity]

    async def _listen(self, reader: AIOKafkaConsumer) -> None:
        async for record in reader:
            key, value = record.key or b"", record.value or b""
            kind, identity = key[:1], key[1:]
            if kind == _ANSWERS and identity in self._waiting:
                self._waiting[identity].put_nowait(value)
            elif (
                kind == _ASKS and not identity.startswith(self._name) and len(self._answering) < _MOST_AT_ONCE
            ):
                self._answering.add(task := asyncio.create_task(self._answer(identity, value)))
                task.add_done_callback(self._answering.discard)

    async def _answer(self, identity: bytes, question: bytes) -> None:
        began = time.monotonic()
        with suppress(MonitorError, msgspec.DecodeError):  # the asker says that an answer is missing
            answer = await self._instances.own_answer(_question(question))
            packed = await asyncio.to_thread(zlib.compress, msgspec.json.encode(answer), 1)
            if time.monotonic() - began < PATIENCE:
                await self._topic.send([(_ANSWERS + identity, packed)])
