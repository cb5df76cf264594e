"""Decides when an alert that fired on old records is known to be still open, and so may page.

Its `resolved` event may lie further on in the backlog. So it is held until the daemon has worked
through the input that was waiting, and while a gateway is still sending the stream's past.
"""

from dataclasses import dataclass
from typing import Protocol

from monitor.service.overview import find_fleet
from monitor.service.routes.outbox import Entry
from monitor.service.view import DaemonView

SETTLE = 5.0
_RACING = 3.0  # seconds of record time a second
_LONGEST_RACE = 60.0  # a feed that never slows down must still page


class Progress(Protocol):
    async def mark(self) -> dict[tuple[str, int], int]:
        """Where the input ends now."""

    async def has_passed(self, mark: dict[tuple[str, int], int]) -> bool:
        """Whether the outbox has every alert that the input up to `mark` gives."""


@dataclass(frozen=True)
class _Round:
    started_at: float
    mark: dict[tuple[str, int], int]
    record_times: dict[str, float | None]  # by alert id: how far its stream had come


class Backlog:
    def __init__(self, view: DaemonView, progress: Progress) -> None:
        self._view = view
        self._progress = progress
        self._round: _Round | None = None
        self._caught_up_at: dict[str, float] = {}

    async def still_open(self, held: dict[str, Entry], now: float) -> list[str]:
        """Call this regularly with all held entries. Gives those to release."""
        current = self._round
        if current is None:
            if held:
                times = {key: self._record_time(entry) for key, entry in held.items()}
                self._round = _Round(now, await self._progress.mark(), times)
            return []
        if now - current.started_at < SETTLE or not await self._progress.has_passed(current.mark):
            return []
        self._round = None
        self._caught_up_at = {k: self._caught_up_at.get(k, now) for k in current.record_times if k in held}

        def is_racing(key: str) -> bool:
            before, after = current.record_times[key], self._record_time(held[key])
            if before is None or after is None:
                return False
            return after - before > _RACING * (now - current.started_at)

        return [
            k for k, since in self._caught_up_at.items() if not is_racing(k) or now - since > _LONGEST_RACE
        ]

    def _record_time(self, entry: Entry) -> float | None:
        fleet = find_fleet(self._view, entry.alert.stream)
        last = None if fleet is None else fleet.status(entry.alert.stream).last_time
        return last and last.timestamp()
