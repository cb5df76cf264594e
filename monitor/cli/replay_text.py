"""A replay's summary, for people."""

from collections.abc import Iterator
from datetime import datetime, timedelta, tzinfo

from monitor.cli.remote import printable
from monitor.replay.backtest import Backtest, EventResult, Figures
from monitor.replay.labels import Evaluation
from monitor.replay.summary import Summary

_LISTED = 20  # streams, and missed events


def describe(summary: Summary, zone: tzinfo) -> Iterator[str]:
    span = (
        f", {_time(summary.first_time, zone)} to {_time(summary.last_time, zone)}" if summary.records else ""
    )
    yield f"{counted(summary.records, 'record')} of {counted(summary.streams, 'stream')}{span}"
    yield f"  states     {_listed(summary.states)}"
    if summary.outlier_rate is not None:
        yield f"  outliers   {summary.outliers:,} ({summary.outlier_rate:.2%} of scored)"
    elif summary.states["warming"]:
        yield "  outliers   none was scored: give more data, or a shorter 'warmup'"
    firing = f"; {summary.still_firing:,} still firing" if summary.still_firing else ""
    yield f"  alerts     {_listed(summary.alerts)}{firing}"
    if (overall := summary.backtest.overall).time_in_alert is not None:
        each = " a stream" * (summary.streams > 1)
        yield (
            f"  in alert   {overall.time_in_alert:.1%} of the time watched, "
            f"with {overall.alerts_a_month:,.1f} alerts a month{each}"
        )
    if summary.lines_left_out:
        yield f"  left out   lines: {_listed(summary.lines_left_out)}"
    if summary.dropped:
        yield f"  not used   {_listed(summary.dropped)}"
    for episode in summary.first_alerts:
        alert = episode.alert
        end = f"to {_time(episode.resolved_at, zone)}" if episode.resolved_at else "onward"
        yield f"\n{_time(alert.time, zone)} {end}  {alert.stream}  {alert.kind}, {alert.severity}"
        yield f"  {alert.summary}"
    if more := sum(summary.alerts.values()) - len(summary.first_alerts):
        yield f"\n... and {more:,} more; --alerts writes them all"
    if summary.labels:
        yield from _describe_labels(summary.labels)
    if summary.streams > 1 or summary.backtest.events is not None:
        yield from _describe_streams(summary.backtest)
    if summary.backtest.events is not None:
        yield from _describe_events(summary.backtest.overall, summary.backtest.events, zone)


def _describe_streams(backtest: Backtest) -> Iterator[str]:
    def cells(figures: Figures) -> list[str]:
        share, rate = figures.time_in_alert, figures.alerts_a_month
        return [
            printable(figures.stream or ""),
            _length(figures.watched_seconds),
            "-" if share is None else f"{share:.1%}",
            "-" if rate is None else f"{rate:,.1f}",
            *map(str, (figures.found, figures.missed, figures.false_alerts)),
            *map(_length, (figures.median_delay_seconds, figures.median_lead_seconds)),
        ]

    headings = ["stream", "watched", "in alert", "alerts a month"]
    if backtest.events is not None:
        headings += ["found", "missed", "false", "median delay", "median lead"]
    worst = sorted(
        backtest.streams, key=lambda figures: (-(figures.missed or 0), -(figures.time_in_alert or 0))
    )
    rows = [headings, *(cells(figures)[: len(headings)] for figures in worst[:_LISTED])]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    yield ""
    for name, *figures in rows:
        yield "  ".join(["", name.ljust(first), *map(str.rjust, figures, widths, strict=True)])
    yield from _more(len(worst))


def _describe_events(overall: Figures, events: list[EventResult], zone: tzinfo) -> Iterator[str]:
    missed = [event for event in events if event.result == "missed"]
    found = overall.found or 0
    yield (
        f"\nNew alerts found {found:,} of {counted(found + len(missed), 'event')}, "
        f"with {counted(overall.false_alerts or 0, 'false alert')}."
    )
    if unwatched := len(events) - found - len(missed):
        yield f"Not counted: {counted(unwatched, 'event')} in a warm-up or outside the data."
    for event in missed[:_LISTED]:
        facts = [
            event.stream,
            " ".join(event.tags),
            event.note,
            "(already in alert)" * event.already_in_alert,
        ]
        yield printable(
            "  ".join(
                [f"  missed  {_time(event.start, zone)} to {_time(event.end, zone)}", *filter(None, facts)]
            )
        )
    yield from _more(len(missed))


def _more(total: int) -> Iterator[str]:
    if total > _LISTED:
        yield f"  ... and {total - _LISTED:,} more; --json lists them all"


def _length(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    units = (("d", 86_400), ("h", 3600), ("min", 60))
    name, size = next((unit for unit in units if seconds >= 2 * unit[1]), ("s", 1))
    return f"{round(seconds / size, 1):,g} {name}"


def _describe_labels(labels: Evaluation) -> Iterator[str]:
    unlabelled = f", {labels.unlabelled_rows:,} without a label" if labels.unlabelled_rows else ""
    yield (
        f"\nAgainst {labels.column!r}, after warm-up: {counted(labels.faulty_rows, 'faulty row')} "
        f"in {counted(labels.faults, 'fault')}, {labels.normal_rows:,} normal{unlabelled}"
    )
    row = "  {:<9}{:>10}{:>14}{:>7}{:>14}  {}".format
    yield row("flag", "detection", "false alarms", "F1", "faults found", "median delay")
    for name, flag in (("outlier", labels.outlier), ("alarm", labels.alarm)):
        rates = (
            "-" if rate is None else f"{rate:.2%}" for rate in (flag.detection_rate, flag.false_alarm_rate)
        )
        delay = "-"
        if flag.median_delay_rows is not None:
            span = timedelta(seconds=flag.median_delay_seconds or 0)
            delay = f"{counted(flag.median_delay_rows, 'row')} ({span})"
        f1 = "-" if flag.f1 is None else f"{flag.f1:.3f}"
        yield row(name, *rates, f1, f"{flag.faults_detected} of {labels.faults}", delay)


def counted(number: float, noun: str) -> str:
    return f"{number:,.12g} {noun}{'s' * (number != 1)}"


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "none"


def _time(moment: datetime | None, zone: tzinfo) -> str:
    return moment.astimezone(zone).isoformat().replace("+00:00", "Z") if moment else ""
