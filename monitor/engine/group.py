"""The streams of one configured model, stepped together in one compiled call."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from monitor.config.models import ModelSettings
from monitor.detect.evidence import new_reading
from monitor.engine.alerts import Alert
from monitor.engine.calculated import variables_of
from monitor.engine.parts import PARTS, Bench
from monitor.engine.records import LEADING_PAIRS, VARIATES, Outcome, Rows, Scores
from monitor.engine.reporting import report
from monitor.engine.sections import Sections
from monitor.engine.state import (
    DROP_REASONS,
    LEVEL_DUE,
    NEW_MODE,
    REFIT_DUE,
    SAMPLE_FULL,
    new_rules,
    new_wishes,
)
from monitor.engine.status import Action
from monitor.engine.step import ALARM, FIRST_EXPECTED, FIRST_VARIATE, SCORE, STATE, SUSPECT, step_rows
from monitor.engine.stream import Stream, mode_key
from monitor.kernel.blas import OneThread
from monitor.kernel.packed import Counts, Matrix, Packed
from monitor.model.state import Scratch, new_scratch

MANY_STREAMS = 100
_NO_MODES = np.empty(0, np.int64)


@dataclass(slots=True)
class Findings:
    """What Python did between the records of a batch."""

    alerts: list[Alert] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    refits: int = 0
    refit_seconds: float = 0.0


class _Slots(dict[str, int]):
    def __init__(self, add: Callable[[str], int]) -> None:
        self._add = add

    def __missing__(self, name: str) -> int:
        return self._add(name)


class Group:
    def __init__(self, settings: ModelSettings, stopwatch: Callable[[], float] = lambda: 0.0) -> None:
        self.settings, self._stopwatch = settings, stopwatch
        self.slots = _Slots(lambda name: self.add(Stream.new(name, settings)))
        self.streams: dict[int, Stream] = {}
        self._free: list[int] = []
        self._addresses = np.zeros((16, PARTS), np.int64)
        self._pinned: dict[
            int, tuple[Packed | Sections | None, ...]
        ] = {}  # no address outlives what it points at
        self._rules, self._wishes = new_rules(settings), new_wishes(settings)
        self._reading, self._bench = new_reading(len(settings.tags)), Bench.zeros()
        self._bench.rules, self._bench.wishes = self._rules.address, self._wishes.address
        self._bench.reading = self._reading.address
        self._scratches: list[Scratch] = []
        self._make_room(0)

    def add(self, stream: Stream) -> int:
        slot = self._free.pop() if self._free else len(self.streams)
        if slot == len(self._addresses):
            self._addresses = np.concatenate((self._addresses, np.zeros_like(self._addresses)))
        self.streams[slot] = stream
        self.slots[stream.name] = slot
        self.publish(slot)
        return slot

    def remove(self, name: str) -> Stream:
        slot = self.slots.pop(name)
        self._free.append(slot)
        del self._pinned[slot]
        return self.streams.pop(slot)

    def publish(self, slot: int) -> None:
        """Show the step where the stream's parts are now. Must follow anything that may replace one."""
        stream = self.streams[slot]
        parts, learner = stream.parts(), stream.learner
        if learner and learner.sections.widest > self._columns:
            self._make_room(learner.sections.widest)
        # Both sets stay alive until the table is written, wherever an interrupt falls.
        self._pinned[slot] = (*parts, *self._pinned.get(slot, ()))
        self._addresses[slot] = [part.address if part else 0 for part in parts]
        self._pinned[slot] = parts
        if len(self.streams) > MANY_STREAMS:
            for part in filter(None, parts):
                part.drop_views()

    def _make_room(self, columns: int) -> None:
        self._scratches.append(scratch := new_scratch(len(self.settings.tags), columns))
        self._bench.scratch = scratch.address
        self._scratches, self._columns = [scratch], columns

    def command(self, name: str, action: Action, tag: str | None) -> list[Alert]:
        stream = self.streams[self.slots[name]]
        try:
            with OneThread():
                stream.command(action, tag)
        finally:
            self.publish(self.slots[name])
        return report(stream, stream.progress.time, heard=False)

    def process(self, rows: Rows, *, muted: bool = False, expected: bool = True) -> Outcome:
        count, tags = len(rows.streams), len(self.settings.tags)
        if rows.values.shape != (count, len(self.settings.columns)) or len(rows.times) != count:
            raise ValueError("the rows do not have this model's columns")  # the step checks no bounds
        slots = np.fromiter(map(self.slots.__getitem__, rows.streams), np.int64, count)
        times = np.array(rows.times, np.int64)
        values = variables_of(self.settings, np.require(rows.values, np.float64, ["C", "W", "A"]))
        marks = np.empty((count, 3), np.int64)
        numbers = np.empty((count, FIRST_EXPECTED + tags * expected))
        found = self.step(slots, rows.modes, times, values, marks, numbers, bool(muted)) or Findings()
        scores = Scores(
            rows=Rows(rows.model, rows.streams, times, values, rows.origins, rows.modes),
            state=marks[:, STATE],
            score=numbers[:, SCORE],
            limit=numbers[:, SCORE] * 0 + 1,
            outlier=numbers[:, SCORE] > 1,
            alarm=marks[:, ALARM] != 0,
            suspect=marks[:, SUSPECT],
            variates=numbers[:, FIRST_VARIATE:FIRST_EXPECTED].reshape(count, LEADING_PAIRS, len(VARIATES)),
            expected=numbers[:, FIRST_EXPECTED:],
        )
        dropped = Counter(
            {r: n for r, n in zip(DROP_REASONS, self._rules.dropped.tolist(), strict=True) if n}
        )
        self._rules.dropped[:] = 0
        return Outcome(scores, found.alerts, dropped, found.notices, found.refits, found.refit_seconds)

    def step(
        self,
        slots: Counts,
        modes: list[str | None] | None,
        times: Counts,
        values: Matrix,
        marks: np.ndarray,
        numbers: Matrix,
        muted: bool,
    ) -> Findings | None:
        """Run the compiled step over all rows, and between its runs do what it asks for."""
        keys = _NO_MODES if modes is None else np.fromiter(map(mode_key, modes), np.int64, len(modes))
        row, found, bench = 0, None, self._bench.address
        with OneThread():
            while True:
                row = step_rows(
                    bench, self._addresses, slots, keys, times, values, marks, numbers, row, muted
                )
                if row == len(slots):
                    return found
                slot, found = int(slots[row]), found or Findings()
                stream = self.streams[slot]
                events, stream.progress.events = stream.progress.events, 0
                try:
                    if events == NEW_MODE and modes is not None:
                        stream.switch_mode(modes[row])
                        continue
                    self._handle(stream, events, found)
                    if stream.faults.changed and not muted:
                        found.alerts += report(stream, int(times[row]))
                    marks[row, ALARM] = stream.faults.alarms > 0
                    row += 1
                finally:
                    self.publish(slot)

    def _handle(self, stream: Stream, events: int, found: Findings) -> None:
        if not events:
            return
        began = self._stopwatch()
        found.notices += stream.guarded(lambda: stream.handle(events))
        if events & (REFIT_DUE | LEVEL_DUE | SAMPLE_FULL):
            found.refits += 1
            found.refit_seconds += self._stopwatch() - began
