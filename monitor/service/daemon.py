"""The main loop, which is the same with and without Kafka, and what the HTTP side sees of it."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, suppress
from itertools import compress, starmap
from typing import Protocol

from monitor.config.settings import Settings
from monitor.engine.fleet import Fleet
from monitor.errors import MonitorError
from monitor.formats import hints
from monitor.history.history import History
from monitor.service.keeping import remember
from monitor.service.shards.commit import Commit
from monitor.service.shards.shard import Delivery, Shard
from monitor.service.view import STARTING, AuditRecord, Command, Totals

log = logging.getLogger(__name__)

FIRST_RETRY, LONGEST_RETRY = 0.25, 10.0
ORDINARY = {"absent_value", "null_value", "bad_quality", "other_tags"}  # counted, but not worth a warning
HINTS = {
    "late": ": they are older than their stream's last; check the source's clock and input.timezone",
    "absent_stream": f": {hints.ABSENT_STREAM}",
    "absent_time": ": the messages lack input.time_field, so they are stamped as they arrive",
}


class OutageError(Exception):
    """The source failed in a way that may pass. What was not committed is forgotten, and read again."""


class Source(Protocol):
    shards: list[Shard]

    def deliveries(self, stopping: asyncio.Event) -> AsyncIterator[list[Delivery]]:
        """One list a turn, several a second even when idle, until the input ends or `stopping` is set."""

    async def commit(self, shard: Shard, commit: Commit) -> bool:
        """Publish and store it, all or nothing. On False, the source must restore the shard or drop it."""

    async def command(self, command: Command) -> AuditRecord: ...

    def why_unready(self) -> str | None: ...


class Connector(Protocol):
    def __call__(self, daemon: Daemon, /) -> AbstractAsyncContextManager[Source]: ...


class Daemon:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.totals = Totals()
        self.history = History(settings)
        self.stopping = asyncio.Event()
        self._source: Source | None = None
        self._absence = STARTING
        self._pulse = time.monotonic()
        self._worker = ThreadPoolExecutor(1, "scoring")

    async def run(self, connect: Connector) -> None:
        delay, self._absence = FIRST_RETRY, "connecting to the input, and restoring streams"
        while True:
            commits = self.totals.commits
            try:
                async with connect(self) as self._source:
                    await self._consume(self._source)
                return
            except OutageError as outage:
                delay = FIRST_RETRY if self.totals.commits > commits else min(2 * delay, LONGEST_RETRY)
                self._absence = str(outage)
                log.error("%s; trying again in %g s", outage, delay)
            finally:
                self._source, self.totals.source_up, self.totals.lag = None, False, {}
            self.beat()
            with suppress(TimeoutError):
                await asyncio.wait_for(self.stopping.wait(), delay)
                return

    async def _consume(self, source: Source) -> None:
        """Each turn is scored off the event loop, while the turn before it is being committed."""
        committing = asyncio.create_task(self._commit(source, []))
        try:
            async for deliveries in source.deliveries(self.stopping):
                commits = await self.work(_step, deliveries)
                if commits or committing.done():
                    await committing
                    committing = asyncio.create_task(self._commit(source, commits))
                    self.beat()  # not while a commit is stuck, even with nothing waiting behind it
            await committing
        finally:
            committing.cancel()
            await asyncio.gather(committing, return_exceptions=True)

    async def _commit(self, source: Source, commits: list[tuple[Shard, Commit]]) -> None:
        succeeded = await asyncio.gather(*starmap(source.commit, commits))
        for shard, commit in compress(commits, succeeded):
            self._count(commit)
            remember(self.history, commit)
            _log(shard, commit)

    def _count(self, commit: Commit) -> None:
        totals = self.totals
        totals.commits += 1
        totals.records += len(commit.messages)
        totals.snapshots += len(commit.streams)
        totals.rejected.update(rejection.reason for rejection in commit.rejections)
        totals.dropped.update(commit.dropped)
        totals.alerts.update((alert.kind, alert.status) for alert in commit.alerts)
        totals.refits += sum(outcome.refits for outcome in commit.outcomes)
        totals.refit_seconds += sum(outcome.refit_seconds for outcome in commit.outcomes)

    async def work[T](self, function: Callable[..., T], *arguments: object) -> T:
        """Shards are changed on one thread, so never two at once."""
        return await asyncio.get_running_loop().run_in_executor(self._worker, function, *arguments)

    def beat(self) -> None:
        self._pulse = time.monotonic()

    def fleets(self) -> list[Fleet]:
        return [shard.fleet for shard in self._source.shards] if self._source else []

    def why_unhealthy(self) -> str | None:
        stalled = time.monotonic() - max(self._pulse, self.totals.refitted_at)
        if stalled > self.settings.limits.stall.total_seconds():
            return f"the main loop has made no progress for {stalled:.0f} s"
        return None

    def why_unready(self) -> str | None:
        if self._source is None:
            return self._absence
        if any(shard.replaying for shard in self._source.shards):
            return "restoring streams"
        return self.why_unhealthy() or self._source.why_unready()

    async def command(self, command: Command) -> AuditRecord:
        if self._source is None:
            raise MonitorError(f"the daemon cannot take commands now: {self._absence}")
        return await self._source.command(command)


def _step(deliveries: list[Delivery]) -> list[tuple[Shard, Commit]]:
    return [(each.shard, commit) for each in deliveries if (commit := each.shard.step(each))]


def _log(shard: Shard, commit: Commit) -> None:
    for origin, reason, detail in commit.rejections:
        log.warning("rejected %s (%s): %s", shard.place(origin), reason, detail, extra={"reason": reason})
    for reason in commit.dropped.keys() - ORDINARY:
        count = commit.dropped[reason]
        log.warning(
            "left out %d records or values of %s (%s)%s",
            count,
            shard.name,
            reason,
            HINTS.get(reason, ""),
            extra={"reason": reason},
        )
    for alert in commit.alerts:
        log.info("%s %s alert on %r: %s", alert.status, alert.kind, alert.stream, alert.summary)
    for record in filter(None, commit.answers.values()):
        asked = record.command
        log.info(
            "baseline %s of %r, asked by %r: %s",
            asked.action,
            asked.stream,
            asked.requested_by,
            record.result,
        )
