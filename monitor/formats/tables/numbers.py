"""Cells to numbers. DuckDB casts the plain ones; those that it cannot cast are read here."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from math import inf, nan
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from monitor.config.files import DecimalMark
from monitor.engine.records import Floats, Integers
from monitor.errors import InputError
from monitor.formats.tables.journal import Journal, quiet
from monitor.formats.tables.table import Chunk, Table, cell_texts, literal
from monitor.formats.values import TEXT

_WORDS = {"true": 1.0, "false": 0.0, "on": 1.0, "off": 0.0, "yes": 1.0, "no": 0.0}
_WORDS |= {"nan": nan, "inf": inf, "-inf": inf, "infinity": inf, "-infinity": inf}
_PLAIN = re.compile(r"-?\d+[.,]?\d*")
_NEGATIVE = re.compile(r"[−–](.+)|\((.+)\)|(.+)-")
_SPELLINGS = {
    mark: re.compile(rf"[-+]?(?:\d*|[1-9]\d{{0,2}}(?:[{other} '’]\d{{3}})+)(?:[{mark}]\d*)?(?:e[-+]?\d+)?")
    for mark, other in (".,", ",.")
}
_WITH_UNIT = re.compile(r"([$€£]?)[-+]?\d(?:[\d.,]*\d)?(\s*[%°€].*|\s+[^\W\d].*)?")
_EITHER_WAY = r"\s*[-+]?[1-9]\d{0,2}[.,]\d{3}\s*"


@lru_cache(maxsize=4096)
def readings(cell: str) -> tuple[float | None, float | None]:
    """What a cell means with a decimal point, and with a decimal comma.

    >>> readings("1,234"), readings("1 234,5"), readings("(0.5)"), readings("Bad")
    ((1234.0, 1.234), (None, 1234.5), (-0.5, None), (None, None))
    """
    text = normalize("NFKC", cell).strip().lower()
    if text in _WORDS:
        return _WORDS[text], _WORDS[text]
    if negative := _NEGATIVE.fullmatch(text):
        text = "-" + negative[negative.lastindex or 0]
    return _reading(text, ".", ","), _reading(text, ",", ".")


def is_number(cell: str) -> bool:
    return _PLAIN.fullmatch(cell) is not None or readings(cell) != (None, None)


def is_quantity(cell: str) -> bool:
    """A number, with or without a unit."""
    return _WITH_UNIT.fullmatch(cell) is not None or is_number(cell)


def _reading(text: str, mark: str, other: str) -> float | None:
    if not _SPELLINGS[mark].fullmatch(text):
        return None
    for separator in (other, " ", "'", "’"):
        text = text.replace(separator, "")
    try:
        return float(text.replace(mark, "."))
    except ValueError:
        return None


class Block(NamedTuple):
    lines: Integers
    texts: dict[int, list[str]]  # by column
    values: Floats  # (lines, number columns); NaN where blank, and TEXT where no number
    blank: NDArray[np.bool_]


class CellReader:
    """Reads some of a table's columns as text and others as numbers, with one decimal mark for the file."""

    def __init__(
        self,
        table: Table,
        texts: Sequence[int],
        numbers: Sequence[int],
        mark: DecimalMark | None,
        journal: Journal,
    ) -> None:
        self._table, self._texts, self._numbers, self._journal = table, texts, numbers, journal
        self._cells = {column: _without_unit(table, column) for column in numbers}
        self._given = mark is not None
        self._mark = mark or _settle_mark(table, [i for i in numbers if i not in table.numeric])
        self._doubts: dict[bool, str] = {}  # a cell that reads either way, and one with the other mark
        units = any(unit_of(table, column) for column in numbers)
        self._bare = self._mark == "." and not units and set(texts).isdisjoint(numbers)
        self._untidy: list[int] = []  # among the numbers, those that have had a cell that is none

    def read(self, chunk: Chunk) -> Block:
        texts = [f"c{i}::VARCHAR" for i in self._texts]
        numbers = list(map(self._cast, self._numbers))
        found = None
        if self._bare and not self._untidy:
            bare = _select(["line", *texts, *(f"c{i}" for i in self._numbers)])
            found = chunk.query_numbers(bare, self._numbers)
        lines, *columns = found or chunk.query(
            _select(["line", *texts, *numbers, *map(self._uncast, self._untidy)])
        )
        chunk.check(lines)
        cast, uncast = columns[len(texts) :][: len(numbers)], columns[len(texts) + len(numbers) :]
        values = np.empty((len(numbers), len(lines)))
        blank = np.zeros(values.shape, np.bool_)
        for k, column in enumerate(cast):
            values[k], blank[k] = np.ma.filled(column, nan), np.ma.getmask(column)
        holed = (k for k in np.flatnonzero(blank.any(axis=1)).tolist() if k not in self._untidy)
        if new := [k for k in holed if self._numbers[k] not in self._table.numeric]:
            uncast += chunk.query(_select(list(map(self._uncast, new))))
            self._untidy += new
        for k, column in zip(self._untidy, uncast, strict=True):
            rows = np.flatnonzero(~np.ma.getmaskarray(column))
            cells = list(map(str.strip, cell_texts(column[rows])))
            values[k, rows] = self._read_cells(cells, lines[rows])
            blank[k, rows] = [not cell for cell in cells]
        return Block(lines, dict(zip(self._texts, map(cell_texts, columns), strict=False)), values.T, blank.T)

    def _uncast(self, place: int) -> str:
        column = self._numbers[place]
        return f"CASE WHEN {self._cast(column)} IS NULL THEN {self._cells[column]} END"

    def _cast(self, column: int) -> str:
        if column in self._table.numeric:
            return f"c{column}::DOUBLE"
        cell = self._cells[column]
        if self._mark == ",":
            cell = f"CASE WHEN NOT contains({cell}, '.') THEN replace({cell}, ',', '.') END"
        return f"TRY_CAST({cell} AS DOUBLE)"

    def _read_cells(self, cells: list[str], lines: Integers) -> list[float]:
        first_lines = dict(zip(reversed(cells), reversed(lines.tolist()), strict=True))
        numbers = {cell: self._number(cell, line) if cell else nan for cell, line in first_lines.items()}
        self._journal.count_texts(cell for cell in cells if numbers[cell] is TEXT)
        return list(map(numbers.__getitem__, cells))

    def _number(self, cell: str, line: int) -> float:
        own, other = readings(cell)[:: 1 if self._mark == "." else -1]
        if other is not None and other == other != own and not self._given:
            self._doubts.setdefault(own is None, f"{cell!r} in {self._table.unit} {line}")
            if len(self._doubts) == 2:
                raise InputError(
                    f"{self._table.path} mixes decimal points and commas, as {self._doubts[True]} shows, "
                    f'so {self._doubts[False]} can be read two ways; set input.decimal to "." or ","'
                )
            return other if own is None else own
        return TEXT if own is None else own


