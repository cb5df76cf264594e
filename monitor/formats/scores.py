"""Scores as users receive them: rows of a CSV file, or JSON objects with the same fields."""

from collections.abc import Sequence
from itertools import product
from typing import Any, TextIO

import msgspec
import numpy as np
from scipy.special import erfc

from monitor.config.settings import Settings
from monitor.engine.records import LEADING_PAIRS, STATE_NAMES, VARIATES, Integers, Scores

COLUMNS = (
    *("stream", "time", "state", "score", "outlier", "alarm", "suspect", "limit"),
    *(
        f"pair{pair + 1}_{variate}_{figure}"
        for pair, variate, figure in product(range(LEADING_PAIRS), VARIATES, ("z", "p"))
    ),
)
_NAME_COLUMNS = ("stream", "suspect")
_PLAIN_TEXT_COLUMNS = ("time", "state")

_Row = msgspec.defstruct("Row", COLUMNS, gc=False)
_encode = msgspec.json.Encoder().encode


def encode_scores(scores: Scores, settings: Settings, *, expected: bool = False) -> list[bytes]:
    """One JSON object a record. An empty cell is null."""
    columns = _columns(scores, settings, settings.models[scores.rows.model].outputs if expected else ())
    if not expected:
        return list(map(_encode, map(_Row, *columns.values())))
    return [_encode(dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)]


class ScoreWriter:
    """Writes the header at once, so that a file without records is still a table."""

    def __init__(self, file: TextIO, settings: Settings, *, expected: bool = False) -> None:
        outputs = [tag for model in settings.models for tag in model.outputs] if expected else []
        self._file = file
        self._settings = settings
        self._outputs = list(dict.fromkeys(outputs))
        file.write(",".join(map(csv_text, _names(self._outputs))) + "\n")

    def write(self, scores: Scores) -> None:
        if len(scores.state):
            columns = _columns(scores, self._settings, self._outputs)
            cells = [_cells(name, column) for name, column in columns.items()]
            self._file.write("\n".join(map(",".join, zip(*cells, strict=True))) + "\n")


def csv_text(name: str) -> str:
    """A name as a CSV cell that no spreadsheet takes for a formula.

    >>> print(csv_text("feed"), csv_text("=1+1"), csv_text('6" line, east'))
    feed '=1+1 "6"" line, east"
    """
    if name.lstrip().startswith(("=", "+", "-", "@")) or name.startswith(("\t", "\r")):
        name = "'" + name
    if any(mark in name for mark in '",;\t\r\n'):
        return '"' + name.replace('"', '""') + '"'
    return name


def _names(expected: Sequence[str]) -> list[str]:
    return [*COLUMNS, *(f"expected_{tag}" for tag in expected)]


def _columns(scores: Scores, settings: Settings, expected: Sequence[str]) -> dict[str, list[Any]]:
    model = settings.models[scores.rows.model]
    records = len(scores.state)
    z = scores.variates.reshape(records, LEADING_PAIRS * len(VARIATES)).T
    probability = erfc(np.abs(z) / np.sqrt(2))  # of a normal value at least this far out, on either side
    position = {tag: i for i, tag in enumerate(model.outputs, len(model.inputs))} if expected else {}
    arrays = [
        np.array(STATE_NAMES, dtype=object)[scores.state],
        scores.score,
        scores.outlier.astype(np.int8),
        scores.alarm.astype(np.int8),
        np.array([*model.tags, None], dtype=object)[scores.suspect],
        scores.limit,
        *(figures for both in zip(z, probability, strict=True) for figures in both),
        *(scores.expected[:, position[t]] if t in position else np.full(records, np.nan) for t in expected),
    ]
    columns = [scores.rows.streams, _rfc3339(scores.rows.times), *(array.tolist() for array in arrays)]
    return dict(zip(_names(expected), columns, strict=True))


def _rfc3339(times: Integers) -> list[str]:
    # msgspec spells a whole list of times, or of numbers, several times faster than Python does.
    stamps = _encode(times.astype("datetime64[us]").tolist()).decode().split('"')[1::2]
    return [stamp + "Z" for stamp in stamps]


def _cells(name: str, column: list[Any]) -> list[str]:
    if name in _PLAIN_TEXT_COLUMNS:
        return column
    if name in _NAME_COLUMNS:
        spelled = {text: csv_text(text or "") for text in set(column)}
        return list(map(spelled.__getitem__, column))
    return _encode(column).decode()[1:-1].replace("null", "").split(",")
