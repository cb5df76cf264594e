"""One array of fixed size that holds every stream's points.

Each stream has a block of it. Blocks are handed out from the top; when none is left, every stream's share
is worked out anew, and the blocks shrink to it and close up. Streams that alerted lately get larger shares.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from monitor.engine.records import Floats, Integers, Scores, State
from monitor.report import points
from monitor.report.points import CAPACITY, START, USED, WIDTH

MOST_POINTS = 4000
FEWEST_POINTS = 8  # a stream whose share is smaller keeps none
_FAVOURED_STREAMS = 100
_FAVOUR = 16  # times an ordinary share
_FILL = 0.85  # of the pool is shared out, and the rest left for newcomers


class Pool:
    def __init__(self, size_bytes: int) -> None:
        self._words = np.empty(size_bytes // 8)  # takes memory only as it is written
        self._scratch = np.empty(MOST_POINTS)
        self._top = 0
        self._share = MOST_POINTS
        self._blocks = np.zeros((0, 4), np.int64)
        self._slots: dict[str, int] = {}  # each stream's row of _blocks
        self._free_slots: list[int] = []
        self._favoured: dict[int, None] = {}  # slots, oldest first

    def append(self, scores: Scores, alerting: list[str], alert_times: list[int]) -> None:
        rows = scores.rows
        slots = self._find(rows.streams, points.width(scores.expected.shape[1]))
        dense = np.ascontiguousarray  # each other layout would be compiled anew
        points.append(
            self._words,
            self._scratch,
            self._blocks,
            slots,
            self._landmarks(slots, rows.times, alerting, alert_times),
            scores.state == State.SKIPPED,
            dense(rows.times),
            dense(rows.values),
            dense(scores.expected),
            dense(scores.score),
            dense(scores.limit),
            dense(scores.alarm),
            dense(scores.variates).reshape(len(slots), -1),
        )

    def read(self, stream: str) -> Floats | None:
        """A copy of the stream's points."""
        slot = self._slots.get(stream)
        if slot is None or not self._blocks[slot, USED]:
            return None
        start, width, _, used = self._blocks[slot]
        return self._words[start : start + used * width].reshape(used, width).copy()

    def forget(self, stream: str) -> None:
        if (slot := self._slots.pop(stream, None)) is not None:
            self._blocks[slot] = 0
            self._favoured.pop(slot, None)
            self._free_slots.append(slot)

    def _find(self, streams: list[str], width: int) -> Integers:
        try:
            return np.fromiter(map(self._slots.__getitem__, streams), np.int64, len(streams))
        except KeyError:
            self._admit([stream for stream in dict.fromkeys(streams) if stream not in self._slots], width)
            return self._find(streams, width)

    def _admit(self, streams: list[str], width: int) -> None:
        if len(streams) > len(self._free_slots):
            known = len(self._blocks)
            self._blocks = np.pad(self._blocks, ((0, known + len(streams)), (0, 0)))
            self._free_slots += reversed(range(known, len(self._blocks)))
        slots = [self._free_slots.pop() for _ in streams]
        self._slots.update(zip(streams, slots, strict=True))
        self._blocks[slots, WIDTH] = width
        self._enlarge(slots)

    def _landmarks(
        self, slots: Integers, times: Integers, alerting: list[str], alert_times: list[int]
    ) -> NDArray[np.bool_]:
        if not alerting:
            return np.zeros(len(slots), np.bool_)
        alerting_slots = [self._slots[stream] for stream in alerting if stream in self._slots]
        self._favour(alerting_slots)
        return np.isin(slots, alerting_slots) & np.isin(times, alert_times)

    def _favour(self, slots: Iterable[int]) -> None:
        newest = dict.fromkeys(slots)
        older = [slot for slot in self._favoured if slot not in newest]
        self._favoured = dict.fromkeys([*older, *newest][-_FAVOURED_STREAMS:])
        self._enlarge([slot for slot in self._favoured if slot in newest])

    def _due(self, slot: int) -> int:
        share = min(self._share * (_FAVOUR if slot in self._favoured else 1), MOST_POINTS)
        return share if share >= FEWEST_POINTS else 0

    def _enlarge(self, slots: list[int]) -> None:
        """Move each stream that is due more points than it has to a new block."""
        cramped = [slot for slot in slots if self._due(slot) > self._blocks[slot, CAPACITY]]
        if self._top + sum(self._due(slot) * self._blocks[slot, WIDTH] for slot in cramped) > len(
            self._words
        ):
            self._share_out()
        for slot in cramped:
            _, width, capacity, _ = self._blocks[slot].tolist()
            due = self._due(slot)
            if due > capacity and self._top + due * width <= len(self._words):
                self._move_to_top(slot, due)

    def _share_out(self) -> None:
        widths = self._blocks[:, WIDTH]
        demand = widths.sum() + (_FAVOUR - 1) * widths[list(self._favoured)].sum()
        self._share = int(_FILL * len(self._words) / demand)
        # In order of address and never growing, so that no block lands on one that has yet to move.
        self._top = 0
        placed = np.flatnonzero(self._blocks[:, CAPACITY])
        for slot in placed[np.argsort(self._blocks[placed, START])].tolist():
            self._move_to_top(slot, min(self._due(slot), int(self._blocks[slot, CAPACITY])))

    def _move_to_top(self, slot: int, capacity: int) -> None:
        block = self._blocks[slot]
        if 0 < capacity < block[USED]:
            points.thin(self._words, self._scratch, block, capacity)
        start, width, _, used = block.tolist()
        used = min(used, capacity)
        self._words[self._top : self._top + used * width] = self._words[start : start + used * width]
        block[:] = self._top, width, capacity, used
        self._top += capacity * width
