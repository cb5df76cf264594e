"""What the demo shows: the simulated columns out of doors, stopping each week and wearing slowly.

A step is ten minutes. After six weeks of sound running the columns take turns: the trays of one foul,
its top thermocouple fails meanwhile, and both are put right in a stop.

>>> Story().advance(3 * DAY).values.shape  # steps, units, tags
(432, 4, 10)
"""

from datetime import timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor import plant
from monitor.plant import Floats, Lag, Plant, Readings

UNITS, DAY = 4, 144
WEEK = 7 * DAY
TAGS = ("air_temp_c", *plant.TAGS)
WORN, BIASED = "pressure_drop_mbar", "top_temp_c"

MODEL: dict[str, Any] = {
    "inputs": ["air_temp_c", *plant.INPUTS],
    "outputs": list(plant.OUTPUTS),
    "setpoints": ["feed_t_h"],
    "warmup": "20d",
    "off": {"tag": "feed_t_h", "below": 30},
    "tags": {
        "*_c": {"unit": "°C"},
        "*_t_h": {"unit": "t/h"},
        "*_pct": {"unit": "%"},
        WORN: {"unit": "mbar"},
    },
}

FIRST_TURN, TURN = 6 * WEEK, 8 * WEEK  # when the first unit begins to foul, and each later one after it
BIAS_AFTER, REPAIR_AFTER = 22 * DAY, 10 * WEEK  # from then
FOULING, BIAS = 0.25 / DAY, 1.5  # mbar a step, and °C

STEPS_A_SECOND = 100  # at which the first turn's two faults show within a minute

_STOP = 8 * DAY // 24
_MEAN_AIR, _DAILY_SWING, _FRONTS = 12.0, 5.0, 3.0  # °C
_AIR_GAINS = {
    "feed_temp_c": 0.15,
    "top_temp_c": 0.14,
    WORN: 0.6,
    "distillate_t_h": -0.03,
    "bottoms_t_h": 0.03,
}
_TEMPERATURES = np.array([tag.endswith("_c") for tag in plant.TAGS])


class Story(Plant):
    def __init__(self, seed: int = 0) -> None:
        super().__init__(UNITS, seed=seed, interval=timedelta(days=1) / DAY, faults=False)
        self._weather = np.random.default_rng([seed, 1])
        self._fronts, self._walls, self._cooling = Lag(2 * DAY), Lag(4.0), Lag(2.0)

    def advance(self, steps: int) -> Readings:
        step = np.arange(self._step, self._step + steps, dtype=np.int64)[:, None]
        sound = super().advance(steps)
        fronts = self._fronts(self._weather.standard_normal((steps, 1))) * _FRONTS / self._fronts.noise_gain
        air = (fronts + _DAILY_SWING * np.sin(2 * np.pi * step / DAY))[..., None]
        values = sound.values + self._walls(air) * [_AIR_GAINS.get(tag, 0.0) for tag in plant.TAGS]
        age = wear(step)
        values[..., plant.TAGS.index(WORN)] += FOULING * age
        values[..., plant.TAGS.index(BIASED)] += BIAS * (age >= BIAS_AFTER)

        air = np.broadcast_to(air + _MEAN_AIR, (steps, UNITS, 1))
        stopped = is_stopped(step)[..., None]
        values += np.where(
            _TEMPERATURES, self._cooling(stopped.astype(float)) * (air - values), stopped * -values
        )
        values = np.concatenate([air, values], axis=-1).round(3)
        return Readings(sound.streams, sound.times, values, sound.faults, TAGS)


def is_stopped(step: NDArray[np.int64]) -> NDArray[np.bool_]:
    """By step and unit, as is `wear`."""
    return np.asarray(_own_time(step) % WEEK >= WEEK - _STOP)


def wear(step: NDArray[np.int64]) -> Floats:
    """The steps for which a unit has been fouling."""
    rounds, age = np.divmod(_own_time(step) - FIRST_TURN - np.arange(UNITS) * TURN, UNITS * TURN)
    return np.where((rounds >= 0) & (age < REPAIR_AFTER), age, 0.0)


def _own_time(step: NDArray[np.int64]) -> NDArray[np.int64]:
    return step - np.arange(UNITS) * DAY  # so that they stop on different days
