import os
import secrets
import sys
from functools import partial
from typing import Annotated

import typer

_GUIDE = """
Live page: {url}/

Four simulated distillation columns have run for six weeks, through changing weather, feed rates and
weekly stops. None of that is a fault. From here on, a week takes ten seconds:

  now          column-1's trays begin to foul, by 0.25 mbar a day in a pressure drop that swings by 40
  after 30 s   its top thermocouple jumps by 1.5 degrees, while the first alert is open
  after 100 s  both are put right. The other columns follow in turn

To try Accept on the page, the token is {token}. Ctrl-C stops.
"""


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
    from monitor.service.compiling import load_engine
    from monitor.service.demo import run_demo

    token = secrets.token_hex(8)

    def announce(url: str) -> None:
        print(_GUIDE.format(url=url, token=token), file=sys.stderr)

    if records is None and sys.stdout.isatty():  # the log shows each alert in words, which reads better
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    load_engine(partial(print, file=sys.stderr))  # first, so that the guide's times hold
    run_demo(records, listen, token, announce)
