"""`monitor status`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.remote import OptionalConfig, address, ask, http_settings, printable

if TYPE_CHECKING:
    from datetime import datetime

    from monitor.engine.status import StreamStatus

_HEADINGS = ("STREAM", "STATE", "WARM-UP", "RECORDS", "SCORE", "LIMIT", "LAST RECORD", "ALERTS")


def status(
    config: OptionalConfig = None,
    urls: Annotated[
        list[str] | None,
        typer.Option("--url", metavar="URL", help="The daemon's address. Repeat it for several instances."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show each stream of a running daemon: its state, warm-up and open alerts."""
    import msgspec

    from monitor.service.web.api_messages import STATUS_PATH, Status, alarms_first

    http = http_settings(config)
    streams: list[StreamStatus] = []
    for url in [address(url, http) for url in urls] if urls else [address(None, http)]:
        answer = ask(url, STATUS_PATH, Status)
        streams += answer.streams
        if answer.why_unready:
            print(f"{url} is not ready: {printable(answer.why_unready)}", file=sys.stderr)
    streams.sort(key=alarms_first)
    if as_json:
        print(msgspec.json.encode(streams).decode())
    elif streams:
        _print_table([_HEADINGS, *map(_row, streams)])
        _print_alerts(streams)
    else:
        print("No streams yet.")


def _row(stream: StreamStatus) -> tuple[str, ...]:
    state = [stream.state, *(["held"] * stream.held), *([f"mode {stream.mode}"] if stream.mode else [])]
    return (
        printable(stream.stream),
        printable(", ".join(state)),
        f"{int(100 * stream.warmup_progress)}%",
        str(stream.records),
        "-" if stream.score is None else f"{stream.score:.3g}",
        "-" if stream.limit is None else f"{stream.limit:.3g}",
        _time(stream.last_time),
        ", ".join(alert.kind for alert in stream.alerts) or "-",
    )


def _print_table(rows: list[tuple[str, ...]]) -> None:
    # Padded by hand: a name must never be wrapped or cut, since it is pasted into `monitor baseline`.
    widths = [min(60, max(map(len, column))) for column in zip(*rows, strict=True)]
    print("\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows))


def _print_alerts(streams: list[StreamStatus]) -> None:
    for stream in streams:
        for alert in stream.alerts:
            print(
                f"\n{printable(alert.stream)}: {alert.severity} {alert.kind} since {_time(alert.started_at)}"
            )
            print(f"  When it fired: {printable(alert.summary)}")
            for tag in stream.tags:
                if tag.alert == alert.id and tag.departure is not None:
                    amount = f"{tag.departure:+.3g} {tag.unit}".rstrip()
                    print(printable(f"  Now: {tag.name} stands {amount} from its expected value."))


def _time(time: datetime | None) -> str:
    return "-" if time is None else f"{time:%Y-%m-%dT%H:%M:%SZ}"
