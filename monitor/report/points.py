"""A stream's past as a fixed number of points, each standing for a run of consecutive records.

A point keeps the run's highest-scoring record whole, so no peak is lost, and the variates of its first
record, which are a fair sample. When the points run out, neighbours merge: least near the present and near
a landmark (a record at which an alert fired or resolved), and most far from them.
"""

import numpy as np
from numpy.typing import NDArray

from monitor.engine.records import LEADING_PAIRS, VARIATES, Floats, Integers
from monitor.kernel.compiler import compiled, entry_point

# The columns of a point. Of the whole run:
RECORDS, SCORED, SCORE_SUM, LANDMARK = range(4)
# Of its first record:
FIRST_ALARM, FIRST_VARIATES = range(4, 6)
# Of its highest-scoring record, ending with each tag's value and expected value in turn:
PEAK_TIME = FIRST_VARIATES + LEADING_PAIRS * len(VARIATES)
PEAK_SCORE, PEAK_LIMIT, PEAK_TAGS = range(PEAK_TIME + 1, PEAK_TIME + 4)

# The columns of a block, which says where in the pool a stream's points are.
START, WIDTH, CAPACITY, USED = range(4)

_NEAREST = 8.0  # records: the distance that a landmark itself counts as
_AGEING = 0.0002  # of a record's age is added to its distance, so that old alerts give way to new ones
_FARTHEST = 0.125  # of the whole history: beyond it, all is thinned alike


def width(tags: int) -> int:
    return PEAK_TAGS + 2 * tags


@entry_point
def append(
    pool: Floats,
    scratch: Floats,
    blocks: Integers,
    slots: Integers,
    landmarks: NDArray[np.bool_],
    skipped: NDArray[np.bool_],
    times: Integers,
    values: Floats,
    expected: Floats,
    score: Floats,
    limit: Floats,
    alarm: NDArray[np.bool_],
    variates: Floats,
) -> None:
    for row in range(len(slots)):
        block = blocks[slots[row]]
        if block[CAPACITY] == 0:
            continue
        last = block[START] + (block[USED] - 1) * block[WIDTH]
        if skipped[row] and block[USED] and times[row] <= pool[last + PEAK_TIME]:
            continue  # late, or sent again
        if block[USED] == block[CAPACITY]:
            thin(pool, scratch, block, block[CAPACITY] * 3 // 4)
        point = pool[block[START] + block[USED] * block[WIDTH] :]
        block[USED] += 1
        scored = not np.isnan(score[row])
        point[RECORDS] = 1.0
        point[SCORED] = scored
        point[SCORE_SUM] = score[row] if scored else 0.0
        point[LANDMARK] = landmarks[row]
        point[PEAK_TIME] = times[row]
        point[FIRST_ALARM] = alarm[row]
        for i in range(variates.shape[1]):
            point[FIRST_VARIATES + i] = variates[row, i]
        point[PEAK_SCORE] = score[row]
        point[PEAK_LIMIT] = limit[row]
        for tag in range(expected.shape[1]):
            point[PEAK_TAGS + 2 * tag] = values[row, tag]
            point[PEAK_TAGS + 2 * tag + 1] = expected[row, tag]


@entry_point
def thin(pool: Floats, scratch: Floats, block: Integers, target: int) -> None:
    """Merge neighbours until at most `target` points are left. `scratch` has a place for each point."""
    used, size = block[USED], block[WIDTH]
    points = pool[block[START] :]
    distances = scratch[:used]
    # A run may grow to this many records for each record of its distance.
    coarseness = 0.8 * _measure(points, size, distances) / target
    while used > target:
        kept = 0
        for i in range(1, used):
            records = points[kept * size + RECORDS] + points[i * size + RECORDS]
            if records <= coarseness * distances[kept] and records <= coarseness * distances[i]:
                _merge(points, size, kept * size, i * size)
                if distances[i] < distances[kept]:
                    distances[kept] = distances[i]
            else:
                kept += 1
                if kept < i:
                    distances[kept] = distances[i]
                    _copy(points, kept * size, i * size, size)
        used = kept + 1
        coarseness *= 1.25
    block[USED] = used


@compiled
def _measure(points: Floats, size: int, distances: Floats) -> float:
    """Find each point's distance in records from what matters. Returns the sum of records over distance."""
    total, since = 0.0, np.inf
    for i in range(len(distances)):
        if points[i * size + LANDMARK]:
            since = 0.0
        distances[i] = since
        since += points[i * size + RECORDS]
        total += points[i * size + RECORDS]
    age = until = demand = 0.0
    for i in range(len(distances) - 1, -1, -1):
        records = points[i * size + RECORDS]
        if points[i * size + LANDMARK]:
            until = 0.0
        nearest = until if until < distances[i] else distances[i]
        distance = nearest + records / 2 + _AGEING * age
        distances[i] = _NEAREST + (distance if distance < _FARTHEST * total else _FARTHEST * total)
        demand += records / distances[i]
        until += records
        age += records
    return demand


@compiled
def _merge(points: Floats, size: int, into: int, later: int) -> None:
    if points[later + SCORED] and not points[into + PEAK_SCORE] >= points[later + PEAK_SCORE]:
        _copy(points, into + PEAK_TIME, later + PEAK_TIME, size - PEAK_TIME)
    for column in range(FIRST_ALARM):
        points[into + column] += points[later + column]


@compiled
def _copy(points: Floats, to: int, source: int, count: int) -> None:
    written, read = points[to:], points[source:]
    for i in range(count):
        written[i] = read[i]
