"""A stretch of a stream's history, as finely as it is kept and can be read quickly."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.engine.records import Floats
from monitor.history.rows import FIRST, GAP, LAST, RECORDS, TIME, fold, record_width, run_width, with_tags
from monitor.history.store import EVIDENCE, RECORDS_LEVEL, TOP, Block, Series, Store, in_order

_MOST_ROWS, _MOST_BYTES = 12_000, 32 * 2**20  # that are read from one level


class Past(NamedTuple):
    """Both are in order. Evidence stands among the records even where a run covers it too."""

    records: Floats
    runs: Floats

    def summarised(self, points: int) -> Floats:
        """All of it as about so many runs of equal length, none of them across a gap."""
        own = self.records[~covered(self.records[:, TIME], self.runs)]
        return _binned(in_order(np.concatenate([self.runs, _as_runs(own)])), points)


def covered(times: Floats, runs: Floats) -> NDArray[np.bool_]:
    ends = np.r_[-np.inf, np.maximum.accumulate(runs[:, LAST])]
    inside: NDArray[np.bool_] = times <= ends[runs[:, FIRST].searchsorted(times, side="right")]
    return inside


def gaps_after(rows: Floats, *, runs: bool) -> NDArray[np.bool_]:
    """For each row but the last, whether records are missing between it and the next."""
    steps = rows[1:, FIRST] - rows[:-1, LAST if runs else TIME]
    paces = np.diff(rows[:, FIRST]) / (rows[:-1, RECORDS] if runs else 1)
    gaps: NDArray[np.bool_] = steps > GAP * (np.median(paces[paces > 0]) if (paces > 0).any() else np.inf)
    return gaps


def _as_runs(records: Floats) -> Floats:
    return fold(records, np.ones(len(records), np.bool_), runs=False)


def _binned(runs: Floats, points: int) -> Floats:
    if len(runs) <= points:
        return runs
    length = (runs[:, LAST].max() - runs[0, FIRST]) / points or 1.0
    starts = np.diff(runs[:, FIRST] // length, prepend=-np.inf) > 0
    # A gap shorter than a point cannot be seen, and there may be any number of them.
    starts[1:] |= gaps_after(runs, runs=True) & (runs[1:, FIRST] - runs[:-1, LAST] > length / 2)
    return fold(runs, starts, runs=True)


def beside(
    store: Store, stream: str, tags: Sequence[str], moment: float, count: int, *, later: bool
) -> Floats:
    """The nearest records that are kept, up to a time or after it."""
    records = np.empty((0, record_width(len(tags))))
    for series, level in product(store.series_of(stream), (RECORDS_LEVEL, EVIDENCE)):
        more = store.beside(series, level, moment, count, later=later)
        records = _joined(records, with_tags(more, series.tags, tags, runs=False))
    return in_order(records)[:count] if later else in_order(records)[-count:]


def _joined(records: Floats, copies: Floats) -> Floats:
    return np.concatenate([records, copies[~np.isin(copies[:, TIME], records[:, TIME])]])


def read(store: Store, stream: str, tags: Sequence[str], start: float, end: float) -> Past:
    records, runs = [np.empty((0, record_width(len(tags))))], [np.empty((0, run_width(len(tags))))]
    for series in store.series_of(stream):
        part = _read_series(store, series, tags, start, end)
        records.append(part.records)
        runs.append(part.runs)
    return Past(in_order(np.concatenate(records)), in_order(np.concatenate(runs)))


def _read_series(store: Store, series: Series, tags: Sequence[str], start: float, end: float) -> Past:
    def load(level: int, blocks: list[Block]) -> Floats:
        return with_tags(store.rows(series, level, blocks), series.tags, tags, runs=level > RECORDS_LEVEL)

    def are_few(level: int, blocks: list[Block]) -> bool:
        width = (run_width if level > RECORDS_LEVEL else record_width)(len(series.tags))
        return sum(block.rows for block in blocks) <= min(_MOST_ROWS, _MOST_BYTES / 8 / width)

    records, runs, reached = load(RECORDS_LEVEL, []), [], np.inf
    for level in range(RECORDS_LEVEL, TOP + 1):
        blocks = store.blocks(series, level, start, min(end, reached - 1))
        whole = level == TOP or are_few(level, blocks)
        # Loose rows are not in the next level yet, so they are needed even where this one is too fine.
        rows = load(level, [block for block in blocks if whole or block.loose])
        rows = rows[rows[:, FIRST] < reached]
        reached = rows[:, FIRST].min(initial=reached)
        if level > RECORDS_LEVEL:
            runs.append(rows)
        elif whole:
            records = rows
        else:
            runs.append(_as_runs(rows))

    blocks = store.blocks(series, EVIDENCE, start, end)
    if not are_few(EVIDENCE, blocks):  # then only what nothing else shows
        blocks = store.blocks(series, EVIDENCE, start, min(end, reached - 1))
    records = _joined(records, load(EVIDENCE, blocks))
    merged = np.concatenate(runs)
    return Past(
        records[(records[:, TIME] >= start) & (records[:, TIME] <= end)],
        merged[(merged[:, LAST] >= start) & (merged[:, FIRST] <= end)],
    )
