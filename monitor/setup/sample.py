"""Rows from all over a table, and what each column does in them."""

from collections.abc import Sequence
from functools import cached_property
from math import nan

import numpy as np

from monitor.config.files import DateOrder
from monitor.engine.records import Floats, Integers
from monitor.formats.tables.journal import quiet
from monitor.formats.tables.numbers import readings
from monitor.formats.tables.stamps import StampReader, TimeColumns
from monitor.formats.tables.table import cell_texts, fold
from monitor.formats.tables.units import split_unit
from monitor.formats.times import BAD_TIME, TimeReader

_ROWS = 20_000


class Column:
    def __init__(self, place: int, name: str, cells: list[str]) -> None:
        self.place, self.name, self.folded, self.cells = place, name, fold(name), cells
        codes: dict[str, int] = {}
        self.codes = np.array([codes.setdefault(cell, len(codes)) for cell in cells], np.int64)
        self.kinds = list(codes)  # the different cells
        self.filled = 1 - cells.count("") / max(len(cells), 1)

    @cached_property
    def numbers(self) -> Floats:
        """Right in size and order, whatever the decimal mark; NaN for text."""
        points, commas = np.array([readings(split_unit(cell)[0]) for cell in self.kinds], np.float64).T
        numbers: Floats = (commas if np.isnan(commas).sum() < np.isnan(points).sum() else points)[self.codes]
        return np.where(np.isfinite(numbers), numbers, nan)

    @property
    def is_numeric(self) -> bool:
        return bool(np.isfinite(self.numbers).mean() * 2 > self.filled)

    @property
    def has_fractions(self) -> bool:
        return self.is_numeric and bool((self.numbers % 1 > 0).any())

    def explains(self, values: Column) -> float:
        """The share of the spread of the values' ranks that lies between this column's kinds."""
        if not (known := np.isfinite(values.numbers)).any():
            return 0.0
        codes, numbers = self.codes[known], values.numbers[known]
        ranks = np.sort(numbers).searchsorted(numbers)
        means = np.bincount(codes, ranks) / np.maximum(np.bincount(codes), 1)
        return float(means[codes].var() / (ranks.var() or 1))


def combined(first: Integers, *others: Integers) -> Integers:
    """A code for each different combination, in their order."""
    codes = np.unique(first, return_inverse=True)[1]
    for other in others:
        codes = np.unique(codes * len(codes) + combined(other), return_inverse=True)[1]
    return codes


def different(*codes: Integers) -> int:
    return int(combined(*codes).max(initial=-1)) + 1


class RowSample:
    """Takes all the rows of a time or none, in the file's order. Annotations and footers have no time."""

    def __init__(self, source: TimeColumns, places: Sequence[int], order: DateOrder | None) -> None:
        stamp = f"concat_ws(' ', {', '.join(f'c{i}::VARCHAR' for i in source.columns)})"
        cells = ", ".join(f"c{i}::VARCHAR" for i in places)
        rows: list[tuple[int, int, str, tuple[str, ...]]] = []
        for chunk in source.table.chunks(quiet()):
            below = rows[-1][0] if len(rows) == _ROWS else 2**64 - 1
            lots, lines, *texts = chunk.query(
                f"SELECT hash({stamp}) AS lot, line, {stamp}, {cells} FROM chunk WHERE lot <= {below}"
            )
            stamps, *columns = map(cell_texts, texts)
            rows += zip(lots.tolist(), lines.tolist(), stamps, zip(*columns, strict=True), strict=True)
            rows = sorted(rows)[:_ROWS]
        rows.sort(key=lambda row: row[1])
        times = StampReader(source, [], order, TimeReader("UTC")).read(
            [row[2] for row in rows], [""] * len(rows), np.array([row[1] for row in rows], np.int64)
        )
        kept = [row[3] for row, time in zip(rows, times.tolist(), strict=True) if time != BAD_TIME]
        self.times = times[times != BAD_TIME]
        self.columns = [
            Column(place, source.table.names[place], list(map(str.strip, cells)))
            for place, cells in zip(places, zip(*kept, strict=True), strict=False)
        ]

    def repeats(self, within: Sequence[Column]) -> float:
        """The share of rows whose time is another's too, among those alike in `within`."""
        return 1 - different(self.times, *(column.codes for column in within)) / len(self.times)

    def separates(self, column: Column, within: Sequence[Column]) -> bool:
        """Whether it tells apart many of the rows that share a time."""
        return self.repeats(within) - self.repeats([*within, column]) > 0.05

    def runs(self, column: Column, within: Sequence[Column]) -> Integers:
        """For how many rows each of its kinds lasts, in time order. Series take turns, and a state stays."""
        groups, order = self._by_series(within)
        codes = combined(groups, column.codes)[order]
        return np.diff(np.flatnonzero(np.diff(codes, prepend=-1, append=-1)))

    def _by_series(self, within: Sequence[Column]) -> tuple[Integers, Integers]:
        groups = combined(np.zeros_like(self.times), *(each.codes for each in within))
        return groups, np.lexsort((self.times, groups))

    def only_counts(self, column: Column, within: Sequence[Column]) -> bool:
        """Whether it runs one way in each series, as a row number or a second spelling of the time does."""
        groups, order = self._by_series(within)
        steps = np.diff(column.numbers[order])[np.diff(groups[order]) == 0]
        return int(min((steps > 0).sum(), (steps < 0).sum())) * 100 <= len(steps)
