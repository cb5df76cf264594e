"""A simulated plant of distillation columns, for the demo, the tests and the benchmarks.

Operators move each column's feed rate, and its outputs follow with first-order lags under noise and
unmeasured disturbances. From step FIRST_FAULT on, the columns take turns to develop a fault that later ends.
Readings depend on the seed and the number of units, never on how many steps are taken at a time.

>>> plant = Plant(seed=1)
>>> plant.advance(600).values.shape  # steps, units, TAGS
(600, 4, 9)
>>> stream, message = next(plant.messages())
>>> message[:59]
b'{"stream":"column-1","time":"2026-03-01T08:10:00Z","values"'
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

Floats = NDArray[np.float64]

INPUTS = ("feed_t_h", "feed_temp_c", "steam_t_h")
OUTPUTS = ("top_temp_c", "bottom_temp_c", "pressure_drop_mbar", "distillate_t_h", "bottoms_t_h", "purity_pct")
TAGS = INPUTS + OUTPUTS

MODEL: dict[str, Any] = {
    "inputs": list(INPUTS),
    "outputs": list(OUTPUTS),
    "setpoints": ["feed_t_h"],
    "warmup": 500,
}
"""The keys of a `[[models]]` table that fits this plant."""


class Fault(NamedTuple):
    name: str
    shifts: dict[str, float]  # at full size; the outputs follow a shifted input
    ramp: int = 1  # steps to reach full size


FAULTS = (
    Fault("thermocouple bias", {"top_temp_c": 1.2}),
    Fault("tray fouling", {"pressure_drop_mbar": 11.0, "purity_pct": -0.2}, ramp=60),
    Fault("bottoms leak", {"bottoms_t_h": -1.4}, ramp=10),
    Fault("preheater trip", {"feed_temp_c": -11.0}, ramp=8),
    Fault("analyser drift", {"purity_pct": 0.55}, ramp=50),
)
FIRST_FAULT = 650  # the step at which the first unit's first fault begins
FAULT_LENGTH = 120
FAULT_CYCLE = 1600  # steps from one of a unit's faults to its next
NO_FAULT = -1

START = datetime(2026, 3, 1, 8, tzinfo=UTC)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_NOMINAL = np.array([42.0, 78.0, 9.5, 64.8, 108.5, 182.0, 18.5, 23.5, 98.4])
_SENSOR_NOISE = np.array([0.02, 0.03, 0.005, 0.08, 0.1, 0.7, 0.07, 0.08, 0.035])
_FEED_RANGE, _FEED_HOLD = 6.0, 70  # t/h between the lowest and highest set-point; steps at each
_STEAM_TO_FEED = 0.2
_WANDER = np.array([0.15, 0.9, 0.14, 1.0])  # of the inputs, and of the feed's unmeasured composition
_OUTPUT_LAGS = (5.0, 8.0, 1.5, 3.0, 4.0, 10.0)  # time constants, in steps
_GAINS = np.array(
    [  # feed, feed temperature, steam, composition
        [-0.30, 0.10, 2.4, -0.05],
        [-0.55, 0.22, 3.6, 0.04],
        [1.60, 0.45, 16.0, 0.0],
        [0.20, 0.05, 1.2, 0.04],
        [0.80, -0.05, -1.2, -0.04],
        [0.02, -0.04, -0.55, 0.02],
    ]
)
# A last row of zeros, which NO_FAULT indexes.
_SHIFTS = np.array([[fault.shifts.get(tag, 0.0) for tag in TAGS] for fault in (*FAULTS, Fault("", {}))])
_RAMPS = np.array([fault.ramp for fault in FAULTS])


@dataclass(frozen=True, slots=True)
class Readings:
    streams: list[str]
    times: NDArray[np.int64]  # (steps,), microseconds since the epoch
    values: Floats  # (steps, units, tags)
    faults: NDArray[np.int64]  # (steps, units): an index into FAULTS, or NO_FAULT
    tags: tuple[str, ...] = TAGS

    def rows(self) -> tuple[list[str], NDArray[np.int64], Floats]:
        """Each record's stream, time and values, with the units interleaved."""
        return (
            self.streams * len(self.times),
            self.times.repeat(len(self.streams)),
            self.values.reshape(-1, len(self.tags)),
        )

    def messages(self) -> Iterator[tuple[str, bytes]]:
        """Each record's stream, which is its Kafka key, and its JSON, with the units interleaved."""
        for microseconds, step in zip(self.times.tolist(), self.values.tolist(), strict=True):
            time = _EPOCH + microseconds * _MICROSECOND
            for stream, row in zip(self.streams, step, strict=True):
                record = {"stream": stream, "time": time, "values": dict(zip(self.tags, row, strict=True))}
                yield stream, msgspec.json.encode(record)


