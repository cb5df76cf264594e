"""The numbers that each chart draws. Times are milliseconds, and a missing number becomes null in JSON."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from monitor.engine.records import LEADING_PAIRS, VARIATES, Floats
from monitor.history import rows as column
from monitor.history.past import gaps_after

View = dict[str, Any]

SPARK_POINTS = 60
_SAMPLE_POINTS = 600
_UNSURE_ONSET = 10  # records before an alert's onset, which may be its first


def spark(runs: Floats) -> list[float]:
    """The mean score of each run that has one."""
    counts, sums, _, _ = column.statistics(runs)[:, :, 0]
    return _rounded(sums[counts > 0] / counts[counts > 0], 2)


def _rounded(values: Floats, decimals: int) -> list[float]:
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = values.round(decimals)
    return np.where(np.isfinite(rounded), rounded, values).tolist()  # type: ignore[no-any-return]


def _decimals(values: Floats) -> int:
    """Rounding far below the usual step between readings halves the size of a report."""
    with np.errstate(over="ignore"):
        steps = np.abs(np.diff(values[np.isfinite(values)]))
    steps = steps[(steps > 0) & np.isfinite(steps)]
    return 3 - int(np.floor(np.log10(np.median(steps)))) if len(steps) else 12


def readings(records: Floats, expecting: Sequence[bool]) -> View:
    """Single records. `expecting` says of each tag whether anything is expected of it."""
    actual, expected = np.split(records[:, column.FIRST_VALUE :].T, 2)
    decimals = list(map(_decimals, actual))
    return {
        "time": (records[:, column.TIME] / 1000).tolist(),
        "gaps": np.flatnonzero(gaps_after(records, runs=False)).tolist(),
        "score": _rounded(records[:, column.SCORE], 3),
        "tags": [
            {
                "actual": _rounded(actual[tag], decimals[tag]),
                "expected": _rounded(expected[tag], decimals[tag]) if expects else None,
            }
            for tag, expects in enumerate(expecting)
        ],
    }


def means(runs: Floats) -> Floats:
    """By run and channel."""
    counts, sums, _, _ = column.statistics(runs)
    return sums / np.where(counts > 0, counts, np.nan)  # type: ignore[no-any-return]


def summaries(runs: Floats, expecting: Sequence[bool]) -> View:
    (_, _, low, high), mean, tags = column.statistics(runs), means(runs), len(expecting)

    def band(channel: int, decimals: int) -> View:
        parts = {"low": low, "mean": mean, "high": high}
        return {name: _rounded(values[:, channel], decimals) for name, values in parts.items()}

    def tag_view(tag: int) -> View:
        decimals = _decimals(high[:, 1 + tag])
        if not expecting[tag]:
            return {"actual": band(1 + tag, decimals), "expected": None, "departure": None}
        return {
            "actual": band(1 + tag, decimals),
            "expected": _rounded(mean[:, 1 + tags + tag], decimals),
            "departure": band(1 + 2 * tags + tag, decimals),
        }

    return {
        "first": (runs[:, column.FIRST] / 1000).tolist(),
        "last": (runs[:, column.LAST] / 1000).tolist(),
        "records": runs[:, column.RECORDS].astype(int).tolist(),
        "gaps": np.flatnonzero(gaps_after(runs, runs=True)).tolist(),
        "score": band(0, 3),
        "tags": list(map(tag_view, range(tags))),
    }


def pairs(records: Floats, faults: Sequence[tuple[float, float]]) -> list[View]:
    """The variates of records in order, parted by whether they lie between a fault's onset and its end."""
    times = records[:, column.TIME]
    faulty, doubtful = np.zeros((2, len(records)), np.bool_)
    for onset, end in faults:
        first, last = times.searchsorted(onset), times.searchsorted(end, side="right")
        faulty[first:last] = doubtful[max(first - _UNSURE_ONSET, 0) : last] = True
    variates = records[:, column.FIRST_VARIATE : column.SCORE].reshape(-1, LEADING_PAIRS, len(VARIATES))
    return [
        _pair(pair, known & ~doubtful, known & faulty)
        for pair in variates.swapaxes(0, 1)
        if (known := np.isfinite(pair).all(axis=1)).any()
    ]


def _pair(variates: Floats, quiet: NDArray[np.bool_], alarm: NDArray[np.bool_]) -> View:
    return {
        "quiet": _scatter(variates[quiet]),
        "alarm": _scatter(variates[alarm]),
        "probability": list(map(_probability_plot, variates[quiet].T)),
    }


def _scatter(variates: Floats) -> View:
    sample = variates[:: 1 + len(variates) // _SAMPLE_POINTS]
    return {name: _rounded(sample[:, VARIATES.index(name)], 2) for name in ("input", "output")}


def _probability_plot(z: Floats) -> View:
    observed, normal = np.sort(z), ndtri((np.arange(len(z)) + 0.5) / len(z))
    # Points that would print on top of one another are left out; both tails stay.
    _, distinct = np.unique(np.round(normal * 30) + 1j * np.round(observed * 30), return_index=True)
    return {"normal": _rounded(normal[distinct], 2), "observed": _rounded(observed[distinct], 2)}
