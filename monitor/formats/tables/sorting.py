"""Samples into time order through a scratch file, since historians export one tag after another."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from monitor.engine.records import Samples

_PAGE = 1024  # samples; the merge holds one page for each stretch of the input that overlaps in time
_PAGES_A_BATCH = 64
_FIELDS = ("time", "arrival", "origin", "model", "stream", "column", "mode")
_SAMPLE = np.dtype([*((name, np.int64) for name in _FIELDS), ("value", np.float64)])


class SampleSorter:
    """Samples with the same time keep their order."""

    def __init__(self, scratch: BinaryIO) -> None:
        self._scratch = scratch
        self._pages: list[tuple[int, int, int]] = []  # first time, position, length
        self._codes: dict[str | None, int] = {None: 0}
        self._count = 0

    def add(self, samples: Samples) -> None:
        packed = np.zeros(len(samples.times), _SAMPLE)
        packed["time"], packed["column"], packed["value"] = samples.times, samples.columns, samples.values
        packed["arrival"] = self._count + np.arange(len(packed))
        packed["origin"], packed["model"] = samples.origins, samples.model
        for field, names in (("stream", samples.streams), ("mode", samples.modes)):
            if names:
                for name in set(names):
                    self._codes.setdefault(name, len(self._codes))
                packed[field] = list(map(self._codes.__getitem__, names))
        packed = packed[np.argsort(samples.times, kind="stable")]
        for start in range(0, len(packed), _PAGE):
            self._pages.append(
                (int(packed["time"][start]), self._count + start, min(_PAGE, len(packed) - start))
            )
        self._scratch.seek(self._count * _SAMPLE.itemsize)
        self._scratch.write(packed.tobytes())
        self._count += len(packed)

    def drain(self) -> Iterator[Samples]:
        pages, names = sorted(self._pages), np.array(list(self._codes), dtype=object)
        self._pages, self._count = [], 0
        pool = np.zeros(0, _SAMPLE)
        for start in range(0, len(pages), _PAGES_A_BATCH):
            stop = start + _PAGES_A_BATCH
            pool = np.concatenate([pool, *(self._read(at, length) for _, at, length in pages[start:stop])])
            due = pool["time"] < pages[stop][0] if stop < len(pages) else np.ones(len(pool), np.bool_)
            ready, pool = pool[due], pool[~due]
            ready = ready[np.lexsort((ready["arrival"], ready["time"]))]
            for model in np.unique(ready["model"]).tolist():
                own = ready[ready["model"] == model]
                modes = names[own["mode"]].tolist() if own["mode"].any() else None
                time, column, value, origin = (own[f].copy() for f in ("time", "column", "value", "origin"))
                yield Samples(model, names[own["stream"]].tolist(), time, column, value, origin, modes)

    def _read(self, position: int, length: int) -> np.ndarray[tuple[int], np.dtype[np.void]]:
        self._scratch.seek(position * _SAMPLE.itemsize)
        return np.frombuffer(self._scratch.read(length * _SAMPLE.itemsize), _SAMPLE)
