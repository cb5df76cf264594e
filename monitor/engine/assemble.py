"""Rows on a grid in event time, from samples of single tags.

The row at a grid time holds each tag's latest sample up to that time, unless it is older than the tag's
`max_age`. It is given out once the stream's clock is more than `wait` past it.

A sample moves the clock by a small step only. A leap needs later samples to bear it out, so one wrong stamp
makes nothing late, and is undone if samples go on arriving in the time that it skipped.

After an outage a gateway sends two timelines, its backlog and the present, in either order. Both are told
from a wrong clock by what a wrong clock cannot do: see `_weigh` and `_goes_back`.

Each decision is made sample by sample from the stream's state, so batches and snapshots change nothing.
"""

import zlib
from array import array
from bisect import insort
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import timedelta
from heapq import heappop, heappush
from itertools import pairwise
from math import inf, nan
from operator import ne

import msgspec
import numpy as np

from monitor.config.models import ModelSettings
from monitor.engine.records import NO_TIME, Rows, Samples
from monitor.errors import SnapshotError

MODE_ONLY = -1
"""The column of a sample that reports the mode alone."""

_ANY_COLUMN = -2
_NEVER = -(2**62)
_DEFAULT_WAIT = timedelta(seconds=5)
_WITNESSES = 3  # rows in which one tag must report to bear out a leap, if most tags have reported too
_LONE_WITNESSES = 20  # and if they have not, rows in which any tag must
_DOUBTS = 5  # leaps of the clock that fall short of a sample, after which it is given up
_QUIET_STEPS = 10  # likewise ordinary steps, with no further sample ahead
_GAPS = 7
_LIVE_WAITS = timedelta(minutes=5)  # for a backlog to catch up, before the stream leaves the backlog behind
_MOST_AHEAD = 1000  # rows that wait so; and quiet steps, once samples have followed on some given up
_LONGEST_OUTAGE = timedelta(days=7)  # a wider gap is likelier a wrong date
_LONGEST_RESEND = 20_000  # rows with no live sample among them, after which they are the stream's present
_STEADY = 20  # reports on time, from which a tag counts as polled
_BURST = 8  # samples, from which it pays to take them at once

Sample = tuple[int, float]  # time and value


class _Stream(msgspec.Struct, array_like=True):
    """A slot is a grid time divided by the period. A sample belongs to the first slot at or after it."""

    values: list[float]  # held, by column
    times: list[int]  # of the held values
    clock: int = _NEVER
    done: int = _NEVER  # the last slot that takes no more samples
    filled: int = _NEVER  # the last slot given out that had samples of its own
    slots: list[int] = []  # a heap of the keys of `waiting`
    waiting: dict[int, dict[int, Sample]] = {}  # by slot and column
    modes: dict[int, tuple[int, str]] = {}  # by slot, with the time
    mode: str | None = None
    ahead: dict[int, list[int]] = {}  # by column, the slots of samples that the clock has not leapt to
    doubts: int = 0
    gaps: list[tuple[int, int]] = []  # the slots either side of the last gap, and of the widest ones
    behind: dict[int, list[int]] = {}  # by column, the slots of late samples inside those gaps
    origin: int = 0
    contest: tuple[int, int] | None = None  # since samples ahead began to wait: the slot, and samples used
    given_up: int = _NEVER  # the last slot ahead that was dropped
    resent: int = _NEVER  # the slot that a resend has reached
    resent_rows: int = 0  # since the clock last moved
    left: tuple[int, int] | None = None  # slots that got rows before the clock went back
    paces: dict[int, tuple[int, int]] = {}  # by column, the usual slots between reports, and its support


class _Output:
    def __init__(self) -> None:
        self.streams: list[str] = []
        self.slots: list[int] = []
        self.origins: list[int] = []
        self.modes: list[str | None] = []
        self.values = array("d")
        self.times = array("q")  # of each value, where ages matter
        self.dropped: Counter[str] = Counter()


