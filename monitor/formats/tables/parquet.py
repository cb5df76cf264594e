"""Parquet files, read a range of rows at a time."""

from collections.abc import Generator
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from monitor.errors import InputError
from monitor.formats.tables.journal import Journal
from monitor.formats.tables.table import FIRST_ROWS, Chunk, Table, cell_texts, path_literal

CHUNK_CELLS = 2**21
_MAX_CHUNK_ROWS = 2**16
_NUMBER_TYPES = ("int", "float", "double", "decimal", "boolean")


class ParquetTable(Table):
    unit = "row"

    def __init__(self, path: Path, database: duckdb.DuckDBPyConnection) -> None:
        self.path, self._database = path, database
        source = f"read_parquet({path_literal(path)}, file_row_number=true, hive_partitioning=false)"
        try:
            relation = database.sql(f"FROM {source}")
            [(self._rows,)] = database.execute(f"SELECT count(*) FROM {source}").fetchall()
        except duckdb.Error as error:
            raise self._unreadable(error) from error
        columns: list[tuple[str, Any, str]] = []
        for i, (name, kind) in enumerate(zip(relation.columns[:-1], relation.types, strict=False), 1):
            if kind.id == "struct" and name == "values":  # as in our own messages
                columns += [
                    (*child, f"struct_extract_at(#{i}, {k})") for k, child in enumerate(kind.children, 1)
                ]
            else:
                columns.append((name, kind, f"#{i}"))
        self.numeric = frozenset(
            i for i, (_, kind, _) in enumerate(columns) if kind.id.endswith(_NUMBER_TYPES)
        )
        cells = ", ".join(f"{sql} AS c{i}" for i, (_, _, sql) in enumerate(columns))
        self._select = f"SELECT file_row_number + 1 AS line, {cells} FROM {source}"
        first = self._query(0, FIRST_ROWS, "SELECT COLUMNS('^c')::VARCHAR FROM chunk")
        super().__init__(
            path, [name for name, _, _ in columns], list(zip(*map(cell_texts, first), strict=True))
        )

    def chunks(self, journal: Journal) -> Generator[Chunk]:
        size = min(_MAX_CHUNK_ROWS, max(1, CHUNK_CELLS // len(self.names)))
        for start in range(0, self._rows, size):
            yield Chunk(partial(self._query, start, start + size))
            journal.advance(self.path, min(1, (start + size) / self._rows))

    def _query(self, start: int, stop: int, sql: str) -> list[NDArray[Any]]:
        chunk = f"{self._select} WHERE file_row_number >= {start} AND file_row_number < {stop}"
        try:
            columns = self._database.execute(f"WITH chunk AS NOT MATERIALIZED ({chunk}) {sql}").fetchnumpy()
        except duckdb.Error as error:
            raise self._unreadable(error) from error
        return [np.asanyarray(column) for column in columns.values()]

    def _unreadable(self, error: duckdb.Error) -> InputError:
        return InputError(f"cannot read {self.path} as Parquet: {str(error).splitlines()[0]}")
