"""The way into history. Any thread may call any method.

Adding only queues, so it never waits for the disk. `flush` writes the queue in columns, and so does any read.
"""

import logging
import sqlite3
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from threading import RLock

import msgspec
import numpy as np

from monitor.config.settings import Settings
from monitor.engine.alerts import Alert
from monitor.engine.records import Floats, Integers, Scores, State
from monitor.history import past
from monitor.history.evidence import EvidenceKeeper
from monitor.history.notes import Episode, Mark, Note, Notes, note_of
from monitor.history.rows import TIME, record_width, write_records
from monitor.history.store import EVIDENCE, RECORDS_LEVEL, Series, Store, Tags, from_bytes

log = logging.getLogger(__name__)

IN_MEMORY, TEMPORARY = ":memory:", ""
FLUSH_BYTES = 32 * 2**20
MOST_WAITING = 4 * FLUSH_BYTES  # beyond it the disk cannot keep up, and records go unrecorded
PARCEL_BYTES = 256 * 1024
_STREAMS_A_SECOND = 500  # a flush writes a block for each stream, so large fleets flush less often
_EXPIRE_EVERY = 600.0


class Parcel(msgspec.Struct, frozen=True):
    """A piece of what must follow a stream to another instance: a note, or evidence."""

    stream: str
    note: Note | None = None
    tags: Tags = ()
    records: bytes = b""


