"""Workbooks. Their sheets of data are joined by column name into one CSV file, which is read as any other."""

import csv
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import date, time
from itertools import dropwhile, islice
from pathlib import Path

import duckdb
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from monitor.config.base import suggestion
from monitor.config.files import FileSettings
from monitor.errors import InputError
from monitor.formats.tables.delimited import CsvTable
from monitor.formats.tables.header import HEAD_LINES, find_header, holds_data, trimmed
from monitor.formats.tables.stamps import is_stamp, respell
from monitor.formats.tables.table import FIRST_ROWS, first_cells, fold

SHEET_COLUMN = "worksheet"
_TIME = ("", -1)  # the key of each sheet's first column of times, whatever its name

Key = tuple[str, int]  # a column's name, and which of that name it is


@dataclass(slots=True)
class _Sheet:
    name: str
    columns: dict[Key, str]
    start: int  # the number of the first of `rows`
    rows: list[list[str]]

    def ends(self) -> list[str]:
        """Its first and a later time, as ISO 8601; nothing where they can be read two ways."""
        at = list(self.columns).index(_TIME)
        spelled = [both for row in self.rows[:HEAD_LINES] if any(both := respell(row[at]))]
        return [day or "" for day, month in (spelled[0], spelled[-1]) if day == month]


class WorkbookTable(CsvTable):
    def __init__(
        self,
        path: Path,
        settings: FileSettings,
        wanted: Collection[str],
        database: duckdb.DuckDBPyConnection,
        scratch: Path,
        joined: Path,
    ) -> None:
        found = list(_read_sheets(path, settings, wanted))
        sheets = _in_time_order(found if settings.sheets else _with_data(found))
        if not sheets:
            raise InputError(f"{path} has no sheet with column names above rows of data")
        self.passed_over = [sheet.name for sheet in found if sheet not in sheets]
        columns = {key: name for sheet in sheets for key, name in (sheet.columns | sheets[0].columns).items()}
        self._sheets, self._lines, line, samples = [(s.name, s.start) for s in sheets], [], 2, []
        with joined.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(names := [*columns.values(), SHEET_COLUMN])
            for sheet in sheets:
                own = {key: i for i, key in enumerate(sheet.columns)}
                places = [own.get(key) for key in columns]
                for n, row in enumerate(sheet.rows):
                    cells = ["" if i is None else row[i] for i in places]
                    # A sheet repeats its own header, which need not be that of the whole.
                    is_row = any(cells) and row[: len(own)] != list(sheet.columns.values())
                    writer.writerow(cells := [*cells, sheet.name] if is_row else [])
                    samples += [cells] * (n < HEAD_LINES)
                self._lines.append(line)
                line += len(sheet.rows)
        as_written = settings.model_copy(update={"encoding": "utf-8", "delimiter": ","})
        super().__init__(path, as_written, names, database, scratch, joined)
        self.first_cells = first_cells(samples, len(self.names))
        self.sheet_column = len(names) - 1
        shared = Counter(key for sheet in sheets for key in sheet.columns if key != _TIME and key[0])
        self.side_by_side = len(sheets) > 1 and max(shared.values(), default=2) == 1

    def within(self, line: int) -> str:
        at = bisect_right(self._lines, line) - 1
        name, start = self._sheets[at]
        return f"sheet {name!r} row {start + line - self._lines[at]}"


def _read_sheets(path: Path, settings: FileSettings, wanted: Collection[str]) -> Iterator[_Sheet]:
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            shown = [
                sheet.name
                for sheet in book.sheets_metadata
                if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
            ]
            for name in settings.sheets or shown:
                if name not in book.sheet_names:
                    hint = suggestion(name, book.sheet_names) or f"; it has {book.sheet_names}"
                    raise InputError(f"{path} has no sheet {name!r}{hint}")
                cells = book.get_sheet_by_name(name, load_merged_cells=False)
                rows = [
                    [_text(cell, settings.decimal or ".") for cell in row]
                    for row in cells.to_python(preserve_errors=True)
                ]
                if sheet := _sheet(name, rows, 1 + (cells.start or (0, 0))[0], wanted):
                    yield sheet
    except CalamineError as error:
        raise InputError(
            f"cannot read {path} as an Excel workbook ({error}). "
            "Unpack a zip file; in a workbook, remove any password and stray cells far from the data"
        ) from error


def _text(cell: object, mark: str) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        if "e" not in text and text[-4:-3] == ".":  # a fourth decimal shows that it separates no thousands
            text += "0"
        return text.replace(".", mark)
    return cell.isoformat() if isinstance(cell, date | time) else " ".join(str(cell).strip().splitlines())


def _sheet(name: str, rows: list[list[str]], first: int, wanted: Collection[str]) -> _Sheet | None:
    head = dict(enumerate(map(trimmed, rows[:HEAD_LINES])))
    if not head or not (header := find_header(head, wanted, dict.fromkeys(head, len(rows[0])))):
        return None
    body = list(dropwhile(lambda row: not holds_data(row), islice(rows, header.line + 1, None)))
    dated = [
        sum(map(is_stamp, cells)) * 2 > len(cells) for cells in first_cells(body[:FIRST_ROWS], len(rows[0]))
    ]
    columns: dict[Key, str] = {}
    seen: Counter[str] = Counter()
    for column, stamps in zip(header.names, dated, strict=False):
        seen[fold(column)] += 1
        columns[_TIME if stamps and _TIME not in columns else (fold(column), seen[fold(column)])] = column
    return _Sheet(name, columns, first + len(rows) - len(body), body) if body else None


def _with_data(sheets: list[_Sheet]) -> list[_Sheet]:
    """Without covers, lists of tags and summaries, which have no times or hardly any rows."""
    largest = max(
        sheets, key=lambda s: (_TIME in s.columns and len(s.rows) > FIRST_ROWS, len(s.rows)), default=None
    )
    return [
        sheet
        for sheet in sheets
        if largest
        and (
            sheet.columns.keys() == largest.columns.keys()
            or (_TIME in sheet.columns and len(sheet.rows) > FIRST_ROWS)
        )
    ]


def _in_time_order(sheets: list[_Sheet]) -> list[_Sheet]:
    """In the direction in which their rows run."""
    if not sheets or not all(_TIME in sheet.columns and len(sheet.ends()) == 2 for sheet in sheets):
        return sheets
    first, later = sheets[0].ends()
    return sorted(sheets, key=lambda sheet: sheet.ends()[0], reverse=later < first)
