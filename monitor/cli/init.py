"""`monitor init`."""

import sys
from pathlib import Path
from typing import Annotated

import typer


def init(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A CSV, Excel, JSON Lines or Parquet file.")],
    inputs: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="Tags to take as inputs, such as 'XMV*'. May be repeated."),
    ] = None,
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="Such as cp1252; else UTF-8.")] = None,
    time_field: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of times.")] = None,
    stream_field: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column that names each row's unit.")
    ] = None,
    tag_field: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="In a long table, the column of tags.")
    ] = None,
    value_field: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="In a long table, the column of values.")
    ] = None,
    good: Annotated[
        list[str] | None, typer.Option(metavar="QUALITY", help="A quality that means good. May be repeated.")
    ] = None,
    sheet: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A sheet to read. May be repeated.")
    ] = None,
    timezone: Annotated[str | None, typer.Option(metavar="ZONE", help="Of local times; else UTC.")] = None,
    date_order: Annotated[str | None, typer.Option(metavar="ORDER", help="day-first or month-first.")] = None,
    decimal: Annotated[str | None, typer.Option(metavar="MARK", help="The decimal mark: . or ,")] = None,
    delimiter: Annotated[str | None, typer.Option(metavar="MARK", help="What separates cells.")] = None,
) -> None:
    """Print a commented config that fits a data file."""
    from monitor.cli.progress import watched
    from monitor.setup import starter_config

    layout = {"tag": tag_field, "value": value_field, "good": good}
    options = {
        "encoding": encoding,
        "delimiter": delimiter,
        "decimal": decimal,
        "time_field": time_field,
        "stream_field": stream_field,
        "timezone": timezone,
        "date_order": date_order,
        "sheets": sheet or None,
        "layout": {key: value for key, value in layout.items() if value} or None,
    }
    given = {key: value for key, value in options.items() if value is not None}
    with watched([data]) as journal:
        config = starter_config(data, given, inputs or (), journal)
    sys.stdout.buffer.write(config.encode(errors="replace"))  # TOML is UTF-8, whatever the locale
