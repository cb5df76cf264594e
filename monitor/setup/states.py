"""Guesses at the plant's states: when it is off, and which tag tells its modes apart."""

import numpy as np

from monitor.config.models import OffCondition
from monitor.engine.records import Floats
from monitor.kernel.packed import Mask
from monitor.setup.excerpt import Log, pooled, present, runs

_ZERO = 0.05  # of a tag's running level
_OFF_SHARES = (0.02, 0.9)  # of the records: fewer is no habit, and more would leave little to watch
_COLLAPSING = 1 / 3  # of the outputs
_LEAST_RECORDS = 50  # in a state
_LEAST_STAY = 10  # records that a usual run or stay in a mode lasts
_MOST_MODES = 8
_DEFAULT_HOLD = OffCondition.model_fields["hold_off"].default


def find_off(logs: list[Log], candidates: list[str], outputs: list[str]) -> OffCondition | None:
    """The candidate that rests at about zero, time and again, while the most outputs collapse."""
    values = {tag: pooled(logs, tag) for tag in {*candidates, *outputs}}
    found = []
    for tag in candidates:
        own, others = values[tag], [values[output] for output in outputs if output != tag]
        if not others or (limit := _resting_limit(own)) is None:
            continue
        off, on = own < limit, own >= limit
        changes = [_change(present(other[on]), present(other[off])) for other in others]
        if "starts" not in changes and changes.count("collapses") >= _COLLAPSING * len(others):
            # Of tags that stop together, the one that is least often halfway is the switch.
            found.append((changes.count("collapses"), -np.mean(on & (own < 5 * limit)), tag, limit))
    if not found:
        return None
    *_, tag, limit = max(found, key=lambda each: each[:2])
    hold_off = _hold_off(values[tag] >= limit, [values[output] for output in outputs])
    return OffCondition(tag=tag, below=limit, hold_off=hold_off)


def _resting_limit(values: Floats) -> float | None:
    if len(values := present(values)) < 2 * _LEAST_RECORDS:
        return None
    limit = float(f"{_ZERO * np.quantile(values, 0.95):.1g}")
    off = values < limit
    if limit <= 0 or not _OFF_SHARES[0] <= off.mean() <= _OFF_SHARES[1]:
        return None
    starts, lengths = runs(off)
    stops, working = lengths[off[starts]], lengths[~off[starts]]
    rests = np.quantile(np.abs(values[off]), 0.75) < limit / 3  # rather than passing through zero
    is_habit = len(stops) > 1 and working[working >= _LEAST_STAY].sum() > working.sum() / 2
    return limit if rests and is_habit else None


def _change(running: Floats, resting: Floats) -> str:
    """What an output does when a candidate rests. One that starts, as a standby does, still matters."""
    if min(len(running), len(resting)) < _LEAST_STAY:
        return "unknown"
    low, middle, high = np.quantile(running, [0.05, 0.5, 0.95])
    usual = np.median(resting)
    if usual > high and abs(middle) < _ZERO * usual:
        return "starts"
    return "collapses" if usual < low else "goes on"


def _hold_off(on: Mask, outputs: list[Floats]) -> int:
    """Twice the records that the outputs take to reach their running range, within a quarter of a run."""
    starts, lengths = runs(on)
    starts, lengths = starts[on[starts]], lengths[on[starts]]
    usual = int(np.median(lengths[lengths >= _LEAST_STAY]))
    most = usual // 4
    after = starts[lengths >= usual][:, None] + np.arange(most)
    settling = 0
    for values in outputs:
        if len(running := present(values[on])):
            low, middle, high = np.quantile(running, [0.1, 0.5, 0.9])
            course = np.median(np.nan_to_num(values[after], nan=middle), axis=0)
            settling = max(settling, int(np.argmax(np.append((low <= course) & (course <= high), True))))
    return min(max(2 * settling, _DEFAULT_HOLD), most)


def find_mode(logs: list[Log], candidates: list[str], outputs: list[str]) -> tuple[str, int] | None:
    """A tag with a few whole values that recur, under one of which an output rests. And how many it has."""
    for tag in candidates:
        own = pooled(logs, tag)
        levels, counts = np.unique(present(own), return_counts=True)
        if not 1 < len(levels) <= _MOST_MODES or (levels % 1).any() or counts.min() < _LEAST_RECORDS:
            continue
        stays = runs(present(own))[1]
        if len(stays) <= len(levels) or np.median(stays) < _LEAST_STAY:
            continue
        for values in (pooled(logs, output) for output in outputs if output != tag):
            spreads = [_spread(present(values[own == level])) for level in levels]
            if min(spreads) < _ZERO * max(spreads):
                return tag, len(levels)
    return None


def _spread(values: Floats) -> float:
    return float(np.ptp(np.quantile(values, [0.1, 0.9]))) if len(values) else 0.0
