"""When each stream is snapshotted: often enough to keep a takeover short, and never many at once."""

import time
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from itertools import filterfalse
from typing import NamedTuple

from monitor.service.view import Totals

REPLAY_WORK = 4.0  # CPU seconds of this instance's scoring that a takeover should have to repeat
OLDEST = 600.0  # seconds; the input's retention must be far longer
SHARE = 0.5  # the most time for snapshots, as a share of the time spent scoring
LEAST_TIME = 0.003  # but this much each turn, so that a quiet partition catches up too
MOST_TIME = 0.05  # and no more, since a commit holds several copies of its snapshots in memory
CLOSING_TIME = 5.0


class _Since(NamedTuple):
    offset: int
    work: float
    clock: float


class Schedule:
    def __init__(self, totals: Totals, *, rereadable: bool = True) -> None:
        """An input that is not `rereadable` allows no replay, so each commit holds all that has changed."""
        self._totals, self._rereadable = totals, rereadable
        self._unsaved: OrderedDict[str, _Since] = OrderedDict()  # oldest first
        self._forced: dict[str, None] = {}

    def touch(self, streams: Iterable[str], offset: int) -> None:
        """These streams have records, from `offset` on, that their snapshots lack."""
        since = _Since(offset, self._totals.processing_seconds, time.monotonic())
        self._unsaved.update(dict.fromkeys(filterfalse(self._unsaved.__contains__, streams), since))

    def force(self, stream: str) -> None:
        self._forced[stream] = None

    def earliest(self, position: int) -> int:
        return next(iter(self._unsaved.values())).offset if self._unsaved else position

    def force_unreplayable(self) -> bool:
        if not self._rereadable:
            self._forced |= dict.fromkeys(self._unsaved)
        return bool(self._forced)

    def due(self, worked: float, *, closing: bool) -> Iterator[str]:
        """The caller snapshots each stream before it asks for the next, which is how time runs out."""
        forced, self._forced = self._forced, {}
        for stream in forced:
            self._unsaved.pop(stream, None)
            yield stream
        now = time.monotonic()
        allowed = CLOSING_TIME if closing else min(max(LEAST_TIME, SHARE * worked), MOST_TIME)
        deadline = time.thread_time() + allowed
        while self._unsaved and time.thread_time() < deadline:
            stream, since = next(iter(self._unsaved.items()))
            work = self._totals.processing_seconds - since.work
            if not closing and work < REPLAY_WORK and now - since.clock < OLDEST:
                return
            del self._unsaved[stream]
            yield stream
