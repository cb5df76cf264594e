"""A table from its last row to its first, through a scratch file."""

from collections.abc import Iterable, Iterator
from tempfile import TemporaryFile

import msgspec
import numpy as np

from monitor.formats.tables.numbers import Cells


def backwards(blocks: Iterable[Cells]) -> Iterator[Cells]:
    with TemporaryFile() as scratch:
        starts = []
        for lines, texts, values, blank in blocks:
            starts.append(scratch.tell())
            packed = msgspec.msgpack.encode({column: cells[::-1] for column, cells in texts.items()})
            for array in (lines[::-1], np.frombuffer(packed, np.uint8), values[::-1], blank[::-1]):
                np.save(scratch, np.asarray(array))
        for start in reversed(starts):
            scratch.seek(start)
            lines, coded, values, blank = (np.load(scratch) for _ in Cells._fields)
            yield Cells(lines, msgspec.msgpack.decode(coded.tobytes()), values, blank)
