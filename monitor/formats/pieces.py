"""Bounds the rows that samples make at once. Under a `period`, one sample can make a thousand."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import pairwise

import numpy as np

from monitor.config.models import ModelSettings
from monitor.engine.records import Batch, Rows, Samples

PIECE_CELLS = 1_000_000  # rows times their width


def most_cells(model: ModelSettings) -> int:
    """What the rows that one sample can make may cost."""
    return model.gap_rows * row_cells(model)


def row_cells(model: ModelSettings) -> int:
    return len(model.columns) + 20  # a row's scores count too


def pieces(batch: Batch, model: ModelSettings) -> Iterator[Batch]:
    """A batch in consecutive parts, each of which makes about PIECE_CELLS at most."""
    if isinstance(batch, Rows) or not model.period or len(batch.streams) * most_cells(model) <= PIECE_CELLS:
        yield batch
        return
    numbers = {name: number for number, name in enumerate(dict.fromkeys(batch.streams))}
    streams = np.fromiter(map(numbers.__getitem__, batch.streams), np.int64, len(batch.streams))
    order, gap = np.argsort(streams, kind="stable"), model.gap_rows
    steps = np.diff(batch.times[order] // (model.period // timedelta(microseconds=1))).clip(0, gap)
    rows = np.full(len(order), gap)
    rows[order[1:]] = np.where(np.diff(streams[order]), gap, steps)
    cuts = np.flatnonzero(np.diff(rows.cumsum() * row_cells(model) // PIECE_CELLS)) + 1
    for start, stop in pairwise([0, *cuts.tolist(), len(rows)]):
        part = slice(start, stop)
        columns = (batch.times[part], batch.columns[part], batch.values[part], batch.origins[part])
        yield Samples(batch.model, batch.streams[part], *columns, batch.modes and batch.modes[part])
