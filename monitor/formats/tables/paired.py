"""Tables in which each tag has a column of times of its own."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from monitor.errors import InputError
from monitor.formats.intake import take
from monitor.formats.tables.columns import (
    Long,
    Roles,
    holds_clocks,
    holds_epochs,
    holds_stamps,
    names_times,
    with_date,
)
from monitor.formats.tables.long import LongReader
from monitor.formats.tables.numbers import Cells
from monitor.formats.tables.quality import QUALITY_NAME, QualityReader, holds_qualities
from monitor.formats.tables.records import ReadingRun
from monitor.formats.tables.stamps import TimeColumns
from monitor.formats.tables.table import Table, fold
from monitor.formats.values import BAD_QUALITY

_TAG = -1  # in place of a column
_VALUE_ENDING = re.compile(r"(?:^|[\W_]+)(?:value ?y?|wert)[)\]]?$|^column\d+$", re.IGNORECASE)
_TIME_ENDING = re.compile(r"(?:^|[\W_]+)(?:time|timestamp|zeit)[)\]]?$", re.IGNORECASE)


class PairedColumns(NamedTuple):
    tag: str
    time: tuple[int, ...]
    value: int
    quality: int | None


def find_series(table: Table) -> list[PairedColumns]:
    """Each column of values, with the times to its left; or to its right, if the table ends in times."""
    used = [i for i, cells in enumerate(table.first_cells) if cells and i != table.sheet_column]
    times = {i: with_date(table, i) for i in used if _holds_times(table, i)}
    if used and used[0] not in times and used[-1] in times:
        used.reverse()
    groups: dict[tuple[int, ...], list[int]] = {}
    for column in used:
        if column in times:
            groups.setdefault(times[column], [])
        elif groups:
            groups[next(reversed(groups))].append(column)
    series = []
    for time, columns in groups.items():
        judging = [
            i
            for i in columns[1:]
            if QUALITY_NAME.search(fold(table.names[i])) or holds_qualities(table.first_cells[i])
        ]
        values = [i for i in columns if i not in judging]
        for value in values:
            tag = _VALUE_ENDING.sub("", table.names[value])
            if not tag and value == values[0]:  # the tag's name stands above its times
                tag = _TIME_ENDING.sub("", table.names[time[0]])
            quality = judging[0] if judging and len(values) == 1 else None
            series.append(PairedColumns(tag or table.names[value], time, value, quality))
    return series


def _holds_times(table: Table, column: int) -> bool:
    if names_times(table, column) and holds_epochs(table, column):
        return True
    return holds_stamps(table, column) or holds_clocks(table, column)


class PairedReader(LongReader):
    """Reads it as the long table that it stands for."""

    def __init__(
        self, table: Table, series: list[PairedColumns], stream: int | None, reading: ReadingRun
    ) -> None:
        if not series:
            raise InputError(f"{table.path} has no times beside values, which input.time_per_tag needs")
        first = series[0]
        reading.time_columns.extend(TimeColumns(table, time) for time in {each.time for each in series})
        super().__init__(table, Roles(first.time, stream, None), Long(_TAG, (first.value,), None), reading)
        self._series = series
        self.tags_seen = {each.tag for each in series}

    def _long_blocks(self) -> Iterator[Cells]:
        series, good = self._series, self._settings.input.layout.good
        judges = {
            s.quality: QualityReader(self.table, s.quality, good) for s in series if s.quality is not None
        }
        texts = [*judges, *(column for each in series for column in each.time)]
        texts += [each.value for each in series if self._has_modes]
        for block in self._blocks(texts, {each.value: each.tag for each in series}):
            for place, (tag, time, value, quality) in enumerate(series):
                rows = np.flatnonzero(~block.blank[:, place])
                own = {
                    i: take(block.texts[i], rows)
                    for i in (self._roles.stream, *self._mode_columns)
                    if i is not None
                }
                own |= {
                    ours: take(block.texts[i], rows) for ours, i in zip(self._roles.time, time, strict=False)
                }
                own[_TAG] = [tag] * len(rows)
                if self._has_modes:
                    own[series[0].value] = take(block.texts[value], rows)
                values = block.values[rows, place : place + 1]
                if quality is not None:
                    values[judges[quality].bad(take(block.texts[quality], rows), block.lines[rows])] = (
                        BAD_QUALITY
                    )
                yield Cells(block.lines[rows], own, values, np.zeros(values.shape, np.bool_))
