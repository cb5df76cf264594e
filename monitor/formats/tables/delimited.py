"""CSV files. DuckDB sniffs the delimiter and splits the cells; this finds the header and numbers the lines.

Each run of lines goes to DuckDB through a scratch file, with its number in front of every line. So any
encoding and line end is read, memory stays flat, and a line that gives no row is known by its number.
"""

import re
from collections.abc import Collection, Generator, Iterator
from contextlib import closing
from functools import cache
from itertools import repeat
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from monitor.config.files import FileSettings
from monitor.engine.records import Integers
from monitor.errors import InputError
from monitor.formats.documents import MAX_MESSAGE_BYTES
from monitor.formats.tables.journal import Journal
from monitor.formats.tables.table import FIRST_ROWS, Chunk, Table, cell_texts, fold, literal, path_literal
from monitor.formats.tables.text import Run, is_text, read_runs, wrong_encoding

MAX_COLUMNS = 20_000
_HEAD_CHARACTERS = 2**20
_HEAD_LINES = 200  # the header must be among them
_CELL_LINES = 100  # that one quoted cell may span
_DECIMAL_COMMA = re.compile(r"(?:^|(?<=[;\t|]))( *-?[\d.]+),(\d+ *)(?=[;\t|]|$)", re.MULTILINE)
_DATUM = re.compile(r"[-+−(]?[\d.,]+([eE][-+]?\d+)?[)%-]?|.*\d:\d\d.*|\d+[-/.]\w+[-/.]\d+")

_QUOTING = """quote='"', escape='"', comment=''"""

Lines = dict[int, str]  # by number


