"""What wide and long tables share: each row's stream, time, mode and model."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from monitor.config.settings import Settings
from monitor.engine.records import NO_TIME, Batch, Floats, Integers
from monitor.errors import InputError
from monitor.formats.intake import take
from monitor.formats.streams import DEFAULT_STREAM, UNKNOWN, Memo, Streams
from monitor.formats.tables.columns import Roles
from monitor.formats.tables.journal import Journal
from monitor.formats.tables.numbers import CellReader, Cells
from monitor.formats.tables.reversing import backwards
from monitor.formats.tables.stamps import StampReader, TimeColumns
from monitor.formats.tables.table import Table, fold
from monitor.formats.tables.units import common_unit
from monitor.formats.times import BAD_TIME, TimeReader
from monitor.formats.values import MAX_NAME, label, screen, shown

_LOOK_AHEAD = 1000  # rows of one stream or tag that show which way time runs


@dataclass(frozen=True, slots=True)
class ReadingRun:
    """What the files of one run share."""

    settings: Settings
    journal: Journal
    stream: str | None  # for files without a stream column
    clock: TimeReader
    time_columns: list[TimeColumns]
    units: dict[str, str]  # by tag, as the settings or else the first file to have the tag say


class TableReader(ABC):
    def __init__(self, table: Table, roles: Roles, reading: ReadingRun) -> None:
        self.table, self._roles = table, roles
        self._settings, self._journal = reading.settings, reading.journal
        self._default_stream = reading.stream or DEFAULT_STREAM
        self._routes = Streams(reading.settings)
        self._units = reading.units
        source, order = TimeColumns(table, roles.time), reading.settings.input.date_order
        self._stamps = StampReader(source, reading.time_columns, order, reading.clock)
        # A look ahead must not move the clock that tells the two passes of a repeated hour apart.
        self._ahead = StampReader(source, reading.time_columns, order, TimeReader("UTC"))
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

    def _blocks(self, texts: Sequence[int | None], numbers: Mapping[int, str | int]) -> Iterator[Cells]:
        """Oldest first. `numbers` has each column with its tag, or with the column that names the tags."""
        wanted = {*self._roles.time, self._roles.stream, *self._mode_columns, *texts}
        columns = [column for column in wanted if column is not None]
        units = {column: self._unit(column, tag) for column, tag in numbers.items()}
        cells = CellReader(self.table, columns, units, self._settings.input, self._journal)
        blocks = map(cells.read, self.table.chunks(self._journal))
        first = list(islice(blocks, 1))
        whole = chain(first, blocks)
        return backwards(whole) if first and self._runs_backwards(first[0]) else whole

    def _unit(self, column: int, tag: str | int) -> str | int:
        own = common_unit(self.table.first_cells[column])
        if isinstance(tag, int):
            return tag if self._settings.input.units else own
        return self._units.setdefault(fold(tag), own) if own else self._units.get(fold(tag), "")

    def _runs_backwards(self, block: Cells) -> bool:
        if not self._roles.time:
            return False
        parts = [
            block.texts[i]
            for i in (self._roles.stream, self._roles.long and self._roles.long.tag)
            if i is not None
        ]
        keys = list(zip(*parts, strict=True)) or [()] * len(block.lines)
        rows = np.array(
            [row for row, key in enumerate(keys) if key == keys[len(keys) // 2]][:_LOOK_AHEAD], np.int64
        )
        times = self._ahead.read(take(self._stamp_cells(block), rows), [""] * len(rows), block.lines[rows])
        steps = np.diff(times[times != BAD_TIME])
        back, forth = int((steps < 0).sum()), int((steps > 0).sum())
        return back > 1 + 10 * forth

    def _stamp_cells(self, block: Cells) -> list[str]:
        parts = [block.texts[column] for column in self._roles.time]
        return parts[0] if len(parts) == 1 else list(map(" ".join, zip(*parts, strict=True)))

    def _streams(self, block: Cells) -> list[str]:
        if self._roles.stream is None:
            return [self._default_stream] * len(block.lines)
        return [cell.strip() or self._default_stream for cell in block.texts[self._roles.stream]]

    def _admit(self, block: Cells, streams: list[str], clocks: list[str]) -> tuple[Integers, Integers]:
        """Each row's time and model. A row that is left out has a negative model."""
        times, models = np.full(len(streams), NO_TIME), self._routes.models(streams)
        if stamps := self._stamp_cells(block):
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

    def _modes(self, model: int, block: Cells, rows: Integers) -> list[str | None] | None:
        column = self._mode_columns[model]
        return (
            None
            if column is None
            else list(map(Memo(mode_name).__getitem__, take(block.texts[column], rows)))
        )

    def _screened(self, values: Floats) -> Floats:
        screen(values, self._sentinels, self._journal.dropped)
        return values

    def _needs_period(self, model: int, layout: str) -> None:
        self._needs_times(model)
        if not self._settings.models[model].period:
            raise InputError(
                f"{self.table.path} has {layout}, so models[{model}] needs a 'period', "
                'such as "10s": the grid on which rows are assembled'
            )

    def _needs_times(self, model: int) -> None:
        if not self._roles.time:
            raise self.table.lacks(
                self._settings.input.time_field, f"the times that models[{model}].period needs"
            )


def mode_name(cell: str) -> str | None:
    """A mode that a spreadsheet saved as 2.0 is the mode 2 of a message."""
    text = cell.strip()
    return label(text[:-2] if text.endswith(".0") and text[:-2].isdecimal() else text)
