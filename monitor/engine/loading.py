"""Get the compiled code ready before the first record, and say so if that takes a compilation."""

from collections.abc import Callable

import numpy as np
from numba.core import event

from monitor.config.models import ModelSettings
from monitor.detect.faults import end_by_hand
from monitor.engine.group import Group
from monitor.engine.records import NO_TIME, Rows

COMPILING = "compiling the engine, which takes a while; if every start does, set NUMBA_CACHE_DIR"


class _Announcer(event.Listener):  # type: ignore[misc]
    def __init__(self, announce: Callable[[], None]) -> None:
        self._pending = [announce]

    def on_start(self, _event: object) -> None:
        if self._pending:
            self._pending.pop()()

    def on_end(self, _event: object) -> None:
        pass


def load_step(announce: Callable[[], None]) -> None:
    """Calls `announce` first if the step is not in the cache."""
    count = 30
    values = np.random.default_rng(0).normal(size=(count, 2))
    values[5, 0] = np.nan  # so that the warm-up needs all of its compiled parts
    group = Group(ModelSettings(inputs=("x",), outputs=("y",), kind="linear", warmup=20))
    with event.install_listener("numba:compile", _Announcer(announce)):
        group.process(Rows(0, [""] * count, np.full(count, NO_TIME), values, np.arange(count)))
        end_by_hand(group.streams[0].faults.address, 0, 0)
