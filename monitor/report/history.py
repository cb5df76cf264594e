"""What the charts remember of each stream, in bounded memory. Any thread may call any method."""

from collections import OrderedDict
from collections.abc import Iterable
from datetime import datetime
from threading import Lock
from typing import NamedTuple

from monitor.config.settings import Settings
from monitor.engine.alerts import Alert, to_microseconds
from monitor.engine.records import Floats, Outcome
from monitor.report.pool import Pool

POOL_BYTES = 96 * 2**20
MOST_ALERTS = 10_000


class Episode(NamedTuple):
    """An alert as it fired, and when it resolved."""

    alert: Alert
    ended_at: datetime | None = None


class History:
    def __init__(self, settings: Settings, pool_bytes: int = POOL_BYTES) -> None:
        self.settings = settings
        self._lock = Lock()
        self._pool = Pool(pool_bytes)
        self._episodes: dict[str, dict[str, Episode]] = {}  # by stream and id
        self._arrivals: OrderedDict[tuple[str, str], None] = OrderedDict()  # the same keys, oldest first

    def add(self, outcome: Outcome) -> None:
        alerts = outcome.alerts
        if outcome.scores.rows.streams:
            with self._lock:
                self._pool.append(
                    outcome.scores,
                    [alert.stream for alert in alerts],
                    [to_microseconds(alert.time) for alert in alerts],
                )
        if alerts:
            self.add_alerts(alerts)

    def add_alerts(self, alerts: Iterable[Alert]) -> None:
        with self._lock:
            for alert in alerts:
                episodes = self._episodes.setdefault(alert.stream, {})
                if alert.status == "firing":
                    episodes[alert.id] = Episode(alert)
                else:
                    episodes[alert.id] = Episode(episodes.get(alert.id, Episode(alert)).alert, alert.time)
                self._arrivals[alert.stream, alert.id] = None
            while len(self._arrivals) > MOST_ALERTS:
                (stream, oldest), _ = self._arrivals.popitem(last=False)
                del self._episodes[stream][oldest]
                if not self._episodes[stream]:
                    del self._episodes[stream]

    def forget(self, stream: str) -> None:
        with self._lock:
            self._pool.forget(stream)
            for alert_id in self._episodes.pop(stream, {}):
                del self._arrivals[stream, alert_id]

    def points(self, stream: str) -> Floats | None:
        """The stream's points in order, with the columns that `monitor.report.points` names."""
        with self._lock:
            return self._pool.read(stream)

    def episodes(self, stream: str) -> list[Episode]:
        with self._lock:
            return list(self._episodes.get(stream, {}).values())

    def alert_counts(self) -> dict[str, int]:
        with self._lock:
            return {stream: len(episodes) for stream, episodes in self._episodes.items()}
