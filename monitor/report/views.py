"""What the page is told about the fleet and about one stream, ready for JSON.

Times are milliseconds since the epoch. Names travel in lists, never as keys, so that their order and
spelling mean nothing to JavaScript.
"""

from collections.abc import Container, Sequence
from datetime import datetime
from typing import Any, get_args

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtri

from monitor.engine.alerts import Alert, Severity, to_microseconds
from monitor.engine.clock import JUMP_RECORDS
from monitor.engine.fleet import Fleet
from monitor.engine.records import LEADING_PAIRS, VARIATES, Floats
from monitor.model.description import Description
from monitor.report import points as column
from monitor.report.history import Episode, History

View = dict[str, Any]

PAGE_ROWS = 50
_SPARK_POINTS = 60
_SAMPLE_POINTS = 600
_LARGEST_WEIGHTS = 10


class Overview:
    """The streams of some fleets at one moment, those in alarm first."""

    def __init__(self, fleets: Sequence[Fleet], history: History) -> None:
        self._history = history
        self._owners = {stream: fleet for fleet in fleets for stream in fleet.names()}
        self._alert_counts = history.alert_counts()
        self._urgencies: dict[str, int] = {}
        for alert in (alert for fleet in fleets for alert in fleet.open_alerts()):
            self._urgencies[alert.stream] = max(_urgency(alert), self._urgencies.get(alert.stream, 0))

    def ranked(self) -> list[str]:
        streams = sorted(self._owners, key=lambda name: (len(name), name))  # unit-2 before unit-10
        streams.sort(key=lambda name: (-self._urgencies.get(name, 0), name not in self._alert_counts))
        return streams

    def totals(self) -> View:
        return {
            "streams": len(self._owners),
            "firing": len(self._urgencies),
            "alerts": sum(self._alert_counts.values()),
        }

    def page(self, search: str, offset: int) -> View:
        wanted = search.lower()
        matches = [stream for stream in self.ranked() if wanted in stream.lower()]
        rows = [self.row(stream) for stream in matches[offset : offset + PAGE_ROWS]]
        return {"totals": self.totals(), "matches": len(matches), "rows": rows}

    def row(self, stream: str, *, spark: bool = True) -> View:
        row = _status(self._owners[stream], stream)
        row["alerts"] = self._alert_counts.get(stream, 0)
        row["spark"] = _spark(self._history.points(stream)) if spark else []
        return row


def stream_view(fleet: Fleet, history: History, stream: str, tags: Container[int] | None = None) -> View:
    """With the values of the tags at these places in the model, or of all."""
    status = fleet.status(stream)
    model = history.settings.models[status.model]
    points = history.points(stream)
    if points is not None:  # a set-point is chosen, so nothing is expected of it
        points[:, [column.PEAK_TAGS + 2 * model.tags.index(tag) + 1 for tag in model.setpoints]] = np.nan
    description = fleet.describe(stream)
    # Alerts that fired before a restart are open without being in the history.
    episodes = {alert.id: Episode(alert) for alert in status.alerts}
    episodes |= {episode.alert.id: episode for episode in history.episodes(stream)}
    return {
        "status": _status(fleet, stream),
        "tags": model.tags,
        "inputs": len(model.inputs),
        "alerts": [_episode(episode) for episode in sorted(episodes.values(), key=_prominence, reverse=True)],
        "trace": None if points is None else _trace(points, range(len(model.tags)) if tags is None else tags),
        "pairs": [] if points is None else _pairs(points),
        "model": description and _model(description),
    }


def _milliseconds(time: datetime | None) -> float | None:
    return None if time is None else to_microseconds(time) / 1000


def _status(fleet: Fleet, stream: str) -> View:
    status = fleet.status(stream)
    worst = max(status.alerts, key=lambda alert: _prominence(Episode(alert)), default=None)
    return {
        "stream": stream,
        "state": status.state,
        "mode": status.mode,
        "warmup": status.warmup_progress,
        "held": status.held,
        "records": status.records,
        "scored": status.scored,
        "outliers": status.outliers,
        "time": _milliseconds(status.last_time),
        "interval": status.interval,
        "firing": worst and {"kind": worst.kind, "severity": worst.severity, "summary": worst.summary},
    }


def _urgency(alert: Alert) -> int:
    return 1 + get_args(Severity).index(alert.severity)


def _prominence(episode: Episode) -> tuple[int, datetime]:
    return 0 if episode.ended_at else _urgency(episode.alert), episode.alert.started_at


def _episode(episode: Episode) -> View:
    alert = episode.alert
    return {
        "id": alert.id,
        "kind": alert.kind,
        "severity": alert.severity,
        "summary": alert.summary,
        "tags": alert.tags,
        "start": _milliseconds(alert.started_at),
        "end": _milliseconds(episode.ended_at),
    }


def _spark(points: Floats | None) -> list[float]:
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


def _trace(points: Floats, tags: Container[int]) -> View:
    def readings(first: int) -> list[list[float] | None]:
        return [_readings(tag) if i in tags else None for i, tag in enumerate(points[:, first::2].T)]

    # A wrong stamp far ahead, which the next records undo, must not stretch the time axis.
    times = np.pad(points[:, column.PEAK_TIME], (0, JUMP_RECORDS), mode="edge")
    scored = points[:, column.SCORED]
    return {
        "thinned": bool((points[:, column.RECORDS] > 1).any()),
        "time": (sliding_window_view(times, JUMP_RECORDS + 1).min(axis=1) / 1000).tolist(),
        "scored": scored.astype(int).tolist(),
        "peak": _rounded(points[:, column.PEAK_SCORE], 3),
        "mean": _rounded(points[:, column.SCORE_SUM] / np.where(scored, scored, np.nan), 3),
        "limit": _rounded(points[:, column.PEAK_LIMIT], 3),
        "actual": readings(column.PEAK_TAGS),
        "expected": readings(column.PEAK_TAGS + 1),
    }


def _pairs(points: Floats) -> list[View]:
    variates = points[:, column.FIRST_VARIATES : column.PEAK_TIME].reshape(-1, LEADING_PAIRS, len(VARIATES))
    alarm, records = points[:, column.FIRST_ALARM] > 0, points[:, column.RECORDS]
    pairs = []
    for pair in variates.transpose(1, 0, 2):
        known = np.isfinite(pair).all(axis=1)
        if known.any():
            quiet = known & ~alarm
            pairs.append(
                {
                    "quiet": _scatter(pair[quiet]),
                    "alarm": _scatter(pair[known & alarm]),
                    "probability": [_probability_plot(z, records[quiet]) for z in pair[quiet].T],
                }
            )
    return pairs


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


def _largest(weights: dict[str, float]) -> list[tuple[str, float]]:
    return sorted(weights.items(), key=lambda item: -abs(item[1]))[:_LARGEST_WEIGHTS]


def _model(description: Description) -> View:
    return {
        "kind": description.kind,
        "order": description.order,
        "records": description.records,
        "stable": description.stable,
        "pairs": [
            {
                "correlation": pair.correlation,
                "eigenvalue": pair.eigenvalue,
                "omega": pair.omega,
                "regime": pair.regime,
                "p": pair.significance.p_value,
            }
            for pair in description.pairs
        ],
        "weights": [
            {"outputs": _largest(pair.output_weights), "inputs": _largest(pair.input_weights)}
            for pair in description.pairs[:LEADING_PAIRS]
        ],
    }
