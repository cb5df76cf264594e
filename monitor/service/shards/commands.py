"""Baseline commands on their way to the shards, and the shards' answers on their way back.

Every shard sees every command, and answers in the commit that carries it out. Only a stream's owner knows the
stream, so a stream is unknown once all shards have answered that it is not theirs.
"""

import asyncio
from bisect import bisect_left
from collections.abc import Awaitable
from operator import itemgetter

from monitor.service.view import AuditRecord, Command

ANSWER_WITHIN = 20.0


class Commands:
    def __init__(self, shards: int) -> None:
        self.next_offset = 0
        self._shards = shards
        self._log: list[tuple[int, Command]] = []
        self._waiting: dict[str, asyncio.Queue[AuditRecord | None]] = {}

    def add(self, offset: int, command: Command) -> None:
        self._log.append((offset, command))
        self.next_offset = offset + 1

    def since(self, offset: int) -> list[tuple[int, Command]]:
        return self._log[bisect_left(self._log, offset, key=itemgetter(0)) :]

    def answer(self, command_id: str, record: AuditRecord | None) -> None:
        if answers := self._waiting.get(command_id):
            answers.put_nowait(record)

    async def ask(self, command: Command, sending: Awaitable[object]) -> AuditRecord:
        answers = self._waiting[command.id] = asyncio.Queue()
        try:
            async with asyncio.timeout(ANSWER_WITHIN):
                await sending
                for _ in range(self._shards):
                    if record := await answers.get():
                        return record
            return AuditRecord(command, "unknown_stream", f"no stream is named {command.stream!r}")
        except TimeoutError:
            return AuditRecord(command, "pending", "the stream's owner has not answered yet")
        finally:
            del self._waiting[command.id]
