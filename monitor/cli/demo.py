import os
import sys
from typing import Annotated

import typer


def demo(
    records: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Run flat out, and exit after N records.")
    ] = None,
    listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="The live page's address. [default: 127.0.0.1:9464]"),
    ] = None,
) -> None:
    """Run the daemon on a simulated plant that develops faults. Needs no broker and no config."""
    from monitor.service.demo import run_demo

    def announce(url: str) -> None:
        print(f"\nWatching four simulated distillation columns. Live page: {url}/", file=sys.stderr)
        print("Soon column-1's top thermocouple will read high; other faults follow.", file=sys.stderr)
        print("Ctrl-C stops.\n", file=sys.stderr)

    if records is None and sys.stdout.isatty():  # the log shows each alert in words, which reads better
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    run_demo(records, listen, announce)
