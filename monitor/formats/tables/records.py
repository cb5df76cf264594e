"""What wide and long tables share: each row's stream, time, mode and model."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from monitor.config.settings import Settings
from monitor.engine.records import NO_TIME, Batch, Floats, Integers
from monitor.formats.intake import take
from monitor.formats.streams import DEFAULT_STREAM, UNKNOWN, Memo, Streams
from monitor.formats.tables.columns import Roles
from monitor.formats.tables.journal import Journal
from monitor.formats.tables.numbers import Block, CellReader
from monitor.formats.tables.stamps import StampReader, TimeColumns
from monitor.formats.tables.table import Table
from monitor.formats.times import BAD_TIME, TimeReader
from monitor.formats.values import MAX_NAME, label, screen, shown


@dataclass(frozen=True, slots=True)
class Reading:
    """What the files of one run share."""

    settings: Settings
    journal: Journal
    stream: str | None  # for files without a stream column
    clock: TimeReader
    time_columns: list[TimeColumns]


class TableReader(ABC):
    def __init__(self, table: Table, roles: Roles, reading: Reading) -> None:
        self.table, self._roles = table, roles
        self._settings, self._journal = reading.settings, reading.journal
        self._default_stream = reading.stream or DEFAULT_STREAM
        self._routes = Streams(reading.settings)
        self._stamps = StampReader(
            TimeColumns(table, roles.time),
            reading.time_columns,
            reading.settings.input.date_order,
            reading.clock,
        )
        if self._stamps.serial_days:
            self._journal.note_once(
                "serial days", f"the times in {table.path} were read as a spreadsheet's day numbers"
            )
        self._mode_columns = [
            table.find(m.mode_field) if m.mode_field else None for m in self._settings.models
        ]
        sentinels = self._settings.input.missing_values
        with np.errstate(over="ignore"):  # a column of single precision holds 888.8 as 888.79998
            self._sentinels = (
                (*sentinels, *np.array(sentinels, np.float32).tolist()) if table.numeric else sentinels
            )

    @abstractmethod
    def batches(self) -> Iterator[Batch]: ...

    def _blocks(self, texts: Sequence[int | None], numbers: Sequence[int]) -> Iterator[Block]:
        wanted = {*self._roles.time, self._roles.stream, *self._mode_columns, *texts}
        columns = [column for column in wanted if column is not None]
        cells = CellReader(self.table, columns, numbers, self._settings.input.decimal, self._journal)
        return map(cells.read, self.table.chunks(self._journal))

    def _streams(self, block: Block) -> list[str]:
        if self._roles.stream is None:
            return [self._default_stream] * len(block.lines)
        return [cell.strip() or self._default_stream for cell in block.texts[self._roles.stream]]

    def _admit(self, block: Block, streams: list[str], clocks: list[str]) -> tuple[Integers, Integers]:
        """Each row's time and model. A row that is left out has a negative model."""
        times, models = np.full(len(streams), NO_TIME), self._routes.models(streams)
        stamps: list[str] = []
        if parts := [block.texts[column] for column in self._roles.time]:
            stamps = parts[0] if len(parts) == 1 else list(map(" ".join, zip(*parts, strict=True)))
            times = self._stamps.read(stamps, clocks, block.lines)
        for row in np.flatnonzero((models < 0) | (times == BAD_TIME)).tolist():
            if times[row] == BAD_TIME:
                fault = "bad_time", f"the time {shown(stamps[row])} {self._stamps.expectation}"
            elif models[row] == UNKNOWN:
                fault = "unknown_stream", f"no model's 'streams' matches {streams[row]!r}"
            else:
                fault = (
                    "bad_stream",
                    f"{shown(streams[row])} is not printable text of 1 to {MAX_NAME} characters",
                )
            self._journal.reject(self.table.place(block.lines[row]), *fault)
            models[row] = UNKNOWN
        return times, models

    def _modes(self, model: int, block: Block, rows: Integers) -> list[str | None] | None:
        column = self._mode_columns[model]
        return (
            None
            if column is None
            else list(map(Memo(mode_name).__getitem__, take(block.texts[column], rows)))
        )

    def _screened(self, values: Floats) -> Floats:
        screen(values, self._sentinels, self._journal.dropped)
        return values

    def _needs_times(self, model: int) -> None:
        if not self._roles.time:
            raise self.table.lacks(
                self._settings.input.time_field, f"the times that models[{model}].period needs"
            )


def mode_name(cell: str) -> str | None:
    """A mode that a spreadsheet saved as 2.0 is the mode 2 of a message."""
    text = cell.strip()
    return label(text[:-2] if text.endswith(".0") and text[:-2].isdecimal() else text)
