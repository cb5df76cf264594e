"""Which of a table's first rows names the columns, and where the data begin."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from monitor.formats.tables.numbers import is_number, is_quantity
from monitor.formats.tables.table import fold

HEAD_LINES = 200  # the header must be among them
_DATE_OR_CLOCK = re.compile(r"\d:\d\d|^\d+[-/.]\w+[-/.]\d+$")

Head = dict[int, list[str]]  # by line, the cells up to the last that holds anything


class Header(NamedTuple):
    line: int
    names: list[str]


def trimmed(cells: Collection[str]) -> list[str]:
    row = list(map(str.strip, cells))
    while row and not row[-1]:
        row.pop()
    return row


def holds_data(row: list[str]) -> bool:
    """Rows of units and descriptions, which may stand between the names and the data, do not."""
    return any(_is_datum(cell) or is_quantity(cell) for cell in row)


def find_header(rows: Head, wanted: Collection[str], widths: Mapping[int, int]) -> Header | None:
    """The row with the most wanted names, then with the most different words above the data's columns.

    Of equals, it is the first in the last block before the data. `widths` count the empty cells too.
    """
    data = [n for n, row in rows.items() if holds_data(row)] or list(rows)
    if not data:
        return None
    middle, width = data[len(data) // 2], max(len(rows[n]) for n in data[len(data) // 2 :])
    folded, block = set(map(fold, wanted)), 0
    best, most = None, (0, 0, True, HEAD_LINES, 0)
    for place, (n, row) in enumerate(rows.items()):
        block += not rows.get(n - 1)
        if place > 10 and sum(map(_is_datum, row[:20])) > 10 and set(row).isdisjoint(wanted):
            continue  # spares a wide table's data a closer look
        words = {cell for cell in row if cell and not _is_datum(cell)}
        likeness = (
            len(folded.intersection(map(fold, row))),
            len(words.intersection(row[:width])),
            widths[n] == widths[middle],
            block * (n <= middle),
            len(words),
        )
        if likeness > most:
            best, most = n, likeness
    if best is None:
        return None
    names = rows[best] + [""] * (min(width, widths[best]) - len(rows[best]))
    return Header(next(n for n, row in rows.items() if row == rows[best]), names)


def _is_datum(cell: str) -> bool:
    return _DATE_OR_CLOCK.search(cell) is not None or is_number(cell)
