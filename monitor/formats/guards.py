"""Signs that a stream arrives in pieces, which no model should be fitted to."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from monitor.engine.records import Integers
from monitor.formats.intake import Intake, take
from monitor.formats.streams import MAX_REMEMBERED
from monitor.formats.values import MAX_NAME, shown

_SETTLING_MS = 600_000  # one key for this long, and the change of key is over
_RUN = 10  # records to a verdict

_CURE = (
    "so its records may be spread over the topic's partitions and be modelled in pieces; "
    "key each message by its stream's name, or use a topic with one partition"
)


class KeyGuard:
    """On a topic of several partitions, only a single key keeps a stream together."""

    def __init__(self) -> None:
        self.steady: dict[str, bytes] = {}
        self.changing: dict[str, tuple[bytes, bytes, int]] = {}  # the key, the one before, refused until

    def refusals(self, streams: list[str], at: Integers, intake: Intake) -> Iterator[tuple[int, str, str]]:
        """The row, reason and detail of each record to refuse."""
        keys = list(map(intake.keys.__getitem__, at.tolist()))
        if all(keys) and keys == list(map(self.steady.get, streams)):
            return
        for row, (stream, key) in enumerate(zip(streams, keys, strict=True)):
            if not key:
                yield row, "no_key", f"a message of stream {stream!r} has no Kafka key, {_CURE}"
            elif other := self._rival(stream, key[:MAX_NAME], intake.messages[at[row]].timestamp or 0):
                both = " and ".join(shown(each.decode(errors="replace")) for each in (other, key))
                yield row, "several_keys", f"stream {stream!r} comes under the Kafka keys {both}, {_CURE}"

    def _rival(self, stream: str, key: bytes, now: int) -> bytes | None:
        if self.steady.get(stream) == key:
            return None
        if len(self.steady) + len(self.changing) >= MAX_REMEMBERED:
            self.steady.clear()
            self.changing.clear()
        last, other, until = self.changing.pop(stream, (self.steady.pop(stream, key), b"", now))
        if key != last:
            other, until = last, max(until, now + _SETTLING_MS)
        if now >= until:
            self.steady[stream] = key
            return None
        self.changing[stream] = (key, other, until)
        return None if key == stream.encode() else other  # the cure works at once


class PieceGuard:
    """Without a `period`, each message is a row. Tells tags sent apart from rows with dead sensors."""

    def __init__(self) -> None:
        # Of each run of thin records: its length, tags seen as bits, most in one record, and the verdict.
        self.runs: dict[str, tuple[int, bytes, int, bool]] = {}

    def refusals(self, streams: list[str], present: NDArray[np.bool_]) -> Iterator[tuple[int, str, str]]:
        counts = present.sum(axis=1)
        thin = counts * 2 <= present.shape[1]
        if not thin.any() and (not self.runs or self.runs.keys().isdisjoint(streams)):
            return
        if len(self.runs) >= MAX_REMEMBERED:
            self.runs.clear()
        rows = np.flatnonzero(counts)
        for row, stream in zip(rows.tolist(), take(streams, rows), strict=True):
            if not thin[row]:
                self.runs.pop(stream, None)
                continue
            length, before, most, apart = self.runs.get(stream, (0, b"", 0, False))
            bits = np.packbits(present[row]).tobytes()
            seen = int.from_bytes(bits) | int.from_bytes(before[: len(bits)])
            length, most = length + 1, max(most, int(counts[row]))
            if length == _RUN:
                length, seen, most, apart = 0, 0, 0, seen.bit_count() >= 2 * most
            self.runs[stream] = (length, seen.to_bytes(len(bits)), most, apart)
            if apart:
                detail = f"stream {stream!r} sends its tags in separate messages"
                yield row, "needs_period", f"{detail}; give its model a 'period' to assemble them into rows"
