"""The engine over history files. It notifies nobody, and writes only the files that it is given."""

import sys
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import msgspec

from monitor.config.settings import Settings
from monitor.engine.assemble import pieces
from monitor.engine.fleet import Fleet
from monitor.engine.records import Batch, Outcome
from monitor.errors import InputError, MonitorError
from monitor.formats.outputs import replacing
from monitor.formats.scores import ScoreWriter
from monitor.formats.tables import Journal, read_batches
from monitor.report.labels import Labels
from monitor.report.summary import Summary, Tally

_BATCHES_AHEAD = 2


@dataclass(frozen=True, slots=True)
class Outputs:
    scores: Path | None = None
    alerts: Path | None = None
    report: Path | None = None
    expected: bool = False  # among the scores


def replay(
    settings: Settings,
    paths: Sequence[Path],
    outputs: Outputs,
    journal: Journal,
    *,
    label_column: str | None = None,
    stream: str | None = None,
) -> tuple[Summary, Fleet]:
    fleet, tally = Fleet(settings), Tally()
    if outputs.report:  # the charts take a while to import
        from monitor.report.history import History
        from monitor.report.page import write_report

        history = History(settings)
    labels = None if label_column is None else Labels(settings, label_column)
    batches = read_batches(labels.reading_settings if labels else settings, paths, journal, stream=stream)
    try:
        with ExitStack() as drafts, ExitStack() as files:  # every file closes before any takes its place
            scores, alerts, report = (
                path and drafts.enter_context(replacing(path))
                for path in (outputs.scores, outputs.alerts, outputs.report)
            )
            table = scores and files.enter_context(scores.open("w", encoding="utf-8", newline=""))
            writer = table and ScoreWriter(table, settings, expected=outputs.expected)
            log = alerts and files.enter_context(alerts.open("wb"))
            ahead = files.enter_context(closing(_read_ahead(batches, journal)))
            for outcome in _outcomes(fleet, map(labels.take_from, ahead) if labels else ahead, settings):
                tally.add(outcome)
                for notice in outcome.notices:
                    journal.notice(notice)
                if labels:
                    labels.add(outcome.scores)
                if writer:
                    writer.write(outcome.scores)
                if log:
                    log.write(msgspec.json.Encoder().encode_lines(outcome.alerts))
                if report:
                    history.add(outcome)
            if report:
                write_report(report, history, fleet)
            summary = tally.summary(len(fleet), journal, labels.result() if labels else None)
    except OSError as error:
        raise MonitorError(f"cannot write the results: {error}") from error
    return summary, fleet


def _outcomes(fleet: Fleet, batches: Iterator[Batch], settings: Settings) -> Iterator[Outcome]:
    streams: set[str] = set()
    for batch in batches:
        streams.update(batch.streams)
        if len(streams) > settings.limits.streams:
            raise InputError(
                f"the data has more than {settings.limits.streams:,} streams, which is limits.streams; "
                f"raise it, or check that {settings.input.stream_field!r} is the right input.stream_field"
            )
        yield from map(fleet.process, pieces(batch, settings.models[batch.model]))
    yield from fleet.flush()


def _read_ahead(batches: Generator[Batch], journal: Journal) -> Generator[Batch]:
    """Reads the next batches on another core while this one is scored."""
    with closing(batches), ThreadPoolExecutor(1) as reader:
        coming = deque(reader.submit(lambda: next(batches, None)) for _ in range(_BATCHES_AHEAD))
        # The engine returns to Python at each refit, and would wait 5 ms for the lock every time.
        interval = sys.getswitchinterval()
        sys.setswitchinterval(0.0002)
        try:
            while (batch := coming.popleft().result()) is not None:
                coming.append(reader.submit(lambda: next(batches, None)))
                yield batch
        finally:
            journal.cancelled = True
            sys.setswitchinterval(interval)
