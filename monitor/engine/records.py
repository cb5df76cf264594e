"""What goes into the engine and what comes out, in columns so that no Python runs per tag.

Times are microseconds since the epoch, UTC. A missing value is NaN. A batch belongs to one of the
configured models, may mix that model's streams, and keeps each stream's order.
"""

from collections import Counter
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from monitor.engine.alerts import Alert
from monitor.model import description

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

NO_TIME = np.iinfo(np.int64).min
"""The time of a record that has none. The engine stamps it one second after the stream's last."""

LEADING_PAIRS = description.LEADING_PAIRS
VARIATES = ("output", "input", "residual")


@dataclass(frozen=True, slots=True)
class Rows:
    """Whole records, for a model without a `period`."""

    model: int  # index into Settings.models
    streams: list[str]
    times: Integers
    values: Floats  # (records, ModelSettings.columns), C order
    origins: Integers  # the Kafka offset, line or row number that each record came from
    modes: list[str | None] | None = None  # under `mode_field`; None keeps the stream's present mode


@dataclass(frozen=True, slots=True)
class Samples:
    """Single readings, for a model with a `period`."""

    model: int
    streams: list[str]
    times: Integers
    columns: Integers  # index into ModelSettings.columns
    values: Floats  # NaN reports bad quality, which ends the hold of the previous value
    origins: Integers
    modes: list[str | None] | None = None


Batch = Rows | Samples


class State(IntEnum):
    WARMING = 0
    SCORED = 1
    OFF = 2
    SKIPPED = 3


STATE_NAMES = tuple(state.name.lower() for state in State)


@dataclass(frozen=True, slots=True)
class Scores:
    """One row for each of `rows`, whose times are all filled in. Unscored rows hold NaN."""

    rows: Rows
    state: Integers  # State
    score: Floats
    limit: Floats  # a score above it is an outlier
    outlier: NDArray[np.bool_]
    alarm: NDArray[np.bool_]
    suspect: Integers  # index into ModelSettings.tags, or -1
    variates: Floats  # z-scores: (records, LEADING_PAIRS, VARIATES); NaN where the model has fewer pairs
    expected: Floats  # (records, ModelSettings.tags), in engineering units


@dataclass(frozen=True, slots=True)
class Outcome:
    scores: Scores
    alerts: list[Alert] = field(default_factory=list)  # in order within each stream
    dropped: Counter[str] = field(default_factory=Counter)  # records, samples or values not used, by reason
    notices: list[str] = field(default_factory=list)  # for the log
    refits: int = 0
    refit_seconds: float = 0.0
