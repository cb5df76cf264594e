"""Keeps the daemon's history: gives it what is committed, writes it, and on Kafka shares it."""

import asyncio
import logging
import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager

from monitor.history.history import History
from monitor.history.notes import Mark
from monitor.service.shards.commit import Commit
from monitor.service.shards.homes import HOME
from monitor.service.view import AuditRecord, DaemonView
from monitor.service.web.instances import Instances

log = logging.getLogger(__name__)

FILE_NAME = "history.sqlite"

Worker = Callable[[Callable[[], None]], Awaitable[None]]


def remember(history: History, commit: Commit) -> None:
    for outcome in commit.outcomes:
        history.add(outcome.scores)
    history.add_events([*commit.alerts, *map(mark_of, filter(None, commit.answers.values()))])
    for stream, stored in commit.streams.items():
        if stored is None and not commit.directory.get(HOME + stream):  # else it has only moved
            history.forget(stream)


def mark_of(record: AuditRecord) -> Mark:
    asked = record.command
    return Mark(
        id=asked.id,
        stream=asked.stream,
        action=asked.action,
        tag=asked.tag,
        done=record.result == "done",
        detail=record.detail,
        by=asked.requested_by,
        reason=asked.reason,
        requested_at=asked.requested_at,
        record_time=record.record_time,
    )


@asynccontextmanager
async def keeping(
    view: DaemonView, history: History, instances: Instances, scoring: Worker
) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        await asyncio.to_thread(_open, history)
        stack.push_async_callback(asyncio.to_thread, history.close)
        stack.callback(asyncio.create_task(_flush(history, lambda: history.is_due, asyncio.to_thread)).cancel)
        # Beside a busy scoring thread, SQLite waits for the GIL after each block and would fall behind.
        stack.callback(asyncio.create_task(_flush(history, lambda: history.is_full, scoring)).cancel)
        if kafka := history.settings.kafka:
            from monitor.service.kafka.archive import Archive
            from monitor.service.kafka.relay import Relay

            await stack.enter_async_context(Archive(kafka, view, history).running())
            await stack.enter_async_context(Relay(kafka, instances).running())
        yield


def _open(history: History) -> None:
    """Charts are no reason to stop watching the plant."""
    settings = history.settings
    if directory := settings.history.directory or (None if settings.kafka else settings.state.directory):
        path = directory.absolute() / FILE_NAME
        try:
            directory.mkdir(parents=True, exist_ok=True)
            history.open(str(path))
        except (sqlite3.Error, OSError) as error:
            log.error(
                "cannot use %s (%s), so history stays in memory. Give each instance a history.directory of "
                "its own that it may write to, and move a damaged file away",
                *(path, error),
            )


async def _flush(history: History, when: Callable[[], bool], worker: Worker) -> None:
    while True:
        try:
            if when():
                await worker(history.flush)
        except Exception:
            log.exception("cannot write history, so the charts will have a gap")
        await asyncio.sleep(0.1)
