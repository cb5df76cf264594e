"""Which of a table's columns hold the time, the stream and, in a long table, the tag, value and quality."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from monitor.config.input import InputSettings
from monitor.formats.tables.stamps import CLOCK, are_serial_days, is_stamp
from monitor.formats.tables.table import Table, fold

TAG_NAMES = ("tag", "tagname", "tag name", "tag_name", "variable", "point", "signal", "sensor", "name", "id")
VALUE_NAMES = ("value", "val", "v", "reading")
QUALITY_NAMES = ("quality", "status", "q")
_TIME_WORD = re.compile(r"(?<![a-z])(time|date|datum|zeit|stamp|ts(?![a-z]))")
_EPOCH = re.compile(r"1\d{9}(?:\d{3}){0,3}(?:\.\d+)?")


class Long(NamedTuple):
    tag: int
    values: tuple[int, ...]  # the first that is not empty counts
    quality: int | None


@dataclass(frozen=True, slots=True)
class Roles:
    time: tuple[int, ...]  # none; the time's column; or the date's and the clock's
    stream: int | None
    long: Long | None


def find_roles(table: Table, settings: InputSettings, tags: Collection[str]) -> Roles:
    """A table is long if it has a tag column and a value column, and columns for at most half of `tags`."""
    layout = settings.layout
    time = _first(table, (settings.time_field, *layout.time))
    if not settings.time_field:  # the name of a first column that has none
        time = 0 if table.names[0] == "column1" and holds_stamps(table, 0) else None
    elif time is None and settings.time_field != InputSettings().time_field:
        raise table.lacks(settings.time_field, "input.time_field")
    stream = table.find(settings.stream_field)
    tag, value = (
        _first(table, (*layout.tag, *TAG_NAMES), stream),
        _first(table, (*layout.value, *VALUE_NAMES)),
    )
    long = None
    wide = {table.find(name) for name in tags} - {None}
    if tag is not None and value is not None and value not in wide and len(wide) * 2 <= len(set(tags)):
        values = {value: None} | dict.fromkeys(map(table.find, layout.value))
        long = Long(
            tag, tuple(i for i in values if i is not None), _first(table, (*layout.quality, *QUALITY_NAMES))
        )
    return Roles(() if time is None else with_date(table, time), stream, long)


def _first(table: Table, names: Iterable[str], taken: int | None = None) -> int | None:
    return next((found for name in names if (found := table.find(name)) not in (None, taken)), None)


def holds_stamps(table: Table, column: int) -> bool:
    cells = table.first_cells[column]
    return sum(map(is_stamp, cells)) * 2 > len(cells)


def holds_epochs(table: Table, column: int) -> bool:
    """Times as numbers, in order: epochs from 2001 to 2033, or day numbers under a name for times."""
    cells = table.first_cells[column]
    days = names_times(table, column) and are_serial_days(cells)
    return days or (
        bool(cells) and all(map(_EPOCH.fullmatch, cells)) and sorted(cells) in (cells, cells[::-1])
    )


def names_times(table: Table, column: int) -> bool:
    return _TIME_WORD.search(fold(table.names[column])) is not None


def holds_clocks(table: Table, column: int) -> bool:
    cells = table.first_cells[column]
    return sum(CLOCK.fullmatch(cell) is not None for cell in cells) * 2 > len(cells)


def with_date(table: Table, time: int) -> tuple[int, ...]:
    """Where date and clock have a column each, side by side, both."""
    for other in (time - 1, time + 1):
        for date, clock in ((other, time), (time, other)) if 0 <= other < len(table.names) else ():
            dates = table.first_cells[date]
            if (
                holds_clocks(table, clock)
                and holds_stamps(table, date)
                and not any(":" in cell for cell in dates)
            ):
                return date, clock
    return (time,)
