"""A text file, gzipped or not, in runs of whole lines."""

import gzip
import io
import re
import zlib
from collections.abc import Generator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from monitor.errors import InputError
from monitor.formats.documents import MAX_MESSAGE_BYTES

_UNDECODED = re.compile("[\ud800-\udfff]")


class Run(NamedTuple):
    first: int  # the number of its first line
    text: str  # every line end is "\n"; bytes that the encoding lacks are lone surrogates
    share: float  # of the file, read so far


def read_runs(path: Path, encoding: str, characters: int) -> Generator[Run]:
    first = 1
    try:
        with path.open("rb") as raw:
            size = path.stat().st_size
            with io.TextIOWrapper(_unpacked(raw), encoding, errors="surrogateescape") as file:
                while text := file.read(characters):
                    text += (rest := file.readline(MAX_MESSAGE_BYTES + 1))
                    following = first + text.count("\n")
                    if len(rest) > MAX_MESSAGE_BYTES:
                        raise InputError(
                            f"{path} line {following} is longer than {MAX_MESSAGE_BYTES} characters"
                        )
                    # Files that were joined together keep a byte-order mark at each join.
                    yield Run(first, text.replace("\ufeff", ""), raw.tell() / size)
                    first = following
    except UnicodeError as error:
        raise wrong_encoding(path, encoding) from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is a damaged or incomplete gzip file: {error}") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def may_contain(path: Path, encoding: str, mark: str) -> bool:
    """Looks for an ASCII character among the bytes, which is many times quicker than reading the text."""
    try:
        with path.open("rb") as raw:
            blocks = iter(partial(_unpacked(raw).read, 2**18), b"")
            return ord(mark) not in mark.encode(encoding) or any(ord(mark) in block for block in blocks)
    except OSError, EOFError, zlib.error:  # which `read_runs` explains
        return True


def _unpacked(raw: io.BufferedReader) -> gzip.GzipFile | io.BufferedReader:
    return gzip.GzipFile(fileobj=raw) if raw.peek().startswith(b"\x1f\x8b") else raw


def is_text(text: str) -> bool:
    return "\0" not in text and (text.isascii() or not _UNDECODED.search(text))


def wrong_encoding(path: Path, encoding: str) -> InputError:
    return InputError(
        f"{path} is not {encoding} text; set input.encoding (--encoding for `monitor init`) to the file's, "
        'such as "cp1252" for Windows and Latin-1, or "utf-16"'
    )
