"""What all kinds of table have in common: named columns, and chunks of rows that DuckDB can query.

SQL knows a column only by its position, as c0, c1 and so on, so no name from a file ever enters a query.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any
from unicodedata import normalize

import duckdb
import numpy as np
from numpy.typing import NDArray

from monitor.config.base import suggestion
from monitor.errors import InputError
from monitor.formats.tables.journal import Journal

FIRST_ROWS = 10


def connect() -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "enable_external_file_cache": False,  # it would grow with the file
            "python_enable_replacements": False,
            "temp_directory": "",
            "threads": 1,  # the engine has the other core
        }
    )
    # Prefetching would load a whole row group for each chunk of it.
    return database.execute(
        "SET TimeZone = 'UTC'; SET enable_progress_bar = false; SET disable_parquet_prefetching = true"
    )


def fetch(database: duckdb.DuckDBPyConnection, chunk: str, sql: str, failure: str) -> list[NDArray[Any]]:
    """The columns that `sql` selects from the rows that `chunk` does. An empty cell is masked."""
    try:
        columns = database.execute(f"WITH chunk AS NOT MATERIALIZED ({chunk}) {sql}").fetchnumpy()
    except duckdb.Error as error:
        raise InputError(f"{failure}: {str(error).splitlines()[0]}") from error
    return [np.asanyarray(column) for column in columns.values()]


def literal(text: str) -> str:
    """Text as SQL. Binding it as a parameter would make DuckDB import pandas wherever that is installed."""
    return "'" + text.replace("'", "''") + "'"


def path_literal(path: Path) -> str:
    """A path as SQL, which DuckDB takes for neither a pattern nor an address."""
    return literal(re.sub(r"[*?[]", r"[\g<0>]", str(path.absolute())))


def fold(name: str) -> str:
    """A name without the differences that saving and typing bring.

    >>> fold(" Feed\u00a0 Rate ")
    'feed rate'
    """
    return " ".join(normalize("NFKC", name).split()).casefold()


def cell_texts(column: NDArray[Any]) -> list[str]:
    """A column of text from a query, with "" for an empty cell."""
    texts: list[str] = np.ma.filled(column, "").tolist()
    return texts


def first_cells(rows: Sequence[Sequence[str]], width: int) -> list[list[str]]:
    """By column, the first few cells that are not empty."""
    return [
        list(islice((row[i] for row in rows if i < len(row) and row[i]), FIRST_ROWS)) for i in range(width)
    ]


@dataclass(frozen=True, slots=True)
class Chunk:
    """Valid until the next one is read."""

    query: Callable[[str], list[NDArray[Any]]]  # SQL over the relation `chunk`, which also has `line`
    check: Callable[[NDArray[np.int64]], None] = lambda lines: None  # reports the lines that gave no row
    may_hold_commas: bool = True
    # Like `query` and quicker, with the given columns parsed as numbers; None if some cell is no number.
    query_numbers: Callable[[str, Sequence[int]], list[NDArray[Any]] | None] = lambda sql, columns: None


class Table(ABC):
    unit = "line"
    numeric: frozenset[int] = frozenset()  # columns that are stored as numbers
    sheet_column: int | None = None  # names each row's sheet
    side_by_side = False  # its sheets have different tags, so their rows must be merged by time
    passed_over: Sequence[str] = ()  # sheets

    def __init__(self, path: Path, names: Iterable[str], first_rows: Sequence[Sequence[str]]) -> None:
        self.path = path
        self.names = [name.strip().replace("\n", " ") or f"column{i}" for i, name in enumerate(names, 1)]
        self.first_cells = first_cells(first_rows, len(self.names))

    @abstractmethod
    def chunks(self, journal: Journal) -> Generator[Chunk]: ...

    def may_hold_commas(self) -> bool:
        """False if no cell of any chunk does."""
        return True

    def place(self, line: int) -> str:
        return f"{self.path} {self.within(line)}"

    def within(self, line: int) -> str:
        return f"{self.unit} {line}"

    def find(self, name: str) -> int | None:
        """The column of that name, or else of that name in another letter case or spacing."""
        alike = self._folded.get(fold(name), [])
        found = [i for i in alike if self.names[i] == name.strip()] or alike
        if len(found) > 1:
            positions = " and ".join(str(i + 1) for i in found)
            raise InputError(f"{self.path}: columns {positions} are each named {name!r}; rename all but one")
        return found[0] if found else None

    def lacks(self, name: str, setting: str = "") -> InputError:
        listed = ", ".join(map(repr, self.names[:8])) + ", ..." * (len(self.names) > 8)
        hint = suggestion(name, self.names) or f"; its columns are {listed}"
        return InputError(f"{self.path} has no column {name!r}{setting and f' for {setting}'}{hint}")

    @cached_property
    def _folded(self) -> dict[str, list[int]]:
        folded: dict[str, list[int]] = {}
        for i, name in enumerate(self.names):
            folded.setdefault(fold(name), []).append(i)
        return folded
