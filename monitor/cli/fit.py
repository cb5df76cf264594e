"""`monitor fit`."""

import shutil
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Annotated, BinaryIO

import typer

from monitor.cli.options import ConfigPath, DataPaths
from monitor.errors import InputError, MonitorError

if TYPE_CHECKING:
    from monitor.config.settings import Settings
    from monitor.formats.pooling import Pool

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
    from monitor.formats.pooling import Modelled, signals_in
    from monitor.model.fit import fit as fit_model

    settings = load_settings(config)
    try:
        with TemporaryFile() as scratch, TemporaryFile() as other_scratch:
            sample = _read(settings, data, stream, scratch, training=True)
            other = _read(settings, validate, stream, other_scratch, training=False) if validate else None
            if other and other.model is not sample.model:
                theirs, ours = (next(iter(pool.streams)) for pool in (other, sample))
                raise InputError(f"--validate has the stream {theirs!r}, of another model than {ours!r}")
            signals = signals_in(sample)
            model = fit_model(sample.model, Modelled(sample, signals), other and Modelled(other, signals))
    except OSError as error:
        raise MonitorError(f"cannot keep the rows in the temporary folder: {error}") from error
    if as_json:
        typer.echo(msgspec.json.format(msgspec.json.encode(model)))
    else:
        width = shutil.get_terminal_size((_PIPED_WIDTH, 0)).columns
        typer.echo(describe_in_tables(model, width).encode())


def _read(
    settings: Settings, paths: list[Path], stream: str | None, scratch: BinaryIO, *, training: bool
) -> Pool:
    from monitor.cli.progress import watched
    from monitor.formats.pooling import pool_rows
    from monitor.formats.tables import read_batches

    with watched(paths) as journal:
        batches = read_batches(settings, paths, journal, stream=stream)
        pooled = pool_rows(settings, batches, scratch, journal.dropped, stream, training=training)
        if left_out := journal.rejected + journal.dropped:
            journal.warn("left out: " + ", ".join(f"{n:,} {reason}" for reason, n in left_out.most_common()))
        if len(pooled.streams) > 1:
            journal.warn(f"{len(pooled.streams):,} streams are pooled; --stream takes one alone")
    return pooled
