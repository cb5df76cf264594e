"""Lag orders from the data, by Schwarz's criterion (BIC)."""

import math

import numpy as np

from monitor.kernel.packed import Counts, Matrix, Vector
from monitor.model.layout import Layout, layout_of
from monitor.model.moments import batch_moments
from monitor.model.projection import least_floor, project

MOST_OUTPUT_LAGS, MOST_INPUT_LAGS = 4, 8
RECORDS_PER_COLUMN = 3
MOST_COLUMNS = 600  # beyond this, more than one lag costs more time than it is worth


def choose_layout(values: Matrix, ages: Counts, inputs: int, resolution: Vector) -> Layout:
    """`values` has no missing value."""
    outputs = values.shape[1] - inputs
    room = min(int((ages > 0).sum()) // RECORDS_PER_COLUMN, max(MOST_COLUMNS, 2 * values.shape[1]))
    spare = max(room - values.shape[1], 0)
    deepest = min(int(np.median(ages)), len(values) // 10)
    most_x = min(MOST_INPUT_LAGS, spare // inputs, deepest) if inputs else 0
    widest = layout_of(inputs, outputs, min(MOST_OUTPUT_LAGS, spare // outputs, deepest), most_x, 0)
    usable = ages >= widest.depth
    mean, covariance = batch_moments(widest.windows(values, ages), usable)
    floor = least_floor(mean, covariance.diagonal()) + 1e-8 * covariance.diagonal()
    floor[widest.regressors :] += resolution[inputs:] ** 2 / 12
    records, is_input = int(usable.sum()), widest.sources < inputs

    def cost(ar: int, x: int) -> float:
        kept = np.flatnonzero(widest.lags <= np.where(is_input, x, ar))
        if len(kept) > room and ar + x:
            return math.inf
        factor = project(covariance[kept][:, kept], 0, floor[kept]).factor
        misfit = 2 * np.log(factor.diagonal()[-outputs:]).sum()
        return float(misfit + outputs * (len(kept) - outputs) * math.log(records) / records)

    costs: dict[tuple[int, int], float] = {}

    def best(candidates: list[tuple[int, int]]) -> tuple[int, int]:
        costs.update({orders: cost(*orders) for orders in candidates if orders not in costs})
        return min(costs, key=costs.__getitem__)

    # One order at a time, which finds a dead time without trying every combination.
    ar, x = best([(0, 0)] + [(min(1, widest.ar), x) for x in range(widest.x + 1)])
    ar, x = best([(ar, x) for ar in range(widest.ar + 1)])
    ar, x = best([(ar, x) for x in range(widest.x + 1)])
    return layout_of(inputs, outputs, ar, x, 0)
