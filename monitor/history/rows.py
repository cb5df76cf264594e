"""The two kinds of row that history is made of. Times are microseconds, which a float holds exactly.

A record is its time, variates and score, then each tag's value, then each tag's expected value.
A run stands for consecutive records: its first and last time and their number, then four statistics of each
channel. The channels are the score, then each tag's value, expected value and departure, likewise in turn.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from monitor.engine.records import LEADING_PAIRS, VARIATES, Floats, Integers, Scores
from monitor.kernel.compiler import compiled, entry_point

TIME, FIRST_VARIATE = 0, 1
SCORE = FIRST_VARIATE + LEADING_PAIRS * len(VARIATES)  # as a share of the limit
FIRST_VALUE = SCORE + 1

FIRST, LAST, RECORDS, STATISTICS = range(4)
COUNT, SUM, LOW, HIGH = range(4)

BLOCK_ROWS = 512  # that are stored, and dropped, together
FAN = 32  # rows that make one run of the next level
GAP = 10.0  # usual steps between records, beyond which nothing may be drawn across


def record_width(tags: int) -> int:
    return FIRST_VALUE + 2 * tags


def run_width(tags: int) -> int:
    return STATISTICS + 4 * (1 + 3 * tags)


def statistics(runs: Floats) -> Floats:
    """Indexed by statistic, run and channel."""
    return runs[:, STATISTICS:].reshape(len(runs), 4, (runs.shape[1] - STATISTICS) // 4).swapaxes(0, 1)


def write_records(records: Floats, places: Integers | slice, scores: Scores) -> None:
    count, tags = scores.expected.shape
    records[places, TIME] = scores.rows.times
    records[places, FIRST_VARIATE:SCORE] = scores.variates.reshape(count, -1)
    records[places, SCORE] = scores.score / scores.limit
    records[places, FIRST_VALUE : FIRST_VALUE + tags] = scores.rows.values[:, :tags]
    records[places, FIRST_VALUE + tags :] = scores.expected


def with_tags(rows: Floats, held: Sequence[str], wanted: Sequence[str], *, runs: bool) -> Floats:
    """The same rows for other tags. One that they do not hold is missing throughout."""
    place_of = {tag: place for place, tag in enumerate(held)}
    places = np.array([place_of.get(tag, np.nan) for tag in wanted])
    channels = np.concatenate([[0], *(1 + part * len(held) + places for part in range(3 if runs else 2))])
    if runs:
        starts = STATISTICS + (1 + 3 * len(held)) * np.arange(4)
        columns = np.r_[:STATISTICS, np.add.outer(starts, channels).ravel()]
    else:
        columns = np.r_[:SCORE, SCORE + channels]
    absent = np.isnan(columns)
    chosen: Floats = rows.take(np.where(absent, 0, columns).astype(np.intp), axis=1)
    chosen[:, absent] = np.repeat([0, 0, np.inf, -np.inf], absent.sum() // 4) if runs else np.nan
    return chosen


def condense(rows: Floats, owners: Integers, *, runs: bool) -> tuple[Floats, Integers]:
    """Runs of up to FAN rows, and their owners. None spans two owners, two blocks or a gap."""
    starts = np.empty(len(rows), np.bool_)
    _find_starts(rows, owners, runs, starts)
    return fold(rows, starts, runs=runs), owners[starts]


def fold(rows: Floats, starts: NDArray[np.bool_], *, runs: bool) -> Floats:
    """One run from each row that `starts` marks up to the next."""
    width = rows.shape[1] if runs else run_width((rows.shape[1] - FIRST_VALUE) // 2)
    folded = np.empty((np.count_nonzero(starts), width))
    _fold(np.require(rows, requirements=["C", "W"]), runs, starts, folded, np.empty(width))
    return folded


@entry_point
def _find_starts(rows: Floats, owners: Integers, runs: bool, starts: NDArray[np.bool_]) -> None:
    last, length, usual = LAST if runs else TIME, 0, 0.0
    for i in range(len(rows)):
        if i == 0 or owners[i] != owners[i - 1]:
            starts[i], usual = True, 0.0
        else:
            if runs and usual == 0:
                usual = rows[i - 1, LAST] - rows[i - 1, FIRST]
            step = rows[i, FIRST] - rows[i - 1, last]
            gap = usual > 0 and step > GAP * usual
            starts[i] = gap or step < 0 or length == FAN or i % BLOCK_ROWS == 0
            if step > 0:
                usual += ((GAP * usual if gap else step) - usual) / (8 if usual else 1)
        length = 1 if starts[i] else length + 1


@entry_point
def _fold(rows: Floats, runs: bool, starts: NDArray[np.bool_], folded: Floats, scratch: Floats) -> None:
    channels, at = (len(scratch) - STATISTICS) // 4, -1
    sums, lows, highs = LOW * channels, HIGH * channels, 4 * channels  # where each part ends
    for i in range(len(rows)):
        if not runs:
            _as_run(rows[i], scratch)
        row = rows[i] if runs else scratch
        if starts[i]:
            at += 1
            for j in range(len(row)):
                folded[at, j] = row[j]
            continue
        run = folded[at]
        run[LAST] = row[LAST] if row[LAST] > run[LAST] else run[LAST]
        run[RECORDS] += row[RECORDS]
        into, new = run[STATISTICS:], row[STATISTICS:]
        for j in range(sums):
            into[j] += new[j]
        into, new = run[STATISTICS + sums :], row[STATISTICS + sums :]
        for j in range(lows - sums):
            into[j] = new[j] if new[j] < into[j] else into[j]
        into, new = run[STATISTICS + lows :], row[STATISTICS + lows :]
        for j in range(highs - lows):
            into[j] = new[j] if new[j] > into[j] else into[j]


@compiled
def _as_run(record: Floats, run: Floats) -> None:
    tags, channels = (len(record) - FIRST_VALUE) // 2, (len(run) - STATISTICS) // 4
    run[FIRST], run[LAST], run[RECORDS] = record[TIME], record[TIME], 1.0
    counts, sums = run[STATISTICS + COUNT * channels :], run[STATISTICS + SUM * channels :]
    lows, highs = run[STATISTICS + LOW * channels :], run[STATISTICS + HIGH * channels :]
    readings, expected, departures = record[SCORE:], record[FIRST_VALUE + tags :], sums[1 + 2 * tags :]
    for j in range(1 + 2 * tags):
        sums[j] = readings[j]
    readings = record[FIRST_VALUE:]
    for j in range(tags):
        departures[j] = readings[j] - expected[j]
    for j in range(channels):
        value = sums[j]
        known = not np.isnan(value)
        counts[j] = known
        sums[j] = value if known else 0.0
        lows[j] = value if known else np.inf
        highs[j] = value if known else -np.inf
