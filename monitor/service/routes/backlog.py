"""Decides when an alert that fired on old records is known to be still open, and so may page.

Its `resolved` event may lie further on in the backlog. So it is held until the daemon has worked
through the input that was waiting, and while a gateway is still sending the stream's past.
"""

from dataclasses import dataclass
from typing import Protocol

from monitor.engine.status import StreamStatus
from monitor.service.overview import find_status
from monitor.service.routes.outbox import Entry
from monitor.service.view import DaemonView

SETTLE = 5.0
_RACING = 3.0  # seconds of record time a second
_LONGEST_RACE = 60.0  # a feed that never slows down must still page


class InputProgress(Protocol):
    async def mark(self) -> dict[tuple[str, int], int]:
        """Where the input ends now."""

    async def has_passed(self, mark: dict[tuple[str, int], int]) -> bool:
        """Whether the outbox has every alert that the input up to `mark` gives."""


@dataclass(frozen=True)
class _Round:
    started_at: float
    mark: dict[tuple[str, int], int]
    record_times: dict[str, float]  # by alert id: how far its stream had come


class Backlog:
    def __init__(self, view: DaemonView, progress: InputProgress) -> None:
        self._view = view
        self._progress = progress
        self._round: _Round | None = None
        self._caught_up_at: dict[str, float] = {}

    async def still_open(self, held: dict[str, Entry], now: float) -> list[str]:
        """Call this regularly with all held entries. Gives those to release."""
        current = self._round
        if current is None:
            if held:
                times = {key: _record_time(self._status(entry)) for key, entry in held.items()}
                self._round = _Round(now, await self._progress.mark(), times)
            return []
        if now - current.started_at < SETTLE or not await self._progress.has_passed(current.mark):
            return []
        self._round = None
        self._caught_up_at = {k: self._caught_up_at.get(k, now) for k in current.record_times if k in held}

        def may_page(key: str) -> bool:
            status = self._status(held[key])
            if status is None:  # another instance has the stream
                return True
            racing = _record_time(status) - current.record_times[key] > _RACING * (now - current.started_at)
            still_firing = any(alert.id == key for alert in status.alerts)
            return still_firing and (not racing or now - self._caught_up_at[key] > _LONGEST_RACE)

        return list(filter(may_page, self._caught_up_at))

    def _status(self, entry: Entry) -> StreamStatus | None:
        return find_status(self._view, entry.alert.stream)


def _record_time(status: StreamStatus | None) -> float:
    return status.last_time.timestamp() if status and status.last_time else 0.0