class Assembler:
    def __init__(self, model_index: int, model_settings: ModelSettings) -> None:
        period = model_settings.period
        assert period is not None
        wait = max(period, _DEFAULT_WAIT) if model_settings.wait is None else model_settings.wait
        self._model, self._has_modes = model_index, model_settings.mode_field is not None
        self._width = len(model_settings.columns)
        self._period, self._wait = _microseconds(period), _microseconds(wait)
        self._step = self._period + max(self._wait, self._period)
        self._gap = model_settings.gap_rows
        self._live_waits = min(max(_WITNESSES, _LIVE_WAITS // period), _MOST_AHEAD)
        self._longest_outage = _LONGEST_OUTAGE // period
        limits = [model_settings.age_limit(tag) for tag in model_settings.columns]
        self._polled = [column for column, limit in enumerate(limits) if limit == "auto"]
        ages = [None if limit == "auto" else limit for limit in limits]
        self._ages = np.array([_microseconds(age) if age else -_NEVER for age in ages]) if any(ages) else None
        self._columns, self._tags = model_settings.columns, model_settings.tags
        self._streams: dict[str, _Stream] = {}

    def add(self, samples: Samples) -> tuple[Rows, Counter[str]]:
        """The rows now complete, each with the origin of the sample that completed it; and the drops."""
        out, names, modes, taken = _Output(), samples.streams, samples.modes, 0
        arrays = samples.times, samples.columns, samples.values, samples.origins
        times, columns, values, origins = (each.tolist() for each in arrays)
        lists = names, times, columns, values, origins, modes or [None] * len(names)
        for first, end, latest in _bursts(samples, self._period):
            self._take(zip(*[each[taken : first + 1] for each in lists], strict=True), out)
            taken, stream = first + 1, self._streams.get(names[first])
            if stream and (not modes or modes[taken:end].count(None) == end - taken):
                row = dict(zip(columns[taken:end], zip(times[taken:end], values[taken:end])))  # noqa: B905
                if len(row) == end - taken and self._joins(stream, row, latest):
                    taken, stream.origin = end, origins[end - 1]
        self._take(zip(*[each[taken:] for each in lists], strict=True), out)
        return self._rows(out), out.dropped

    def _joins(self, stream: _Stream, more: dict[int, Sample], latest: int) -> bool:
        """Take samples of one slot at once, if one by one they would only fill its row and move the clock."""
        slot = -(-latest // self._period)
        if (
            (row := stream.waiting.get(slot)) is None
            or not slot > stream.done >= (latest - self._wait - 1) // self._period
            or stream.clock <= (slot - 1) * self._period
            or stream.behind
            or stream.resent_rows
            or not more.keys().isdisjoint(row.keys())
        ):
            return False
        row |= more
        stream.clock = max(stream.clock, latest)
        return True

    def _take(self, samples: Iterable[tuple[str, int, int, float, int, str | None]], out: _Output) -> None:
        streams, period = self._streams, self._period
        for name, time, column, value, origin, mode in samples:
            if time == NO_TIME:
                out.dropped["no_time"] += 1
                continue
            stream = streams.get(name) or self._start(name)
            stream.origin = origin
            slot = -(-time // period)
            if slot <= stream.done and not self._goes_back(stream, slot, column, out):
                self._take_late(stream, time, column, value, mode, out)
                continue
            if (row := stream.waiting.get(slot)) is None:
                row = stream.waiting[slot] = {}
                heappush(stream.slots, slot)
            if mode is not None and time >= stream.modes.get(slot, (time, mode))[0]:
                stream.modes[slot] = (time, mode)
            if (before := row.get(column)) is None or time > before[0]:
                row[column] = (time, value)
            elif time == before[0]:
                if _same(value, before[1]):
                    out.dropped["duplicate_sample"] += 1
                row[column] = (time, value)  # under a coarse stamp, the last to arrive is the latest
            if time > stream.clock:
                self._advance(name, stream, time, slot, column, out)

    def flush(self) -> Rows:
        """At the end of the input, the rows still waiting, except those of stamps that are in doubt."""
        out = _Output()
        for name, stream in self._streams.items():
            if stream.contest:
                self._weigh(name, stream, out, last_chance=True)
            elif stream.doubts:
                self._drop_far_ahead(stream, out)
            if stream.slots:
                last = max(stream.slots)
                self._give_out(name, stream, last, out)
                stream.clock, stream.ahead = max(stream.clock, last * self._period), {}
        return self._rows(out)

    def export(self, stream: str) -> bytes:
        return msgspec.msgpack.encode((self._columns, self._period, self._streams.get(stream)))

    def load(self, stream: str, data: bytes) -> None:
        """Continue from `export`. Each tag keeps its samples; with another period, the grid starts afresh."""
        try:
            columns, period, state = _EXPORTED.decode(data)
        except msgspec.DecodeError as error:
            raise SnapshotError(f"the waiting samples of stream {stream!r} are damaged: {error}") from None
        self.forget(stream)
        if state is None:
            return
        if isinstance(columns, int):  # format 1 has only a checksum of the names
            known = {zlib.crc32(msgspec.msgpack.encode(each)): each for each in (self._tags, self._columns)}
            columns = known.get(columns, ())
        if columns != self._columns:
            state = _rearranged(state, columns, self._columns)
        if period != self._period:
            for slot in sorted(state.waiting):
                if (slot - 1) * period < state.clock:
                    _hold(state, slot)
            state = _Stream(state.values, state.times, mode=state.mode)
        self._streams[stream] = state

    def forget(self, stream: str) -> None:
        self._streams.pop(stream, None)

    def _start(self, name: str) -> _Stream:
        spare = self._width + 1  # the last place takes the samples of column MODE_ONLY
        stream = self._streams[name] = _Stream([nan] * spare, [_NEVER] * spare)
        return stream

    def _take_late(
        self, stream: _Stream, time: int, column: int, value: float, mode: str | None, out: _Output
    ) -> None:
        """Too late for its own row, a tag's newest value still serves the rows to come."""
        if time == stream.times[column] and _same(value, stream.values[column]):
            out.dropped["duplicate_sample"] += 1
            return
        out.dropped["late_sample"] += 1
        if time >= stream.times[column]:  # a change of quality may keep the old stamp
            stream.times[column], stream.values[column] = time, value
            if mode is not None and (column == MODE_ONLY or stream.mode is None):
                stream.mode = mode

    def _advance(self, name: str, stream: _Stream, time: int, slot: int, column: int, out: _Output) -> None:
        if time - stream.clock > self._step and stream.clock != _NEVER:
            if not (witnesses := self._borne_out(stream, stream.ahead, slot, column)):
                return
            *_, target, furthest = witnesses  # the furthest could be a wrong stamp
            if stream.left and 0 < target - stream.left[1] <= self._gap + self._step // self._period:
                stream.resent = stream.clock // self._period  # the timeline that was left lives on
            stream.clock = target * self._period
            stream.contest = stream.contest and (target, 0)
            self._review_ahead(stream, slot < furthest, out)
        else:
            entered = (slot - 1) * self._period >= stream.clock
            stream.clock = time
            if entered and (stream.ahead or stream.contest):
                stream.contest = stream.contest or (slot, 0)
                stream.ahead, stream.doubts = {}, 0 if stream.ahead else stream.doubts + 1
                self._weigh(name, stream, out)
        if stream.behind or stream.resent_rows:
            stream.behind, stream.resent_rows = {}, 0
        if (ready := (stream.clock - self._wait - 1) // self._period) > stream.done:
            self._give_out(name, stream, ready, out)

    def _weigh(self, name: str, stream: _Stream, out: _Output, *, last_chance: bool = False) -> None:
        """The clock goes on while samples wait ahead of it: the present behind a backlog, or wrong stamps.

        The present is as rich in samples as the backlog. Wrong stamps are some of the samples only.
        """
        assert stream.contest
        near = (stream.clock + self._step) // self._period
        if not (far := sorted(slot for slot in stream.slots if slot > near)):
            stream.contest, stream.doubts = None, 0
            return
        cuts = [at for at, (one, other) in enumerate(pairwise(far), 1) if other - one > self._gap]
        run = max((far[start:stop] for start, stop in pairwise([0, *cuts, len(far)])), key=len)
        span, (began, used) = run[-1] - run[0] + 1, stream.contest
        ended = stream.doubts >= (_MOST_AHEAD if 0 < run[0] - stream.given_up <= self._gap else _QUIET_STEPS)
        if not (last_chance or ended or span > self._live_waits or len(far) >= _MOST_AHEAD):
            return
        covered = stream.done - began + self._step // self._period
        richness = sum(len(stream.waiting[slot]) for slot in run) / span
        usual = used / covered if covered > 0 else inf
        if len(run) < _WITNESSES or ended or richness < 2 / 3 * usual:
            stream.given_up = run[-1]
            self._drop_far_ahead(stream, out)
            return
        reached, stream.clock = stream.clock // self._period, run[-1] * self._period
        self._give_out(name, stream, run[0], out)
        if reached - began > 1.5 * span:
            stream.resent = reached
        else:  # at one pace they may be two clocks, so the one left behind may yet be the right one
            stream.gaps = [(began if after == run[0] else before, after) for before, after in stream.gaps]
        stream.contest = (run[-1], 0)
        if last_chance:
            self._drop_far_ahead(stream, out)

    def _borne_out(
        self, stream: _Stream, witnesses: dict[int, list[int]], slot: int, column: int
    ) -> list[int] | None:
        """Note a sample that is off the clock. Gives their slots, once such samples look like a clock."""
        slots, of_any = witnesses.setdefault(column, []), witnesses.setdefault(_ANY_COLUMN, [])
        for seen in (slots, of_any):
            if slot not in seen:
                insort(seen, slot)
        if len(slots) >= _LONE_WITNESSES:
            return slots
        if len(slots) >= _WITNESSES and 2 * (len(witnesses) - 1) > len(stream.times) - stream.times.count(
            _NEVER
        ):
            return slots
        return of_any[:-_WITNESSES] if len(of_any) >= _LONE_WITNESSES else None

    def _review_ahead(self, stream: _Stream, doubtful: bool, out: _Output) -> None:
        """The clock has leapt: forget the witnesses that it has caught up with, and doubt the others."""
        reached = -(-stream.clock // self._period)
        still = {column: [slot for slot in slots if slot > reached] for column, slots in stream.ahead.items()}
        stream.ahead = {column: slots for column, slots in still.items() if slots}
        stream.doubts = stream.doubts + 1 if doubtful and stream.ahead else 0
        if stream.doubts >= _DOUBTS:
            self._drop_far_ahead(stream, out)

    def _drop_far_ahead(self, stream: _Stream, out: _Output) -> None:
        """Samples a little ahead stay, since one source's clock may simply lead another's."""
        limit = (stream.clock + self._step) // self._period + self._gap
        for slot in [slot for slot in stream.slots if slot > limit]:
            out.dropped["future_sample"] += len(stream.waiting.pop(slot))
            stream.modes.pop(slot, None)
        stream.slots = sorted(stream.waiting)
        stream.ahead, stream.doubts, stream.contest = {}, 0, None

    def _goes_back(self, stream: _Stream, slot: int, column: int, out: _Output) -> bool:
        """Undo a leap, if this late sample is the one that shows it to have been wrong.

        A corrected clock comes back as far into the gap as it was away. A resend starts at one of its ends.
        """
        before, after = next((gap for gap in stream.gaps if gap[0] < slot < gap[1]), (0, 0))
        if before == after:
            return False
        later_gaps = sum(end - start for start, end in stream.gaps if after <= start and end <= stream.done)
        away = stream.clock // self._period - after - later_gaps
        early, continued = 2 * (slot - before) < away, abs(slot - stream.resent) <= self._gap
        begun = away > _LONE_WITNESSES and (early or after - slot <= _WITNESSES)
        if (continued or begun) and after - before <= self._longest_outage:
            stream.resent_rows += slot != stream.resent
            stream.resent = slot
            if stream.resent_rows < _LONGEST_RESEND:
                return False
        if not self._borne_out(stream, stream.behind, slot, column):
            return False
        if early or continued:  # perhaps a backlog after all, which will come to the rows already made
            stream.left, stream.contest, stream.doubts = (after, stream.done), (slot, 0), 0
            stream.given_up = stream.done
        else:
            out.dropped["future_sample"] += sum(map(len, stream.waiting.values()))
            stream.slots, stream.waiting, stream.modes, stream.contest = [], {}, {}, None
        stream.clock = start = (slot - 1) * self._period
        stream.times = [min(time, start) for time in stream.times]
        stream.done, stream.filled, stream.resent = slot - 1, before, _NEVER
        stream.gaps = [gap for gap in stream.gaps if gap[0] < before]
        stream.ahead, stream.behind = {}, {}
        return True

    def _give_out(self, name: str, stream: _Stream, ready: int, out: _Output) -> None:
        """The rows up to slot `ready`. Empty slots get rows too, unless they span more than `max_gap`."""
        while stream.slots:
            slot = stream.slots[0]
            if slot - stream.filled > self._gap:
                older = [gap for gap in stream.gaps if gap[0] != stream.filled]
                older.sort(key=lambda gap: gap[0] - gap[1])
                stream.gaps = [*older[:_GAPS], (stream.filled, slot)]
            else:
                for empty in range(max(stream.filled, stream.done) + 1, min(slot, ready + 1)):
                    self._emit(name, stream, empty, out)
            if slot > ready:
                break
            stream.filled = heappop(stream.slots)
            if stream.contest:
                stream.contest = (stream.contest[0], stream.contest[1] + len(stream.waiting[slot]))
            if self._polled:
                self._expire_polled(stream, slot)
            _hold(stream, slot)
            self._emit(name, stream, slot, out)
        stream.done = ready

    def _expire_polled(self, stream: _Stream, slot: int) -> None:
        """A tag that reports like clockwork is missing once it skips its turn, as a poller's bad nodes do."""
        row = stream.waiting[slot]
        for column in self._polled:
            if stream.times[column] == _NEVER:
                continue
            age = slot + stream.times[column] // -self._period
            pace, support = stream.paces.get(column, (age, 0))
            if column in row:
                support += 1 if abs(age - pace) <= 1 + pace // 4 else -1
                stream.paces[column] = (pace, min(support, 2 * _STEADY)) if support > 0 else (age, 0)
            # A source that reports changes also falls silent, when its flow comes to rest at zero.
            elif support >= _STEADY and age > 1.5 * pace and stream.values[column] != 0:
                stream.values[column] = nan

    def _emit(self, name: str, stream: _Stream, slot: int, out: _Output) -> None:
        if stream.left and stream.left[0] <= slot <= stream.left[1]:
            return
        out.streams.append(name)
        out.slots.append(slot)
        out.origins.append(stream.origin)
        out.modes.append(stream.mode)
        out.values.fromlist(stream.values)
        if self._ages is not None:
            out.times.fromlist(stream.times)

    def _rows(self, out: _Output) -> Rows:
        times = np.array(out.slots, np.int64) * self._period
        values = np.frombuffer(out.values).reshape(-1, self._width + 1)[:, :-1].copy()
        if self._ages is not None:
            sampled = np.frombuffer(out.times, np.int64).reshape(-1, self._width + 1)[:, :-1]
            values[times[:, None] - sampled > self._ages] = np.nan
        modes = out.modes if self._has_modes else None
        return Rows(self._model, out.streams, times, values, np.array(out.origins, np.int64), modes)


def _bursts(samples: Samples, period: int) -> Iterator[tuple[int, int, int]]:
    """Where many samples in a row are of one stream and slot: their start, their end and the latest time."""
    names, slots = samples.streams, -(-samples.times // period)
    if len(names) < _BURST:
        return iter(())
    changes = slots[1:] != slots[:-1]
    if names.count(names[0]) < len(names):
        changes |= np.fromiter(map(ne, names[1:], names, strict=False), np.bool_, len(changes))
    edges = np.flatnonzero(np.concatenate(([True], changes, [True])))
    runs = np.array([edges[:-1], edges[1:], np.maximum.reduceat(samples.times, edges[:-1])])
    return zip(*runs[:, edges[1:] - edges[:-1] >= _BURST].tolist(), strict=True)


def _rearranged(state: _Stream, before: tuple[str, ...], now: tuple[str, ...]) -> _Stream:
    moves = {old: now.index(tag) for old, tag in enumerate(before) if tag in now} | {MODE_ONLY: MODE_ONLY}
    values, times = [nan] * (len(now) + 1), [_NEVER] * (len(now) + 1)
    for old, new in moves.items():
        values[new], times[new] = state.values[old], state.times[old]
    waiting = {
        slot: {moves[old]: sample for old, sample in row.items() if old in moves}
        for slot, row in state.waiting.items()
    }
    paces = {moves[old]: pace for old, pace in state.paces.items() if old in moves}
    return msgspec.structs.replace(
        state, values=values, times=times, waiting=waiting, paces=paces, ahead={}, behind={}
    )


def _hold(stream: _Stream, slot: int) -> None:
    """Make a slot's samples the held values."""
    times, values = stream.times, stream.values
    for column, (time, value) in stream.waiting.pop(slot).items():
        times[column], values[column] = time, value
    if slot in stream.modes:
        stream.mode = stream.modes.pop(slot)[1]


def _same(one: float, other: float) -> bool:
    return one == other or (one != one and other != other)


def _microseconds(span: timedelta) -> int:
    return span // timedelta(microseconds=1)


_EXPORTED = msgspec.msgpack.Decoder(tuple[tuple[str, ...] | int, int, _Stream | None])
