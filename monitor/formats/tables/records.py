"""A table's rows as batches for the engine: one record a row if it is wide, one sample a row if long."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import eq

import numpy as np
from numpy.typing import NDArray

from monitor.config.settings import Settings
from monitor.engine.assemble import MODE_ONLY
from monitor.engine.records import NO_TIME, Batch, Floats, Integers, Rows, Samples
from monitor.errors import InputError
from monitor.formats.intake import take
from monitor.formats.streams import DEFAULT_STREAM, UNKNOWN, Memo, Streams, id_splitter
from monitor.formats.tables.columns import Long, Roles
from monitor.formats.tables.journal import Journal
from monitor.formats.tables.numbers import Block, CellReader
from monitor.formats.tables.quality import QualityReader
from monitor.formats.tables.stamps import StampReader, TimeColumns
from monitor.formats.tables.table import Table, fold
from monitor.formats.times import BAD_TIME, TimeReader
from monitor.formats.values import BAD_QUALITY, MAX_NAME, label, screen, shown

_UNUSED = -2  # in place of a column
_MAX_TAGS_SEEN = 100_000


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
        return None if column is None else list(map(Memo(_mode).__getitem__, take(block.texts[column], rows)))

    def _screened(self, values: Floats) -> Floats:
        screen(values, self._sentinels, self._journal.dropped)
        return values

    def _needs_times(self, model: int) -> None:
        if not self._roles.time:
            raise self.table.lacks(
                self._settings.input.time_field, f"the times that models[{model}].period needs"
            )


def _mode(cell: str) -> str | None:
    """A mode that a spreadsheet saved as 2.0 is the mode 2 of a message."""
    text = cell.strip()
    return label(text[:-2] if text.endswith(".0") and text[:-2].isdecimal() else text)


class WideReader(TableReader):
    def __init__(self, table: Table, roles: Roles, reading: Reading) -> None:
        super().__init__(table, roles, reading)
        self._found = [[table.find(tag) for tag in model.columns] for model in self._settings.models]
        self._numbers = list(dict.fromkeys(c for found in self._found for c in found if c is not None))
        self._places: dict[int, list[int]] = {}
        # With several models, a file need only have the tags of the streams that it holds.
        only = 0 if len(self._found) == 1 else None
        if roles.stream is None and (only := self._settings.model_for(self._default_stream)) is None:
            raise InputError(
                f"{table.path} has no column {self._settings.input.stream_field!r}, so its stream is "
                f"{self._default_stream!r}, which no model's 'streams' matches; name the stream with --stream"
            )
        if only is not None:
            self._places_of(only)

    def _places_of(self, model: int) -> list[int]:
        """Where a model's tags stand among the columns that are read as numbers."""
        if model not in self._places:
            settings, found = self._settings.models[model], self._found[model]
            if None in found:
                raise self.table.lacks(settings.columns[found.index(None)])
            if len(set(found)) < len(found):
                twice = next(self.table.names[c or 0] for c in found if found.count(c) > 1)
                raise InputError(f"models[{model}] names the column {twice!r} of {self.table.path} twice")
            if settings.mode_field and self._mode_columns[model] is None:
                raise self.table.lacks(settings.mode_field, f"models[{model}].mode_field")
            if settings.period:
                self._needs_times(model)
            places = {column: place for place, column in enumerate(self._numbers)}
            self._places[model] = [places[column] for column in found if column is not None]
        return self._places[model]

    def batches(self) -> Iterator[Batch]:
        for number, block in enumerate(self._blocks((), self._numbers)):
            streams = self._streams(block)
            times, models = self._admit(block, streams, streams)
            for model in np.unique(models[models >= 0]).tolist():
                rows, places = np.flatnonzero(models == model), self._places_of(model)
                values = np.ascontiguousarray(block.values[:, places][rows])
                batch = Rows(
                    model,
                    take(streams, rows),
                    times[rows],
                    values,
                    block.lines[rows],
                    self._modes(model, block, rows),
                )
                if number == 0:
                    self._refuse_reversed(batch)
                if self._settings.models[model].period:
                    yield self._melt(batch, block.blank[:, places][rows])
                else:
                    self._screened(values)
                    yield batch

    def _melt(self, rows: Rows, blank: NDArray[np.bool_]) -> Samples:
        """An empty cell is no sample, so the value before it is held."""
        row, column = np.nonzero(~blank)
        streams = np.array(rows.streams, dtype=object)[row].tolist()
        modes = rows.modes and np.array(rows.modes, dtype=object)[row].tolist()
        values = self._screened(rows.values[row, column])
        return Samples(rows.model, streams, rows.times[row], column, values, rows.origins[row], modes)

    def _refuse_reversed(self, rows: Rows) -> None:
        first = np.fromiter(map(eq, rows.streams, rows.streams[:1] * len(rows.streams)), np.bool_)
        steps = np.diff(rows.times[first])
        if (steps < 0).sum() > 4 + 10 * (steps > 0).sum():
            raise InputError(f"{self.table.path} has its newest rows first; sort it by time, oldest first")


