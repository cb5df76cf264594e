"""Scores as users receive them: rows of a CSV file, or JSON objects with the same fields."""

from collections.abc import Sequence
from itertools import product
from typing import Any, TextIO

import msgspec
import numpy as np
import orjson
from scipy.special import erfc

from monitor.config.models import ModelSettings
from monitor.config.settings import Settings
from monitor.engine.records import LEADING_PAIRS, STATE_NAMES, VARIATES, Floats, Scores

_VERDICT = ("stream", "time", "state", "score", "outlier", "alarm", "suspect")
_VARIATES = product(range(1, LEADING_PAIRS + 1), VARIATES, ("z", "p"))
COLUMNS = (*_VERDICT, "limit", *(f"pair{pair}_{variate}_{figure}" for pair, variate, figure in _VARIATES))

_ROWS_AT_ONCE = 500  # their text stays in the processor's cache

_Row = msgspec.defstruct("Row", COLUMNS, gc=False)
_encode = msgspec.json.Encoder().encode


def encode_scores(scores: Scores, settings: Settings, *, expected: bool = False) -> list[bytes]:
    """One JSON object a record. An empty cell is null."""
    model = settings.models[scores.rows.model]
    outputs = model.outputs if expected else ()
    columns = [*_verdict(scores, model), *_figures(scores, model, outputs).T.tolist()]
    if not expected:
        return list(map(_encode, map(_Row, *columns, strict=True)))
    names = _names(outputs)
    return [_encode(dict(zip(names, row, strict=True))) for row in zip(*columns, strict=True)]


class ScoreWriter:
    """Writes the header at once, so that a file without records is still a table."""

    def __init__(self, file: TextIO, settings: Settings, *, expected: bool = False) -> None:
        outputs = [tag for model in settings.models for tag in model.outputs] if expected else []
        self._file, self._models, self._outputs = file, settings.models, list(dict.fromkeys(outputs))
        file.write(",".join(map(csv_text, _names(self._outputs))) + "\n")

    def write(self, scores: Scores) -> None:
        model = self._models[scores.rows.model]
        verdict, figures = _verdict(scores, model), _figures(scores, model, self._outputs)
        for start in range(0, len(figures), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            streams, times, states, *flags, suspects = (column[rows] for column in verdict)
            cells = (
                _name_cells(streams),
                times,
                states,
                *(_spelled(column)[1:-1].split(",") for column in flags),
                _name_cells(suspects),
                _spelled(figures[rows])[2:-2].split("],["),
            )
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


def _verdict(scores: Scores, model: ModelSettings) -> list[list[Any]]:
    times = _encode(scores.rows.times.astype("datetime64[us]").tolist()).decode().split('"')[1::2]
    return [
        scores.rows.streams,
        [time + "Z" for time in times],
        np.array(STATE_NAMES, dtype=object)[scores.state].tolist(),
        scores.score.tolist(),
        scores.outlier.astype(np.int8).tolist(),
        scores.alarm.astype(np.int8).tolist(),
        np.array([*model.tags, None], dtype=object)[scores.suspect].tolist(),
    ]


def _figures(scores: Scores, model: ModelSettings, expected: Sequence[str]) -> Floats:
    """The columns after the verdict. An output of another model is empty."""
    z = scores.variates.reshape(len(scores.state), LEADING_PAIRS * len(VARIATES))
    width = len(COLUMNS) - len(_VERDICT)
    figures = np.full((len(z), width + len(expected)), np.nan)
    figures[:, 0], figures[:, 1:width:2] = scores.limit, z
    figures[:, 2:width:2] = erfc(np.abs(z) / np.sqrt(2))  # of a normal value this far out, on either side
    own = {tag: i for i, tag in enumerate(model.outputs, len(model.inputs))} if expected else {}
    for column, tag in enumerate(expected, width):
        if tag in own:
            figures[:, column] = scores.expected[:, own[tag]]
    return figures


def _spelled(numbers: list[Any] | Floats) -> str:
    # orjson spells an array without making a Python number of each entry.
    text = orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY).decode()
    return text.replace("null", "") if "n" in text else text


def _name_cells(names: list[str | None]) -> list[str]:
    spelled = {name: csv_text(name or "") for name in set(names)}
    return list(map(spelled.__getitem__, names))
