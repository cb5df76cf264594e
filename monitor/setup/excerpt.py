"""The first rows of a few streams, in memory: what guesses are made from, and the config is tried on."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from monitor.config.settings import Settings
from monitor.engine.records import Batch, Floats, Integers, Rows
from monitor.formats.pooling import assembled
from monitor.formats.tables import read_batches
from monitor.formats.tables.journal import quiet

_MOST_ROWS, _MOST_CELLS, _MOST_STREAMS = 200_000, 2_000_000, 8
_LEAST_ROWS = 1000  # for each model, however many share the above
_MOST_READ = 3_000_000  # rows or samples, of any stream


class Log(NamedTuple):
    """Of one stream."""

    times: Integers
    values: dict[str, Floats]  # by tag


def read_excerpt(path: Path, settings: Settings, records: list[int]) -> list[list[Log]]:
    """For each model, longest first. `records` is how many its streams usually have."""
    models = settings.models
    room = [max(min(_MOST_ROWS, _MOST_CELLS // len(m.columns)) // len(models), _LEAST_ROWS) for m in models]
    streams = [
        min(max(rows // max(usual, 1), 1), _MOST_STREAMS) for rows, usual in zip(room, records, strict=True)
    ]
    parts: list[defaultdict[str, list[tuple[Integers, Floats]]]] = [defaultdict(list) for _ in models]
    journal = quiet()
    with closing(read_batches(settings, [path], journal)) as batches:
        for rows in assembled(settings, _first(batches), journal.dropped):
            room[rows.model] -= _take(rows, parts[rows.model], streams[rows.model], room[rows.model])
            if not any(room):
                break
    return [
        sorted((_joined(own, model.columns) for own in found.values()), key=lambda log: -len(log.times))
        for model, found in zip(models, parts, strict=True)
    ]


def _first(batches: Iterable[Batch]) -> Iterator[Batch]:
    count = 0
    for batch in batches:
        yield batch
        if (count := count + len(batch.times)) > _MOST_READ:
            return


def _take(rows: Rows, parts: defaultdict[str, list[tuple[Integers, Floats]]], streams: int, room: int) -> int:
    chosen, names = [*dict.fromkeys([*parts, *rows.streams])][:streams], np.array(rows.streams, object)
    taken = np.flatnonzero(np.isin(names, chosen))[:room]
    for stream in chosen:
        if (own := taken[names[taken] == stream]).size:
            parts[stream].append((rows.times[own], rows.values[own]))
    return len(taken)


def _joined(parts: list[tuple[Integers, Floats]], columns: tuple[str, ...]) -> Log:
    times, values = (np.concatenate(each) for each in zip(*parts, strict=True))
    values[~(np.abs(values) < 1e30)] = np.nan  # fault codes, whose squares would overflow
    values[np.abs(values) < 1e-60] = 0.0
    return Log(times, dict(zip(columns, np.ascontiguousarray(values.T), strict=True)))


def pooled(logs: list[Log], tag: str) -> Floats:
    return np.concatenate([log.values[tag] for log in logs])


def present(values: Floats) -> Floats:
    return values[~np.isnan(values)]


def runs(values: np.ndarray) -> tuple[Integers, Integers]:
    """Where each run of equal values starts, and how long it is."""
    starts = np.flatnonzero(np.append(True, values[1:] != values[:-1])[: len(values)])
    return starts, np.diff(starts, append=len(values))
