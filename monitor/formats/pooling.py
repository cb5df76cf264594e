"""All of some files' rows as one sample in a scratch file, for a model fitted at once."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from fnmatch import fnmatchcase
from itertools import chain, pairwise
from typing import BinaryIO

import numpy as np

from monitor.config.base import suggestion
from monitor.config.models import ModelSettings, OffCondition
from monitor.config.settings import Settings
from monitor.config.tags import Period
from monitor.detect.signals import Signals, converted, new_signals, recognise
from monitor.engine.assemble import Assembler
from monitor.engine.calculated import variables_of
from monitor.engine.records import NO_TIME, Batch, Floats, Integers, Rows
from monitor.engine.state import edges
from monitor.engine.stream import stated_types
from monitor.errors import InputError
from monitor.formats.intake import take
from monitor.kernel.packed import Mask

BLOCK_CELLS = 2_000_000  # that are in memory at once


@dataclass(slots=True)
class _Stream:
    extents: list[tuple[int, int]] = field(default_factory=list)  # in the file: first row, and rows
    time: int | None = None  # of its last row
    switch: Floats = field(default_factory=lambda: np.empty(0))  # the latest values of the `off` tag


class Pool:
    """Normal rows, stream after stream. Iterating gives blocks, with a row of NaN where lags must stop."""

    def __init__(
        self, model: ModelSettings, scratch: BinaryIO, dropped: Counter[str], *, training: bool
    ) -> None:
        self.model, self.rows = model, 0
        self.streams: dict[str, _Stream] = {}
        self._scratch, self._dropped, self._training = scratch, dropped, training
        self._waiting: list[tuple[list[str], Integers, Floats]] = []
        self._cells, self._is_blank = 0, True

    @property
    def block_rows(self) -> int:
        return BLOCK_CELLS // len(self.model.tags)

    def add(self, streams: list[str], times: Integers, values: Floats) -> None:
        self._waiting.append((streams, times, variables_of(self.model, values)))
        self._cells += self._waiting[-1][2].size
        if self._cells >= BLOCK_CELLS:
            self._spill()

    def finish(self) -> None:
        if self._waiting:
            self._spill()
        met = [reason for reason in ("off", "excluded", "outside train") if self._dropped[reason]]
        if self._is_blank and met:
            raise InputError(f"no row is left to fit: all are {' or '.join(met)}")

    def _spill(self) -> None:
        parts, self._waiting, self._cells = self._waiting, [], 0
        names = list(chain.from_iterable(part[0] for part in parts))
        times, values = (np.concatenate([part[column] for part in parts]) for column in (1, 2))
        ranks = {name: rank for rank, name in enumerate(dict.fromkeys(names))}
        owners = np.fromiter(map(ranks.__getitem__, names), np.int64, len(names))
        groups = np.split(np.argsort(owners, kind="stable"), np.bincount(owners).cumsum()[:-1])
        for name, own in zip(ranks, groups, strict=True):
            stream = self.streams.setdefault(name, _Stream())
            rows = self._normal(stream, *self._with_breaks(stream, times[own], values[own]))
            self._scratch.write(rows.tobytes())
            stream.extents.append((self.rows, len(rows)))
            self.rows += len(rows)

    def _with_breaks(self, stream: _Stream, times: Integers, values: Floats) -> tuple[Integers, Floats]:
        """A row of NaN between streams, and at each gap in a grid."""
        breaks = np.zeros(len(times), np.bool_)
        if period := self.model.period:
            breaks = np.diff(times, prepend=stream.time or 0) != period // timedelta(microseconds=1)
        if stream.time is None:
            breaks[0] = len(self.streams) > 1
        stream.time = int(times[-1])
        if not (at := np.flatnonzero(breaks)).size:
            return times, values
        return np.insert(times, at, NO_TIME), np.insert(values, at, np.nan, axis=0)

    def _normal(self, stream: _Stream, times: Integers, variables: Floats) -> Floats:
        """The tags' values, with one row of NaN for each stretch that the engine would not learn."""
        model, reasons = self.model, {}
        if model.off:
            switch = np.append(stream.switch, variables[:, model.variables.index(model.off.tag)])
            reasons["off"] = is_off(model.off, switch)[len(stream.switch) :]
            stream.switch = switch[_last_known(switch)[-model.off.hold_off - 1 :]]
        reasons["excluded"] = _within(model.exclude, times)
        if model.train and self._training:
            reasons["outside train"] = ~_within(model.train, times)
        values = variables[:, : len(model.tags)]
        kept = np.asarray(~np.isnan(values).all(axis=1))
        for reason, rows in reasons.items():
            if count := int((rows & kept).sum()):
                self._dropped[reason] += count
                values[rows], kept = np.nan, kept & ~rows
        self._is_blank &= not kept.any()
        return values if kept.all() else values[kept | np.append(True, kept[:-1])]

    def __iter__(self) -> Iterator[Floats]:
        """The blocks are of one length, so that none is too short to fit a model to."""
        firsts, counts = np.array([each for stream in self.streams.values() for each in stream.extents]).T
        ends, tags = counts.cumsum(), len(self.model.tags)
        blocks = -(-self.rows // self.block_rows)
        for start, stop in pairwise(self.rows * np.arange(blocks + 1) // blocks):
            block, row = np.empty((stop - start, tags)), start
            while row < stop:
                extent = ends.searchsorted(row, side="right")
                self._scratch.seek((firsts[extent] + counts[extent] - ends[extent] + row) * block[0].nbytes)
                part = block[row - start : ends[extent] - start]
                part[:] = np.frombuffer(self._scratch.read(part.nbytes)).reshape(part.shape)
                row += len(part)
            yield block


def pool_rows(
    settings: Settings,
    batches: Iterable[Batch],
    scratch: BinaryIO,
    dropped: Counter[str],
    pattern: str | None = None,
    *,
    training: bool,
) -> Pool:
    """The streams that match `pattern`. They must share a model."""
    chosen: dict[str, bool] = {}
    examples: dict[int, str] = {}  # a chosen stream of each model
    pool = None
    for rows in assembled(settings, batches, dropped):
        for stream in dict.fromkeys(rows.streams):
            if stream not in chosen:
                chosen[stream] = pattern is None or stream == pattern or fnmatchcase(stream, pattern)
                if chosen[stream]:
                    examples.setdefault(rows.model, stream)
        if len(examples) > 1:
            first, second = examples.values()
            raise InputError(
                f"the streams {first!r} and {second!r} have different models; choose with --stream"
            )
        kept = np.fromiter(map(chosen.__getitem__, rows.streams), np.bool_, len(rows.streams))
        if kept.any():
            pool = pool or Pool(settings.models[rows.model], scratch, dropped, training=training)
            pool.add(take(rows.streams, np.flatnonzero(kept)), rows.times[kept], rows.values[kept])
    if not chosen:
        raise InputError("the samples make no row on the grid that 'period' sets")
    if pool is None:
        hint = suggestion(pattern or "", chosen) or f"; it has {', '.join(map(repr, list(chosen)[:8]))}"
        raise InputError(f"the data has no stream {pattern!r}{hint}")
    pool.finish()
    return pool


def signals_in(pool: Pool) -> Signals:
    """Consecutive rows show which tags are angles or totals, and rows from all over how large tags get."""
    tags, stated = np.arange(len(pool.model.tags)), stated_types(pool.model)
    signals = new_signals(len(tags), logarithms=False)
    recognise(signals, next(iter(pool)), tags, stated)
    if (stride := -(-pool.rows // pool.block_rows)) > 1:
        signals.sizes[:] = np.inf
        spread = np.concatenate([block[::stride].copy() for block in pool])
        recognise(signals, spread, tags, [*signals.types.tolist()])
    signals.earlier[:] = np.nan
    return signals


@dataclass(frozen=True, slots=True)
class Modelled:
    """A pool's blocks without fault codes, with angles unwrapped and totals as increments."""

    pool: Pool
    signals: Signals

    def __iter__(self) -> Iterator[Floats]:
        # An increment needs the row before it, and a code is told by the rows on either side.
        before = nothing = np.empty((0, len(self.pool.model.tags)))
        for block, following in pairwise(chain(self.pool, [nothing])):
            rows = np.concatenate((before, block, following[:1]))
            values = converted(self.signals, rows, np.zeros(len(rows), np.int64))
            yield values[len(before) : len(before) + len(block)]
            before = block[-2:]


def is_off(off: OffCondition, values: Floats) -> Mask:
    """Of one stream's records, with the hold-off. A missing value leaves the unit as it was."""
    index = np.arange(len(values))
    below, above = -np.inf if off.below is None else off.below, np.inf if off.above is None else off.above
    stopped = (np.isfinite(values) & ((values < below) | (values > above)))[_last_known(values)]
    resting: Mask = index - np.maximum.accumulate(np.where(stopped, index, -np.inf)) <= off.hold_off
    return resting


def _within(periods: tuple[Period, ...], times: Integers) -> Mask:
    inside = np.zeros(len(times), np.bool_)
    for start, end in np.reshape(edges(periods), (-1, 2)):
        inside |= (start <= times) & (times < end)
    return inside


def assembled(settings: Settings, batches: Iterable[Batch], dropped: Counter[str]) -> Iterator[Rows]:
    assemblers = {i: Assembler(i, model) for i, model in enumerate(settings.models) if model.period}
    for batch in batches:
        if isinstance(batch, Rows):
            yield batch
        else:
            rows, unused = assemblers[batch.model].add(batch)
            dropped.update(unused)
            yield rows
    yield from (assembler.flush() for assembler in assemblers.values())


def _last_known(values: Floats) -> Integers:
    return np.maximum.accumulate(np.isfinite(values) * np.arange(len(values)))
