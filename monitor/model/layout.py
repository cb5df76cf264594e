"""Where each tag and lag stands in the joint vector [z, y].

Inputs come first, oldest lag first, then past outputs, past errors and the present outputs. A Cholesky
factor in this order gives the inputs' leverage in its first columns and the residual in its last.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import accumulate

import numpy as np

from monitor.kernel.packed import Counts, Matrix


@dataclass(frozen=True)
class Layout:
    inputs: int
    outputs: int
    ar: int
    x: int
    ma: int

    @cached_property
    def tags(self) -> int:
        return self.inputs + self.outputs

    @cached_property
    def depth(self) -> int:
        return max(self.ar, self.x, self.ma)

    @cached_property
    def input_columns(self) -> int:
        return self.inputs * (self.x + 1)

    @cached_property
    def regressors(self) -> int:
        return self.input_columns + self.outputs * (self.ar + self.ma)

    @cached_property
    def size(self) -> int:
        return self.regressors + self.outputs

    @cached_property
    def error_columns(self) -> slice:
        return slice(self.regressors - self.outputs * self.ma, self.regressors)

    @cached_property
    def lags(self) -> Counts:
        return np.array([lag for lag, sources in self._groups for _ in sources])

    @cached_property
    def sources(self) -> Counts:
        """Each column's place in a record that is extended by its errors: [inputs, outputs, errors]."""
        return np.array([source for _, sources in self._groups for source in sources])

    @cached_property
    def present(self) -> Counts:
        """Each tag's column at lag 0."""
        return np.flatnonzero(self.lags == 0)

    @cached_property
    def membership(self) -> Matrix:
        """(tags, columns): 1 where a column holds the tag, at any lag. A lasting bias moves these."""
        return np.equal.outer(np.arange(self.tags), self.sources).astype(float)

    @cached_property
    def _groups(self) -> list[tuple[int, range]]:
        outputs = range(self.inputs, self.tags)
        return [
            *((lag, range(self.inputs)) for lag in range(self.x, -1, -1)),
            *((lag, outputs) for lag in range(self.ar, 0, -1)),
            *((lag, range(self.tags, self.tags + self.outputs)) for lag in range(self.ma, 0, -1)),
            (0, outputs),
        ]

    def names(self, tags: tuple[str, ...]) -> list[str]:
        """
        >>> Layout(1, 1, ar=1, x=1, ma=1).names(("feed", "purity"))
        ['feed[-1]', 'feed', 'purity[-1]', 'purity.error[-1]', 'purity']
        """
        sources = [*tags, *(f"{output}.error" for output in tags[self.inputs :])]
        return [
            sources[source] + (f"[-{lag}]" if lag else "")
            for lag, source in zip(self.lags, self.sources, strict=True)
        ]

    def windows(self, extended: Matrix, ages: Counts) -> Matrix:
        """Each record's joint vector. `ages` counts the unbroken records before it; older lags are NaN."""
        windows, groups = np.empty((len(extended), self.size)), self._groups
        for (lag, sources), first in zip(
            groups, accumulate((len(s) for _, s in groups), initial=0), strict=False
        ):
            earlier = extended[: max(len(extended) - lag, 0), sources.start : sources.stop]
            windows[lag:, first : first + len(sources)] = earlier
        young = np.flatnonzero(ages < self.depth)
        windows[young] = np.where(self.lags > ages[young, None], np.nan, windows[young])
        return windows


layout_of = cache(Layout)
