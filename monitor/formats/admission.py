"""The checks that every record passes, whichever way its message was read."""

from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from monitor.config.settings import Settings
from monitor.engine.records import NO_TIME, Floats, Integers, Rows
from monitor.formats.guards import KeyGuard, PieceGuard
from monitor.formats.intake import Intake, Records
from monitor.formats.streams import UNKNOWN, Streams
from monitor.formats.times import BAD_TIME, TimeReader
from monitor.formats.values import ABSENT, MAX_NAME, label, marked, screen, shown
from monitor.kernel.packed import Mask


class Admission:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.streams = Streams(settings)
        self._times = TimeReader(settings.input.timezone)
        self._keys, self._pieces = KeyGuard(), PieceGuard()
        self._memories: tuple[dict[str, Any], ...] = (
            self._times.clocks,
            self._keys.steady,
            self._keys.changing,
            self._pieces.runs,
        )

    def memory(self, stream: str) -> bytes:
        entries = [memory.get(stream) for memory in self._memories]
        return msgspec.msgpack.encode(entries) if any(entries) else b""

    def recall(self, stream: str, saved: bytes) -> None:
        entries = msgspec.msgpack.decode(saved) if saved else []
        for memory in self._memories:
            memory.pop(stream, None)
        for memory, entry in zip(self._memories, entries, strict=False):
            if entry is not None:
                memory[stream] = entry

    def route(self, given: list[Any], at: Integers, intake: Intake) -> tuple[list[str], Integers]:
        """Each record's stream and model. Without a model, the index is negative and the fault noted."""
        names = self.streams.names(given, at, intake)
        models = self.streams.models(names)
        for row in np.flatnonzero(models < 0).tolist():
            message = int(at[row])
            if models[row] == UNKNOWN:
                intake.fault(message, "unknown_stream", f"no model's 'streams' matches {names[row]!r}")
            else:
                name = shown(intake.keys[message] if given[row] is None else given[row])
                detail = f"{name} is no stream name: that is printable text of 1 to {MAX_NAME} characters"
                intake.fault(message, "bad_stream", detail)
        return names, models

    def times(self, model: int, records: Records, intake: Intake) -> tuple[Integers, Mask]:
        """Each record's time, and whether the record may be used."""
        at, streams, stamps, _ = records
        sent = intake.sent[at] if self._settings.input.timezone != "UTC" else None
        times = self._times.parse(stamps, streams, sent)
        usable = np.ones(len(at), np.bool_)
        if intake.several_partitions:
            _refuse(self._keys.refusals(streams, at, intake), usable, at, intake)
        if times.min() <= BAD_TIME:
            if self._settings.input.time_field != "time" and (absent := (times == NO_TIME).sum()):
                intake.decoded.dropped["absent_time"] += int(absent)
            times = np.where(times == NO_TIME, intake.sent[at], times)
            unreadable = (
                (row, "bad_time", f"the time {shown(stamps[row])} {self._times.expectation}")
                for row in np.flatnonzero(times == BAD_TIME).tolist()
            )
            _refuse(unreadable, usable, at, intake)
            if self._settings.models[model].period:
                detail = "a model with a 'period' needs a time in the message, or a Kafka timestamp"
                untimed = np.flatnonzero(times == NO_TIME).tolist()
                _refuse(((row, "no_time", detail) for row in untimed), usable, at, intake)
        return times, usable

    def add_rows(self, model: int, records: Records, values: Floats, intake: Intake) -> None:
        """Pass on whole records, each of which has some of the model's tags."""
        times, usable = self.times(model, records, intake)
        present = ~marked(values, ABSENT)
        present[~usable] = False
        _refuse(self._pieces.refusals(records.streams, present), usable, records.at, intake)
        if not usable.all():
            rows = np.flatnonzero(usable)
            records, times, values = records.select(rows), times[rows], values[rows]
        if len(times):
            screen(values, self._settings.input.missing_values, intake.decoded.dropped)
            origins, modes = intake.use(records.at), mode_names(records.modes, intake)
            intake.decoded.batches.append(Rows(model, records.streams, times, values, origins, modes))


def mode_names(given: list[Any] | None, intake: Intake) -> list[str | None] | None:
    if given is None:
        return None
    modes = [None if mode is None else label(mode) for mode in given]
    if unusable := modes.count(None) - given.count(None):
        intake.decoded.dropped["bad_mode"] += unusable
    return modes


def _refuse(faults: Iterable[tuple[int, str, str]], usable: Mask, at: Integers, intake: Intake) -> None:
    for row, reason, detail in faults:
        if usable[row]:
            usable[row] = False
            intake.fault(int(at[row]), reason, detail)
