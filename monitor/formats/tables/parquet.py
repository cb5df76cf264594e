"""Parquet files, read a range of rows at a time."""

from collections.abc import Generator
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
from numpy.typing import NDArray

from monitor.errors import InputError
from monitor.formats.tables.header import HEAD_LINES
from monitor.formats.tables.journal import Journal
from monitor.formats.tables.table import Chunk, Table, cell_texts, fetch, path_literal

# DuckDB reaches a range by skipping through its row group, so ranges are long.
CHUNK_CELLS = 2**22
_CHUNK_ROWS = 2**16
_NUMBER_TYPES = ("int", "integer", "float", "double", "decimal", "boolean")


class ParquetTable(Table):
    unit = "row"

    def __init__(self, path: Path, database: duckdb.DuckDBPyConnection) -> None:
        self._database, self._failure = database, f"cannot read {path} as Parquet"
        source = f"FROM read_parquet({path_literal(path)}, file_row_number=true, hive_partitioning=false)"
        try:
            relation = database.sql(source)
        except duckdb.Error as error:
            raise InputError(f"{self._failure}: {str(error).splitlines()[0]}") from error
        [[self._rows]] = fetch(database, source, "SELECT count(*) FROM chunk", self._failure)
        columns: list[tuple[str, Any, str]] = []  # name, type and SQL
        for i, (name, kind) in enumerate(zip(relation.columns[:-1], relation.types, strict=False), 1):
            if kind.id == "struct" and name == "values":  # as in our own messages
                for k, (tag, inner) in enumerate(kind.children, 1):
                    columns.append((tag, inner, f"struct_extract_at(#{i}, {k})"))
            else:
                columns.append((name, kind, f"#{i}"))
        self.numeric = frozenset(
            i for i, (_, kind, _) in enumerate(columns) if kind.id.endswith(_NUMBER_TYPES)
        )
        cells = ", ".join(f"{sql} AS c{i}" for i, (_, _, sql) in enumerate(columns))
        self._select = f"SELECT file_row_number + 1 AS line, {cells} {source}"
        first = map(cell_texts, self._query(0, HEAD_LINES, "SELECT COLUMNS('^c')::VARCHAR FROM chunk"))
        super().__init__(path, [name for name, _, _ in columns], list(zip(*first, strict=True)))

    def chunks(self, journal: Journal) -> Generator[Chunk]:
        size = min(_CHUNK_ROWS, max(1, CHUNK_CELLS // len(self.names)))
        for start in range(0, self._rows, size):
            yield Chunk(partial(self._query, start, start + size))
            journal.advance(self.path, min(1, (start + size) / self._rows))

    def _query(self, start: int, stop: int, sql: str) -> list[NDArray[Any]]:
        rows = f"{self._select} WHERE file_row_number >= {start} AND file_row_number < {stop}"
        return fetch(self._database, rows, sql, self._failure)
