"""What the page is told about one stream, in the forms that `fleet_view` describes."""

from collections.abc import Sequence

import msgspec
import numpy as np

from monitor.engine.alerts import to_microseconds
from monitor.engine.fleet import Fleet
from monitor.engine.records import LEADING_PAIRS, Floats
from monitor.engine.status import TagStatus
from monitor.history.history import History
from monitor.history.notes import Episode, Mark, is_fault
from monitor.history.past import Past
from monitor.history.rows import TIME
from monitor.model.description import Description
from monitor.service.web.pages import series
from monitor.service.web.pages.fleet_view import milliseconds, status_view, urgency
from monitor.service.web.pages.series import View

DRAWN_RECORDS = 3000  # more are drawn as bands
DRAWN_RUNS = 500
LISTED = 1000  # alerts, and commands
_LARGEST_WEIGHTS = 10
_VARIATE_RECORDS = 3000


class StreamView:
    def __init__(self, fleet: Fleet, history: History, stream: str) -> None:
        self._fleet, self._history, self.stream = fleet, history, stream
        self.status = status = fleet.status(stream)
        self.model = history.settings.models[status.model]
        # A wrong stamp far ahead, which the next records undo, must not stretch the charts.
        self._now = np.inf if status.last_time is None else to_microseconds(status.last_time)
        self._marks = history.marks(stream)
        # Only the engine knows what is firing: history may have missed an alert's beginning or its end.
        self._open = {alert.id for alert in status.alerts}
        episodes = {episode.alert.id: episode for episode in history.episodes(stream)}
        episodes |= {alert.id: Episode(alert, None) for alert in status.alerts}
        self.episodes = sorted(episodes.values(), key=self._prominence, reverse=True)[:LISTED]

    def facts(self) -> View:
        """All but the charts over time."""
        description = self._fleet.describe(self.stream)
        return {
            "status": status_view(self.status),
            "tags": self._tags(),
            "alerts": list(map(self._episode, self.episodes)),
            "marks": list(map(_mark, self._marks[-LISTED:])),
            "events": [],
            "pairs": self._pairs(),
            "model": description and _model(description),
        }

    def read(self, tags: Sequence[str], start: float = -np.inf, end: float = np.inf) -> Past:
        return self._history.read(self.stream, tags, start, min(end, self._now))

    def latest(self, tags: Sequence[str], count: int) -> Floats:
        return self._history.beside(self.stream, tags, self._now, count, later=False)

    def window(self, tags: Sequence[str], start: float, end: float) -> View:
        """A stretch, as finely as a chart can show it."""
        tags = [tag for tag in dict.fromkeys(tags) if tag in self.model.tags]
        past = self.read(tags, start, end)
        few = len(past.records) <= DRAWN_RECORDS
        runs = past.runs if few and not len(past.runs) else past.summarised(DRAWN_RUNS)
        return self.trace(tags, past.records if few else past.records[:0], runs)

    def trace(self, tags: Sequence[str], records: Floats, runs: Floats) -> View:
        expecting = [tag not in self.model.setpoints for tag in tags]  # a set-point is chosen
        return {
            "tags": tags,
            "records": series.readings(records, expecting),
            "runs": series.summaries(runs, expecting),
        }

    def span(self, episode: Episode) -> tuple[float, float]:
        """From an alert's onset to its end, or to the last that is known of it."""
        alert = episode.alert
        end = self._now if alert.id in self._open else to_microseconds((episode.ending or alert).time)
        return to_microseconds(alert.started_at), end

    def _tags(self) -> list[View]:
        unknown = dict.fromkeys(TagStatus.__struct_fields__)  # while the stream warms up
        known = {tag.name: msgspec.structs.asdict(tag) for tag in self.status.tags}
        return [
            known.get(name, unknown)
            | {
                "name": name,
                "input": name in self.model.inputs,
                "unit": given.unit,
                "limits": [given.low, given.high],
            }
            | ({"expected": None} if name in self.model.setpoints else {})
            for name, given in zip(self.model.tags, self.model.tag_settings, strict=True)
        ]

    def _prominence(self, episode: Episode) -> tuple[int, float]:
        alert = episode.alert
        return urgency(alert) if alert.id in self._open else 0, alert.started_at.timestamp()

    def _episode(self, episode: Episode) -> View:
        alert, ending = episode
        witnessed = alert.status == "firing"
        return {
            "id": alert.id,
            "kind": alert.kind,
            "severity": alert.severity,
            "summary": alert.summary if witnessed else None,
            "tags": alert.tags,
            "start": milliseconds(alert.started_at),
            "fired": milliseconds(alert.time) if witnessed else None,
            "firing": alert.id in self._open,
            "end": ending and milliseconds(ending.time),
            "ending": ending and ending.summary,
        }

    def _pairs(self) -> list[View]:
        """Of the present baseline alone, since another has other variates."""
        changes = (m.record_time for m in self._marks if m.done and m.action in ("accept", "rollback"))
        since = max(map(to_microseconds, filter(None, changes)), default=-np.inf) + 1
        records = self.latest((), _VARIATE_RECORDS)
        faults = [self.span(episode) for episode in self.episodes if is_fault(episode.alert)]
        if faults and len(records) and (onset := faults[0][0]) < records[0, TIME]:
            # A long fault would leave nothing normal to compare with.
            earlier = self._history.beside(self.stream, (), onset, _VARIATE_RECORDS, later=False)
            records = np.concatenate([earlier, records])
        return series.pairs(records[records[:, TIME] >= since], faults)


def _mark(mark: Mark) -> View:
    return {
        "id": mark.id,
        "action": mark.action,
        "tag": mark.tag,
        "done": mark.done,
        "detail": mark.detail,
        "by": mark.by,
        "reason": mark.reason,
        "asked": milliseconds(mark.requested_at),
        "time": milliseconds(mark.record_time),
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
