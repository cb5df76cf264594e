"""The operator that `replay --accept-after` stands in for, who accepts each alert that has stood for so long.

An alert is accepted just before its stream's first record that comes so long after it fired. Batches are cut
there, and short enough that no alert can both fire and fall due within one.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields, replace
from datetime import timedelta
from typing import Any

import numpy as np

from monitor.engine.alerts import Alert, to_datetime, to_microseconds
from monitor.engine.fleet import Fleet
from monitor.engine.records import NO_TIME, Batch, Integers
from monitor.errors import CommandRefusedError
from monitor.history.notes import Mark

_LOOK_AHEAD = 4096  # rows
_SECOND = 1_000_000
_ACCEPTABLE = ("process", "inputs", "drift")


class StandIn:
    def __init__(self, fleet: Fleet, patience: timedelta) -> None:
        self._fleet, self._patience = fleet, patience // timedelta(microseconds=1)
        self._due: dict[str, dict[str, int]] = {}  # by stream and alert
        self._clocks: dict[str, int] = {}

    def hear(self, alerts: list[Alert]) -> None:
        for alert in alerts:
            due = self._due.setdefault(alert.stream, {})
            if alert.status == "resolved":
                due.pop(alert.id, None)
            elif alert.kind in _ACCEPTABLE:
                due.setdefault(alert.id, to_microseconds(alert.time) + self._patience)

    def interleave(self, batch: Batch) -> Iterator[Batch | list[Alert | Mark]]:
        """Pieces of the batch, and what the operator did between them. `hear` each piece's alerts at once."""
        times, start = self._times(batch), 0
        while start < len(times):
            if done := self._accept(batch.streams[start], int(times[start])):
                yield done
            ahead = slice(start, start + _LOOK_AHEAD)
            deadlines: dict[str, int] = {}
            end = start
            for stream, time in zip(batch.streams[ahead], times[ahead].tolist(), strict=True):
                if stream not in deadlines:
                    deadlines[stream] = min([time + self._patience, *self._due.get(stream, {}).values()])
                if time >= deadlines[stream] and end > start:
                    break
                end += 1
            yield _part(batch, slice(start, end))
            start = end

    def _times(self, batch: Batch) -> Integers:
        """The engine stamps a record without a time one second after its stream's last."""
        times = batch.times.copy()
        for row in np.flatnonzero(times == NO_TIME).tolist():
            stream = batch.streams[row]
            times[row] = self._clocks[stream] = self._clocks.get(stream, -_SECOND) + _SECOND
        return times

    def _accept(self, stream: str, now: int) -> list[Alert | Mark]:
        due, done = self._due.get(stream, {}), list[Alert | Mark]()
        while ripe := next((alert for alert, time in due.items() if time <= now), None):
            del due[ripe]
            status = self._fleet.status(stream)
            time, own = status.last_time or to_datetime(now), [t.name for t in status.tags if t.alert == ripe]
            for tag in own if due else [None]:  # other alerts must stand their own time
                with suppress(CommandRefusedError):
                    self.hear(ended := self._fleet.command(stream, "accept", tag))
                    mark = Mark(f"{ripe}/{tag}", stream, "accept", time, time, by="--accept-after", tag=tag)
                    done += [*ended, mark]
        return done


def _part(batch: Batch, rows: slice) -> Batch:
    columns: dict[str, Any] = {
        field.name: column[rows]
        for field in fields(batch)
        if isinstance(column := getattr(batch, field.name), list | np.ndarray)
    }
    return replace(batch, **columns)
