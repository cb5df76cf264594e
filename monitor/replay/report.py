"""A replay's report: the page, with as much of each stream's history as a file that can be mailed holds."""

import base64
import gzip
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from monitor.engine.alerts import to_microseconds
from monitor.engine.fleet import Fleet
from monitor.engine.records import Floats
from monitor.errors import MonitorError
from monitor.history.evidence import NEAR
from monitor.history.history import History
from monitor.history.notes import Episode
from monitor.history.rows import TIME, record_width
from monitor.history.store import in_order
from monitor.replay.backtest import EventResult
from monitor.replay.summary import Summary
from monitor.service.web.pages import series
from monitor.service.web.pages.fleet_view import Overview, milliseconds, status_view
from monitor.service.web.pages.page import report_page
from monitor.service.web.pages.series import View
from monitor.service.web.pages.stream_view import LISTED, StreamView

CHARTED_STREAMS = 500
CHARTED_BYTES = 20 * 2**20
_NUMBER_BYTES = 3.5  # about what one takes in the file
_FEWEST_RUNS, _MOST_RUNS = 100, 2000
_LATEST_RECORDS = 10_000


def write_report(
    path: Path, history: History, fleet: Fleet, summary: Summary, sources: Sequence[Path]
) -> None:
    """Lists every stream, and charts them in the same order as far as the limits allow."""
    overview, backtest = Overview([fleet], history), summary.backtest
    streams = [rank.stream for rank in overview.ranked()]
    figures = {each.stream: each for each in backtest.streams}
    rows = [
        status_view(fleet.status(stream))
        | {"alerts": figures[stream].alerts, "spark": [], "figures": figures[stream]}
        for stream in streams
    ]
    events = defaultdict(list)
    for event in backtest.events or ():
        events[event.stream].append(event)

    data, room, false = {}, CHARTED_BYTES, set(backtest.false_alert_ids)
    claims = [1 + figures[stream].alerts for stream in streams[:CHARTED_STREAMS]]
    for rank, stream in enumerate(streams[:CHARTED_STREAMS]):
        shown = _ReportedStream(fleet, history, stream)
        share = room * claims[rank] / sum(claims[rank:])
        for allowance in (share, 0.7 * share, 0.3 * share, 0):  # a size can only be estimated
            view = shown.whole(allowance, events[stream][:LISTED], false)
            if len(packed := _packed(view | {"figures": figures[stream]})) <= room:
                break
        else:
            break
        data[f"stream-{rank}"], room = packed, room - len(packed)
        rows[rank]["spark"] = series.spark(shown.read(()).summarised(series.SPARK_POINTS))

    about = {
        "files": [source.name for source in sources],
        "records": summary.records,
        "first": milliseconds(summary.first_time),
        "last": milliseconds(summary.last_time),
        "states": list(summary.states.items()),
        "left_out": list(summary.lines_left_out.items()),
        "dropped": list(summary.dropped.items()),
        "figures": backtest.overall,
    }
    totals = overview.totals() | {"alerts": backtest.overall.alerts}
    data["fleet"] = _packed({"totals": totals, "rows": rows, "about": about})
    try:
        path.write_text(report_page(history.settings.input.timezone, data), encoding="utf-8", newline="\n")
    except OSError as error:
        raise MonitorError(f"cannot write the report {path}: {error.strerror}") from error


def _packed(view: View) -> str:
    """In base 64, so no name can end the element that holds it."""
    return base64.b64encode(gzip.compress(msgspec.json.encode(view), 4, mtime=0)).decode()


class _ReportedStream(StreamView):
    def whole(self, allowance: float, events: list[EventResult], false: set[str]) -> View:
        """With every tag, in about `allowance` bytes: an overview, then the largest alerts, then the rest."""
        view, tags = self.facts(), self.model.tags
        sizes = {episode.alert.id: self._size(episode) for episode in self.episodes}
        for alert in view["alerts"]:
            alert |= {"false": alert["id"] in false} | sizes[alert["id"]]
        view["alerts"].sort(key=lambda alert: -alert["size"])

        numbers = allowance / _NUMBER_BYTES
        points = int(np.clip(numbers / 4 / (6 + 7 * len(tags)), _FEWEST_RUNS, _MOST_RUNS))
        room = (numbers - points * (6 + 7 * len(tags))) / (2 + 2 * len(tags))  # in records
        kept: dict[bytes, Floats] = {}  # by content, since records may share a stamp

        def keep(records: Floats) -> bool:
            fresh = {key: row for row in records if (key := row.tobytes()) not in kept}
            if fits := len(kept) + len(fresh) <= room:
                kept.update(fresh)
            return fits

        episodes = {episode.alert.id: episode for episode in self.episodes}
        for alert in view["alerts"]:
            episode = episodes[alert["id"]]
            near = self._near(episode) if len(kept) < room else np.empty((0, 1))
            alert["in_full"] = to_microseconds(episode.alert.time) in near[:, TIME] and keep(near)
        for event in (event for event in events if event.result == "missed" and len(kept) < room):
            keep(self._around([to_microseconds(event.start), to_microseconds(event.end)]))
        if (spare := int(min(room - len(kept), _LATEST_RECORDS))) > 0:
            keep(self.latest(tags, spare))

        records = in_order(np.array(list(kept.values())).reshape(-1, record_width(len(tags))))
        runs = self.read(tags).summarised(points)
        return view | {"trace": self.trace(tags, records, runs), "events": list(map(_event, events))}

    def _near(self, episode: Episode) -> Floats:
        alert, ending = episode
        moments = [alert.started_at, alert.time, *([ending.time] if ending else [])]
        return self._around(list(map(to_microseconds, moments)))

    def _around(self, moments: list[int]) -> Floats:
        beside = partial(self._history.beside, self.stream, self.model.tags)
        return np.concatenate(
            [beside(moment, NEAR, later=later) for moment in moments for later in (False, True)]
        )

    def _size(self, episode: Episode) -> View:
        """Its first suspect's largest lasting departure, and that as a multiple of the tag's tolerance."""
        names = [tag.name for tag in episode.alert.tags[:1]]
        departures = series.means(self.read(names, *self.span(episode)).summarised(10))[:, -1]
        if not names or np.isnan(departures).all():
            return {"peak": None, "size": 0.0}
        peak = float(departures[np.nanargmax(np.abs(departures))])
        tolerance = next((tag.tolerance for tag in self.status.tags if tag.name == names[0]), None)
        return {"peak": peak, "size": abs(peak) / tolerance if tolerance else 0.0}


def _event(event: EventResult) -> View:
    return {
        "start": milliseconds(event.start),
        "end": milliseconds(event.end),
        "tags": event.tags,
        "note": event.note,
        "result": event.result,
        "alert": event.alert_id,
        "delay": event.delay_seconds,
        "lead": event.lead_seconds,
        "already": event.already_in_alert,
    }
