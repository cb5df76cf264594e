"""All of some files' rows as one sample, for a model fitted at once."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import timedelta
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from monitor.config.base import suggestion
from monitor.config.models import ModelSettings, OffCondition
from monitor.config.settings import Settings
from monitor.config.tags import Period
from monitor.detect.signals import converted, new_signals, recognise
from monitor.engine.assemble import Assembler
from monitor.engine.calculated import variables_of
from monitor.engine.records import NO_TIME, Batch, Floats, Integers, Rows
from monitor.engine.state import edges
from monitor.engine.stream import stated_types
from monitor.errors import InputError
from monitor.kernel.packed import Mask


class Pooled(NamedTuple):
    model: ModelSettings
    streams: list[str]
    values: Floats  # (rows, variables). A row of NaN stands wherever lags must not cross.
    times: Integers  # NO_TIME in those rows
    starts: Integers  # each stream's first row


def pool_rows(
    settings: Settings, batches: Iterable[Batch], dropped: Counter[str], pattern: str | None = None
) -> Pooled:
    """The streams that match `pattern`, one after another. They must share a model."""
    ranks: dict[str, int] = {}  # of the chosen streams, in order of appearance; -1 for the others
    examples: dict[int, str] = {}  # a chosen stream of each model
    parts: list[tuple[Integers, Integers, Floats]] = []
    for rows in assembled(settings, batches, dropped):
        for stream in dict.fromkeys(rows.streams):
            if stream not in ranks:
                chosen = pattern is None or stream == pattern or fnmatchcase(stream, pattern)
                ranks[stream] = len(ranks) if chosen else -1
                if chosen:
                    examples.setdefault(rows.model, stream)
        if len(examples) > 1:
            first, second = examples.values()
            raise InputError(
                f"the streams {first!r} and {second!r} have different models; choose with --stream"
            )
        rank = np.fromiter(map(ranks.__getitem__, rows.streams), np.int64, len(rows.streams))
        if (kept := rank >= 0).any():
            values = variables_of(settings.models[rows.model], rows.values[kept])
            parts.append((rank[kept], rows.times[kept], values))
    if not ranks:
        raise InputError("the samples make no row on the grid that 'period' sets")
    if not parts:
        hint = suggestion(pattern or "", ranks) or f"; it has {', '.join(map(repr, list(ranks)[:8]))}"
        raise InputError(f"the data has no stream {pattern!r}{hint}")
    model = settings.models[next(iter(examples))]
    return Pooled(model, [name for name, rank in ranks.items() if rank >= 0], *_stacked(parts, model.period))


def normal_rows(pooled: Pooled, dropped: Counter[str], *, training: bool) -> Floats:
    """The tags' values, with NaN in the rows that the engine would not learn. Overwrites `pooled`."""
    model, reasons = pooled.model, {}
    if model.off:
        column = pooled.values[:, model.variables.index(model.off.tag)]
        parts = np.split(column, pooled.starts[1:])
        reasons["off"] = np.concatenate([is_off(model.off, part) for part in parts])
    reasons["excluded"] = _within(model.exclude, pooled.times)
    if model.train and training:
        reasons["outside train"] = ~_within(model.train, pooled.times)
    values = pooled.values[:, : len(model.tags)]
    kept = ~np.isnan(values).all(axis=1)
    for reason, rows in reasons.items():
        dropped += Counter({reason: int((rows & kept).sum())})
        values[rows], kept = np.nan, kept & ~rows
    if not kept.any() and (met := [reason for reason in reasons if dropped[reason]]):
        raise InputError(f"no row is left to fit: all are {' or '.join(met)}")
    return values


def as_modelled(model: ModelSettings, *samples: Floats) -> list[Floats]:
    """Without fault codes, with angles unwrapped and totals as increments. The first sample shows which."""
    tags = len(model.tags)
    signals = new_signals(tags, logarithms=False)
    recognise(signals, samples[0], np.arange(tags), stated_types(model))
    return [converted(signals, each, (np.arange(len(each)) == 0).astype(np.int64)) for each in samples]


def is_off(off: OffCondition, values: Floats) -> Mask:
    """Of one stream's records, with the hold-off. A missing value leaves the unit as it was."""
    index = np.arange(len(values))
    below, above = -np.inf if off.below is None else off.below, np.inf if off.above is None else off.above
    known = np.isfinite(values)
    stopped = (known & ((values < below) | (values > above)))[np.maximum.accumulate(known * index)]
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


def _stacked(
    parts: list[tuple[Integers, Integers, Floats]], period: timedelta | None
) -> tuple[Floats, Integers, Integers]:
    """Each stream's rows in turn. Empties `parts` as it goes, so that the values are held only once."""
    ranks = np.concatenate([rank for rank, _, _ in parts])
    order = np.argsort(ranks, kind="stable")
    times = np.concatenate([times for _, times, _ in parts])
    breaks = np.diff(ranks[order]) != 0
    firsts = order[np.append(True, breaks)]
    if period:
        breaks |= np.diff(times[order]) != period // timedelta(microseconds=1)
    places = np.empty_like(order)
    places[order] = np.arange(len(order)) + np.append(0, breaks.cumsum())
    stacked = np.empty((len(order) + breaks.sum(), parts[0][2].shape[1]))
    stacked[places[order[1:][breaks]] - 1] = np.nan
    stamps, starts = np.full(len(stacked), NO_TIME), places[firsts]
    stamps[places] = times
    while parts:
        _, _, values = parts.pop()
        places, own = np.split(places, [len(places) - len(values)])
        stacked[own] = values
    return stacked, stamps, starts
