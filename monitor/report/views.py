"""What the page is told about the fleet and about one stream, ready for JSON.

Times are milliseconds since the epoch. Names travel in lists, never as keys, so that their order and
spelling mean nothing to JavaScript.
"""

import re
from collections.abc import Container, Sequence
from datetime import datetime
from typing import get_args

import numpy as np

from monitor.engine.alerts import Alert, Severity, to_microseconds
from monitor.engine.fleet import Fleet
from monitor.engine.records import LEADING_PAIRS
from monitor.model.description import Description
from monitor.report import points as column
from monitor.report import series
from monitor.report.history import Episode, History
from monitor.report.series import View

PAGE_ROWS = 50
_LARGEST_WEIGHTS = 10
_DIGITS = re.compile(r"\d+")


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
        streams = sorted(self._owners, key=_natural_order)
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
        row["spark"] = series.spark(self._history.points(stream)) if spark else []
        return row


def stream_view(fleet: Fleet, history: History, stream: str, tags: Container[int] | None = None) -> View:
    """With the values of the tags at these places in the model, or of all."""
    status = fleet.status(stream)
    model = history.settings.models[status.model]
    points = history.points(stream)
    if points is not None:  # a set-point is chosen, so nothing is expected of it
        points[:, [column.PEAK_TAGS + 2 * model.tags.index(tag) + 1 for tag in model.setpoints]] = np.nan
    shown = range(len(model.tags)) if tags is None else tags
    description = fleet.describe(stream)
    # Alerts that fired before a restart are open without being in the history.
    episodes = {alert.id: Episode(alert) for alert in status.alerts}
    episodes |= {episode.alert.id: episode for episode in history.episodes(stream)}
    return {
        "status": _status(fleet, stream),
        "tags": model.tags,
        "inputs": len(model.inputs),
        "alerts": [_episode(episode) for episode in sorted(episodes.values(), key=_prominence, reverse=True)],
        "trace": None if points is None else series.trace(points, shown),
        "pairs": [] if points is None else series.pairs(points),
        "model": description and _model(description),
    }


def _natural_order(name: str) -> str:
    """Puts unit-2 before unit-10."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(12), name.casefold())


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