def unit_of(table: Table, column: int) -> str:
    """The unit, as in `12.5 bar`, that every one of a column's first numbers carries; else nothing."""
    matches = filter(None, map(_WITH_UNIT.fullmatch, table.first_cells[column]))
    units = [match[1] or match[2] or "" for match in matches]
    return units[0] if len(units) > 2 and len(set(units)) == 1 else ""


def _without_unit(table: Table, column: int) -> str:
    unit = unit_of(table, column)
    return f"replace(c{column}::VARCHAR, {literal(unit)}, '')" if unit else f"c{column}::VARCHAR"


def _select(expressions: list[str]) -> str:
    return f"SELECT {', '.join(f'{sql} AS r{i}' for i, sql in enumerate(expressions))} FROM chunk"


def _settle_mark(table: Table, columns: Sequence[int]) -> DecimalMark:
    """Reads on until cells show the decimal mark, which `1,234` and `1.234` do not."""
    source = (
        f"(SELECT line, unnest([{', '.join(_without_unit(table, i) for i in columns)}]) AS cell FROM chunk)"
    )
    marked = r"regexp_matches(cell, '[.,]\d')"
    either = f"regexp_full_match(cell, '{_EITHER_WAY}')"
    doubt = None
    for chunk in table.chunks(quiet()) if columns else ():
        if not chunk.may_hold_commas:
            continue
        [shown] = chunk.query(f"SELECT cell FROM {source} WHERE {marked} AND NOT {either} LIMIT 2000")
        votes = Counter(
            (point is None) - (comma is None) for point, comma in map(readings, cell_texts(shown))
        )
        if votes[1] or votes[-1]:
            return "," if votes[1] > votes[-1] else "."
        lines, found = chunk.query(f"SELECT * FROM {source} WHERE contains(cell, ',') AND {either} LIMIT 1")
        doubt = doubt or next(
            (f"{table.place(n)}: {cell!r}" for n, cell in zip(lines, found, strict=True)), None
        )
    if doubt:
        raise InputError(
            f"{doubt} has a decimal comma or a thousands separator, and no cell shows which; "
            'set input.decimal (--decimal for `monitor init`) to "," or "."'
        )
    return "."
