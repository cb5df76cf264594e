"""Rows in SQLite, in blocks, within a bounded size.

Level 0 holds records, and each level above it runs of the one below. A block is loose until its rows have
been summarised into the next level, which happens once a series has RIPE_ROWS loose rows, or when they must
make room. Each level drops its oldest blocks first, so a finer level always holds a series' latest stretch.
Evidence is a level apart: copies of the records near alerts, which outlast level 0.
"""

import sqlite3
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import repeat
from typing import NamedTuple

import msgspec
import numpy as np

from monitor.engine.records import Floats, Integers
from monitor.history.rows import BLOCK_ROWS, FIRST, LAST, TIME, condense, record_width, run_width

EVIDENCE, RECORDS_LEVEL, TOP = -1, 0, 3
SHARES = {EVIDENCE: 0.25, RECORDS_LEVEL: 0.45, 1: 0.18, 2: 0.08, TOP: 0.04}  # once the store is full
RIPE_ROWS = 128
_OVERHEAD = 100  # bytes that SQLite needs for a block beside its rows

_SCHEMA = """
PRAGMA page_size = 16384;
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA secure_delete = OFF;
PRAGMA journal_mode = TRUNCATE;
PRAGMA synchronous = NORMAL;
PRAGMA cache_size = -8192;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS layouts (id INTEGER PRIMARY KEY, tags BLOB UNIQUE);
CREATE TABLE IF NOT EXISTS series (id INTEGER PRIMARY KEY, stream TEXT, layout INTEGER);
CREATE TABLE IF NOT EXISTS blocks (
    series INTEGER, level INTEGER, loose INTEGER, first REAL, last REAL, rows INTEGER,
    stored_at REAL, data BLOB
);
CREATE INDEX IF NOT EXISTS blocks_of_series ON blocks (series, level, first);
CREATE INDEX IF NOT EXISTS blocks_by_age ON blocks (level, stored_at);
CREATE TABLE IF NOT EXISTS notes (stream TEXT, kind TEXT, id TEXT, stored_at REAL, body BLOB);
CREATE UNIQUE INDEX IF NOT EXISTS notes_of_stream ON notes (kind, stream, id);
COMMIT;
"""

Tags = tuple[str, ...]


class Series(NamedTuple):
    """A stream for as long as its tags stay the same."""

    id: int
    stream: str
    tags: Tags


class Block(NamedTuple):
    id: int
    loose: bool
    rows: int


def from_bytes(blobs: Iterable[bytes], tags: Tags, level: int) -> Floats:
    width = run_width(len(tags)) if level > RECORDS_LEVEL else record_width(len(tags))
    return np.frombuffer(bytearray().join(blobs)).reshape(-1, width)


