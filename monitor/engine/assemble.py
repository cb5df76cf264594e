"""Rows on a grid in event time, from samples of single tags.

The row at a grid time holds each tag's latest sample up to that time, unless it is older than the tag's
`max_age`. It is given out once the stream's clock is more than `wait` past it.

A sample moves the clock by a small step only. A leap needs later samples to bear it out, so one wrong stamp
makes nothing late, and is undone if samples go on arriving in the time that it skipped.

Each decision is made sample by sample from the stream's state, so batches and snapshots change nothing.
"""

import zlib
from array import array
from collections import Counter
from datetime import timedelta
from heapq import heappop, heappush
from itertools import repeat
from math import nan

import msgspec
import numpy as np

from monitor.config.models import ModelSettings
from monitor.engine.records import NO_TIME, Rows, Samples
from monitor.errors import SnapshotError

MODE_ONLY = -1
"""The column of a sample that reports the mode alone."""

_NEVER = -(2**62)
_DEFAULT_WAIT = timedelta(seconds=5)
_DEFAULT_GAP = 20  # periods
_WITNESSES = 3  # rows in which one tag must report to bear out a leap, if most tags have reported too
_LONE_WITNESSES = 20  # and if they have not
_DOUBTS = 5  # ordinary steps of the clock, after which samples far ahead of it are given up
_GAPS = 7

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
        self._gap = max(1, (model_settings.max_gap or _DEFAULT_GAP * period) // period)
        ages = [model_settings.age_limit(tag) for tag in model_settings.columns]
        self._ages = np.array([_microseconds(age) if age else -_NEVER for age in ages]) if any(ages) else None
        self._columns_digest = zlib.crc32(msgspec.msgpack.encode(model_settings.columns))
        self._streams: dict[str, _Stream] = {}

    def add(self, samples: Samples) -> tuple[Rows, Counter[str]]:
        """The rows now complete, each with the origin of the sample that completed it; and the drops."""
        out, streams, period = _Output(), self._streams, self._period
        for name, time, column, value, origin, mode in zip(
            samples.streams,
            samples.times.tolist(),
            samples.columns.tolist(),
            samples.values.tolist(),
            samples.origins.tolist(),
            samples.modes or repeat(None),
            strict=False,
        ):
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
        return self._rows(out), out.dropped

    def flush(self) -> Rows:
        """At the end of the input, the rows still waiting, except those of stamps that are in doubt."""
        out = _Output()
        for name, stream in self._streams.items():
            if stream.doubts:
                self._drop_far_ahead(stream, out)
            if stream.slots:
                last = max(stream.slots)
                self._give_out(name, stream, last, out)
                stream.clock, stream.ahead = max(stream.clock, last * self._period), {}
        return self._rows(out)

    def export(self, stream: str) -> bytes:
        return msgspec.msgpack.encode((self._columns_digest, self._period, self._streams.get(stream)))

    def load(self, stream: str, data: bytes) -> None:
        """Continue from `export`. With other tags the stream starts afresh; with another period, its grid."""
        try:
            digest, period, state = _EXPORTED.decode(data)
        except msgspec.DecodeError as error:
            raise SnapshotError(f"the waiting samples of stream {stream!r} are damaged: {error}") from None
        self.forget(stream)
        if state is not None and digest == self._columns_digest:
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
            if not self._borne_out(stream, stream.ahead, slot, column):
                return
            *_, target, furthest = stream.ahead[column]  # the furthest could be a wrong stamp
            stream.clock = time = target * self._period
            self._review_ahead(stream, slot < furthest, out)
        else:
            entered = (slot - 1) * self._period >= stream.clock
            stream.clock = time
            if entered and stream.ahead:
                self._review_ahead(stream, True, out)
        if stream.behind:
            stream.behind = {}
        if (ready := (time - self._wait - 1) // self._period) > stream.done:
            self._give_out(name, stream, ready, out)

    def _borne_out(self, stream: _Stream, witnesses: dict[int, list[int]], slot: int, column: int) -> bool:
        """Note a sample that is off the clock. True once such samples look like a clock of their own."""
        slots = witnesses.setdefault(column, [])
        if slot not in slots:
            slots.append(slot)
            slots.sort()
        if len(slots) < _WITNESSES:
            return False
        known = len(stream.times) - stream.times.count(_NEVER)
        return len(slots) >= _LONE_WITNESSES or 2 * len(witnesses) > known

    def _review_ahead(self, stream: _Stream, doubtful: bool, out: _Output) -> None:
        """The clock has moved: forget the witnesses that it has caught up with, and doubt the others."""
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
        stream.ahead, stream.doubts = {}, 0

    def _goes_back(self, stream: _Stream, slot: int, column: int, out: _Output) -> bool:
        """Undo a leap, if this late sample is the one that shows it to have been wrong."""
        before = next((before for before, after in stream.gaps if before < slot < after), None)
        if before is None or not self._borne_out(stream, stream.behind, slot, column):
            return False
        out.dropped["future_sample"] += sum(map(len, stream.waiting.values()))
        stream.clock = start = (slot - 1) * self._period
        stream.times = [min(time, start) for time in stream.times]
        stream.done, stream.filled = slot - 1, before
        stream.gaps = [gap for gap in stream.gaps if gap[0] < before]
        stream.slots, stream.waiting, stream.modes, stream.ahead, stream.behind = [], {}, {}, {}, {}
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
            _hold(stream, slot)
            self._emit(name, stream, slot, out)
        stream.done = ready

    def _emit(self, name: str, stream: _Stream, slot: int, out: _Output) -> None:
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


_EXPORTED = msgspec.msgpack.Decoder(tuple[int, int, _Stream | None])
