"""What the models see of a tag: no fault codes, angles unwrapped, and totals as increments."""

import math

import numpy as np

from monitor.kernel.compiler import compiled, entry_point
from monitor.kernel.packed import Counts, Matrix, Packed, Vector, pointer_to

PLAIN, ANGLE, TOTAL = range(3)
TYPES = {"angle": ANGLE, "total": TOTAL}
TURN = 360.0
WRAP = 300.0  # a step this long, which is ordinary once a turn is taken off, shows that a tag is an angle
ORDINARY = 8.0  # times the tag's mean step
FAR = 5.0  # times a tag's size and range: a value that repeats out there is a code
LEAST_LEVELS = 4
LARGEST = 1e60  # values are clipped to this, and are zero below its reciprocal, to keep squares finite


class Signals(Packed):
    """By tag."""

    logarithms: int
    types: Counts
    centres: Vector  # an angle is taken within half a turn of this
    steps: Vector  # mean change from record to record; 0 for a tag that cannot be an angle
    sizes: Vector  # beyond this, a value that repeats is a fault code
    sent: Vector  # the last value, whatever it was
    earlier: Vector  # the last reading


signals_at = pointer_to(Signals)


def new_signals(tags: int, logarithms: bool) -> Signals:
    signals = Signals.zeros(tags)
    signals.logarithms, signals.sizes[:] = logarithms, math.inf
    signals.sent[:] = signals.earlier[:] = math.nan
    return signals


@compiled
def screen(signals: Signals, readings: Vector, values: Vector) -> None:
    """Blank what is no reading."""
    sizes, sent = signals.sizes, signals.sent
    for j in range(len(sizes)):
        value, size = readings[j], abs(readings[j])
        is_code = not size < math.inf or (size > sizes[j] and value == sent[j])
        sizes[j] *= 1.1 if size > sizes[j] and not is_code else 1.0  # a tag may start up from near zero
        sent[j] = value
        values[j] = math.nan if is_code else 0.0 if size < 1 / LARGEST else min(max(value, -LARGEST), LARGEST)


@compiled
def convert(signals: Signals, values: Vector, broken: bool) -> int:
    """Returns how many values had no logarithm."""
    types, earlier, lost = signals.types, signals.earlier, 0
    for j in range(len(types)):
        value, before = values[j], earlier[j]
        earlier[j] = value
        if not -TURN / 2 <= value <= TURN and not math.isnan(value):
            signals.steps[j] = 0.0
        if types[j] == PLAIN and _has_wrapped(before, value, signals.steps[j]):
            types[j] = ANGLE  # all earlier readings lie within half a turn, so nothing need be learned again
        if types[j] == ANGLE:
            values[j] = signals.centres[j] + wrapped(value - signals.centres[j])
        elif types[j] == TOTAL:
            values[j] = math.nan if broken or value < before / 2 else value - before
        elif signals.logarithms:
            lost += value <= 0
            values[j] = math.log(value) if value > 0 else math.nan
    return lost


@compiled
def wrapped(angle: float) -> float:
    return angle - TURN * np.floor(angle / TURN + 0.5)  # type: ignore[no-any-return]


@compiled
def _has_wrapped(before: float, value: float, step: float) -> bool:
    return (
        WRAP < abs(value - before) <= TURN
        and before * value != 0
        and abs(wrapped(value - before)) < ORDINARY * step
    )


@compiled
def in_units(signals: Signals, tag: int, value: float, error: float) -> float:
    """What the tag would have read without this `error` in what the models see. `value` is what they saw."""
    if signals.types[tag] == PLAIN:
        return math.exp(min(value, 700.0)) if signals.logarithms else value
    return float(signals.earlier[tag] - error)


@entry_point
def _prepare(address: int, values: Matrix, restarts: Counts) -> None:
    signals = signals_at(address)
    for r in range(len(values)):
        screen(signals, values[r], values[r])
        convert(signals, values[r], restarts[r] != 0)


def without_codes(signals: Signals, readings: Matrix) -> Matrix:
    """In a sample, a code's first record can be told too."""
    repeats = np.pad(readings[1:] == readings[:-1], ((1, 1), (0, 0)))
    return np.where((np.abs(readings) > signals.sizes) & (repeats[1:] | repeats[:-1]), np.nan, readings)


def converted(signals: Signals, readings: Matrix, restarts: Counts) -> Matrix:
    values, signals = without_codes(signals, readings), signals.copy()
    signals.steps[:] = 0.0
    _prepare(signals.address, values, np.ascontiguousarray(restarts))
    return values


def recognise(signals: Signals, readings: Matrix, tags: Counts, stated: list[int | None]) -> None:
    """Work out these tags' sizes and types from a sample. A `stated` type stands."""
    for tag in tags.tolist():
        values = readings[:, tag][np.isfinite(readings[:, tag])]
        levels = np.unique(values)
        signals.types[tag] = stated[tag] or PLAIN
        if len(levels) < LEAST_LEVELS:
            continue
        low, high = levels[[1 + len(levels) // 10, -2 - len(levels) // 10]]
        signals.sizes[tag] = FAR * (max(abs(low), abs(high)) + high - low)
        values = values[np.abs(values) <= signals.sizes[tag]]
        signals.steps[tag] = _angular_step(values)
        signals.types[tag] = stated[tag] or guess_type(values)
        turn = np.radians(values)
        signals.centres[tag] = np.degrees(np.arctan2(np.sin(turn).mean(), np.cos(turn).mean()))
        if signals.types[tag] != ANGLE or values.min() >= 0:
            signals.centres[tag] += TURN * np.round((np.median(values) - signals.centres[tag]) / TURN)
    signals.earlier[tags] = readings[-1, tags]


def guess_type(values: Vector) -> int:
    """
    >>> counter, compass = np.arange(500.0) % 200, np.tile([350.0, 358, 3, 9, 2, 355], 9)
    >>> guess_type(counter) == TOTAL, guess_type(compass) == ANGLE
    (True, True)
    """
    changes = np.diff(values)
    rises, falls = int((changes > 0).sum()), changes < 0
    resets = falls & (values[1:] < values[:-1] / 2)
    # Without a reset, only a tag that hardly ever pauses is told from a temperature on a warming morning.
    if (
        rises >= max(50, 20 * int(falls.sum()))
        and (resets == falls).all()
        and (resets.any() or rises > 0.9 * len(changes))
    ):
        return TOTAL
    long, step = np.abs(changes) > WRAP, _angular_step(values)
    wraps = long & (np.abs(TURN - np.abs(changes)) < ORDINARY * step) & (values[1:] * values[:-1] != 0)
    return ANGLE if wraps.sum() > long.sum() / 2 else PLAIN


def _angular_step(values: Vector) -> float:
    """The mean step on a circle; 0 unless the values could be a compass's, which does not leap about."""
    low, high = values.min(), values.max()
    step = float(np.abs((np.diff(values) + TURN / 2) % TURN - TURN / 2).mean())
    return step if low >= -TURN / 2 and high <= TURN and high - low <= TURN and step < TURN / 12 else 0.0