class Store:
    """For one thread at a time. Every change but `make_room` belongs in a `transaction`."""

    def __init__(self, location: str, size: int) -> None:
        """`location` is as SQLite takes it: a path, ":memory:", or "" for a temporary file."""
        self.size = size
        self.database = sqlite3.connect(location, timeout=0, check_same_thread=False)
        try:
            self.database.executescript(_SCHEMA)
            self._load()
        except sqlite3.Error:
            self.database.close()
            raise

    def _load(self) -> None:
        query = self.database.execute
        layouts = {n: msgspec.json.decode(tags, type=Tags) for n, tags in query("SELECT * FROM layouts")}
        self._layouts = {tags: number for number, tags in layouts.items()}
        self.series: dict[int, Series] = {}
        self._ids: defaultdict[Tags, dict[str, int]] = defaultdict(dict)
        for number, stream, layout in query("SELECT * FROM series"):
            self.series[number] = Series(number, stream, layouts[layout])
            self._ids[layouts[layout]][stream] = number
        self._bytes = Counter[int]()
        self._loose: defaultdict[int, Counter[int]] = defaultdict(Counter)  # rows, by level and series
        for series, level, loose, size in query(
            "SELECT series, level, loose * rows, length(data) FROM blocks"
        ):
            self._bytes[level] += size + _OVERHEAD
            self._loose[level][series] += loose

    @contextmanager
    def transaction(self) -> Iterator[None]:
        try:
            with self.database:
                yield
        except Exception:
            self._load()
            raise

    def series_of(self, stream: str) -> list[Series]:
        return [self.series[ids[stream]] for ids in self._ids.values() if stream in ids]

    def identify(self, streams: list[str], tags: Tags) -> Integers:
        """Each stream's series, which is made if need be."""
        ids, insert = self._ids[tags], self.database.execute
        try:
            return np.fromiter(map(ids.__getitem__, streams), np.int64, len(streams))
        except KeyError:
            if tags not in self._layouts:
                made = insert("INSERT INTO layouts (tags) VALUES (?)", [msgspec.json.encode(tags)])
                self._layouts[tags] = made.lastrowid
            for stream in dict.fromkeys(streams).keys() - ids.keys():
                made = insert("INSERT INTO series VALUES (NULL, ?, ?)", [stream, self._layouts[tags]])
                ids[stream] = number = made.lastrowid or 0
                self.series[number] = Series(number, stream, tags)
            return self.identify(streams, tags)

    def append(self, level: int, rows: Floats, owners: Integers) -> None:
        """Add the rows of series that have the same tags. `owners` gives each row's, in ascending order."""
        if level in (EVIDENCE, TOP):
            self._insert(level, rows, owners, loose=False)
            return
        waiting, (series, counts) = self._loose[level], np.unique(owners, return_counts=True)
        ripe = counts + [waiting[number] for number in series.tolist()] >= RIPE_ROWS
        if not ripe.all():
            young = np.repeat(~ripe, counts) if ripe.any() else slice(None)
            self._insert(level, rows[young], owners[young], loose=True)
        ends = counts.cumsum()
        for number, start, end in np.column_stack([series, ends - counts, ends])[ripe].tolist():
            # Earlier rows fill one block with the first of these, so that the rest need no copying.
            earlier = self._take_loose(number, level)
            cut = min(start + BLOCK_ROWS - len(earlier), end) if len(earlier) else start
            for part in (np.concatenate([earlier, rows[start:cut]]), rows[cut:end]):
                if len(part):
                    own = np.full(len(part), number)
                    self._insert(level, part, own, loose=False)
                    self._promote(level, part, own)

    def _promote(self, level: int, rows: Floats, owners: Integers) -> None:
        self.append(level + 1, *condense(rows, owners, runs=level > RECORDS_LEVEL))

    def _insert(self, level: int, rows: Floats, owners: Integers, *, loose: bool) -> None:
        starts = np.flatnonzero(np.diff(owners, prepend=-1) | (np.arange(len(owners)) % BLOCK_ROWS == 0))
        counts, series = np.diff(starts, append=len(owners)).tolist(), owners[starts].tolist()
        firsts = np.minimum.reduceat(rows[:, FIRST], starts).tolist()
        lasts = np.maximum.reduceat(rows[:, LAST if level > RECORDS_LEVEL else TIME], starts).tolist()
        blobs = (
            rows[start : start + count].data for start, count in zip(starts.tolist(), counts, strict=True)
        )
        self.database.executemany(
            "INSERT INTO blocks VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            zip(series, repeat(level), repeat(int(loose)), firsts, lasts, counts, repeat(time.time()), blobs),
        )
        self._bytes[level] += rows.nbytes + _OVERHEAD * len(starts)
        for number, count in zip(series, counts, strict=True) if loose else ():
            self._loose[level][number] += count

    def _remove(self, where: str, *values: float, keep_loose: bool = True) -> dict[int, list[bytes]]:
        """Delete blocks. Gives the data of the loose ones by series, oldest first."""
        columns = "rowid, series, level, loose * rows, length(data), CASE WHEN loose AND ? THEN data END"
        removed = sorted(
            self.database.execute(f"SELECT {columns} FROM blocks WHERE {where}", [keep_loose, *values])
        )
        self.database.executemany("DELETE FROM blocks WHERE rowid = ?", (block[:1] for block in removed))
        taken = defaultdict(list)
        for _, series, level, loose, size, data in removed:
            self._bytes[level] -= size + _OVERHEAD
            if loose:
                self._loose[level][series] -= loose
                taken[series].append(data)
        return taken

    def _take_loose(self, series: int, level: int) -> Floats:
        taken = self._remove("series = ? AND level = ? AND loose", series, level)
        return from_bytes(taken.get(series, ()), self.series[series].tags, level)

    def make_room(self, coming: float = 0) -> None:
        """Drop the oldest blocks of whichever level is furthest over its share, until so much more fits.

        It makes small transactions of its own. SQLite's journal, which may be in memory, takes a copy of each
        page that one transaction changes, or frees and fills again.
        """
        while (excess := self._used() + min(coming, self.size / 4) - self.size) > 0 and self._bytes.total():
            level = max(SHARES, key=lambda level: self._bytes[level] / SHARES[level])
            wanted = min(max(excess, self.size / 100), self.size / 32, self._bytes[level] / 4)
            with self.transaction():
                self._evict(level, wanted)

    def _evict(self, level: int, wanted: float) -> None:
        oldest = "FROM blocks WHERE level = ? ORDER BY stored_at, rowid"
        count = 0
        for (size,) in self.database.execute(f"SELECT length(data) {oldest}", [level]):
            count, wanted = count + 1, wanted - size - _OVERHEAD
            if wanted <= 0:
                break
        taken = self._remove(f"rowid IN (SELECT rowid {oldest} LIMIT ?)", level, count)
        by_tags = defaultdict(list)
        for series in sorted(taken):
            by_tags[self.series[series].tags].append(series)
            if level > RECORDS_LEVEL:  # a run or two alone would take as much room on the next level
                taken[series] += self._remove("series = ? AND level = ? AND loose", series, level)[series]
        for tags, alike in by_tags.items():
            rows = from_bytes((blob for series in alike for blob in taken[series]), tags, level)
            counts = [sum(map(len, taken[series])) // rows[0].nbytes for series in alike]
            self._promote(level, rows, np.repeat(alike, counts))

    def _used(self) -> int:
        sql = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count"
        return int(self.database.execute(f"{sql}, pragma_page_size").fetchone()[0])

    def expire(self, before: float) -> None:
        for level in SHARES:
            self._remove("level = ? AND stored_at < ?", level, before, keep_loose=False)

    def shrink(self) -> None:
        """Give the room of deleted blocks back to the system."""
        self.database.executescript("PRAGMA incremental_vacuum")

    def forget(self, stream: str) -> None:
        for series in self.series_of(stream):
            self._remove("series = ?", series.id, keep_loose=False)
            self.database.execute("DELETE FROM series WHERE id = ?", [series.id])
            del self.series[series.id], self._ids[series.tags][stream]

    def blocks(self, series: Series, level: int, start: float, end: float) -> list[Block]:
        found = self.database.execute(
            "SELECT rowid, loose, rows FROM blocks "
            "WHERE series = ? AND level = ? AND first <= ? AND last >= ?",
            [series.id, level, end, start],
        )
        return list(map(Block._make, found))

    def rows(self, series: Series, level: int, blocks: Iterable[Block]) -> Floats:
        sql = "SELECT data FROM blocks WHERE rowid = ?"
        blobs = (self.database.execute(sql, [block.id]).fetchone()[0] for block in sorted(blocks))
        return from_bytes(blobs, series.tags, level)

    def beside(self, series: Series, level: int, moment: float, count: int, *, later: bool) -> Floats:
        """So many records up to a time, or after it, in order."""
        side = "last > ? ORDER BY first" if later else "first <= ? ORDER BY first DESC"
        sql = f"SELECT rows, data FROM blocks WHERE series = ? AND level = ? AND {side}"
        blobs, enough = list[bytes](), 0
        for rows, data in self.database.execute(sql, [series.id, level, moment]):
            enough += rows if blobs else 0  # the first block may reach across the time
            blobs.append(data)
            if enough >= count:
                break
        records = in_order(from_bytes(blobs if later else blobs[::-1], series.tags, level))
        at = int(np.searchsorted(records[:, TIME], moment, side="right"))
        return records[at : at + count] if later else records[max(at - count, 0) : at]


def in_order(rows: Floats) -> Floats:
    return rows[np.argsort(rows[:, TIME], kind="stable")]
