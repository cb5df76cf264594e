"""CSV files. DuckDB sniffs the delimiter and splits the cells; this numbers the lines.

Each run of lines goes to DuckDB through a scratch file. So any encoding and line end is read, memory stays
flat, and a line that gives no row is known by its number.
"""

import re
from collections.abc import Collection, Generator, Sequence
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
from numpy.typing import NDArray

from monitor.config.files import FileSettings
from monitor.engine.records import Integers
from monitor.errors import InputError
from monitor.formats.tables.header import HEAD_LINES, Head, find_header, holds_data, trimmed
from monitor.formats.tables.journal import Journal
from monitor.formats.tables.lines import Body, Lines, Quotes
from monitor.formats.tables.numbers import is_number, is_quantity
from monitor.formats.tables.table import Chunk, Table, cell_texts, fetch, literal, path_literal
from monitor.formats.tables.text import Run, is_text, may_contain, read_runs, wrong_encoding

MAX_COLUMNS = 20_000
CHUNK_CHARACTERS = 6 * 2**20
_CHUNK_LINES = 2**15
_HEAD_CHARACTERS = 2**20
_WRAPPED = re.compile(r'^"((?:[^"\n]++|"")*+)"[,;\t]*$', re.MULTILINE)
_QUOTING = """quote='"', escape='"', comment=''"""
_LENIENT = f"{_QUOTING}, null_padding=true, ignore_errors=true"


