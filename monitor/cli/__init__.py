"""Argument parsing and terminal output. Commands import their heavy libraries when they run."""

import sys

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


def main() -> None:
    try:
        app(prog_name="monitor")
    except MonitorError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
