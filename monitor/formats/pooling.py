"""All of some files' rows as one sample, for a model fitted at once."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import timedelta
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from monitor.config.base import suggestion
from monitor.config.models import ModelSettings
from monitor.config.settings import Settings
from monitor.engine.assemble import Assembler
from monitor.engine.records import Batch, Floats, Integers, Rows
from monitor.errors import InputError


class Pooled(NamedTuple):
    model: ModelSettings
    streams: list[str]
    values: Floats  # (rows, tags). A row of NaN stands wherever lags must not cross.


def pool_rows(
    settings: Settings, batches: Iterable[Batch], dropped: Counter[str], pattern: str | None = None
) -> Pooled:
    """The streams that match `pattern`, one after another. They must share a model."""
    ranks: dict[str, int] = {}  # of the chosen streams, in order of appearance; -1 for the others
    examples: dict[int, str] = {}  # a chosen stream of each model
    parts: list[tuple[Integers, Integers, Floats]] = []
    for rows in _assembled(settings, batches, dropped):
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
            tags = len(settings.models[rows.model].tags)
            parts.append((rank[kept], rows.times[kept], rows.values[kept, :tags]))
    if not ranks:
        raise InputError("the samples make no row on the grid that 'period' sets")
    if not parts:
        hint = suggestion(pattern or "", ranks) or f"; it has {', '.join(map(repr, list(ranks)[:8]))}"
        raise InputError(f"the data has no stream {pattern!r}{hint}")
    model = settings.models[next(iter(examples))]
    return Pooled(model, [name for name, rank in ranks.items() if rank >= 0], _stacked(parts, model.period))


def _assembled(settings: Settings, batches: Iterable[Batch], dropped: Counter[str]) -> Iterator[Rows]:
    assemblers = {i: Assembler(i, model) for i, model in enumerate(settings.models) if model.period}
    for batch in batches:
        if isinstance(batch, Rows):
            yield batch
        else:
            rows, unused = assemblers[batch.model].add(batch)
            dropped.update(unused)
            yield rows
    yield from (assembler.flush() for assembler in assemblers.values())


def _stacked(parts: list[tuple[Integers, Integers, Floats]], period: timedelta | None) -> Floats:
    """Each stream's rows in turn. Empties `parts` as it goes, so that the values are held only once."""
    ranks = np.concatenate([rank for rank, _, _ in parts])
    order = np.argsort(ranks, kind="stable")
    breaks = np.diff(ranks[order]) != 0
    if period:
        times = np.concatenate([times for _, times, _ in parts])
        breaks |= np.diff(times[order]) != period // timedelta(microseconds=1)
    places = np.empty_like(order)
    places[order] = np.arange(len(order)) + np.append(0, breaks.cumsum())
    stacked = np.empty((len(order) + breaks.sum(), parts[0][2].shape[1]))
    stacked[places[order[1:][breaks]] - 1] = np.nan
    while parts:
        _, _, values = parts.pop()
        places, own = np.split(places, [len(places) - len(values)])
        stacked[own] = values
    return stacked