class LongReader(TableReader):
    def __init__(self, table: Table, roles: Roles, long: Long, reading: Reading) -> None:
        super().__init__(table, roles, reading)
        self._long = long
        settings = self._settings.input
        self._split = id_splitter(settings.tag_pattern) if settings.tag_pattern else lambda name: (None, name)
        self._quality = (
            None if long.quality is None else QualityReader(table, long.quality, settings.layout.good)
        )
        self._columns = [self._column_finder(model) for model in range(len(self._settings.models))]
        self.tags_seen: set[str] = set()

    def _column_finder(self, model: int) -> Memo[str, int]:
        settings = self._settings.models[model]
        exact = {tag: column for column, tag in enumerate(settings.columns)}
        exact = ({settings.mode_field: MODE_ONLY} if settings.mode_field else {}) | exact
        folded = {fold(tag): column for tag, column in exact.items()}
        return Memo(lambda tag: exact.get(tag, folded.get(fold(tag), _UNUSED)))

    def batches(self) -> Iterator[Samples]:
        has_modes = any(model.mode_field for model in self._settings.models)
        texts = (self._long.tag, self._long.quality, self._long.value if has_modes else None)
        for block in self._blocks(texts, [self._long.value]):
            streams, tags = self._identities(block)
            values = block.values[:, 0]
            bad = np.zeros(len(values), np.bool_)
            if self._quality and self._long.quality is not None:
                bad = self._quality.bad(block.texts[self._long.quality], block.lines)
                values[bad] = BAD_QUALITY
            # Each tag has a clock of its own, since each may run through the repeated hour in turn.
            local = self._settings.input.timezone != "UTC"
            times, models = self._admit(
                block, streams, list(map("\n".join, zip(streams, tags, strict=True))) if local else streams
            )
            for model in np.unique(models[models >= 0]).tolist():
                self._needs_period(model)
                rows = np.flatnonzero(models == model)
                columns = np.fromiter(map(self._columns[model].__getitem__, take(tags, rows)), np.int64)
                rows, columns = rows[columns != _UNUSED], columns[columns != _UNUSED]
                modes = self._modes(model, block, rows)
                if (reports := np.flatnonzero((columns == MODE_ONLY) & ~bad[rows])).size:
                    modes = modes or [None] * len(rows)
                    for at in reports.tolist():
                        modes[at] = _mode(block.texts[self._long.value][rows[at]])
                own = self._screened(np.where(columns == MODE_ONLY, 0.0, values[rows]))
                yield Samples(model, take(streams, rows), times[rows], columns, own, block.lines[rows], modes)

    def _identities(self, block: Block) -> tuple[list[str], list[str]]:
        streams, tags = self._streams(block), list(map(str.strip, block.texts[self._long.tag]))
        if self._settings.input.tag_pattern:
            parts = list(map(self._split, tags))
            streams = [named or stream for (named, _), stream in zip(parts, streams, strict=True)]
            tags = [tag for _, tag in parts]
        if len(self.tags_seen) < _MAX_TAGS_SEEN:
            self.tags_seen.update(tags)
        return streams, tags

    def _needs_period(self, model: int) -> None:
        self._needs_times(model)
        if not self._settings.models[model].period:
            raise InputError(
                f"{self.table.path} has one row for each tag and time, so models[{model}] needs a 'period', "
                'such as "10s": the grid on which rows are assembled'
            )