class Lag:
    """A first-order lag of unit gain along the first axis, which continues from one call to the next."""

    def __init__(self, time_constant: float) -> None:
        self._pole = float(np.exp(-1 / time_constant))
        self._state: Floats | None = None
        self.noise_gain = float(np.sqrt((1 - self._pole) / (1 + self._pole)))

    def __call__(self, signal: Floats) -> Floats:
        state = np.zeros_like(signal[:1]) if self._state is None else self._state
        lagged, self._state = lfilter([1 - self._pole], [1.0, -self._pole], signal, axis=0, zi=state)
        return np.asarray(lagged)


class Plant:
    def __init__(
        self,
        units: int = 4,
        *,
        seed: int = 0,
        start: datetime = START,
        interval: timedelta = timedelta(seconds=1),
        faults: bool = True,
    ) -> None:
        """`start` and `interval` only stamp the records: the dynamics and the faults count steps."""
        self.streams = [f"column-{unit + 1}" for unit in range(units)]
        self._start, self._interval = (start - _EPOCH) // _MICROSECOND, interval // _MICROSECOND
        self._has_faults = faults
        self._step = 0
        self._random = np.random.default_rng(seed)
        self._phases = self._random.random(units)
        self._valve, self._wander = Lag(2.0), Lag(10.0)
        self._output_lags = [Lag(time_constant) for time_constant in _OUTPUT_LAGS]

    def advance(self, steps: int) -> Readings:
        """The next `steps` records of every unit."""
        step = np.arange(self._step, self._step + steps, dtype=np.int64)[:, None]
        self._step += steps
        noise = self._random.standard_normal((steps, len(self.streams), len(TAGS) + len(_WANDER)))
        faults, shifts = self._scheduled_faults(step)

        drivers = self._wander(noise[..., len(TAGS) :]) * (_WANDER / self._wander.noise_gain)
        drivers[..., 0] += self._valve(self._feed_setpoint(step))
        drivers[..., 2] += _STEAM_TO_FEED * drivers[..., 0]
        drivers[..., : len(INPUTS)] += shifts[..., : len(INPUTS)]
        settled = drivers @ _GAINS.T
        outputs = np.stack([lag(settled[..., i]) for i, lag in enumerate(self._output_lags)], axis=-1)

        values = np.concatenate([drivers[..., : len(INPUTS)], outputs + shifts[..., len(INPUTS) :]], axis=-1)
        values += _NOMINAL + _SENSOR_NOISE * noise[..., : len(TAGS)]
        return Readings(self.streams, self._start + step[:, 0] * self._interval, values.round(3), faults)

    def messages(self) -> Iterator[tuple[str, bytes]]:
        """`Readings.messages`, without end."""
        while True:
            yield from self.advance(max(1, 1000 // len(self.streams))).messages()

    def _feed_setpoint(self, step: NDArray[np.int64]) -> Floats:
        # Multiples of the golden ratio spread evenly, so a warm-up sees the whole range.
        move = np.floor(step / _FEED_HOLD + self._phases)
        return np.asarray(_FEED_RANGE * ((move * 0.618034 + self._phases) % 1 - 0.5))

    def _scheduled_faults(self, step: NDArray[np.int64]) -> tuple[NDArray[np.int64], Floats]:
        unit = np.arange(len(self.streams))
        turn, age = np.divmod(step - FIRST_FAULT - unit * FAULT_CYCLE // len(unit), FAULT_CYCLE)
        active = (turn >= 0) & (age < FAULT_LENGTH) & self._has_faults
        faults = np.where(active, (unit + turn) % len(FAULTS), NO_FAULT)
        return faults, _SHIFTS[faults] * np.minimum(1, (age + 1) / _RAMPS[faults])[..., None]
