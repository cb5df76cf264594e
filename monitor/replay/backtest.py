"""What a replay's alerts would have meant for an operator, and how they compare with known events.

Only a new alert finds an event. One that was firing already told the operator nothing.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from statistics import median
from typing import Literal

import msgspec
import numpy as np

from monitor.engine.alerts import Alert, to_datetime, to_microseconds
from monitor.engine.fleet import Fleet
from monitor.engine.records import Scores, State
from monitor.formats.events import Event
from monitor.history.notes import is_fault

MONTH = 30 * 86_400
NAMED = 3  # of an alert's suspects, among which an event's tag must be


class EventResult(msgspec.Struct, frozen=True):
    stream: str
    start: datetime
    end: datetime
    tags: tuple[str, ...]
    note: str
    result: Literal["found", "missed", "unwatched"]
    alert_id: str | None = None  # of the first alert that found it
    delay_seconds: float | None = None  # from the event's start to that alert
    lead_seconds: float | None = None  # from that alert to the event's end
    already_in_alert: bool = False  # an older alert was firing at its start


class Figures(msgspec.Struct, frozen=True):
    """Of a stream from its first scored record on, or of all streams. The last five need events."""

    stream: str | None
    watched_seconds: float
    time_in_alert: float | None  # a share of that
    alerts: int
    alerts_a_month: float | None  # for one stream
    found: int | None = None
    missed: int | None = None
    false_alerts: int | None = None
    median_delay_seconds: float | None = None
    median_lead_seconds: float | None = None


class Backtest(msgspec.Struct, frozen=True):
    overall: Figures
    streams: list[Figures]
    events: list[EventResult] | None
    false_alert_ids: list[str]


@dataclass(slots=True)
class _Fired:
    id: str
    at: int
    is_fault: bool
    suspects: frozenset[str]
    ended: float = np.inf

    def fits(self, event: Event) -> bool:
        return not self.suspects.isdisjoint(event.tags) if event.tags else self.is_fault


class AlertLog:
    def __init__(self) -> None:
        self._first_scored: dict[str, int] = {}
        self._fired: defaultdict[str, dict[str, _Fired]] = defaultdict(dict)

    def add_records(self, scores: Scores) -> None:
        rows = scores.rows
        if not self._first_scored.keys() >= set(rows.streams):
            for row in np.flatnonzero(scores.state == State.SCORED).tolist():
                self._first_scored.setdefault(rows.streams[row], int(rows.times[row]))

    def add_alerts(self, alerts: Iterable[Alert]) -> None:
        for alert in alerts:
            fired, time = self._fired[alert.stream], to_microseconds(alert.time)
            if alert.status == "firing":
                suspects = frozenset(tag.name for tag in alert.tags[:NAMED])
                fired.setdefault(alert.id, _Fired(alert.id, time, is_fault(alert), suspects))
            elif alert.id in fired:
                fired[alert.id].ended = time

    def judge(self, fleet: Fleet, events: Sequence[Event] | None) -> Backtest:
        own: defaultdict[str | None, list[Event]] = defaultdict(list)
        for event in events or ():
            own[event.stream].append(event)
        trials = []
        for stream in sorted(fleet.names()):
            last_time = fleet.status(stream, tags=False).last_time
            last = to_microseconds(last_time) if last_time else 0
            fired = sorted(self._fired[stream].values(), key=lambda alert: alert.at)
            trial = _Trial(stream, fired, self._first_scored.get(stream), last)
            for event in sorted([*own.pop(stream, ()), *own[None]], key=lambda event: event.start):
                trial.compare(event)
            trials.append(trial)
        strangers = [_result(e, stream, "unwatched") for stream, left in own.items() if stream for e in left]
        judged = events is not None
        return Backtest(
            _figures(None, trials, judged=judged),
            [_figures(trial.stream, [trial], judged=judged) for trial in trials],
            [result for trial in trials for result in trial.results] + strangers if judged else None,
            [alert for trial in trials for alert in trial.unexplained] if judged else [],
        )


class _Trial:
    """One stream's alerts against its events."""

    def __init__(self, stream: str, fired: list[_Fired], first: int | None, last: int) -> None:
        self.stream, self.fired, self._first, self._last = stream, fired, first, last
        self._times = [alert.at for alert in fired]
        self.results: list[EventResult] = []
        self.unexplained = {alert.id: None for alert in fired if alert.is_fault}
        self.watched = 0.0 if first is None else max(last - first, 0) / 1e6
        # For each alert, until when it or an earlier one kept the stream in alert.
        self._reach = np.maximum.accumulate([-np.inf, *(a.ended if a.is_fault else -np.inf for a in fired)])
        ends = np.minimum(self._reach[1:], last)
        self.in_alert = float(np.maximum(ends - np.maximum(self._times, self._reach[:-1]), 0).sum() / 1e6)

    def compare(self, event: Event) -> None:
        if self._first is None or event.end < self._first or event.start > self._last:
            self.results.append(_result(event, self.stream, "unwatched"))
            return
        earlier = bisect_left(self._times, event.start)
        own = [a for a in self.fired[earlier : bisect_right(self._times, event.end)] if a.fits(event)]
        for alert in own:
            self.unexplained.pop(alert.id, None)
        result = _result(event, self.stream, "found" if own else "missed")
        result = msgspec.structs.replace(result, already_in_alert=bool(self._reach[earlier] > event.start))
        if own:
            delay, lead = (own[0].at - event.start) / 1e6, (event.end - own[0].at) / 1e6
            result = msgspec.structs.replace(
                result, alert_id=own[0].id, delay_seconds=delay, lead_seconds=lead
            )
        self.results.append(result)


def _result(event: Event, stream: str, result: Literal["found", "missed", "unwatched"]) -> EventResult:
    return EventResult(
        stream, to_datetime(event.start), to_datetime(event.end), event.tags, event.note, result
    )


def _figures(stream: str | None, trials: list[_Trial], *, judged: bool) -> Figures:
    watched, alerts = sum(trial.watched for trial in trials), sum(len(trial.fired) for trial in trials)
    share = sum(trial.in_alert for trial in trials) / watched if watched else None
    figures = Figures(stream, watched, share, alerts, alerts * MONTH / watched if watched else None)
    if not judged:
        return figures
    results = [result for trial in trials for result in trial.results]
    found = [result for result in results if result.result == "found"]
    return msgspec.structs.replace(
        figures,
        found=len(found),
        missed=sum(result.result == "missed" for result in results),
        false_alerts=sum(len(trial.unexplained) for trial in trials),
        median_delay_seconds=median(result.delay_seconds or 0 for result in found) if found else None,
        median_lead_seconds=median(result.lead_seconds or 0 for result in found) if found else None,
    )