class History:
    def __init__(self, settings: Settings, location: str = IN_MEMORY) -> None:
        self.settings = settings
        self.outbox: deque[Parcel] | None = None  # if set, it is given what must follow a stream
        self._lock = RLock()
        self._queue: deque[Scores | Alert | Mark | Parcel | str] = deque()  # a name is to be forgotten
        self._added = self._taken = 0  # bytes of records
        self._flushed_at, self._expired_at = time.monotonic(), -np.inf
        self._latest: dict[int, float] = {}  # each series' last time
        self._room = np.empty(2 * FLUSH_BYTES // 8)  # fresh pages would cost more than filling them
        self.open(location)

    def open(self, location: str) -> None:
        """Go on with the history that is kept there. Raises sqlite3.Error."""
        size = self.settings.history.size_bytes(in_memory=location == IN_MEMORY)
        with self._lock:
            self._store = store = Store(location, size)
            self._notes, self._evidence = (
                Notes(store.database, size),
                EvidenceKeeper(store, self._send_evidence),
            )

    def close(self) -> None:
        """Leave the file. Whatever is added afterwards stays in memory."""
        with self._lock:
            self.flush()
            self._store.database.close()
            self.open(IN_MEMORY)

    def add(self, scores: Scores) -> None:
        if self._added - self._taken > MOST_WAITING:
            log.warning("history cannot be written as fast as records come, so the charts will have a gap")
        elif scores.rows.streams:
            self._queue.append(scores)
            self._added += _size(scores)

    def add_events(self, events: Iterable[Alert | Mark | Parcel]) -> None:
        """After the records that they belong to."""
        self._queue.extend(events)

    def forget(self, stream: str) -> None:
        self._queue.append(stream)

    @property
    def is_full(self) -> bool:
        return self._added - self._taken >= FLUSH_BYTES

    @property
    def is_due(self) -> bool:
        patience = max(1.0, len(self._store.series) / _STREAMS_A_SECOND)
        return time.monotonic() - self._flushed_at >= patience

    def flush(self) -> None:
        """A failure costs the charts what was waiting, and nothing else."""
        with self._lock:
            self._flushed_at = time.monotonic()
            waiting = [self._queue.popleft() for _ in range(len(self._queue))]
            self._taken += (coming := sum(_size(each) for each in waiting if isinstance(each, Scores)))
            try:
                if waiting:
                    self._store.make_room(1.5 * coming)  # with their summaries
                    with self._store.transaction():
                        self._write(waiting)
                    self._store.make_room()
                if self._flushed_at - self._expired_at > _EXPIRE_EVERY:
                    self.expire(time.time())
            except sqlite3.Error as error:
                log.error("cannot write history, so the charts will have a gap: %s", error)

    def expire(self, now: float) -> None:
        with self._lock:
            self._expired_at, before = time.monotonic(), now - self.settings.history.retention.total_seconds()
            with self._store.transaction():
                self._store.expire(before)
                self._notes.expire(before)
            self._store.make_room()
            self._store.shrink()

    def _write(self, waiting: list[Scores | Alert | Mark | Parcel | str]) -> None:
        by_model = defaultdict(list)
        for scores in waiting:
            if isinstance(scores, Scores):
                by_model[scores.rows.model].append(scores)
        for model, batches in by_model.items():
            records, owners = self._by_series(self.settings.models[model].tags, batches)
            if len(owners):
                self._store.append(RECORDS_LEVEL, records, owners)
                self._evidence.follow(records, owners)
        for event in waiting:
            if isinstance(event, str):
                self._store.forget(event)
                self._notes.forget(event)
            elif isinstance(event, Parcel):
                self._unpack(event)
            elif not isinstance(event, Scores):
                self._notes.add([note := note_of(event)])
                if self.outbox is not None:
                    self.outbox.append(Parcel(event.stream, note))
                if isinstance(event, Alert):
                    self._evidence.gather(event)

    def _by_series(self, tags: Tags, batches: list[Scores]) -> tuple[Floats, Integers]:
        owners = np.concatenate([self._store.identify(scores.rows.streams, tags) for scores in batches])
        order = np.argsort(owners, kind="stable")
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        cells = len(owners) * record_width(len(tags))
        room = self._room[:cells] if cells <= len(self._room) else np.empty(cells)
        records, start = room.reshape(len(owners), -1), 0
        for scores in batches:
            write_records(records, places[start : (start := start + len(scores.state))], scores)
        skipped = np.concatenate([scores.state for scores in batches])[order] == State.SKIPPED
        return self._without_resent(records, owners[order], skipped)

    def _without_resent(
        self, records: Floats, owners: Integers, skipped: np.typing.NDArray[np.bool_]
    ) -> tuple[Floats, Integers]:
        """A skipped record is history only if it is not late or sent again."""
        for series in np.unique(owners[skipped]).tolist():
            own = slice(*owners.searchsorted([series, series + 1]))
            times = records[own, TIME]
            skipped[own] &= times <= np.maximum.accumulate(
                np.r_[self._latest.get(series, -np.inf), times[:-1]]
            )
        if skipped.any():
            records, owners = records[~skipped], owners[~skipped]
        ends = np.flatnonzero(np.diff(owners, append=-1))
        self._latest.update(zip(owners[ends].tolist(), records[ends, TIME].tolist(), strict=True))
        return records, owners

    def _send_evidence(self, series: Series, records: Floats) -> None:
        if self.outbox is not None and len(records):
            for part in np.array_split(records, -(-records.nbytes // PARCEL_BYTES)):
                self.outbox.append(Parcel(series.stream, None, series.tags, part.tobytes()))

    def _unpack(self, parcel: Parcel) -> None:
        if parcel.note:
            self._notes.add([parcel.note])
        else:
            [number] = self._store.identify([parcel.stream], parcel.tags).tolist()
            self._evidence.keep(
                self._store.series[number], from_bytes([parcel.records], parcel.tags, EVIDENCE)
            )

    def read(
        self, stream: str, tags: Sequence[str], start: float = -np.inf, end: float = np.inf
    ) -> past.Past:
        with self._lock:
            self.flush()
            return past.read(self._store, stream, tags, start, end)

    def beside(self, stream: str, tags: Sequence[str], moment: float, count: int, *, later: bool) -> Floats:
        with self._lock:
            self.flush()
            return past.beside(self._store, stream, tags, moment, count, later=later)

    def episodes(self, stream: str) -> list[Episode]:
        with self._lock:
            self.flush()
            return self._notes.episodes(stream)

    def marks(self, stream: str) -> list[Mark]:
        with self._lock:
            self.flush()
            return self._notes.marks(stream)

    def alert_counts(self) -> dict[str, int]:
        with self._lock:
            self.flush()
            return self._notes.alert_counts()


def _size(scores: Scores) -> int:
    # A batch's arrays cost something however short they are.
    return 2000 + 8 * len(scores.state) * record_width(scores.expected.shape[1])
