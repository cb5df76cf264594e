"""How long to warm up: for enough records, through the plant's cycles, and until its range has been seen."""

from typing import NamedTuple

import numpy as np

from monitor.config.models import DEFAULT_WARMUP, LEAST_WARMUP, OffCondition
from monitor.engine.records import NO_TIME, Floats
from monitor.formats.pooling import is_off
from monitor.formats.starter.excerpt import Log, present
from monitor.kernel.packed import Mask

_RECORDS_A_TAG = 10
_DAY = 86_400
_CYCLES, _MOST_FOR_CYCLES = 14, 28 * _DAY  # so two weeks of days, and four weeks of weeks
_LONGEST = 365 * _DAY
_CLEAR_CYCLE = 0.4  # autocorrelation, and its rise from the dip before
_RANGE = (0.05, 0.95)
_UNITS = {"d": _DAY, "h": 3600, "m": 60, "s": 1, "ms": 0.001}


class Warmup(NamedTuple):
    value: int | str  # records, or a duration
    reason: str
    rows: int = 0  # of the excerpt's longest stream, that it takes


def size_warmup(
    logs: list[Log], inputs: list[str], outputs: list[str], off: OffCondition | None, most: Warmup, tags: int
) -> Warmup:
    """`most` is the bound that the file sets. `inputs` are those of the `tags` that move freely."""
    log = logs[0]
    running = ~is_off(off, log.values[off.tag]) if off else np.ones(len(log.times), np.bool_)
    seconds = (np.maximum.accumulate(log.times) - log.times[0]) / 1e6
    step = float(np.median(np.diff(seconds))) if len(seconds) > 1 and log.times[0] != NO_TIME else 0.0
    least, learned = max(DEFAULT_WARMUP, _RECORDS_A_TAG * tags), np.append(0, running.cumsum())

    def in_records(rows: int, reason: str) -> Warmup:
        records = max(int(learned[min(rows, len(running))]) + max(rows - len(running), 0), LEAST_WARMUP)
        length = f", which take about {as_duration(max(rows, records) * step)}" * (step > 0)
        return Warmup(records, f"records{length}: {reason}", rows)

    enough = int(learned.searchsorted(least)) + max(least - int(learned[-1]), 0)
    if most.rows < enough:
        reason = most.reason if most.rows >= LEAST_WARMUP else "the least allowed"
        return in_records(most.rows, f"{reason}; {least} would be better")
    needs = [(enough, f"enough for {tags} tag{'s' * (tags > 1)}")]
    seen = [_range_seen(log.values[tag], running) for tag in inputs or outputs]
    covered = min(int(np.quantile(seen, 0.75 if inputs else 0.5)), int(seconds.searchsorted(_LONGEST)))
    needs.append((covered, f"until the {'inputs' if inputs else 'tags'} have shown their usual range"))
    if step and (cycle := _cycle(log, inputs + outputs, seconds)):
        span = min(max(min(_CYCLES * cycle, _MOST_FOR_CYCLES), cycle), _LONGEST)
        needs.append((int(seconds.searchsorted(span)), f"for a cycle of about {as_duration(cycle)}"))
    rows, reason = max(needs)
    if rows > most.rows:
        rows, reason = most.rows, f"{most.reason}; longer would be better, {reason}"
    # A duration that spans a long gap says nothing about the plant.
    if not step or rows >= len(seconds) or seconds[rows] > 2 * rows * step:
        return in_records(rows, reason)
    duration = as_duration(seconds[rows], down=True)
    return Warmup(duration, f"about {learned[rows]:,} records: {reason}", rows)


def _range_seen(values: Floats, running: Mask) -> int:
    """The row by which a tag has been both low and high for a while."""
    if not len(known := present(values[running])):
        return 0
    low, high = np.quantile(known, _RANGE)
    spell = min(LEAST_WARMUP, len(known) // 100)
    return max(int(np.flatnonzero(running & far)[spell]) for far in (values <= low, values >= high))


def _cycle(log: Log, tags: list[str], seconds: Floats) -> float:
    """In seconds: the longest that a quarter of the tags have, or 0."""
    grid, step = np.linspace(0, seconds[-1], len(seconds), retstep=True)
    cycles = []
    for tag in tags:
        known = ~np.isnan(log.values[tag])
        even = np.interp(grid, seconds[known], log.values[tag][known]) if known.any() else 0 * grid
        even = np.clip(even, *np.quantile(even, [0.01, 0.99]))
        power = np.abs(np.fft.rfft(even - even.mean(), 2 ** (len(even).bit_length() + 1))) ** 2
        likeness = np.fft.irfft(power)[: len(even) // 3]
        likeness /= likeness[0] or 1
        rise = np.minimum(likeness - np.minimum.accumulate(likeness), 2 * likeness)
        lag = int(rise.argmax())
        cycles.append(lag * step if min(rise[lag], likeness[lag]) > _CLEAR_CYCLE else 0.0)
    return float(np.quantile(cycles, 0.75, method="higher"))


def as_duration(seconds: float, *, down: bool = False) -> str:
    """
    >>> as_duration(86_000), as_duration(5400), as_duration(3.9 * 86_400, down=True)
    ('24h', '90m', '93h')
    """
    unit = next((unit for unit, size in _UNITS.items() if seconds >= (5 if down else 2) * size), "ms")
    count = seconds / _UNITS[unit]
    return f"{max(int(count) if down else round(count), 1)}{unit}"
