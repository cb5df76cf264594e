"""The quality column of a long table."""

import re
from collections.abc import Collection
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from monitor.engine.records import Integers
from monitor.errors import InputError
from monitor.formats.quality import Good, is_good
from monitor.formats.tables.journal import quiet
from monitor.formats.tables.table import Table, cell_texts

QUALITY_NAME = re.compile(r"qual(ity|ität|ité)|valid|gültig|questionable|integrity")
_CLASSIC_GOOD = range(192, 220)  # OPC DA, where 0 is bad
_BAD_WORDS = ("bad", "uncertain", "questionable", "false", "stale", "error", "invalid")


def holds_qualities(cells: Collection[str]) -> bool:
    """Whether most cells say `Good`, in a word or as OPC DA's code."""
    return sum(cell.lower().startswith("good") or cell == "192" for cell in cells) * 2 > len(cells)


class QualityReader:
    def __init__(self, table: Table, column: int, good: Good) -> None:
        """Without `good`, it knows words and OPC codes, and refuses to guess at anything else."""
        self._table, self._column, self._good = table, column, good

    def bad(self, cells: list[str], lines: Integers) -> NDArray[np.bool_]:
        places = dict(zip(cells, lines.tolist(), strict=True))
        verdicts = {cell: not self._is_good(cell.strip(), line) for cell, line in places.items()}
        return np.fromiter(map(verdicts.__getitem__, cells), np.bool_, len(cells))

    def _is_good(self, cell: str, line: int) -> bool:
        if self._good or not cell:
            return is_good(cell or None, self._good)
        verdict = _verdict(cell, _code(cell) is not None and self._is_classic)
        if verdict is None:
            raise InputError(
                f"{self._table.place(line)}: is the quality {cell!r} good or bad? List the good ones, as in "
                "[input.layout] good = [...] (--good for `monitor init`)"
            )
        return verdict

    @cached_property
    def _is_classic(self) -> bool:
        query = f"SELECT DISTINCT c{self._column}::VARCHAR FROM chunk"
        cells = (cell for chunk in self._table.chunks(quiet()) for cell in cell_texts(*chunk.query(query)))
        return any(_code(cell) in _CLASSIC_GOOD for cell in cells)


def is_known(cells: Collection[str]) -> bool:
    """Whether each is good or bad without a setting."""
    classic = any(_code(cell) in _CLASSIC_GOOD for cell in cells)
    return all(_verdict(cell, classic) is not None for cell in cells)


def _verdict(cell: str, classic: bool) -> bool | None:
    if (code := _code(cell)) is not None:
        if classic:
            return code in _CLASSIC_GOOD
        return code == 0 if code == 0 or code >= 2**30 else None
    if cell.lower() == "true" or is_good(cell, "opcua"):
        return True
    return False if any(word in cell.lower() for word in _BAD_WORDS) else None


def _code(cell: str) -> int | None:
    digits = cell.strip().removesuffix(".0")
    return int(digits) if digits.isdecimal() and len(digits) <= 10 else None
