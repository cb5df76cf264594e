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
        print("The first fault comes a few seconds after the warm-up. Ctrl-C stops.\n", file=sys.stderr)

    run_demo(records, listen, announce)
