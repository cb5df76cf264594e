"""What the live page asks of each instance, and how one answers for its own streams."""

from contextlib import suppress

import msgspec
import numpy as np

from monitor.history.history import History
from monitor.history.past import Past
from monitor.history.rows import run_width
from monitor.service.overview import find_fleet, find_status
from monitor.service.view import DaemonView
from monitor.service.web.pages import series
from monitor.service.web.pages.fleet_view import Overview, Rank, status_view
from monitor.service.web.pages.series import View
from monitor.service.web.pages.stream_view import StreamView

_SPARK_RECORDS = 300


class Ranking(msgspec.Struct, tag=True):
    search: str
    count: int


class Listing(msgspec.Struct, tag=True):
    streams: list[str]


class Detail(msgspec.Struct, tag=True):
    stream: str
    tags: list[str]
    start: float | None  # milliseconds
    end: float | None


Question = Ranking | Listing | Detail


class Answer(msgspec.Struct):
    why_unready: str | None
    partitions: int
    lag: int
    totals: dict[str, int] = {}  # with `matches` and `ranks`, to a Ranking
    matches: int = 0
    ranks: list[Rank] = []
    views: dict[str, msgspec.Raw] = {}  # JSON, of those streams asked for that this instance has


def answer(view: DaemonView, history: History, question: Question) -> Answer:
    """Slow; use a thread."""
    fleets = view.fleets()
    found = Answer(view.why_unready(), len(fleets), sum(list(view.totals.lag.values())))
    match question:
        case Ranking(search, count):
            overview = Overview(fleets, history)
            ranks = overview.ranked(search)
            found.totals, found.matches, found.ranks = overview.totals(), len(ranks), ranks[:count]
        case Listing(streams):
            counts = history.alert_counts()
            for status in filter(None, (find_status(view, stream) for stream in streams)):
                more = {"alerts": counts.get(status.stream, 0), "spark": _spark(history, status.stream)}
                found.views[status.stream] = _encoded(status_view(status) | more)
        case Detail(stream, tags, start, end) if fleet := find_fleet(view, stream):
            window = -np.inf if start is None else 1000 * start, np.inf if end is None else 1000 * end
            with suppress(KeyError):  # retired meanwhile
                shown = StreamView(fleet, history, stream)
                found.views[stream] = _encoded(shown.facts() | {"trace": shown.window(tags, *window)})
    found.why_unready = found.why_unready or view.why_unready()  # it may have lost its streams meanwhile
    return found


def _spark(history: History, stream: str) -> list[float]:
    recent = Past(
        history.beside(stream, (), np.inf, _SPARK_RECORDS, later=False), np.empty((0, run_width(0)))
    )
    return series.spark(recent.summarised(series.SPARK_POINTS))


def _encoded(view: View) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(view))
