"""`monitor fit`."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.options import ConfigPath, DataPaths
from monitor.errors import InputError

if TYPE_CHECKING:
    from monitor.config.settings import Settings
    from monitor.formats.pooling import Pooled

_PIPED_WIDTH = 120


def fit(
    config: ConfigPath,
    data: DataPaths,
    validate: Annotated[
        list[Path] | None,
        typer.Option(metavar="DATA", help="Also report the fit to this file, which is not learned from."),
    ] = None,
    stream: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Use only this stream, or those that match this pattern."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of tables.")] = False,
) -> None:
    """Fit one model to all normal rows, equally weighted, and print it."""
    import msgspec

    from monitor.cli.fit_tables import describe_in_tables
    from monitor.config.settings import load_settings
    from monitor.formats.pooling import as_modelled
    from monitor.model.fit import fit as fit_model

    settings = load_settings(config)
    sample = _read(settings, data, stream, training=True)
    other = _read(settings, validate, stream, training=False) if validate else None
    if other and other.model is not sample.model:
        raise InputError(
            f"--validate has the stream {other.streams[0]!r}, of another model than {sample.streams[0]!r}"
        )
    model = fit_model(
        sample.model, *as_modelled(sample.model, sample.values, *[other.values] if other else [])
    )
    if as_json:
        typer.echo(msgspec.json.format(msgspec.json.encode(model)))
    else:
        width = shutil.get_terminal_size((_PIPED_WIDTH, 0)).columns
        typer.echo(describe_in_tables(model, width).encode())


def _read(settings: "Settings", paths: list[Path], stream: str | None, *, training: bool) -> "Pooled":
    from monitor.cli.progress import watched
    from monitor.formats.pooling import normal_rows, pool_rows
    from monitor.formats.tables import read_batches

    with watched(paths) as journal:
        batches = read_batches(settings, paths, journal, stream=stream)
        pooled = pool_rows(settings, batches, journal.dropped, stream)
        pooled = pooled._replace(values=normal_rows(pooled, journal.dropped, training=training))
        if left_out := journal.rejected + journal.dropped:
            journal.warn("left out: " + ", ".join(f"{n:,} {reason}" for reason, n in left_out.most_common()))
        if len(pooled.streams) > 1:
            journal.warn(f"{len(pooled.streams):,} streams are pooled; --stream takes one alone")
    return pooled
