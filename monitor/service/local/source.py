"""Lines from a feed, alerts to standard output and to the routes, and state to the state file."""

import asyncio
import logging
import os
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace

import msgspec

from monitor.errors import MonitorError
from monitor.formats.messages import Line
from monitor.service.daemon import Daemon
from monitor.service.local.lines import Feed
from monitor.service.local.statefile import Frame, StateFile
from monitor.service.routes import Router
from monitor.service.shards.commands import Commands
from monitor.service.shards.commit import Commit
from monitor.service.shards.roster import Commons
from monitor.service.shards.shard import Delivery, Shard
from monitor.service.view import AuditRecord, Command

log = logging.getLogger(__name__)

RETRY_SAVE = 10.0
_REPLAY_LINES = 5000
_encode_lines = msgspec.json.Encoder().encode_lines


@asynccontextmanager
async def connect(file: StateFile, feed: Feed, router: Router, daemon: Daemon) -> AsyncIterator[LocalSource]:
    source = LocalSource(file, feed, router, daemon)
    await source.resume(await daemon.work(source.restore, daemon.beat))
    yield source
    if failure := source.why_unready():
        raise MonitorError(f"{failure}. The state saved before that is intact")
    if feed.ended:
        await router.drain()


class LocalSource:
    def __init__(self, file: StateFile, feed: Feed, router: Router, daemon: Daemon) -> None:
        self._shard = Shard(Commons(daemon.settings, daemon.totals), "stdin")
        self.shards = [self._shard]
        self._file, self._feed, self._router, self._totals = file, feed, router, daemon.totals
        self._commands = Commands(shards=1)
        self._seeds: dict[str, bytes] = {}
        self._journal: list[bytes] = []
        self._failure: str | None = None  # while set, the file lacks commits, and only a whole state will do
        self._rewritten_at = 0.0
        self._rewriting = False

    async def resume(self, state: Frame) -> None:
        self._seeds = {stream: seed for stream, seed in state.seeds.items() if seed}
        self._journal, self._commands.next_offset = state.lines, state.checkpoint.next_command
        await self._publish(state)
        self._totals.source_up = True

    def restore(self, beat: Callable[[], None]) -> Frame:
        state = self._file.load()
        self._shard.resume(state.checkpoint)
        self._shard.restore({key: stored for key, stored in state.streams.items() if stored}, beat)
        log.info(
            "reading JSON lines, with the state of %d stream(s) from %s",
            len(self._shard.fleet),
            self._file.path,
        )
        self._shard.place = lambda offset: (
            f"message {offset - state.checkpoint.position + 1} of standard input"
        )
        return state

    async def deliveries(self, stopping: asyncio.Event) -> AsyncIterator[list[Delivery]]:
        shard, feed, last = self._shard, self._feed, False
        while self._journal:
            lines, first = self._journal[:_REPLAY_LINES], shard.position
            yield [Delivery(shard, self._number(lines), first + len(lines))]
            del self._journal[: shard.position - first]
        while not last:
            last = stopping.is_set()  # one more read takes what the pipe still holds
            lines = await asyncio.to_thread(feed.read)
            last = last or feed.ended
            self._totals.lag = {("stdin", 0): int(feed.backlog)}
            delivery = Delivery(
                shard,
                self._number(lines),
                shard.position + len(lines),
                listening=not feed.backlog,
                commands=self._commands.since(shard.next_command),
                seeds=self._seeds,
                at_once=True,
                complete=last or self._wants_rewrite(),
            )
            yield [delivery]
            while rest := delivery.left_over():
                delivery = replace(delivery, messages=rest, commands=())
                yield [delivery]

    def _number(self, lines: list[bytes]) -> list[Line]:
        return list(map(Line, lines, range(self._shard.position, sys.maxsize), strict=False))

    def _wants_rewrite(self) -> bool:
        now = time.monotonic()
        if self._rewriting or not (
            now - self._rewritten_at > RETRY_SAVE if self._failure else self._file.is_long
        ):
            return False
        self._rewritten_at, self._rewriting = now, True
        return True

    async def commit(self, shard: Shard, commit: Commit) -> bool:
        audit = list(filter(None, commit.answers.values()))
        frame = Frame(commit.checkpoint, streams=commit.streams, alerts=commit.alerts, audit=audit)
        for stream in commit.used_seeds:
            del self._seeds[stream]
        if commit.complete:
            frame.seeds = dict(self._seeds)
        else:
            frame.lines = [message.value or b"" for message in commit.messages]
            frame.seeds = dict.fromkeys(commit.used_seeds)
        await asyncio.to_thread(self._save, frame, whole=commit.complete)
        await self._publish(frame)
        for command_id, record in commit.answers.items():
            self._commands.answer(command_id, record)
        return True

    def _save(self, frame: Frame, *, whole: bool = False, sync: bool = True) -> None:
        """A full disk stops the saving, and not the watching."""
        try:
            if whole:
                self._file.replace(frame)
                self._failure = None
            elif not self._failure:
                self._file.append(frame, sync=sync)
        except OSError as error:
            self._failure = f"cannot save the state in {self._file.path}: {error.strerror}"
            self._totals.commit_failures += 1
            log.error("%s; scoring goes on, and a restart now would forget what follows", self._failure)
        if whole:
            self._rewriting = False

    async def _publish(self, frame: Frame) -> None:
        """After it is saved, so a crash in between repeats these alerts at the next start and loses none."""
        if not (frame.alerts or frame.audit):
            return
        try:
            await self._router.submit(frame.alerts)
            await asyncio.to_thread(self._write_audit, frame.audit)
        except (MonitorError, OSError) as error:
            log.error("cannot keep alerts for the routes, or the audit record: %s", error)
        await asyncio.to_thread(self._print, frame)

    def _write_audit(self, records: list[AuditRecord]) -> None:
        if records:
            with self._file.path.with_name("audit.jsonl").open("ab") as file:
                file.write(_encode_lines(records))
                file.flush()
                os.fsync(file.fileno())

    def _print(self, frame: Frame) -> None:
        unwritten = memoryview(_encode_lines(frame.alerts))
        try:
            while unwritten:
                unwritten = unwritten[os.write(1, unwritten) :]
        except OSError as error:
            raise MonitorError(f"cannot write alerts to standard output: {error.strerror}") from error
        self._save(Frame(frame.checkpoint), sync=False)  # marks the frame before it as published

    async def command(self, command: Command) -> AuditRecord:
        if self._failure:
            raise MonitorError(self._failure)
        return await self._commands.ask(command, self._send(command))

    async def _send(self, command: Command) -> None:
        self._commands.add(self._commands.next_offset, command)

    def why_unready(self) -> str | None:
        return self._failure
