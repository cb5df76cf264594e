"""The alerts that routes still have to do something about, and the rules for keeping each.

An entry lives from its `firing` event until every receiver has its `resolved` event. Receivers see
nothing of it until it is released, and its release is stored before any of them does: so whoever
may have been told that an alert fires is also told that it resolved. Times are wall-clock seconds.
"""

import asyncio
from collections.abc import Callable, Iterable
from typing import Protocol

import msgspec

from monitor.engine.alerts import Alert
from monitor.errors import MonitorError

LONG_AGO = 15 * 60.0
_FIRST_REAL_YEAR = 2000  # records without a time are stamped from 1970, and so are plain counters


class Entry(msgspec.Struct):
    alert: Alert  # the `firing` event, if we saw it
    committed_at: float
    released: bool
    resolved: Alert | None = None
    resolved_at: float = 0.0
    sent: dict[str, str] = {}  # by receiver: the status that it last took


class StoreUnwritableError(MonitorError):
    """A full disk, say. Deliveries go on from memory, and the write is tried again."""


class OutboxStore(Protocol):
    async def save(self, changes: dict[str, bytes | None]) -> None:
        """Write all or nothing, durably. None deletes the key."""


def has_clock(alert: Alert) -> bool:
    return alert.started_at.year >= _FIRST_REAL_YEAR


def _is_recent(alert: Alert, committed_at: float, now: float) -> bool:
    happened_at = min(alert.time.timestamp(), committed_at) if has_clock(alert) else committed_at
    return now - happened_at <= LONG_AGO


class Outbox:
    def __init__(self, store: OutboxStore, stored: Iterable[bytes]) -> None:
        loaded = [msgspec.json.decode(value, type=Entry) for value in stored]
        loaded.sort(key=lambda entry: entry.committed_at)
        self.entries = {entry.alert.id: entry for entry in loaded}
        self.listeners: list[Callable[[str], None]] = []  # told the id of each entry with news
        self._store = store
        self._unsaved: set[str] = set()
        self._writing = asyncio.Lock()

    async def add(self, events: Iterable[tuple[Alert, float]], now: float) -> int:
        """Take events in order, each with the time of its commit. One seen before changes nothing.

        Returns the number of alerts skipped because they ended long ago.
        """
        skipped = 0
        async with self._writing:
            changes: dict[str, Entry | None] = {}
            for alert, committed_at in events:
                entry = changes.get(alert.id, self.entries.get(alert.id))
                recent = _is_recent(alert, committed_at, now)
                if alert.status == "firing":
                    if entry is None:
                        changes[alert.id] = Entry(alert, committed_at, released=recent)
                elif not recent and (entry is None or not entry.released):
                    changes[alert.id] = None
                    skipped += 1
                elif entry is None or entry.resolved is None:
                    changes[alert.id] = msgspec.structs.replace(
                        entry or Entry(alert, committed_at, released=True),
                        released=True,
                        resolved=alert,
                        resolved_at=committed_at,
                    )
            await self._apply(changes)
        return skipped

    def held(self) -> dict[str, Entry]:
        return {key: entry for key, entry in self.entries.items() if not entry.released}

    async def settle(self, release: Iterable[str] = (), remove: Iterable[str] = ()) -> None:
        """Release and remove entries, and store what receivers have taken since the last write."""
        async with self._writing:
            changes: dict[str, Entry | None] = {
                key: msgspec.structs.replace(self.entries[key], released=True)
                for key in release
                if key in self.entries
            }
            await self._apply(changes | dict.fromkeys(remove))

    def mark_sent(self, alert: Alert, receiver: str) -> None:
        """Stored with the next write. A crash before that only repeats the delivery."""
        entry = self.entries.get(alert.id)
        if entry is not None and entry.sent.get(receiver) != alert.status:
            entry.sent[receiver] = alert.status
            self._unsaved.add(alert.id)

    async def _apply(self, changes: dict[str, Entry | None]) -> None:
        marked, self._unsaved = self._unsaved, set()
        writes = {key: self.entries.get(key) for key in marked} | changes
        try:
            await self._store.save(
                {key: None if entry is None else msgspec.json.encode(entry) for key, entry in writes.items()}
            )
        except StoreUnwritableError:
            self._unsaved.update(writes)
            self._take(changes)
            raise
        except BaseException:
            self._unsaved |= marked
            raise
        self._take(changes)

    def _take(self, changes: dict[str, Entry | None]) -> None:
        for key, entry in changes.items():
            if entry is None:
                self.entries.pop(key, None)
            else:
                self.entries[key] = entry
                for listener in self.listeners:
                    listener(key)
