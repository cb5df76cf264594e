"""Which streams have stopped.

Waits are measured on a clock that runs only while the source is live and nothing is waiting to be read, so a
backlog, an outage or a pause of our own makes no stream look silent.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from monitor.config.settings import Settings
from monitor.engine.fleet import Fleet

LEAST_PATIENCE = 60.0
INTERVALS, PAUSES = 10, 3  # default patience, in usual record intervals and in longest recent pauses
ESTABLISHED = 10  # records, before which a stream has no usual interval
_FADING = 0.01  # a long pause is forgotten over a hundred times its length
_DAY = 86_400.0


@dataclass(slots=True)
class Visit:
    heard: float  # on the listening clock, as is `look_at`
    look_at: float
    seen_at: float  # on the wall clock
    pause: float
    silent_after: float = math.inf  # set while the stream is silent


class Presence:
    def __init__(self, settings: Settings, fleet: Fleet) -> None:
        self.visits: dict[str, Visit] = {}
        self._fleet = fleet
        self._clock = self._swept = 0.0
        self._configured = [model.silence_after for model in settings.models]
        self._idle = settings.limits.idle.total_seconds()
        limits = [after.total_seconds() for after in self._configured if after]
        self._soonest = min(LEAST_PATIENCE, self._idle, *limits)

    def add(self, stream: str, seen_at: float, pause: float = 0.0) -> None:
        self.visits[stream] = Visit(self._clock, self._clock + self._soonest, seen_at, pause)

    def hear(self, streams: Iterable[str], now: float) -> None:
        clock, look_at = self._clock, self._clock + self._soonest
        for visit in map(self.visits.__getitem__, streams):
            if wait := clock - visit.heard:
                # An outage counts only up to its alert, or one long outage would hide the next.
                visit.pause = max(min(wait, visit.silent_after), visit.pause - _FADING * wait)
                visit.heard, visit.look_at, visit.silent_after = clock, look_at, math.inf
            visit.seen_at = now

    def listen(self, seconds: float, now: float) -> Iterator[tuple[str, Literal["silent", "idle"]]]:
        """Let time pass, and name the streams that it makes overdue."""
        self._clock = clock = self._clock + seconds
        if clock - self._swept < self._soonest / 20:
            return
        self._swept = clock
        for stream, visit in [pair for pair in self.visits.items() if pair[1].look_at <= clock]:
            wait, patience = clock - visit.heard, self._patience(stream, visit)
            visit.look_at = clock + min(self._idle, _DAY) / 10
            if self.is_idle(visit.seen_at, now, visit.heard):
                yield stream, "idle"
            elif wait >= patience:
                visit.silent_after = patience
                yield stream, "silent"
            else:
                visit.look_at = min(visit.look_at, visit.heard + patience)

    def is_idle(self, seen_at: float, now: float, heard: float = 0.0) -> bool:
        """After a long stop of our own, every stream gets a day to show itself."""
        return now - seen_at >= self._idle and self._clock - heard >= min(self._idle, _DAY)

    def _patience(self, stream: str, visit: Visit) -> float:
        status = self._fleet.status(stream, tags=False)
        if configured := self._configured[status.model]:
            return configured.total_seconds()
        if status.records < ESTABLISHED:
            return math.inf
        return max(LEAST_PATIENCE, INTERVALS * (status.interval or 0.0), PAUSES * visit.pause)
