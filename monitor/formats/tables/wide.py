"""Tables with a column for each tag."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.engine.records import Batch, Integers, Rows, Samples
from monitor.errors import InputError
from monitor.formats.intake import take
from monitor.formats.tables.columns import Roles
from monitor.formats.tables.records import ReadingRun, TableReader
from monitor.formats.tables.table import Table


def _part(cells: NDArray[Any], rows: Integers, columns: list[int]) -> NDArray[Any]:
    """A copy in C order. The usual part is the whole, which takes one copy in place of three."""
    if columns != list(range(cells.shape[1])):
        cells = cells[:, columns]
    return np.array(cells if len(rows) == len(cells) else cells[rows], order="C")


class WideReader(TableReader):
    def __init__(self, table: Table, roles: Roles, reading: ReadingRun) -> None:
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
            if self.table.side_by_side:
                self._needs_period(model, "different tags on different sheets")
            places = {column: place for place, column in enumerate(self._numbers)}
            self._places[model] = [places[column] for column in found if column is not None]
        return self._places[model]

    def batches(self) -> Iterator[Batch]:
        for block in self._blocks((), {column: self.table.names[column] for column in self._numbers}):
            streams = self._streams(block)
            times, models = self._admit(block, streams, streams)
            for model in np.unique(models[models >= 0]).tolist():
                rows, places = np.flatnonzero(models == model), self._places_of(model)
                values = _part(block.values, rows, places)
                batch = Rows(
                    model,
                    take(streams, rows),
                    times[rows],
                    values,
                    block.lines[rows],
                    self._modes(model, block, rows),
                )
                if self._settings.models[model].period:
                    yield self._melt(batch, _part(block.blank, rows, places))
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
