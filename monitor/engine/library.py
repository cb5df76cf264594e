"""The engine for one unit, as a Python class."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from operator import itemgetter
from struct import Struct
from struct import error as PackingError
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import ValidationError

from monitor.config.base import suggestion
from monitor.config.models import ModelSettings
from monitor.config.settings import Settings, explain
from monitor.engine.alerts import Alert, to_microseconds
from monitor.engine.calculated import variables_of
from monitor.engine.fleet import Fleet
from monitor.engine.loading import COMPILING, load_step
from monitor.engine.records import LEADING_PAIRS, NO_TIME, STATE_NAMES, VARIATES, Floats, Integers
from monitor.engine.status import StreamStatus
from monitor.engine.step import ALARM, FIRST_EXPECTED, FIRST_VARIATE, SCORE, STATE, SUSPECT
from monitor.engine.summary import description_of, status_of
from monitor.errors import InputError
from monitor.model.description import Description

_NAME = "default"
_LAST_SECOND = 253_402_300_799  # of the year 9999


@cache
def _load_once() -> None:
    load_step(lambda: logging.getLogger("monitor").warning(COMPILING))


class Score(NamedTuple):
    state: str
    score: float  # NaN unless scored; above 1 is an outlier
    outlier: bool
    alarm: bool
    suspect: str | None
    alerts: list[Alert]  # that fired or resolved on this record


@dataclass(frozen=True, slots=True)
class ManyScores:
    state: NDArray[np.str_]
    score: Floats
    outlier: NDArray[np.bool_]
    alarm: NDArray[np.bool_]
    suspect: NDArray[np.object_]
    alerts: list[Alert]
    variates: Floats  # z-scores: (records, leading pair, [output, input, residual])
    expected: Floats  # (records, tags) if asked for


class Monitor:
    """Scores and learns one stream of records. The keywords are the keys of `[[models]]`.

    >>> noise = np.random.default_rng(0).normal(size=(600, 2))
    >>> unit = Monitor(inputs=["feed"], outputs=["level"], warmup=500)
    >>> scores = unit.update_many(noise @ [[1.0, 2.0], [0.0, 0.1]])
    >>> score = unit.update({"feed": 1.0, "level": 5.0})
    >>> score.state, score.outlier, score.suspect
    ('scored', True, 'level')
    """

    def __init__(self, **settings: Any) -> None:
        try:
            self.settings = ModelSettings(**settings)
        except ValidationError as error:
            raise InputError(explain(error)) from None
        if self.settings.period:
            raise InputError("'period' builds rows from messages; Monitor takes whole rows")
        _load_once()
        self._fleet = Fleet(Settings(models=(self.settings.model_copy(update={"streams": "*"}),)))
        (self._group,) = self._fleet.groups
        self._slot = np.array([self._group.slots[_NAME]])
        columns = self.settings.columns
        self._pick = itemgetter(*columns) if len(columns) > 1 else lambda record: (record[columns[0]],)
        self._pack = Struct(f"{len(columns)}d").pack_into
        self._time, self._values = np.empty(1, np.int64), np.empty((1, len(columns)))
        self._buffer = self._values.data
        self._marks, self._numbers = np.empty((1, 3), np.int64), np.empty((1, FIRST_EXPECTED))
        self._suspects = (*self.settings.tags, None)

    def update(self, record: Mapping[str, Any], time: datetime | float | None = None) -> Score:
        """Score one record, then learn it. A tag that is absent, None or not a number is missing."""
        try:
            self._pack(self._buffer, 0, *self._pick(record))
        except KeyError, PackingError, OverflowError:
            self._values[0] = self._with_gaps(record)
        if isinstance(time, datetime):
            self._time[0] = to_microseconds(time if time.tzinfo else time.replace(tzinfo=UTC))
        else:
            self._time[0] = NO_TIME if time is None else _microseconds([time])[0]
        field = self.settings.mode_field
        modes = None if field is None else [None if record.get(field) is None else str(record[field])]
        values = variables_of(self.settings, self._values)
        found = self._group.step(self._slot, modes, self._time, values, self._marks, self._numbers, False)
        state, suspect, alarm = self._marks.tolist()[0]
        score = self._numbers.item(SCORE)
        return Score(
            STATE_NAMES[state],
            score,
            score > 1,
            alarm != 0,
            self._suspects[suspect],
            found.alerts if found else [],
        )

    def update_many(
        self, rows: ArrayLike, times: ArrayLike | None = None, *, expected: bool = False
    ) -> ManyScores:
        """The same for rows of `settings.columns` (inputs, then outputs), with NaN for a missing value."""
        columns = self.settings.columns
        values = np.require(rows, np.float64, ["C", "W", "A", "E"])
        if values.ndim != 2 or values.shape[1] != len(columns):
            raise InputError(
                f"rows need {len(columns)} columns ({', '.join(columns)}), but have shape {values.shape}"
            )
        count, values = len(values), variables_of(self.settings, values)
        stamps = np.full(count, NO_TIME) if times is None else _microseconds(times)
        if stamps.shape != (count,):
            raise InputError(f"{count} rows need as many times, not {stamps.size}")
        marks = np.empty((count, 3), np.int64)
        numbers = np.empty((count, FIRST_EXPECTED + expected * len(self.settings.tags)))
        found = self._group.step(self._slot.repeat(count), None, stamps, values, marks, numbers, False)
        return ManyScores(
            state=np.array(STATE_NAMES)[marks[:, STATE]],
            score=numbers[:, SCORE],
            outlier=numbers[:, SCORE] > 1,
            alarm=marks[:, ALARM] != 0,
            suspect=np.array(self._suspects, object)[marks[:, SUSPECT]],
            alerts=found.alerts if found else [],
            variates=numbers[:, FIRST_VARIATE:FIRST_EXPECTED].reshape(count, LEADING_PAIRS, len(VARIATES)),
            expected=numbers[:, FIRST_EXPECTED:],
        )

    def accept(self, tag: str | None = None) -> list[Alert]:
        """Take the present behaviour as normal, of all tags or of one. Returns the alerts that this ends."""
        return self._group.command(_NAME, "accept", tag)

    def rollback(self) -> list[Alert]:
        """Return to the baseline before the last `accept`."""
        return self._group.command(_NAME, "rollback", None)

    def hold(self) -> None:
        """Stop learning. Scoring and alerts go on."""
        self._group.command(_NAME, "hold", None)

    def resume(self) -> None:
        self._group.command(_NAME, "resume", None)

    def status(self) -> StreamStatus:
        return status_of(0, self._group.streams[self._slot[0]])

    def save(self) -> bytes:
        """All that has been learned, and the open alerts."""
        return self._fleet.snapshot(_NAME)

    def load(self, saved: bytes) -> None:
        """Go on from what `save` gave, under this monitor's own settings."""
        if (fate := self._fleet.fate(_NAME, saved)).outcome == "restarted":
            raise InputError(f"the saved monitor does not fit these settings: {fate.reason}")
        self._fleet.restore(_NAME, saved)
        self._slot[0] = self._group.slots[_NAME]

    def describe(self) -> Description | None:
        """The current model, as `monitor fit` reports one; None during the warm-up."""
        return description_of(self._group.streams[self._slot[0]])

    def _with_gaps(self, record: Mapping[str, Any]) -> list[float]:
        columns = self.settings.columns
        if record and record.keys().isdisjoint(columns):
            nearest = suggestion(columns[0], map(str, record))
            raise InputError(f"the record has none of the tags, such as {columns[0]!r}{nearest}")
        return [_number(record.get(tag)) for tag in columns]


def _microseconds(times: ArrayLike) -> Integers:
    """From datetimes of any kind, ISO text, or seconds since the epoch."""
    given = np.asarray(times)
    if given.dtype.kind in "iuf":
        if (np.abs(given) > _LAST_SECOND).any():
            raise InputError("a time that is a number must be in seconds since 1970; this one is too large")
        return np.where(np.isnan(given), NO_TIME, np.rint(np.nan_to_num(given) * 1e6).astype(np.int64))
    if given.dtype == object:
        naive = [
            t.astimezone(UTC).replace(tzinfo=None) if getattr(t, "tzinfo", None) else t for t in given.ravel()
        ]
        given = np.array(naive, object).reshape(given.shape)
    try:
        return given.astype("datetime64[us]").astype(np.int64)
    except (TypeError, ValueError) as error:
        raise InputError(f"times must be datetimes, or seconds since 1970: {error}") from None


def _number(value: Any) -> float:
    try:
        return float(value)
    except TypeError, ValueError, OverflowError:
        return math.nan