class CsvTable(Table):
    def __init__(
        self,
        path: Path,
        settings: FileSettings,
        wanted: Collection[str],
        database: duckdb.DuckDBPyConnection,
        scratch: Path,
    ) -> None:
        """The names in `wanted` tell the header from titles and units."""
        self.path, self._encoding, self._database, self._scratch = path, settings.encoding, database, scratch
        with closing(read_runs(path, settings.encoding, _HEAD_CHARACTERS)) as runs:
            text = next(runs, Run(1, "", 1)).text
        head = {
            n: line for n, line in enumerate(text.split("\n", _HEAD_LINES)[:_HEAD_LINES], 1) if line.strip()
        }
        readable = {n: line.encode(errors="replace").decode() for n, line in head.items()}
        self.delimiter = settings.delimiter or self._sniff(list(readable.values()))
        rows = self._split(self._join_quoted(readable))
        header = _find_header(rows, wanted)
        if header is None:
            raise InputError(f"{path} has no row of column names in its first {_HEAD_LINES} lines")
        self._header = self._join_quoted(head)[header]
        if not is_text(self._header):
            raise wrong_encoding(path, settings.encoding)
        self._after = header + self._header.count("\n")
        # Rows of units and descriptions may stand between the names and the data.
        first = next((n for n, cells in rows.items() if n > header and any(map(_is_datum, cells))), 0)
        self._after = max(self._after, first - 1)
        super().__init__(
            path, rows[header], [cells for n, cells in rows.items() if n > self._after][:FIRST_ROWS]
        )

    def chunks(self, journal: Journal) -> Generator[Chunk]:
        for run in self._whole_records():
            if lines := self._readable(run, journal):
                yield self._chunk(
                    lines, "," in run.text and (self.delimiter != "," or '"' in run.text), journal
                )
            journal.advance(self.path, run.share)

    def _sniff(self, head: list[str]) -> str:
        """Titles, footers and decimal commas mislead the sniffer, so it sees rows without them."""
        body = head[len(head) // 2 :]
        sample = "\n".join(line for line in body[: max(1, min(20, len(body) - 3))] if "\0" not in line)
        self._scratch.write_text(_DECIMAL_COMMA.sub(r"\1.\2", sample) + "\n", "utf-8")
        options = f"all_varchar=true, null_padding=true, ignore_errors=true, {_QUOTING}"
        try:
            query = f"SELECT Delimiter, len(Columns) FROM sniff_csv({path_literal(self._scratch)}, {options})"
            [(delimiter, columns)] = self._database.execute(query).fetchall()
        except duckdb.Error as error:
            raise InputError(
                f"{self.path} is not a table with a usual delimiter; set input.delimiter"
            ) from error
        # One column can only be split wrongly, by a decimal comma.
        return (
            str(delimiter)
            if columns > 1
            else ";"
            if _DECIMAL_COMMA.search(sample) and "," not in head[0]
            else ","
        )

    def _split(self, lines: Lines) -> dict[int, list[str]]:
        """Each line's cells, up to its last that holds anything."""
        width = 1 + max((line.count(self.delimiter) for line in lines.values()), default=0)
        if width > MAX_COLUMNS:
            raise InputError(f"{self.path} has {width} columns; the limit is {MAX_COLUMNS}")
        numbers, *columns = self._query(self._load(lines, width), "SELECT * FROM chunk")
        rows = {}
        for number, *cells in zip(numbers.tolist(), *map(cell_texts, columns), strict=True):
            filled = max((i for i, cell in enumerate(cells, 1) if cell.strip()), default=0)
            rows[number] = [cell.strip() for cell in cells[:filled]]
        return rows

    def _whole_records(self) -> Iterator[Run]:
        """Runs below the header that do not end inside a quoted cell."""
        held: Run | None = None
        for run in read_runs(self.path, self._encoding):
            if held:
                # Every cell that was opened before the last lines has closed in them, or never will.
                tail = held.text.rsplit("\n", _CELL_LINES + 1)[-_CELL_LINES - 1 :]
                opened = self._open_cell(tail)
                carried = "\n".join(tail[opened:])
                yield held._replace(text=held.text[: len(held.text) - len(carried)])
                run = Run(run.first - carried.count("\n"), carried + run.text, run.share)
            held = run
        if held:
            yield held

    def _open_cell(self, lines: list[str]) -> int:
        """The position of the line whose quoted cell is still open after the last, or else their number."""
        odd = [i for i, line in enumerate(lines) if line.count('"') % 2]
        whole = self._join_quoted(dict(enumerate(lines))) if odd else {}
        unclosed = (i for i in odd if whole.get(i) == lines[i] and not self._is_record(lines[i]))
        return next(unclosed, len(lines))

    def _is_record(self, line: str) -> bool:
        mark = re.escape(self.delimiter)
        cell = f'(?: ?"(?:[^"]|"")*+" *+|(?! ?")[^{mark}\n]*+)'
        return re.fullmatch(f"{cell}(?:{mark}{cell})*+", line) is not None

    def _join_quoted(self, lines: Lines) -> Lines:
        """Joins the lines that one quoted cell spans. A stray quote joins nothing."""
        odd = [n for n, line in lines.items() if line.count('"') % 2]
        joined = dict(lines)
        for at, start in enumerate(odd):
            if start not in joined or self._is_record(lines[start]):
                continue
            for end in odd[at + 1 : at + 2]:
                span = range(start, min(end, start + _CELL_LINES) + 1)
                if self._is_record(record := "\n".join(lines.get(n, "") for n in span)):
                    for n in span[1:]:
                        joined.pop(n, None)
                    joined[start] = record
        return joined

    def _readable(self, run: Run, journal: Journal) -> Lines:
        if "\0" in run.text:  # fixed-width exports pad their text with it
            run = run._replace(
                text=re.sub(f'(?<!\0)\0++(?=[{re.escape(self.delimiter)}"\n]|$)', "", run.text)
            )
        lines = dict(enumerate(run.text.split("\n"), run.first))
        unended = next(reversed(lines))
        if quoted := '"' in run.text:
            lines = self._join_quoted(lines)
        filler = f'{self.delimiter} \t\xa0"\x1a'
        lines = {
            n: line
            for n, line in lines.items()
            if n > self._after and line.strip(filler) and line != self._header
        }

        def reject(number: int, detail: str) -> None:
            del lines[number]
            journal.reject(self.place(number), "unreadable", detail)

        if not is_text(run.text):
            for number in [n for n, line in lines.items() if not is_text(line)]:
                binary = "\0" in lines[number]
                reject(
                    number,
                    "it holds binary data"
                    if binary
                    else f"it is not {self._encoding} text; see input.encoding",
                )
        if quoted:
            for number in [
                n for n, line in lines.items() if line.count('"') % 2 and not self._is_record(line)
            ]:
                reject(number, "it opens a quote and does not close it")
        cells = np.fromiter(map(str.count, lines.values(), repeat(self.delimiter)), np.int64, len(lines)) + 1
        short = cells < len(self.names)
        for number, count in zip(np.array(list(lines))[short].tolist(), cells[short].tolist(), strict=True):
            detail = f"it has {count} of the header's {len(self.names)} cells"
            if count == 1 or number == unended:  # a footer, or a line that was still being written
                reject(number, detail)
            else:  # some programs leave out the empty cells at a line's end
                message = f"{self.place(number)}: {detail}; in such lines the last columns count as empty"
                journal.note_once(f"short lines in {self.path}", message)
        return lines

    def _chunk(self, lines: Lines, may_hold_commas: bool, journal: Journal) -> Chunk:
        source = cache(lambda: self._load(lines, len(self.names)))

        def check(read: Integers) -> None:
            if len(read) < len(lines):
                for number in sorted(lines.keys() - set(read.tolist())):
                    detail = f"it does not split into the header's {len(self.names)} cells"
                    journal.reject(self.place(number), "unreadable", detail)

        return Chunk(lambda sql: self._query(source(), sql), check, may_hold_commas)

    def _load(self, lines: Lines, width: int) -> str:
        """Writes the scratch file, and gives the SQL that reads it."""
        mark = self.delimiter
        self._scratch.write_bytes("".join([f"{n}{mark}{line}\n" for n, line in lines.items()]).encode())
        columns = ", ".join(f"c{i}: 'VARCHAR'" for i in range(width))
        return (
            f"read_csv({path_literal(self._scratch)}, columns={{line: 'BIGINT', {columns}}}, "
            f"delim={literal(mark)}, {_QUOTING}, new_line='\\n', header=false, auto_detect=false, "
            f"null_padding=true, ignore_errors=true, parallel=false, hive_partitioning=false, "
            f"max_line_size={2 * MAX_MESSAGE_BYTES}, buffer_size={2 * MAX_MESSAGE_BYTES})"
        )

    def _query(self, source: str, sql: str) -> list[NDArray[Any]]:
        try:
            columns = self._database.execute(
                f"WITH chunk AS NOT MATERIALIZED (FROM {source}) {sql}"
            ).fetchnumpy()
        except duckdb.Error as error:
            raise InputError(f"cannot read {self.path} as CSV: {str(error).splitlines()[0]}") from error
        return [np.asanyarray(column) for column in columns.values()]


def _is_datum(cell: str) -> bool:
    return _DATUM.fullmatch(cell) is not None


def _find_header(rows: dict[int, list[str]], wanted: Collection[str]) -> int | None:
    """The first of the rows with the most wanted names, and among those with the most different words."""
    folded = set(map(fold, wanted))

    def likeness(number: int) -> tuple[int, int]:
        cells = set(rows[number]) - {""}
        return len(folded.intersection(map(fold, cells))), sum(not _is_datum(cell) for cell in cells)

    best = max(rows, key=likeness, default=None)
    return best if best is not None and any(likeness(best)) else None
