"""`monitor replay`."""

import gc
import sys
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

import typer

from monitor.cli.options import ConfigPath, DataPaths
from monitor.errors import InputError

if TYPE_CHECKING:
    from monitor.replay.summary import Summary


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
    events: Annotated[
        Path | None, typer.Option(metavar="EVENTS.csv", help="Measure the alerts against a log of events.")
    ] = None,
    accept_after: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Accept each alert that has stood for so long.")
    ] = None,
    stream_per_file: Annotated[
        bool, typer.Option("--stream-per-file", help="Make each file a stream, named after it.")
    ] = False,
    stream: Annotated[
        str | None, typer.Option(metavar="NAME", help="The stream of records that name none.")
    ] = None,
    save_state: Annotated[
        bool, typer.Option("--save-state", help="Save the models, so that a new daemon starts warm.")
    ] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="With --save-state, also replace running streams' baselines.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")] = False,
) -> None:
    """Run the engine over history files, and print a summary. Notifies nobody."""
    from monitor.config.settings import load_settings
    from monitor.formats.outputs import refuse_overlap

    settings = load_settings(config)
    if expected and not scores:
        raise InputError("--expected adds columns to the scores, so it needs --scores")
    if replace and not save_state:
        raise InputError("--replace gives running streams the saved models, so it needs --save-state")
    if stream_per_file and stream is not None:
        raise InputError("--stream-per-file names the streams after the files, so leave out --stream")
    patience = None if accept_after is None else _duration(accept_after)
    inputs = [path for path in (config, *data, events) if path]
    refuse_overlap([path for path in (scores, alerts, report) if path], inputs)

    import msgspec

    from monitor.cli.progress import watched
    from monitor.cli.replay_text import describe
    from monitor.replay import job
    from monitor.service.compiling import load_engine

    load_engine(partial(print, file=sys.stderr))
    gc.freeze()  # or the collector would search the compiler's many objects again and again
    with watched(data) as journal:
        outputs = job.Outputs(scores, alerts, report, expected)
        options = job.Options(labels, events, patience, stream, stream_per_file)
        summary, fleet = job.replay(settings, data, outputs, journal, options)
    text = "\n".join(describe(summary, ZoneInfo(settings.input.timezone))).encode(
        sys.stdout.encoding, errors="backslashreplace"
    )
    typer.echo(msgspec.json.encode(summary) if as_json else text)
    if save_state:
        from monitor.service.seeds import save_seeds

        save_seeds(settings, {name: fleet.snapshot(name) for name in fleet.names()}, replace=replace)
        print(*_describe_saved(fleet.names(), summary), sep="\n", file=sys.stderr)


def _duration(text: str) -> timedelta:
    from pydantic import TypeAdapter, ValidationError

    from monitor.config.base import PositiveDuration

    try:
        return TypeAdapter[timedelta](PositiveDuration).validate_python(text)
    except ValidationError:
        raise InputError(f'--accept-after needs a duration such as "30m" or "7d", not {text!r}') from None


def _describe_saved(names: list[str], summary: Summary) -> Iterator[str]:
    from monitor.cli.replay_text import counted

    listed = ", ".join(map(repr, names[:5])) + (", ..." if len(names) > 5 else "")
    yield f"Saved the state of {counted(len(names), 'stream')}: {listed}."
    if names == ["default"]:
        yield "Only a stream of that name starts warm. If messages name theirs, repeat with --stream NAME."
    if summary.last_time and summary.last_time > datetime.now(UTC):
        yield "warning: the data end in the future. If their times are local, set input.timezone and repeat."
