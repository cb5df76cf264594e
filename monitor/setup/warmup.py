"""How long to warm up: for enough records, through the plant's cycles, and until its range has been seen."""

from collections.abc import Iterator

import numpy as np

from monitor.config.models import DEFAULT_WARMUP, LEAST_WARMUP
from monitor.engine.records import NO_TIME, Floats
from monitor.formats.pooling import is_off
from monitor.kernel.packed import Mask
from monitor.setup.choice import ModelPlan, Warmup
from monitor.setup.excerpt import Log, present

_RECORDS_A_TAG = 10
_MOST_CELLS = 30_000_000  # values that the warm-ups of all streams hold
_DAY = 86_400
_CYCLES, _MOST_FOR_CYCLES = 14, 28 * _DAY  # so two weeks of days, and four weeks of weeks
_LONGEST = 365 * _DAY
_CLEAR_CYCLE = 0.4  # autocorrelation, and its rise from the dip before
_RANGE = (0.05, 0.95)
_UNITS = {"d": _DAY, "h": 3600, "m": 60, "s": 1, "ms": 0.001}


def size_warmup(plan: ModelPlan, log: Log, modes: int) -> Warmup:
    off, most, tags = plan.off, plan.warmup, len(plan.inputs + plan.outputs)
    if modes > 1:
        most = most._replace(rows=most.rows // modes, reason=f"{most.reason}, shared among {modes} modes")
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
    needs = [(enough, f"enough for {tags} tag{'s' * (tags > 1)}"), *_needs(plan, log, running, seconds)]
    affordable = _MOST_CELLS // (tags * plan.stream_count)
    bounds = [(most.rows, most.reason), (max(affordable, enough), "as much as is worth holding in memory")]
    if plan.records > len(seconds):
        bounds.append((max(len(seconds) // 2, enough), "half of the records that init examines"))
        if step and seconds[-1] < _CYCLES * _DAY:
            needs.append((plan.records, "in case the plant has a daily cycle"))
    (rows, reason), (bound, why) = max(needs), min(bounds)
    if rows > bound:
        rows, reason = bound, f"{why}; longer would be better, {reason}"
    # A duration that spans a long gap says nothing about the plant.
    if not step or rows >= len(seconds) or seconds[rows] > 2 * rows * step:
        return in_records(rows, reason)
    duration = as_duration(seconds[rows - (rows == bound)], down=True)  # the record at its end warms too
    return Warmup(duration, f"about {learned[rows]:,} records: {reason}", rows)


def _needs(plan: ModelPlan, log: Log, running: Mask, seconds: Floats) -> Iterator[tuple[int, str]]:
    """Rows, and what for. Where inputs tell the range, a fault in an output cannot stretch the warm-up."""
    free = [tag for tag in plan.inputs if tag not in plan.setpoints and tag not in plan.types]
    seen = np.quantile([_range_seen(log.values[tag], running) for tag in free or plan.outputs], 0.75)
    whose = "inputs" if free else "tags"
    yield (
        min(int(seen), int(seconds.searchsorted(_LONGEST))),
        f"until the {whose} have shown their usual range",
    )
    if seconds[-1] and (cycle := _cycle(log, free + plan.outputs, seconds)):
        span = min(max(min(_CYCLES * cycle, _MOST_FOR_CYCLES), cycle), _LONGEST)
        yield int(seconds.searchsorted(span)), f"for a cycle of about {as_duration(cycle)}"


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
    unit = next((unit for unit, size in _UNITS.items() if seconds >= (10 if down else 2) * size), "ms")
    count = seconds / _UNITS[unit]
    return f"{max(int(count) if down else round(count), 1)}{unit}"
