"""Stamps in; microseconds since the epoch, UTC, out. A stamp that names no usable time gives BAD_TIME."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import repeat
from operator import sub
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from monitor.engine.records import NO_TIME, Floats, Integers

BAD_TIME = NO_TIME + 1

_MINUTE = 60_000_000
_QUARTER = 15 * _MINUTE  # clocks change on a quarter of an hour
_HOUR = 60 * _MINUTE
_DISORDER = 5 * _MINUTE  # a local clock that steps back further than this has been put back
_MICROSECOND = timedelta(microseconds=1)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LOCAL_EPOCH = datetime(1970, 1, 1)
_EARLIEST, _LATEST = ((datetime(year, 1, 1) - _LOCAL_EPOCH) // _MICROSECOND for year in (1900, 2200))
_UNIT_BOUNDS = np.array([1e11, 1e14, 1e17])
_UNITS = np.array([1e6, 1e3, 1.0, 1e-3])
_MAX_CLOCKS = 200_000


def from_epoch(numbers: Floats) -> Integers:
    """Seconds, milliseconds, microseconds or nanoseconds, told apart by size.

    >>> set(from_epoch(np.array([1.79e9, 1.79e12, 1.79e15, 1.79e18])).tolist())
    {1790000000000000}
    """
    return _whole(numbers * _UNITS[_UNIT_BOUNDS.searchsorted(np.abs(numbers), side="right")])


def in_range(times: Integers) -> Integers:
    """BAD_TIME outside the years 1900 to 2199, where the placeholders for "no time" lie. Keeps NO_TIME."""
    return np.where(((times >= _EARLIEST) & (times < _LATEST)) | (times == NO_TIME), times, BAD_TIME)


def _whole(microseconds: Floats) -> Integers:
    usable = (microseconds >= _EARLIEST) & (microseconds < _LATEST)
    return np.where(usable, np.rint(np.where(usable, microseconds, 0)).astype(np.int64), BAD_TIME)


class TimeReader:
    """Reads stamps in order of arrival, since order settles the hour that daylight saving repeats."""

    def __init__(self, timezone: str) -> None:
        self._zone = None if timezone == "UTC" else ZoneInfo(timezone)
        self.expectation = "is neither ISO 8601 nor an epoch number, or is outside the years 1900 to 2199"
        if self._zone:
            self.expectation += f", or is skipped by daylight saving in {timezone}"
        self.clocks: dict[str, tuple[int, int]] = {}  # around a repeated hour: last time, shortest step

    def parse(self, stamps: Sequence[Any], streams: Sequence[str], sent: Integers | None = None) -> Integers:
        """ISO 8601 texts, and epochs as numbers or texts. None gives NO_TIME. For `sent`, see from_local."""
        kinds = set(map(type, stamps))
        with suppress(ValueError, TypeError, OverflowError):  # the usual batch is all of one kind
            if kinds <= {int, float}:
                return from_epoch(np.array(stamps, np.float64))
            if kinds == {str} and len(set(stamps)) * 2 > len(stamps):
                spans = map(sub, map(datetime.fromisoformat, stamps), repeat(_EPOCH))
                return _whole(np.fromiter(map(timedelta.total_seconds, spans), np.float64) * 1e6)
        if not kinds <= {str, int, float, type(None)}:
            stamps = [stamp if stamp is None or type(stamp) in (str, int, float) else "" for stamp in stamps]
        places = {stamp: place for place, stamp in enumerate(dict.fromkeys(stamps))}
        epochs, written, local = np.array([_read(stamp) for stamp in places]).T
        distinct = np.where(np.isnan(epochs), _whole(written * 1e6), from_epoch(epochs))
        if None in places:
            distinct[places[None]] = NO_TIME
        place = np.fromiter(map(places.__getitem__, stamps), np.intp, len(stamps))
        times: Integers = distinct[place]
        if self._zone is not None and (rows := np.flatnonzero(local[place])).size:
            names = [streams[row] for row in rows.tolist()]
            times[rows] = self.from_local(times[rows], names, None if sent is None else sent[rows])
        return times

    def from_local(self, local: Integers, streams: Sequence[str], sent: Integers | None = None) -> Integers:
        """Readings of the zone's wall clock, given as if they were UTC. The skipped hour gives BAD_TIME.

        `sent` is when each was sent, if known. It settles the repeated hour with no memory of earlier stamps.
        """
        times = in_range(local)
        if self._zone is None or not (rows := np.flatnonzero(times > BAD_TIME)).size:
            return times
        quarters, place = np.unique(times[rows] // _QUARTER, return_inverse=True)
        starts = (quarters * _QUARTER).tolist()
        offset, shift = np.array([self._offset(start) for start in starts])[place].T
        soon_repeated = np.array([self._offset(start + _HOUR)[1] > 0 for start in starts])[place]
        times[rows] = np.where(shift < 0, BAD_TIME, times[rows] - offset)
        for at in np.flatnonzero((shift > 0) | soon_repeated).tolist():
            row = rows[at]
            hint = NO_TIME if sent is None else int(sent[row])
            times[row] = self._settle(streams[row], int(times[row]), int(shift[at]), hint)
        return times

    def _offset(self, local: int) -> tuple[int, int]:
        """The offset from UTC, and how much later the same reading comes again (negative if skipped)."""
        moment = (_LOCAL_EPOCH + local * _MICROSECOND).replace(tzinfo=self._zone)
        first, second = (moment.replace(fold=fold).utcoffset() or timedelta(0) for fold in (0, 1))
        return first // _MICROSECOND, (first - second) // _MICROSECOND

    def _settle(self, stream: str, first: int, shift: int, sent: int) -> int:
        """Choose between the two times, `shift` apart, that one reading of the clock can mean."""
        last, step = self.clocks.get(stream, (NO_TIME, 0))
        if abs(first - last) > 3 * _HOUR:
            last, step = first - 3 * _HOUR, 3 * _HOUR
        if min(abs(sent - first), abs(sent - first - shift)) < _QUARTER:
            again = sent > first + shift // 2
        else:
            again = first < last - _DISORDER or (first == last and step >= shift)
        time = first + shift if again else first
        if len(self.clocks) >= _MAX_CLOCKS:
            self.clocks.clear()
        self.clocks[stream] = (max(time, last), min(step, abs(time - last)))
        return time


def _read(stamp: str | float | None) -> tuple[float, float, bool]:
    """An epoch of unknown unit, or else the seconds that a text spells and whether it lacks an offset."""
    if stamp is not None:
        if not isinstance(stamp, str) or ":" not in stamp:
            with suppress(ValueError, OverflowError):
                return float(stamp), np.nan, False
        try:
            moment = datetime.fromisoformat(str(stamp).strip().upper())
        except ValueError:
            return np.nan, np.nan, False
        local = moment.tzinfo is None
        return np.nan, (moment - (_LOCAL_EPOCH if local else _EPOCH)).total_seconds(), local
    return np.nan, np.nan, False
