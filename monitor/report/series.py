"""The numbers that each chart draws, from a stream's points."""

from collections.abc import Container
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtri

from monitor.engine.clock import JUMP_RECORDS
from monitor.engine.records import LEADING_PAIRS, VARIATES, Floats
from monitor.report import points as column

View = dict[str, Any]

_SPARK_POINTS = 60
_SAMPLE_POINTS = 600


def spark(points: Floats | None) -> list[float]:
    """The score as a share of its limit in some equal runs of records: its mean, or in alarm its highest."""
    if points is None or not len(scored := points[points[:, column.SCORED] > 0]):
        return []
    level = scored[:, column.SCORE_SUM] / scored[:, column.SCORED] / scored[:, column.PEAK_LIMIT]
    counts = scored[:, column.SCORED]
    edges = np.linspace(0, counts.sum(), _SPARK_POINTS, endpoint=False)
    runs = np.searchsorted(counts.cumsum(), edges, side="right")
    mean = np.add.reduceat(level * counts, runs) / np.add.reduceat(counts, runs)
    alarm = np.add.reduceat(scored[:, column.FIRST_ALARM], runs) > 0
    return _rounded(np.where(alarm, np.maximum.reduceat(level, runs), mean), 2)


def _rounded(values: Floats, decimals: int) -> list[float]:
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = values.round(decimals)
    return np.where(np.isfinite(rounded), rounded, values).tolist()  # type: ignore[no-any-return]


def _readings(values: Floats) -> list[float]:
    """Rounded far below the usual step between them, which halves the size of a report."""
    with np.errstate(over="ignore"):
        steps = np.abs(np.diff(values[np.isfinite(values)]))
    steps = steps[(steps > 0) & np.isfinite(steps)]
    return _rounded(values, 3 - int(np.floor(np.log10(np.median(steps)))) if len(steps) else 12)


def _on_time_axis(points: Floats) -> Floats:
    """With a blank point at each end of a long gap, so that no line is drawn across it."""
    # A wrong stamp far ahead, which the next records undo, must not stretch the axis.
    padded = np.pad(points[:, column.PEAK_TIME], (0, JUMP_RECORDS), mode="edge")
    times = points[:, column.PEAK_TIME] = sliding_window_view(padded, JUMP_RECORDS + 1).min(axis=1)
    steps = np.diff(times)
    paces = steps / (points[:-1, column.RECORDS] + points[1:, column.RECORDS])
    usual = np.median(paces[paces > 0]) if (paces > 0).any() else np.inf
    gaps = np.flatnonzero((paces > 10 * usual) & (steps > np.ptp(times) / 200))
    blanks = np.full((2 * len(gaps), points.shape[1]), np.nan)
    blanks[:, column.SCORED] = 0
    blanks[:, column.PEAK_TIME] = times[np.column_stack([gaps, gaps + 1]).ravel()]
    return np.insert(points, gaps.repeat(2) + 1, blanks, axis=0)


def trace(points: Floats, tags: Container[int]) -> View:
    """Scores over time, and the actual and expected values of the tags at these places in the model."""
    points = _on_time_axis(points.copy())

    def readings(first: int) -> list[list[float] | None]:
        return [_readings(tag) if i in tags else None for i, tag in enumerate(points[:, first::2].T)]

    scored = points[:, column.SCORED]
    return {
        "thinned": bool((points[:, column.RECORDS] > 1).any()),
        "time": (points[:, column.PEAK_TIME] / 1000).tolist(),
        "scored": scored.astype(int).tolist(),
        "peak": _rounded(points[:, column.PEAK_SCORE], 3),
        "mean": _rounded(points[:, column.SCORE_SUM] / np.where(scored, scored, np.nan), 3),
        "limit": _rounded(points[:, column.PEAK_LIMIT], 3),
        "actual": readings(column.PEAK_TAGS),
        "expected": readings(column.PEAK_TAGS + 1),
    }


def pairs(points: Floats) -> list[View]:
    variates = points[:, column.FIRST_VARIATES : column.PEAK_TIME].reshape(-1, LEADING_PAIRS, len(VARIATES))
    alarm, records = points[:, column.FIRST_ALARM] > 0, points[:, column.RECORDS]
    found = []
    for pair in variates.transpose(1, 0, 2):
        known = np.isfinite(pair).all(axis=1)
        if known.any():
            quiet = known & ~alarm
            found.append(
                {
                    "quiet": _scatter(pair[quiet]),
                    "alarm": _scatter(pair[known & alarm]),
                    "probability": [_probability_plot(z, records[quiet]) for z in pair[quiet].T],
                }
            )
    return found


def _scatter(variates: Floats) -> View:
    sample = variates[:: 1 + len(variates) // _SAMPLE_POINTS]
    return {name: _rounded(sample[:, VARIATES.index(name)], 2) for name in ("input", "output")}


def _probability_plot(z: Floats, weights: Floats) -> View:
    """Each sample counts for the records of its run, or the detail kept around alerts would bend the line."""
    order = np.argsort(z)
    normal = ndtri((weights[order].cumsum() - weights[order] / 2) / weights.sum())
    # Points that would print on top of one another are left out; both tails stay.
    _, distinct = np.unique(np.round(normal * 30) + 1j * np.round(z[order] * 30), return_index=True)
    return {"normal": _rounded(normal[distinct], 2), "observed": _rounded(z[order][distinct], 2)}
