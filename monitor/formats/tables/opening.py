"""Telling a file's kind from its first bytes, and opening it."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from monitor.config.files import FileSettings
from monitor.errors import InputError
from monitor.formats.tables.delimited import CsvTable
from monitor.formats.tables.parquet import ParquetTable
from monitor.formats.tables.table import Table, connect
from monitor.formats.tables.text import Run, read_runs, wrong_encoding
from monitor.formats.tables.workbook import WorkbookTable

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_UNSUPPORTED = {
    b"\x28\xb5\x2f\xfd": "compressed with zstd; only gzip is read",
    b"\xfd7zX": "compressed with xz; only gzip is read",
    b"BZh9": "compressed with bzip2; only gzip is read",
}
_JSON = re.compile(r'\s*(\[\s*)?\{\s*("|\Z)')
_SPREAD_JSON = re.compile(r"\s*(\{[ \t]*\n|\[(?![^\n]*\][ \t]*(\n|\Z))[^\n]*\n)")


@dataclass(frozen=True, slots=True)
class MessageFile:
    """JSON Lines: one message a line."""

    path: Path


@contextmanager
def opener(
    settings: FileSettings, wanted: Collection[str]
) -> Iterator[Callable[[Path], Table | MessageFile]]:
    """Opens files, which stay readable until the context ends. `wanted` are the column names to expect."""
    with TemporaryDirectory(prefix="monitor-") as folder, connect() as database:
        scratch, joined = Path(folder, "chunk.csv"), (Path(folder, f"sheets-{n}.csv") for n in count())

        def open_file(path: Path) -> Table | MessageFile:
            start = _first_bytes(path)
            if start == b"PAR1":
                return ParquetTable(path, database)
            if start in _WORKBOOKS:
                return WorkbookTable(path, settings, wanted, database, scratch, next(joined))
            if start in _UNSUPPORTED:
                raise InputError(f"{path} is {_UNSUPPORTED[start]}")
            if _holds_json(path, settings.encoding):
                return MessageFile(path)
            return CsvTable(path, settings, wanted, database, scratch)

        yield open_file


def _first_bytes(path: Path) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise InputError(
                f"{path} is {'a folder; name the files in it' if path.is_dir() else 'no regular file'}"
            )
        with path.open("rb") as file:
            return file.read(4)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def _holds_json(path: Path, encoding: str) -> bool:
    with closing(read_runs(path, encoding, 2**16)) as runs:
        text = next(runs, Run(1, "", 1)).text
    if not text.strip():
        raise InputError(f"{path} is empty")
    if text[:200].count("\0") * 4 > len(text[:200]):
        raise wrong_encoding(path, encoding)
    named = path.name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson", ".json"))
    if not named and not _JSON.match(text):
        return False
    if _SPREAD_JSON.match(text):
        raise InputError(
            f"{path} spreads a JSON value over several lines, but JSON Lines has one message a line; "
            "`jq -c '.[]'` converts an array, and `jq -c .` a series of objects"
        )
    return True
