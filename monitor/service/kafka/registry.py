"""Schemas from a Confluent-compatible registry, each fetched once, when a message first names it."""

import asyncio
import logging
import time
from collections.abc import Iterable
from urllib.parse import quote

import aiohttp
import msgspec
from yarl import URL

from monitor.config.service import RegistrySettings
from monitor.errors import InputError, MonitorError
from monitor.formats.framing import Reader, reader_for, schema_id
from monitor.formats.messages import Message
from monitor.service.outbound import basic_login, http_session, proxy_for, tls_context

log = logging.getLogger(__name__)

RETRY = 1.0
_ANSWER_WITHIN = 10.0
_UNKNOWN_FOR = 30.0  # seconds, after which an id that the registry lacked is asked for again
_MOST_UNKNOWN = 100_000
_NOT_FOUND = (40401, 40402, 40403)  # a subject, a version, a schema. Any other 404 is a wrong URL's


class _Reference(msgspec.Struct):
    subject: str
    version: int


class _Answer(msgspec.Struct, rename={"kind": "schemaType"}):
    schema: str | None = None
    kind: str | None = None
    references: list[_Reference] | None = None
    error_code: int = 0


class Registry:
    def __init__(self, settings: RegistrySettings) -> None:
        self.schemas: dict[int, Reader | str] = {}
        self.trouble: str | None = None
        self._url, self._headers = settings.url.rstrip("/"), {}
        self._unknown: dict[int, float] = {}  # until when
        self._learning: asyncio.Task[None] | None = None
        if settings.username and settings.password:
            self._headers["Authorization"] = basic_login(
                settings.username, settings.password.get_secret_value()
            )
        try:
            self._tls = tls_context(settings.ssl_cafile, settings.ssl_certfile, settings.ssl_keyfile)
        except OSError as error:
            raise InputError(
                f"kafka.schema_registry: cannot load ssl_cafile, ssl_certfile or ssl_keyfile: {error}"
            ) from error

    def lacks(self, messages: Iterable[Message]) -> set[int]:
        named = {schema_id(part) for message in messages for part in (message.value, message.key)} - {0}
        now = time.monotonic()
        return {each for each in named if each not in self.schemas and self._unknown.get(each, 0) <= now}

    def is_ready_for(self, messages: Iterable[Message]) -> bool:
        """If not, it finds out in the background. Raises MonitorError for a refusal that will not pass."""
        if self._learning and self._learning.done():
            finished, self._learning = self._learning, None
            finished.result()
        if (lacking := self.lacks(messages)) and not self._learning:
            self._learning = asyncio.create_task(self._try_to_learn(lacking))
        return not lacking

    def stop(self) -> None:
        if self._learning:
            self._learning.cancel()
        self._learning = self.trouble = None

    async def _try_to_learn(self, numbers: set[int]) -> None:
        while True:
            try:
                await self.learn(numbers)
            except ConnectionError as error:
                if not self.trouble:
                    log.error("%s; messages of a new schema wait until it answers", error)
                self.trouble = str(error)
                await asyncio.sleep(RETRY)
            else:
                self.trouble = None
                return

    async def learn(self, numbers: Iterable[int]) -> None:
        """Raises ConnectionError while the registry is away."""
        if len(self._unknown) > _MOST_UNKNOWN:
            self._unknown.clear()
        unknown = []
        async with http_session(self._tls) as session:
            for number in numbers:
                answer = await self._get(session, f"schemas/ids/{number}")
                if answer.schema is None:
                    unknown.append(number)
                else:
                    named = await self._referenced(session, answer, {})
                    self.schemas[number] = reader_for(answer.kind or "AVRO", answer.schema, named)
        self._unknown |= dict.fromkeys(unknown, time.monotonic() + _UNKNOWN_FOR)

    async def _referenced(
        self, session: aiohttp.ClientSession, answer: _Answer, seen: dict[str, None]
    ) -> list[str]:
        schemas = []
        for each in answer.references or () if (answer.kind or "AVRO") == "AVRO" else ():
            if (path := f"subjects/{quote(each.subject, safe='')}/versions/{each.version}") not in seen:
                seen[path], inner = None, await self._get(session, path)
                schemas += [*await self._referenced(session, inner, seen), inner.schema or '"null"']
        return schemas

    async def _get(self, session: aiohttp.ClientSession, path: str) -> _Answer:
        url, who = URL(f"{URL(self._url)}/{path}", encoded=True), f"the schema registry at {self._url}"
        try:
            async with (
                asyncio.timeout(_ANSWER_WITHIN),
                session.get(
                    url, headers=self._headers, allow_redirects=False, proxy=proxy_for(url)
                ) as response,
            ):
                status, body = response.status, await response.read()
        except aiohttp.ClientConnectorCertificateError:
            raise MonitorError(f"the certificate of {who} is not trusted; check its ssl_cafile") from None
        except (aiohttp.ClientError, OSError) as error:
            raise ConnectionError(f"cannot reach {who} ({type(error).__name__})") from None
        if status in (401, 403):
            raise MonitorError(f"{who} refused {path} with HTTP {status}; check its username and password")
        try:
            answer = msgspec.json.decode(body, type=_Answer)
        except msgspec.DecodeError:
            answer = _Answer()
        if (status == 200 and answer.schema) or (status == 404 and answer.error_code in _NOT_FOUND):
            return answer
        raise ConnectionError(f"{who} answered HTTP {status}" + "; is its url right?" * (status < 429))
