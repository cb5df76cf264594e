"""`monitor replay`."""

import gc
import sys
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.options import ConfigPath, DataPaths
from monitor.errors import InputError

if TYPE_CHECKING:
    from monitor.report.labels import Evaluation
    from monitor.report.summary import Summary


def replay(
    config: ConfigPath,
    data: DataPaths,
    scores: Annotated[Path | None, typer.Option(metavar="OUT.csv", help="Write one row a record.")] = None,
    expected: Annotated[
        bool, typer.Option("--expected", help="Add each output's expected value to the scores.")
    ] = False,
    alerts: Annotated[Path | None, typer.Option(metavar="OUT.jsonl", help="Write the alerts.")] = None,
    report: Annotated[Path | None, typer.Option(metavar="OUT.html", help="Write a page of charts.")] = None,
    labels: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Measure detection against a column; 0 is normal.")
    ] = None,
    stream: Annotated[
        str | None, typer.Option(metavar="NAME", help="The stream of records that name none.")
    ] = None,
    save_state: Annotated[
        bool, typer.Option("--save-state", help="Save the models, so that a new daemon starts warm.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")] = False,
) -> None:
    """Run the engine over history files, and print a summary. Notifies nobody."""
    from monitor.config.settings import load_settings
    from monitor.formats.outputs import refuse_overlap

    settings = load_settings(config)
    if expected and not scores:
        raise InputError("--expected adds columns to the scores, so it needs --scores")
    refuse_overlap([path for path in (scores, alerts, report) if path], [config, *data])

    import msgspec

    from monitor.cli.progress import watched
    from monitor.engine.fleet import prepare
    from monitor.engine.loading import COMPILING
    from monitor.service import replay as job

    prepare(lambda: print(COMPILING, file=sys.stderr))
    gc.freeze()  # or the collector would search the compiler's many objects again and again
    with watched(data) as journal:
        outputs = job.Outputs(scores, alerts, report, expected)
        summary, fleet = job.replay(settings, data, outputs, journal, label_column=labels, stream=stream)
    text = "\n".join(_describe(summary)).encode(sys.stdout.encoding, errors="backslashreplace")
    typer.echo(msgspec.json.encode(summary) if as_json else text)
    if save_state:
        from monitor.service.seeds import save_seeds

        save_seeds(settings, {name: fleet.snapshot(name) for name in fleet.names()})
        print(*_describe_saved(fleet.names(), summary), sep="\n", file=sys.stderr)


def _describe_saved(names: list[str], summary: "Summary") -> Iterator[str]:
    listed = ", ".join(map(repr, names[:5])) + (", ..." if len(names) > 5 else "")
    yield f"Saved the state of {_count(len(names), 'stream')}: {listed}."
    if names == ["default"]:
        yield "Only a stream of that name starts warm. If messages name theirs, repeat with --stream NAME."
    if summary.last_time and summary.last_time > datetime.now(UTC):
        yield "warning: the data end in the future. If their times are local, set input.timezone and repeat."


def _describe(summary: "Summary") -> Iterator[str]:
    span = f", {_time(summary.first_time)} to {_time(summary.last_time)}" if summary.records else ""
    yield f"{_count(summary.records, 'record')} of {_count(summary.streams, 'stream')}{span}"
    yield f"  states     {_listed(summary.states)}"
    if summary.outlier_rate is not None:
        yield f"  outliers   {summary.outliers:,} ({summary.outlier_rate:.2%} of scored)"
    elif summary.states["warming"]:
        yield "  outliers   none was scored: give more data, or a shorter 'warmup'"
    firing = f"; {summary.still_firing:,} still firing" if summary.still_firing else ""
    yield f"  alerts     {_listed(summary.alerts)}{firing}"
    if summary.lines_left_out:
        yield f"  left out   lines: {_listed(summary.lines_left_out)}"
    if summary.dropped:
        yield f"  not used   {_listed(summary.dropped)}"
    for episode in summary.first_alerts:
        alert = episode.alert
        end = f"to {_time(episode.resolved_at)}" if episode.resolved_at else "onward"
        yield f"\n{_time(alert.time)} {end}  {alert.stream}  {alert.kind}, {alert.severity}"
        yield f"  {alert.summary}"
    if more := sum(summary.alerts.values()) - len(summary.first_alerts):
        yield f"\n... and {more:,} more; --alerts writes them all"
    if summary.labels:
        yield from _describe_labels(summary.labels)


def _describe_labels(labels: "Evaluation") -> Iterator[str]:
    unlabelled = f", {labels.unlabelled_rows:,} without a label" if labels.unlabelled_rows else ""
    yield (
        f"\nAgainst {labels.column!r}, after warm-up: {_count(labels.faulty_rows, 'faulty row')} "
        f"in {_count(labels.faults, 'fault')}, {labels.normal_rows:,} normal{unlabelled}"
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
            delay = f"{_count(flag.median_delay_rows, 'row')} ({span})"
        f1 = "-" if flag.f1 is None else f"{flag.f1:.3f}"
        yield row(name, *rates, f1, f"{flag.faults_detected} of {labels.faults}", delay)


def _count(number: float, noun: str) -> str:
    return f"{number:,.12g} {noun}{'s' * (number != 1)}"


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "none"


def _time(moment: datetime | None) -> str:
    return moment.isoformat().replace("+00:00", "Z") if moment else ""
