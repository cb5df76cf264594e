"""Reading streams across the fleets that this instance owns, while the daemon goes on changing them."""

from contextlib import suppress

from monitor.engine.fleet import Fleet
from monitor.engine.status import StreamStatus
from monitor.service.view import DaemonView
from monitor.service.web.api_messages import alarms_first


def find_fleet(view: DaemonView, stream: str) -> Fleet | None:
    return next((fleet for fleet in view.fleets() if stream in fleet), None)


def find_status(view: DaemonView, stream: str) -> StreamStatus | None:
    for fleet in view.fleets():
        with suppress(KeyError):
            return fleet.status(stream)
    return None


def statuses(view: DaemonView, *, tags: bool = True) -> list[StreamStatus]:
    """Every stream: those with a firing alert first, then by name. Slow for a large fleet; use a thread."""
    found = []
    for fleet in view.fleets():
        for stream in fleet.names():
            with suppress(KeyError):  # retired meanwhile
                found.append(fleet.status(stream, tags=tags))
    return sorted(found, key=alarms_first)
