"""`monitor baseline`."""

import getpass
from contextlib import suppress
from typing import Annotated, Literal

import typer

from monitor.cli.remote import OptionalConfig, address, ask, http_settings, printable
from monitor.errors import InputError, MonitorError

_DONE = {
    "accept": "its present behaviour is now normal",
    "rollback": "it is back on its previous baseline",
    "hold": "it has stopped learning, and is still scored",
    "resume": "it is learning again",
}


def baseline(
    action: Annotated[Literal["accept", "rollback", "hold", "resume"], typer.Argument()],
    stream: Annotated[str, typer.Argument(metavar="STREAM")],
    config: OptionalConfig = None,
    url: Annotated[
        str | None, typer.Option("--url", metavar="URL", help="The address of any instance.")
    ] = None,
    tag: Annotated[
        str | None, typer.Option("--tag", metavar="TAG", help="Accept this tag's change alone.")
    ] = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why, for the audit record.")] = "",
) -> None:
    """Accept a stream's present behaviour as normal, roll that back, or hold and resume its learning.

    Needs the daemon's token, from the config or from MONITOR_HTTP__TOKEN.
    """
    from monitor.service.web.api_messages import BASELINE_PATH, CommandAnswer

    if tag is not None and action != "accept":
        raise InputError(f"--tag goes with accept; {action} applies to the whole stream")
    http = http_settings(config)
    if http.token is None:
        raise InputError("this needs the daemon's token: set MONITOR_HTTP__TOKEN, or http.token in -c CONFIG")
    body = {"stream": stream, "action": action, "reason": reason}
    if tag is not None:
        body["tag"] = tag
    with suppress(KeyError, OSError):  # a container's user may have no name
        body["user"] = getpass.getuser()
    record = ask(address(url, http), BASELINE_PATH, CommandAnswer, body, http.token.get_secret_value())
    detail = printable(record.detail)
    match record.result:
        case "done":
            effect = _DONE[action] if tag is None else f"the change of {printable(tag)} is now normal"
            print(f"{printable(stream)}: {detail or effect}")
        case "unknown_stream":
            raise InputError(f"there is no stream {stream!r}; `monitor status` lists them")
        case "refused":
            raise MonitorError(f"{action} of {stream!r} was refused: {detail}")
        case _:
            raise MonitorError(
                f"the owner of {stream!r} has not answered yet. The command stays queued; do not repeat it"
            )
