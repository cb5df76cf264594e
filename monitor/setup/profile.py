"""What each tag of each stream does over a whole file, gathered in memory that does not grow with it."""

from collections import Counter
from pathlib import Path

import numpy as np

from monitor.engine.records import NO_TIME, Batch, Floats, Integers, Rows
from monitor.errors import InputError
from monitor.formats.tables import Journal, read_batches
from monitor.setup.shape import Shape

SENTINELS = np.array([-99999, -32768, -9999, -999.9, -999.25, -999, 9999, 32767, 65535, 99999])
_MAX_SERIES = 5_000_000

_START = {
    "cells": 0,
    "numbers": 0,
    "fractions": 0,  # numbers that are not whole
    "rises": 0,
    "falls": 0,
    "least": np.inf,
    "most": -np.inf,
    "last": np.nan,
    "leading_zeros": 0,  # numbers before the first that is not 0
}


class Profile:
    """Each entry of `figures` is an array of (streams, tags). The usual sentinels count as no number."""

    def __init__(self, tags: int) -> None:
        self.streams: dict[str, int] = {}
        self.figures = {name: np.zeros((0, tags)) for name in _START}
        self.suspected = np.zeros((len(SENTINELS), tags), np.bool_)  # which tag has had which sentinel
        self.steps: list[float] = []  # each batch's usual seconds between readings of a tag
        self.span: list[int] = []  # first and last time
        self.steps_back = self._steps_forth = self.rows = 0
        self._filled_rows: Counter[int] = Counter()  # by stream, those with any number

    def add(self, batch: Batch) -> None:
        streams, width = self._codes(batch.streams), self.suspected.shape[1]
        if isinstance(batch, Rows):
            self.rows += len(streams)
            filled, counts = np.unique(streams[~np.isnan(batch.values).all(axis=1)], return_counts=True)
            self._filled_rows.update(dict(zip(filled.tolist(), counts.tolist(), strict=True)))
            order = np.argsort(streams, kind="stable")
            self._add_times(streams[order], batch.times[order])
            for tag, values in enumerate(np.ascontiguousarray(batch.values[order].T)):
                self._add_values(streams[order] * width + tag, values)
        else:
            order = np.argsort(series := streams * width + batch.columns, kind="stable")
            self._add_times(series[order], batch.times[order])
            self._add_values(series[order], batch.values[order])

    def _codes(self, names: list[str]) -> Integers:
        for name in dict.fromkeys(names):
            self.streams.setdefault(name, len(self.streams))
        if len(self.streams) * self.suspected.shape[1] > _MAX_SERIES:
            raise InputError(f"the data has {len(self.streams):,} streams or more; is --stream-field right?")
        if new := len(self.streams) - len(self.figures["cells"]):
            for name, start in _START.items():
                self.figures[name] = np.pad(self.figures[name], ((0, new), (0, 0)), constant_values=start)
        return np.fromiter(map(self.streams.__getitem__, names), np.int64, len(names))

    def _add_times(self, series: Integers, times: Integers) -> None:
        series, times = series[times != NO_TIME], times[times != NO_TIME]
        steps = np.diff(times)[np.diff(series) == 0]
        self.steps_back += int((steps < 0).sum())
        self._steps_forth += int((steps > 0).sum())
        if (steps > 0).any():
            self.steps.append(float(np.median(steps[steps > 0])) / 1e6)
        if len(times):
            ends = [*self.span, int(times.min()), int(times.max())]
            self.span = [min(ends), max(ends)]

    def _add_values(self, series: Integers, values: Floats) -> None:
        """`series` ascends, and indexes the flattened figures."""
        figures = {name: array.reshape(-1) for name, array in self.figures.items()}
        starts = _starts(series)
        figures["cells"][series[starts]] += np.diff(starts, append=len(series))
        usable = ~np.isnan(values)
        if (large := np.flatnonzero(np.abs(values) >= np.abs(SENTINELS).min())).size:
            suspect = large[np.isin(values[large], SENTINELS)]
            self.suspected[
                SENTINELS.searchsorted(values[suspect]), series[suspect] % self.suspected.shape[1]
            ] = True
            usable[suspect] = False
        if not usable.all():
            series, values = series[usable], values[usable]
            starts = _starts(series)
        if not len(series):
            return
        own, counts = series[starts], np.diff(starts, append=len(series))
        before = np.roll(values, 1)
        before[starts] = figures["last"][own]
        zeros = (
            np.minimum.reduceat(np.where(values == 0, len(values), np.arange(len(values))), starts) - starts
        )
        all_zero = figures["leading_zeros"][own] == figures["numbers"][own]
        figures["leading_zeros"][own] += all_zero * np.minimum(zeros, counts)
        figures["numbers"][own] += counts
        for name, holds in (
            ("fractions", values != np.rint(values)),
            ("rises", values > before),
            ("falls", values < before),
        ):
            figures[name][own] += np.add.reduceat(holds, starts, dtype=np.int64)
        figures["least"][own] = np.minimum(figures["least"][own], np.minimum.reduceat(values, starts))
        figures["most"][own] = np.maximum(figures["most"][own], np.maximum.reduceat(values, starts))
        figures["last"][own] = values[starts + counts - 1]

    def is_sparse(self) -> bool:
        """Whether tags report at times of their own: none is in nearly every row, or most are in few."""
        for stream, rows in self._filled_rows.most_common(1):
            numbers = self.figures["numbers"][stream]
            if (shares := numbers[numbers > 0] / rows).size > 1:
                return bool(shares.max() < 0.9 or np.median(shares) < 0.5)
        return False

    def is_disordered(self) -> bool:
        """Whether a stream's rows cover its span several times over, which no slip of a clock does."""
        if not (self.rows and self.steps and self.steps_back):
            return False
        covered = self._steps_forth * np.median(self.steps) * 1e6 / len(self.streams)
        return bool(covered > 1.7 * np.ptp(self.span))

    def sentinels(self) -> list[float]:
        """The usual sentinels that occur, and only far from their tags' other values."""
        least, most = self.figures["least"].min(axis=0), self.figures["most"].max(axis=0)
        margin = np.maximum(most - least, 0) + 0.1 * np.abs(SENTINELS[:, None])
        near = (SENTINELS[:, None] > least - margin) & (SENTINELS[:, None] < most + margin)
        found = self.suspected.any(axis=1) & ~(self.suspected & near).any(axis=1)
        return [int(value) if value.is_integer() else value for value in SENTINELS[found].tolist()]


def _starts(series: Integers) -> Integers:
    return np.flatnonzero(np.concatenate([[True], series[1:] != series[:-1]])[: len(series)])


def profile_file(path: Path, shape: Shape, journal: Journal) -> Profile:
    if not shape.tags:
        raise InputError(f"{path} has no column or field of numbers")
    profile = Profile(len(shape.tags))
    journal.mentions_values = False  # the config's comments tell of them, tag by tag
    for batch in read_batches(shape.settings(), [path], journal):
        profile.add(batch)
    return profile