class CsvTable(Table):
    def __init__(
        self,
        path: Path,
        settings: FileSettings,
        wanted: Collection[str],
        database: duckdb.DuckDBPyConnection,
        scratch: Path,
        text: Path | None = None,
    ) -> None:
        """The names in `wanted` tell the header from titles and units. `text` is read in place of `path`."""
        self.path, self._encoding, self._database, self._scratch = path, settings.encoding, database, scratch
        self._text = text or path
        with closing(read_runs(self._text, settings.encoding, _HEAD_CHARACTERS)) as runs:
            first = next(runs, Run(1, "", 1))
        self._wrapped = _is_wrapped(list(filter(None, first.text.split("\n", HEAD_LINES)[:HEAD_LINES])))
        top = (_unwrapped(first) if self._wrapped else first).text.split("\n", HEAD_LINES)[:HEAD_LINES]
        head = {n: line for n, line in enumerate(top, 1) if line.strip()}
        legible = {n: line.encode(errors="replace").decode() for n, line in head.items()}
        self._delimiter = settings.delimiter or self._sniff(list(legible.values()))
        quotes = Quotes(self._delimiter)
        legible = quotes.join(legible)
        unclosed = quotes.unclosed(legible)
        rows = self._split({n: line for n, line in legible.items() if n not in unclosed})
        widths = {n: 1 + re.sub('"[^"]*"', "", legible[n]).count(self._delimiter) for n in rows}
        if (found := find_header(rows, wanted, widths)) is None:
            raise InputError(f"{path} has no row of column names in its first {HEAD_LINES} lines")
        if not is_text(header := quotes.join(head)[found.line]):
            raise wrong_encoding(path, settings.encoding)
        start = found.line + header.count("\n") + 1
        while start in rows and not holds_data(rows[start]):
            start += legible[start].count("\n") + 1
        super().__init__(path, found.names, [cells for n, cells in rows.items() if n >= start])
        self._body = Body(header, start, len(self.names), self._delimiter, settings.encoding)
        self._characters = min(CHUNK_CHARACTERS, _CHUNK_LINES * (1 + sum(map(len, top)) // len(top)))

    def chunks(self, journal: Journal) -> Generator[Chunk]:
        runs = read_runs(self._text, self._encoding, self._characters)
        for run in self._body.quotes.whole(map(_unwrapped, runs) if self._wrapped else runs):
            if chunk := self._chunk(run, journal):
                yield chunk
            journal.advance(self.path, run.share)

    def may_hold_commas(self) -> bool:
        return may_contain(self._text, self._encoding, '"' if self._delimiter == "," else ",")

    def _chunk(self, run: Run, journal: Journal) -> Chunk | None:
        def reject(number: int, detail: str) -> None:
            journal.reject(self.place(number), "unreadable", detail)

        def pad(number: int, detail: str) -> None:
            message = f"{self.place(number)}: {detail}; in such lines the last columns count as empty"
            journal.note_once(f"short lines in {self.path}", message)

        def check(read: Integers) -> None:
            for number in sorted(lines.keys() - set(read.tolist())) if len(read) < len(lines) else ():
                reject(number, f"it does not split into the header's {width} cells")

        width, commas = len(self.names), "," in run.text and (self._delimiter != "," or '"' in run.text)
        if plain := self._body.plain(run):
            return self._plain_chunk(plain, run.first, commas)
        if lines := self._body.readable(run, reject, pad):
            source = cache(lambda: self._load_numbered(lines, width))
            return Chunk(lambda sql: self._query(source(), sql), check, commas)
        return None

    def _plain_chunk(self, data: bytes, first: int, may_hold_commas: bool) -> Chunk:
        write = cache(lambda: self._write(data))

        def query(sql: str, numbers: Sequence[int] = ()) -> list[NDArray[Any]]:
            table = self._reader(write(), _columns(len(self.names), numbers), _QUOTING)
            return self._query(f"SELECT row_number() OVER () + {first - 1} AS line, * FROM {table}", sql)

        def query_numbers(sql: str, numbers: Sequence[int]) -> list[NDArray[Any]] | None:
            with suppress(InputError):
                return query(sql, numbers)
            return None

        return Chunk(query, may_hold_commas=may_hold_commas, query_numbers=query_numbers)

    def _sniff(self, head: list[str]) -> str:
        """Titles, footers, stray quotes and decimal commas mislead the sniffer, so it is shown none."""
        digits = [sum(map(line.count, "0123456789")) for line in head]
        usual = sorted(digits)[-1 - len(head) // 10] if head else 0
        body = [line for line, count in zip(head, digits, strict=True) if count * 2 > usual][-20:] or head
        rows = [re.sub(r'"[^"]*"|["\0]', "0", line) for line in body]
        self._scratch.write_text("".join(row.replace(",", ".") + "\n" for row in rows), "utf-8")
        source = f"FROM sniff_csv({path_literal(self._scratch)}, all_varchar=true, {_LENIENT})"
        [delimiter], [columns] = self._query(source, "SELECT Delimiter, len(Columns) FROM chunk")
        # A true delimiter sets numbers free, which the semicolon in a name like ns=2;s=Flow does not.
        if columns > 1 and any(is_quantity(cell.strip()) for row in rows for cell in row.split(delimiter)):
            return str(delimiter)
        words = [line for line in head if not is_number(line)]
        return ";" if words and not any("," in line for line in words) else ","  # one column, of 12,5

    def _split(self, lines: Lines) -> Head:
        width = 1 + max((line.count(self._delimiter) for line in lines.values()), default=0)
        if width > MAX_COLUMNS:
            raise InputError(f"{self.path} has {width} columns; the limit is {MAX_COLUMNS}")
        numbers, *columns = self._query(self._load_numbered(lines, width), "FROM chunk")
        rows = zip(numbers.tolist(), *map(cell_texts, columns), strict=True)
        return {number: trimmed(cells) for number, *cells in rows}

    def _load_numbered(self, lines: Lines, width: int) -> str:
        text = "".join([f"{n}{self._delimiter}{line}\n" for n, line in lines.items()])
        return "FROM " + self._reader(
            self._write(text.encode()), f"line: 'BIGINT', {_columns(width)}", _LENIENT
        )

    def _write(self, data: bytes) -> int:
        self._scratch.unlink(missing_ok=True)  # rewriting a file makes Linux flush it to the disk
        return self._scratch.write_bytes(data)

    def _reader(self, size: int, columns: str, options: str) -> str:
        """The SQL that reads the scratch file, which has `size` bytes."""
        size = max(size + 1, 2**16)
        return (
            f"read_csv({path_literal(self._scratch)}, columns={{{columns}}}, {options}, "
            f"delim={literal(self._delimiter)}, new_line='\\n', header=false, auto_detect=false, "
            f"parallel=false, hive_partitioning=false, max_line_size={size}, buffer_size={size})"
        )

    def _query(self, source: str, sql: str) -> list[NDArray[Any]]:
        return fetch(self._database, source, sql, f"cannot read {self.path} as CSV")


def _columns(width: int, numbers: Sequence[int] = ()) -> str:
    kinds = dict.fromkeys(range(width), "VARCHAR") | dict.fromkeys(numbers, "DOUBLE")
    return ", ".join(f"c{i}: '{kind}'" for i, kind in kinds.items())


def _is_wrapped(head: list[str]) -> bool:
    """Whether a spreadsheet took each line for one cell, and saved it in quotes."""
    inner = [match[1] for line in head if (match := _WRAPPED.fullmatch(line))]
    rows = [line for line in inner if re.search("[,;\t|]", line) and not is_number(line)]
    return len(rows) * 2 > len(head) or any(re.search('""[,;\t|]""', line) for line in rows)


def _unwrapped(run: Run) -> Run:
    return run._replace(text=_WRAPPED.sub(lambda match: match[1].replace('""', '"'), run.text))
