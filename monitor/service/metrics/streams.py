"""The metrics of the streams that this instance owns: totals for all, and detail for a capped number."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain
from operator import attrgetter
from typing import get_args

from prometheus_client import Metric

from monitor.engine.alerts import Kind
from monitor.engine.records import STATE_NAMES, VARIATES
from monitor.engine.status import StreamStatus
from monitor.service.metrics.families import labelled, single
from monitor.service.overview import find_status, statuses
from monitor.service.view import DaemonView

TAGS_A_STREAM = 20  # that the cap on streams allows for, on average

_PLAIN: tuple[tuple[str, str, Callable[[StreamStatus], float | None]], ...] = (
    ("warmup_ratio", "Progress of the warm-up, from 0 to 1.", lambda s: s.warmup_progress),
    ("firing", "1 while any alert of the stream is firing.", lambda s: bool(s.alerts)),
    ("held", "1 while an operator has stopped learning.", lambda s: s.held),
    ("records_total", "Records of the stream.", lambda s: s.records),
    ("scored_total", "Records scored.", lambda s: s.scored),
    ("outliers_total", "Records beyond the limit.", lambda s: s.outliers),
    ("score", "Score of the last scored record.", lambda s: s.score),
    ("peak_score", "Largest score of the last 100 to 200 scored records.", lambda s: s.peak_score),
    ("limit", "A score above this is an outlier.", lambda s: s.limit),
    (
        "last_record_timestamp_seconds",
        "Record time of the last record.",
        lambda s: s.last_time.timestamp() if s.last_time else None,
    ),
)


class StreamCollector:
    def __init__(self, view: DaemonView, cap: int) -> None:
        self._view = view
        self._cap = cap
        self._last_alarmed: dict[str, int] = {}  # the number of the scrape, for streams shown
        self._scrapes = 0

    def collect(self) -> Iterator[Metric]:
        everyone = statuses(self._view, tags=False)
        detailed = [find_status(self._view, status.stream) or status for status in self._choose(everyone)]
        alarmed = [status for status in everyone if status.alerts]
        yield from _fleet_totals(everyone)
        yield single("streams_omitted", "Streams without detailed series.", len(everyone) - len(detailed))
        yield labelled(
            "stream_alerts_firing",
            "Alerts firing now. No stream is left out of this.",
            ["stream", "kind", "severity"],
            Counter((s.stream, alert.kind, alert.severity) for s in alarmed for alert in s.alerts).items(),
        )
        yield from _detail(detailed)
        yield from _tags(detailed, TAGS_A_STREAM * self._cap)

    def _choose(self, everyone: list[StreamStatus]) -> list[StreamStatus]:
        """Every stream in alarm, whatever the cap. Then those lately in alarm, to show their recovery."""
        self._scrapes += 1
        alarmed = {status.stream: self._scrapes for status in everyone if status.alerts}
        known = self._last_alarmed | alarmed
        ranked = sorted(everyone, key=lambda status: -known.get(status.stream, 0))
        chosen = ranked[: max(self._cap, len(alarmed))]
        self._last_alarmed = {s.stream: known[s.stream] for s in chosen if s.stream in known}
        return chosen


def _fleet_totals(everyone: list[StreamStatus]) -> Iterator[Metric]:
    states = Counter(status.state for status in everyone)
    kinds = Counter(alert.kind for alert in chain.from_iterable(status.alerts for status in everyone))
    yield labelled(
        "streams",
        "Streams, by their last record's state.",
        ["state"],
        (([s], states[s]) for s in STATE_NAMES),
    )
    yield labelled("alerts_firing", "Alerts firing now.", ["kind"], (([k], kinds[k]) for k in get_args(Kind)))


def _detail(streams: list[StreamStatus]) -> Iterator[Metric]:
    yield labelled(
        "stream_state",
        "1 for the state of the last record.",
        ["stream", "state"],
        (((s.stream, s.state), 1) for s in streams),
    )
    for name, meaning, read in _PLAIN:
        yield labelled(f"stream_{name}", meaning, ["stream"], (((s.stream,), read(s)) for s in streams))
    yield labelled(
        "stream_variate",
        "z-score of a leading canonical variate in the last scored record.",
        ["stream", "pair", "variate"],
        (
            ((s.stream, str(pair), variate), z)
            for s in streams
            for pair, scores in enumerate(s.variates, 1)
            for variate, z in zip(VARIATES, scores, strict=True)
        ),
    )
    for name, meaning, values in (
        ("stream_correlation", "Canonical correlation of a leading pair.", [s.correlations for s in streams]),
        ("stream_omega", "Omega of a leading pair.", [s.omegas for s in streams]),
    ):
        series = (
            ((s.stream, str(pair)), value)
            for s, by_pair in zip(streams, values, strict=True)
            for pair, value in enumerate(by_pair, 1)
        )
        yield labelled(name, meaning, ["stream", "pair"], series)


def _tags(streams: list[StreamStatus], cap: int) -> Iterator[Metric]:
    """Every tag in alarm, whatever the cap. Then the others in a steady order, so that series last."""
    judged = [(s.stream, tag) for s in streams for tag in s.tags if tag.tolerance is not None]
    judged.sort(key=lambda pair: pair[1].alert is None)
    shown = judged[: max(cap, sum(tag.alert is not None for _, tag in judged))]
    yield single("tags_omitted", "Tags of detailed streams without series.", len(judged) - len(shown))
    for name, meaning, read in (
        (
            "tag_departure",
            "Lasting difference between a tag and its expected value.",
            attrgetter("departure"),
        ),
        ("tag_tolerance", "Smallest lasting departure that would alert.", attrgetter("tolerance")),
    ):
        yield labelled(
            name, meaning, ["stream", "tag"], (((stream, tag.name), read(tag)) for stream, tag in shown)
        )
