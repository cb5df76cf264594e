"""Cells to numbers. DuckDB casts the plain ones; those that it cannot cast are read here."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import inf, nan
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from monitor.config.files import DecimalMark, FileSettings
from monitor.engine.records import Floats, Integers
from monitor.errors import InputError
from monitor.formats.tables.journal import Journal, quiet
from monitor.formats.tables.table import Chunk, Table, cell_texts, literal
from monitor.formats.tables.units import MULTIPLES, QUANTITY, ratio, split_unit
from monitor.formats.values import TEXT

_WORDS = {"true": 1.0, "false": 0.0, "on": 1.0, "off": 0.0, "yes": 1.0, "no": 0.0}
_WORDS |= {"nan": nan, "inf": inf, "-inf": inf, "infinity": inf, "-infinity": inf}
_PLAIN = re.compile(r"-?\d+[.,]?\d*")
_NEGATIVE = re.compile(r"[−–](.+)|\((.+)\)|(.+)-")
_SPELLINGS = {
    mark: re.compile(rf"[-+]?(?:\d*|[1-9]\d{{0,2}}(?:[{other} '’]\d{{3}})+)(?:[{mark}]\d*)?(?:e[-+]?\d+)?")
    for mark, other in (".,", ",.")
}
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
    return QUANTITY.fullmatch(cell) is not None or is_number(cell)


def _reading(text: str, mark: str, other: str) -> float | None:
    if not _SPELLINGS[mark].fullmatch(text):
        return None
    for separator in (other, " ", "'", "’"):
        text = text.replace(separator, "")
    try:
        return float(text.replace(mark, "."))
    except ValueError:
        return None


class Cells(NamedTuple):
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
        units: Mapping[int, str | int],
        settings: FileSettings,
        journal: Journal,
    ) -> None:
        """`units` has each column of numbers with its unit, or with the column of tags that have theirs."""
        self._table, self._texts, self._numbers, self._journal = table, texts, list(units), journal
        self._units, self._tag_units = units, settings.units
        self._cells = {i: _without_unit(_cell(i, settings.blanks), unit) for i, unit in units.items()}
        self._given = settings.decimal is not None
        self._mark = settings.decimal or _settle_mark(
            table, [_digits(i, unit) for i, unit in units.items() if i not in table.numeric]
        )
        self._doubts: dict[bool, str] = {}  # a cell that reads either way, and one with the other mark
        plain = self._mark == "." and set(units.values()) <= {""} and not settings.blanks
        self._bare = plain and set(texts).isdisjoint(units)
        self._untidy: list[int] = []  # among the numbers, those that have had a cell that is none

    def read(self, chunk: Chunk) -> Cells:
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
        words = dict(zip(self._texts, map(cell_texts, columns), strict=False))
        for k, column in zip(self._untidy, uncast, strict=True):
            rows = np.flatnonzero(~np.ma.getmaskarray(column))
            cells = list(map(str.strip, cell_texts(column[rows])))
            if isinstance(unit := self._units[self._numbers[k]], str):
                units = [unit] * len(rows)
            else:
                units = [self._tag_units.get(words[unit][row].strip(), "") for row in rows.tolist()]
            values[k, rows] = self._read_cells(list(zip(cells, units, strict=True)), lines[rows])
            blank[k, rows] = [not cell for cell in cells]
        return Cells(lines, words, values.T, blank.T)

    def _uncast(self, place: int) -> str:
        column = self._numbers[place]
        return f"CASE WHEN {self._cast(column)} IS NULL THEN {self._cells[column]} END"

    def _cast(self, column: int) -> str:
        if column in self._table.numeric:
            return f"c{column}::DOUBLE"
        if isinstance(unit := self._units[column], int) or unit in MULTIPLES:
            return "NULL::DOUBLE"  # even a plain number may need scaling
        cell = self._cells[column]
        if self._mark == ",":
            cell = f"CASE WHEN NOT contains({cell}, '.') THEN replace({cell}, ',', '.') END"
        return f"TRY_CAST({cell} AS DOUBLE)"

    def _read_cells(self, cells: list[tuple[str, str]], lines: Integers) -> list[float]:
        """Each cell comes with the unit to give it in."""
        first_lines = dict(zip(reversed(cells), reversed(lines.tolist()), strict=True))
        numbers = {
            pair: self._quantity(*pair, line) if pair[0] else nan for pair, line in first_lines.items()
        }
        self._journal.count_texts(pair[0] for pair in cells if numbers[pair] is TEXT)
        return list(map(numbers.__getitem__, cells))

    def _quantity(self, cell: str, target: str, line: int) -> float:
        digits, unit = split_unit(cell)
        if (scale := ratio(unit, target)) is None:
            return TEXT
        number = self._number(digits, line)
        return number if scale == 1 or number is TEXT else float(f"{number * scale:.15g}")

    def _number(self, cell: str, line: int) -> float:
        own, other = readings(cell)[:: 1 if self._mark == "." else -1]
        if other is not None and other == other != own and not self._given:
            self._doubts.setdefault(own is None, f"{cell!r} in {self._table.within(line)}")
            if len(self._doubts) == 2:
                raise InputError(
                    f"{self._table.path} mixes decimal points and commas, as {self._doubts[True]} shows, "
                    f'so {self._doubts[False]} can be read two ways; set input.decimal to "." or ","'
                )
            return other if own is None else own
        return TEXT if own is None else own


def _cell(column: int, blanks: Sequence[str]) -> str:
    cell = f"c{column}::VARCHAR"
    return (
        f"CASE WHEN trim({cell}) NOT IN ({', '.join(map(literal, blanks))}) THEN {cell} END"
        if blanks
        else cell
    )


def _without_unit(cell: str, unit: str | int) -> str:
    """Takes off the column's own unit, so that DuckDB can cast the usual cell."""
    if not unit or isinstance(unit, int) or unit in MULTIPLES:
        return cell
    spelled = re.sub(r"[!-/:-@[-^{-~]", r"\\\g<0>", unit)
    pattern = rf"^\s*{spelled}|(\d)\s*{spelled}\s*$"
    return f"regexp_replace({cell}, {literal(pattern)}, '\\1')"


def _digits(column: int, unit: str | int) -> str:
    cell = f"c{column}::VARCHAR"
    return cell if unit == "" else rf"regexp_extract({cell}, '[-+]?\d[\d.,]*')"


def _select(expressions: list[str]) -> str:
    return f"SELECT {', '.join(f'{sql} AS r{i}' for i, sql in enumerate(expressions))} FROM chunk"


def _settle_mark(table: Table, columns: Sequence[str]) -> DecimalMark:
    """Reads on until cells show the decimal mark, which `1,234` and `1.234` do not."""
    source = f"(SELECT line, unnest([{', '.join(columns)}]) AS cell FROM chunk)"
    marked = r"regexp_matches(cell, '[.,]\d')"
    either = f"regexp_full_match(cell, '{_EITHER_WAY}')"
    doubt = None
    for chunk in table.chunks(quiet()) if columns and table.may_hold_commas() else ():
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
