"""What a replay came to. `msgspec.json.encode` gives the JSON of `monitor replay --json`."""

from collections import Counter
from datetime import datetime

import msgspec
import numpy as np

from monitor.engine.alerts import Alert, to_datetime
from monitor.engine.records import STATE_NAMES, Outcome
from monitor.formats.tables import Journal
from monitor.replay.backtest import Backtest
from monitor.replay.labels import Evaluation

LISTED_ALERTS = 10


class AlertSpan(msgspec.Struct):
    alert: Alert  # as it fired
    resolved_at: datetime | None = None


class Summary(msgspec.Struct, frozen=True):
    streams: int
    records: int
    first_time: datetime | None
    last_time: datetime | None
    states: dict[str, int]
    outliers: int
    outlier_rate: float | None  # of the scored records
    records_in_alarm: int
    alerts: dict[str, int]  # fired, by kind
    still_firing: int
    first_alerts: list[AlertSpan]
    lines_left_out: dict[str, int]  # by reason
    dropped: dict[str, int]  # values, samples and records that were read but not used, by reason
    labels: Evaluation | None
    backtest: Backtest


class Tally:
    def __init__(self) -> None:
        self._states = np.zeros(len(STATE_NAMES), np.int64)
        self._outliers = self._in_alarm = self._resolved = 0
        self._span: list[int] = []
        self._fired: Counter[str] = Counter()
        self._dropped: Counter[str] = Counter()
        self._episodes: dict[str, AlertSpan] = {}

    def add_records(self, outcome: Outcome) -> None:
        scores, times = outcome.scores, outcome.scores.rows.times
        self._states += np.bincount(scores.state, minlength=len(STATE_NAMES))
        self._outliers += int(scores.outlier.sum())
        self._in_alarm += int(scores.alarm.sum())
        self._dropped.update(outcome.dropped)
        if len(times):
            ends = [*self._span, int(times.min()), int(times.max())]
            self._span = [min(ends), max(ends)]

    def add_alerts(self, alerts: list[Alert]) -> None:
        for alert in alerts:
            if alert.status == "firing":
                self._fired[alert.kind] += 1
                if len(self._episodes) < LISTED_ALERTS:
                    self._episodes[alert.id] = AlertSpan(alert)
            else:
                self._resolved += 1
                if alert.id in self._episodes:
                    self._episodes[alert.id].resolved_at = alert.time

    def summary(
        self, streams: int, journal: Journal, labels: Evaluation | None, backtest: Backtest
    ) -> Summary:
        states = dict(zip(STATE_NAMES, self._states.tolist(), strict=True))
        return Summary(
            streams=streams,
            records=sum(states.values()),
            first_time=to_datetime(self._span[0]) if self._span else None,
            last_time=to_datetime(self._span[1]) if self._span else None,
            states=states,
            outliers=self._outliers,
            outlier_rate=self._outliers / states["scored"] if states["scored"] else None,
            records_in_alarm=self._in_alarm,
            alerts=dict(self._fired),
            still_firing=self._fired.total() - self._resolved,
            first_alerts=list(self._episodes.values()),
            lines_left_out=dict(journal.rejected),
            dropped=dict(journal.dropped + self._dropped),
            labels=labels,
            backtest=backtest,
        )
