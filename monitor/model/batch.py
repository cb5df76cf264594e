"""The joint vectors of a whole sample, with missing values and past errors worked out.

Both depend on the model that is being fitted, so the two are improved in turn: expectation-maximisation
for the missing values, and extended least squares for the errors.
"""

from collections.abc import Callable

import numpy as np

from monitor.kernel.algebra import copy
from monitor.kernel.compiler import entry_point
from monitor.kernel.packed import Counts, Mask, Matrix, Vector
from monitor.model.innovation import forget_lags, innovate, write_completed
from monitor.model.layout import Layout, layout_of
from monitor.model.moments import batch_moments
from monitor.model.projection import least_floor, project
from monitor.model.state import Model, layout_in, model_at, new_scratch, scratch_at

FIRST_GUESS_ROWS = 20_000
LONG_ORDER = 8  # of the autoregression whose residuals are the first guess at the errors


def ages_of(restarts: Mask) -> Counts:
    """For each record, how many unbroken records come before it."""
    index = np.arange(len(restarts))
    ages: Counts = index - np.maximum.accumulate(np.where(restarts, index, 0))
    return ages


def interpolated(values: Matrix) -> Matrix:
    missing = np.isnan(values)
    if not missing.any():
        return values
    filled, index = values.copy(), np.arange(len(values))
    for tag in np.flatnonzero(missing.any(axis=0)):
        known = ~missing[:, tag]
        filled[:, tag] = np.interp(index, index[known], values[known, tag]) if known.any() else 0.0
    return filled


def completed_windows(
    model: Model, values: Matrix, ages: Counts, fit: Callable[[Vector, Matrix, float], object], passes: int
) -> tuple[Matrix, Mask]:
    """Each record's joint vector, and which have all their lags. `fit` installs moments in `model`."""
    layout = layout_in(model)
    filled = interpolated(values)
    if layout.ma:
        filled = np.concatenate((filled, _first_errors(layout, filled, ages)), axis=1)
    windows = layout.windows(filled, ages)
    usable = ages >= layout.depth
    if layout.ma or np.isnan(values).any():
        scratch = new_scratch(layout.tags, layout.size)
        for _ in range(passes):
            fit(*batch_moments(windows, usable), float(usable.sum()))
            model.random = 0
            complete(model.address, scratch.address, values, ages, windows)
    return windows, usable


def _first_errors(layout: Layout, values: Matrix, ages: Counts) -> Matrix:
    """Hannan and Rissanen's start."""
    affordable = len(values) // (5 * layout.tags) - 1
    depth = max(layout.depth, min(layout.depth + LONG_ORDER, affordable, int(np.median(ages))))
    long = layout_of(layout.inputs, layout.outputs, depth, depth, 0)
    mean, covariance = batch_moments(
        long.windows(values[:FIRST_GUESS_ROWS], ages[:FIRST_GUESS_ROWS]), ages[:FIRST_GUESS_ROWS] >= depth
    )
    projection = project(covariance, long.regressors, least_floor(mean, covariance.diagonal()))
    weights = projection.whitener[:, long.regressors :] @ projection.residual_factor
    errors = np.zeros((len(values), layout.outputs))
    for lag in range(depth + 1):  # one lag at a time, since the long windows would not fit in memory
        columns = long.lags == lag
        errors[depth:] += (values[depth - lag : len(values) - lag] - mean[columns]) @ weights[columns]
    errors[ages < depth] = 0.0
    return errors


@entry_point
def complete(model_address: int, scratch_address: int, values: Matrix, ages: Counts, windows: Matrix) -> None:
    model, scratch = model_at(model_address), scratch_at(scratch_address)
    for r in range(len(values)):
        if ages[r] == 0:
            forget_lags(model)
        copy(scratch.values, values[r])
        innovate(model, scratch)
        write_completed(model, scratch, windows[r])
