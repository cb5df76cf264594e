"""Argument parsing and terminal output. Commands import their heavy libraries when they run."""

import io
import sys
from typing import Annotated

import typer

from monitor.cli import baseline, check, demo, fit, init, replay, run, status
from monitor.errors import MonitorError

app = typer.Typer(
    help="Watch plant measurements with a canonical input-output model, and alert when they leave normal.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (demo.demo, init.init, replay.replay, fit.fit, check.check, run.run, status.status):
    app.command()(command)
app.command()(baseline.baseline)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("canonical-monitor"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it has a code page without σ
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="monitor")
    except MonitorError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
