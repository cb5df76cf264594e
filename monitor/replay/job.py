"""The engine over history files. It notifies nobody, and writes only the files that it is given."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import msgspec

from monitor.config.base import suggestion
from monitor.config.settings import Settings
from monitor.engine.alerts import Alert
from monitor.engine.fleet import Fleet
from monitor.engine.records import Batch, Outcome
from monitor.errors import InputError, MonitorError
from monitor.formats.events import Event, read_events
from monitor.formats.outputs import replacing
from monitor.formats.pieces import pieces
from monitor.formats.scores import ScoreWriter
from monitor.formats.tables import Journal, read_batches
from monitor.formats.tables.per_file import read_as_streams
from monitor.history.history import TEMPORARY, History
from monitor.history.notes import Mark
from monitor.replay.backtest import AlertLog
from monitor.replay.labels import Labels
from monitor.replay.overlap import read_ahead, write_behind
from monitor.replay.stand_in import StandIn
from monitor.replay.summary import Summary, Tally


@dataclass(frozen=True, slots=True)
class Outputs:
    scores: Path | None = None
    alerts: Path | None = None
    report: Path | None = None
    expected: bool = False  # among the scores


@dataclass(frozen=True, slots=True)
class Options:
    label_column: str | None = None
    events: Path | None = None
    accept_after: timedelta | None = None
    stream: str | None = None
    stream_per_file: bool = False


def replay(
    settings: Settings, paths: Sequence[Path], outputs: Outputs, journal: Journal, options: Options
) -> tuple[Summary, Fleet]:
    fleet, tally, alert_log = Fleet(settings), Tally(), AlertLog()
    events = None if options.events is None else read_events(options.events, settings)
    labels = None if options.label_column is None else Labels(settings, options.label_column)
    reading = labels.reading_settings if labels else settings
    if options.stream_per_file:
        batches = read_as_streams(reading, paths, journal)
    else:
        batches = read_batches(reading, paths, journal, stream=options.stream)
    try:
        with ExitStack() as drafts, ExitStack() as files:  # every file closes before any takes its place
            scores, alerts, report = (
                path and drafts.enter_context(replacing(path))
                for path in (outputs.scores, outputs.alerts, outputs.report)
            )
            table = scores and files.enter_context(scores.open("w", encoding="utf-8", newline=""))
            writer = table and ScoreWriter(table, settings, expected=outputs.expected)
            write = writer and files.enter_context(write_behind(writer.write))
            log = alerts and files.enter_context(alerts.open("wb"))
            history = report and files.enter_context(closing(History(settings, TEMPORARY)))
            ahead = files.enter_context(closing(read_ahead(batches, journal)))
            for step in _steps(fleet, _within_limit(ahead, settings), settings, labels, options.accept_after):
                happened: Sequence[Alert | Mark] = step.alerts if isinstance(step, Outcome) else step
                changes = [event for event in happened if isinstance(event, Alert)]
                if isinstance(step, Outcome):
                    tally.add_records(step)
                    alert_log.add_records(step.scores)
                    for notice in step.notices:
                        journal.notice(notice)
                    if labels:
                        labels.add(step.scores, changes)
                    if write:
                        write(step.scores)
                    if history:
                        history.add(step.scores)
                tally.add_alerts(changes)
                alert_log.add_alerts(changes)
                if log:
                    log.write(msgspec.json.Encoder().encode_lines(changes))
                if history:
                    history.add_events(happened)
                    if history.is_full:
                        history.flush()
            if labels:
                events = [*(events or ()), *labels.events()]
            _warn_of_strangers(events or (), fleet, settings, journal)
            backtest = alert_log.judge(fleet, events)
            summary = tally.summary(len(fleet), journal, labels.result() if labels else None, backtest)
            if report and history:
                from monitor.replay.report import write_report  # the charts take a while to import

                write_report(report, history, fleet, summary, paths)
    except OSError as error:
        raise MonitorError(f"cannot write the results: {error}") from error
    return summary, fleet


def _within_limit(batches: Iterator[Batch], settings: Settings) -> Iterator[Batch]:
    streams: set[str] = set()
    for batch in batches:
        streams.update(batch.streams)
        if len(streams) > settings.limits.streams:
            raise InputError(
                f"the data has more than {settings.limits.streams:,} streams, which is limits.streams; "
                f"raise it, or check that {settings.input.stream_field!r} is the right input.stream_field"
            )
        yield batch


def _steps(
    fleet: Fleet,
    batches: Iterator[Batch],
    settings: Settings,
    labels: Labels | None,
    patience: timedelta | None,
) -> Iterator[Outcome | list[Alert | Mark]]:
    """What the engine made of the records, and between them what an operator would have done."""
    operator = patience and StandIn(fleet, patience)
    for batch in batches:
        for part in operator.interleave(batch) if operator else [batch]:
            if isinstance(part, list):
                yield part
                continue
            records = labels.take_from(part) if labels else part
            for outcome in map(fleet.process, pieces(records, settings.models[batch.model])):
                if operator:
                    operator.hear(outcome.alerts)
                yield outcome
    yield from fleet.flush()


def _warn_of_strangers(events: Sequence[Event], fleet: Fleet, settings: Settings, journal: Journal) -> None:
    modelled = {tag for model in settings.models for tag in model.tags}
    for stream in dict.fromkeys(e.stream for e in events if e.stream and e.stream not in fleet):
        journal.notice(
            f"the events name {stream!r}, which is no stream here{suggestion(stream, fleet.names())}"
        )
    for tag in dict.fromkeys(tag for event in events for tag in event.tags if tag not in modelled):
        journal.notice(f"the events name {tag!r}, which no model has{suggestion(tag, modelled)}")
