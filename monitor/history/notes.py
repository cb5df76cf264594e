"""What happened to a stream, beside its records: alerts that fired and ended, and operators' commands."""

import sqlite3
import time
from collections.abc import Iterable
from datetime import datetime
from typing import Literal, NamedTuple

import msgspec

from monitor.engine.alerts import Alert

NOTE_BYTES = 8192  # of the store's size for each note that it keeps, which leaves them about a tenth


def is_fault(alert: Alert) -> bool:
    """Whether it says that the plant is amiss, rather than its data."""
    return alert.kind not in ("sensor", "silence")


class Mark(msgspec.Struct, frozen=True):
    """A command that reached its stream."""

    id: str
    stream: str
    action: str
    requested_at: datetime
    record_time: datetime | None
    by: str
    tag: str | None = None
    reason: str = ""
    done: bool = True
    detail: str = ""


class Note(NamedTuple):
    stream: str
    kind: Literal["firing", "resolved", "mark"]
    id: str
    body: bytes


class Episode(NamedTuple):
    """An alert's two events. History may have missed one of them."""

    alert: Alert  # as it fired, or else as it ended
    ending: Alert | None


def note_of(event: Alert | Mark) -> Note:
    kind = event.status if isinstance(event, Alert) else "mark"
    return Note(event.stream, kind, event.id, msgspec.json.encode(event))


class Notes:
    def __init__(self, database: sqlite3.Connection, size: int) -> None:
        self._database, self._most = database, size // NOTE_BYTES

    def add(self, notes: Iterable[Note]) -> None:
        now = time.time()
        self._database.executemany(
            "INSERT OR IGNORE INTO notes VALUES (?, ?, ?, ?, ?)",
            ((*note[:3], now, note.body) for note in notes),
        )
        self._database.execute(
            "DELETE FROM notes WHERE rowid <= (SELECT max(rowid) FROM notes) - ?", [self._most]
        )

    def expire(self, before: float) -> None:
        self._database.execute("DELETE FROM notes WHERE stored_at < ?", [before])

    def forget(self, stream: str) -> None:
        kinds = "kind IN ('firing', 'resolved', 'mark')"  # so that the index serves
        self._database.execute(f"DELETE FROM notes WHERE {kinds} AND stream = ?", [stream])

    def episodes(self, stream: str) -> list[Episode]:
        fired, ended = (
            {alert.id: alert for alert in msgspec.json.decode(self._listed(stream, kind), type=list[Alert])}
            for kind in ("firing", "resolved")
        )
        return [Episode(alert, ended.get(alert.id)) for alert in (ended | fired).values()]

    def marks(self, stream: str) -> list[Mark]:
        marks = msgspec.json.decode(self._listed(stream, "mark"), type=list[Mark])
        return sorted(marks, key=lambda mark: mark.requested_at)

    def alert_counts(self) -> dict[str, int]:
        return dict(
            self._database.execute("SELECT stream, count() FROM notes WHERE kind = 'firing' GROUP BY 1")
        )

    def _listed(self, stream: str, kind: str) -> bytes:
        found = self._database.execute("SELECT body FROM notes WHERE kind = ? AND stream = ?", [kind, stream])
        return b"[%b]" % b",".join(body for (body,) in found)
