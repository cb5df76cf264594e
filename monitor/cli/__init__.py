"""Argument parsing and terminal output. Commands import their heavy libraries when they run."""

import io
import os
import signal
import sys
from contextlib import suppress
from typing import Annotated

import typer

from monitor.cli import baseline, check, demo, fit, init, replay, run, status
from monitor.errors import MonitorError
from monitor.service.compiling import is_compiling

app = typer.Typer(
    help="Learn what a plant's measurements should read, and alert when they depart from it.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command, summary in (
    (demo.demo, "Watch a simulated plant develop faults."),
    (init.init, "Print a commented config that fits a data file."),
    (replay.replay, "Show what a config would have done on past data."),
    (check.check, "Try a config's connections, topics and routes."),
    (run.run, "Run the daemon, on Kafka or standard input."),
    (status.status, "Show a running daemon's streams and alerts."),
    (baseline.baseline, "Accept a change as normal, undo that, or hold learning."),
    (fit.fit, "Print the canonical model of some data."),
):
    app.command(short_help=summary)(command)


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
    with suppress(ValueError):  # off the main thread
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # which removes drafts
    try:
        app(prog_name="monitor")
    except MonitorError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except SystemExit as ending:
        if is_compiling():  # an ordinary exit would free LLVM's memory under it
            sys.stdout.flush()
            os._exit(int(ending.code or 0))
        raise
