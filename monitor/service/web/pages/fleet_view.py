"""What the page is told about the streams of some fleets, ready for JSON.

Times are milliseconds since the epoch. Names travel in lists, never as keys, so that their order and
spelling mean nothing to JavaScript.
"""

import re
from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple, get_args
from unicodedata import category, normalize

from monitor.engine.alerts import Alert, Severity, to_microseconds
from monitor.engine.fleet import Fleet
from monitor.engine.status import StreamStatus
from monitor.history.history import History
from monitor.history.notes import is_fault
from monitor.service.web.pages.series import View

PAGE_ROWS = 50
_DIGITS = re.compile(r"\d+")


class Rank(NamedTuple):
    """Sorts those in alarm first, the most severe on top, then those that have alerted before."""

    calm: int
    never_alerted: bool
    natural_name: str
    stream: str


class Overview:
    def __init__(self, fleets: Sequence[Fleet], history: History) -> None:
        self._streams = [stream for fleet in fleets for stream in fleet.names()]
        self.alert_counts = history.alert_counts()
        self._urgencies: dict[str, int] = {}
        for alert in (alert for fleet in fleets for alert in fleet.open_alerts()):
            self._urgencies[alert.stream] = max(urgency(alert), self._urgencies.get(alert.stream, 0))

    def ranked(self, search: str = "") -> list[Rank]:
        words = _searchable(search).split()
        return sorted(
            Rank(-self._urgencies.get(name, 0), name not in self.alert_counts, _natural_order(name), name)
            for name in self._streams
            if all(word in _searchable(name) for word in words)
        )

    def totals(self) -> dict[str, int]:
        alerts = sum(self.alert_counts.get(stream, 0) for stream in self._streams)
        return {"streams": len(self._streams), "firing": len(self._urgencies), "alerts": alerts}


def status_view(status: StreamStatus) -> View:
    worst = max(status.alerts, key=lambda alert: (urgency(alert), alert.started_at), default=None)
    return {
        "stream": status.stream,
        "state": status.state,
        "mode": status.mode,
        "warmup": status.warmup_progress,
        "held": status.held,
        "records": status.records,
        "scored": status.scored,
        "outliers": status.outliers,
        "time": milliseconds(status.last_time),
        "interval": status.interval,
        "open": len(status.alerts),
        "firing": worst and _firing(worst, status),
    }


def _firing(alert: Alert, status: StreamStatus) -> View:
    suspects = [tag for suspect in alert.tags[:1] for tag in status.tags if tag.name == suspect.name]
    return {
        "kind": alert.kind,
        "severity": alert.severity,
        "summary": alert.summary,
        "start": milliseconds(alert.started_at),
        "now": next(
            (tag for tag in suspects if tag.alert == alert.id and tag.departure and is_fault(alert)), None
        ),
    }


def urgency(alert: Alert) -> int:
    return 1 + get_args(Severity).index(alert.severity)


def milliseconds(time: datetime | None) -> float | None:
    return None if time is None else to_microseconds(time) / 1000


@lru_cache(maxsize=1 << 17)
def _natural_order(name: str) -> str:
    """Puts unit-2 before unit-10."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(12), name.casefold())


@lru_cache(maxsize=1 << 17)
def _searchable(text: str) -> str:
    """Without case or accents. `searchable` in text.js does the same for a report.

    >>> _searchable("Ofen Süd, Straße")
    'OFEN SUD, STRASSE'
    """
    return "".join(char for char in normalize("NFKD", text).upper() if category(char) != "Mn")
