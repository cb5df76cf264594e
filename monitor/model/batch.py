"""The joint vectors of a whole sample, with missing values and past errors worked out.

Both depend on the model that is being fitted, so the two are improved in turn: expectation-maximisation
for the missing values, and extended least squares for the errors.
"""

from collections.abc import Callable

import numpy as np

from monitor.model.algebra import copy
from monitor.model.compiler import entry_point
from monitor.model.innovation import forget_lags, innovate, write_completed
from monitor.model.layout import Layout, layout_of
from monitor.model.moments import batch_moments
from monitor.model.packed import Counts, Matrix, Vector
from monitor.model.projection import least_floor, project
from monitor.model.state import Model, layout_in, model_at, new_scratch, scratch_at

LONG_ORDER = 8  # of the autoregression whose residuals are the first guess at the errors


def ages_of(restarts: np.ndarray) -> Counts:
    """For each record, how many unbroken records come before it."""
    index = np.arange(len(restarts))
    ages: Counts = index - np.maximum.accumulate(np.where(restarts, index, 0))
    return ages


def interpolated(values: Matrix) -> Matrix:
    missing = np.isnan(values)
    filled, index = values.copy(), np.arange(len(values))
    for tag in np.flatnonzero(missing.any(axis=0)):
        known = ~missing[:, tag]
        filled[:, tag] = np.interp(index, index[known], values[known, tag]) if known.any() else 0.0
    return filled


def completed_windows(
    model: Model, values: Matrix, ages: Counts, fit: Callable[[Vector, Matrix, float], object], passes: int
) -> tuple[Matrix, np.ndarray]:
    """Each record's joint vector, and which records have all their lags. `fit` installs moments in `model`."""
    layout = layout_in(model)
    filled = interpolated(values)
    errors = _first_errors(layout, filled, ages) if layout.ma else np.empty((len(values), 0))
    windows = layout.windows(np.concatenate((filled, errors), axis=1), ages)
    usable = ages >= layout.depth
    if layout.ma or np.isnan(values).any():
        scratch = new_scratch(layout.tags, layout.size)
        for _ in range(passes):
            fit(*batch_moments(windows[usable]), float(usable.sum()))
            model.random = 0
            complete(model.address, scratch.address, values, ages, windows)
    return windows, usable


def _first_errors(layout: Layout, values: Matrix, ages: Counts) -> Matrix:
    """Hannan and Rissanen's start."""
    affordable = len(values) // (5 * layout.tags) - 1
    depth = max(layout.depth, min(layout.depth + LONG_ORDER, affordable, int(np.median(ages))))
    long = layout_of(layout.inputs, layout.outputs, depth, depth, 0)
    windows = long.windows(values, ages)[ages >= depth]
    mean, covariance = batch_moments(windows)
    projection = project(covariance, long.regressors, least_floor(mean, covariance.diagonal()))
    errors = np.zeros((len(values), layout.outputs))
    errors[ages >= depth] = (
        (windows - mean) @ projection.whitener[:, long.regressors :] @ projection.residual_factor
    )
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
