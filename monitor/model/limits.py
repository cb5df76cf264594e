"""Limits that hold their rate, from histograms of each check on records not yet learned.

The running and level checks come in clumps, so their rates are hard to measure: each takes the higher of
a textbook limit and a measured one, for a small part of the budget. The instant check spends the rest.
"""

import math
from functools import cache

import numpy as np
from scipy.special import ndtri

from monitor.kernel.compiler import compiled, entry_point
from monitor.kernel.packed import Vector
from monitor.model.state import (
    HISTOGRAM_BINS,
    INSTANT,
    LEVEL,
    RUNNING,
    Model,
    model_at,
)

LOWEST, BIN_WIDTH = math.log(0.5), 0.05  # bins are even in the logarithm
TAIL_RECORDS, CLUMPED_TAIL_RECORDS = 12.0, 24.0  # with fewer beyond a limit, the tail is extrapolated
RUNNING_BUDGET, LEVEL_BUDGET, LEAST_INSTANT_BUDGET = 0.4, 0.1, 0.3
UNPROVEN_RECORDS = 1500.0
YOUTH = 0.6  # how much more an objection takes from a model with as many columns as records
LEAST_LEVEL_LIMIT = 4.5
OBJECTION_RATE = 5e-4  # of normal records that are beyond the limit at which a check objects


@compiled
def count(histogram: Vector, value: float, weight: float) -> None:
    position = (math.log(max(value, 1e-9)) - LOWEST) / BIN_WIDTH
    histogram[int(min(max(position, 0.0), HISTOGRAM_BINS - 1.0))] += weight


@compiled
def _total(histogram: Vector) -> float:
    total = 1e-9
    for records in histogram:
        total += records
    return total


@compiled
def _limit_for(histogram: Vector, rate: float, enough: float) -> float:
    """The value that a share `rate` exceeds. Past the last `enough` records, by Hill's power-law tail."""
    total = _total(histogram)
    wanted = min(max(rate * total, enough), 0.3 * total)
    index, above = HISTOGRAM_BINS - 1, 0.0
    while index > 0 and above + histogram[index] < wanted:
        above += histogram[index]
        index -= 1
    position = index + 1 - min((wanted - above) / max(histogram[index], 1e-9), 1.0)
    excess = (wanted - above) * (index + 1 - position) / 2
    for higher in range(index + 1, HISTOGRAM_BINS):
        excess += histogram[higher] * min(higher + 0.5 - position, 1 / BIN_WIDTH)
    reach = max(math.log(wanted / (rate * total)), 0.0)
    # Too low a guess at the tail costs more outliers than too high a one saves, so aim a little beyond.
    position += excess / wanted * (reach + reach * reach / wanted)
    return math.exp(LOWEST + position * BIN_WIDTH)


@compiled
def _rate_above(histogram: Vector, limit: float) -> float:
    position, above = (math.log(limit) - LOWEST) / BIN_WIDTH, 0.0
    for index in range(HISTOGRAM_BINS):
        above += histogram[index] * min(max(index + 1 - position, 0.0), 1.0)
    return above / _total(histogram)


@entry_point
def _set_limits(address: int, rate: float, textbook: Vector) -> None:
    model = model_at(address)
    left, youth = rate, 1 + YOUTH * min(len(model.mean) / model.fitted_weight, 0.5)
    for which, budget in ((RUNNING, RUNNING_BUDGET), (LEVEL, LEVEL_BUDGET)):
        histogram = model.histograms[which]
        model.limits[which] = max(
            textbook[which - 1], _limit_for(histogram, budget * rate, CLUMPED_TAIL_RECORDS)
        )
        model.alert_limits[which] = max(
            textbook[which + 1] * youth, _limit_for(histogram, OBJECTION_RATE, CLUMPED_TAIL_RECORDS)
        )
        # The warm-up understates these rates, since it also set the scales.
        unproven = budget * rate * UNPROVEN_RECORDS / (UNPROVEN_RECORDS + _total(histogram))
        left -= max(_rate_above(histogram, model.limits[which]), unproven)
    left = max(left, LEAST_INSTANT_BUDGET * rate)
    model.limits[INSTANT] = _limit_for(model.histograms[INSTANT], left, TAIL_RECORDS)


@cache
def _textbook(inputs: int, directions: int, rate: float) -> Vector:
    """Running and level limits for outliers, then for objections, by Bonferroni's bound on normal noise."""
    tests = np.array([3 * directions, 4 * max(inputs, 1)] * 2)
    limits = -ndtri(
        np.array([RUNNING_BUDGET * rate, LEVEL_BUDGET * rate, OBJECTION_RATE, OBJECTION_RATE]) / tests
    )
    floored: Vector = np.maximum(limits, [0, LEAST_LEVEL_LIMIT] * 2)
    return floored


def set_limits(model: Model, rate: float) -> None:
    _set_limits(model.address, rate, _textbook(model.inputs, len(model.energy), rate))
    model.histogram_memory = max(5000.0, 40 / rate)
