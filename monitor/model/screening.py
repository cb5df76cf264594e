"""What a warm-up sample shows about each tag: wild readings, rounding, and levels that wander."""

import numpy as np
from scipy.linalg import solve_banded

from monitor.kernel.packed import Counts, Mask, Matrix, Vector
from monitor.model.layout import Layout
from monitor.model.moments import batch_moments
from monitor.model.projection import Projection, least_floor, project

WILD = 6.0  # standard deviations
WANDER_STRETCHES, LEAST_STRETCH = 10, 30
UNIT_ROOT = 20.0  # Dickey and Fuller's n(1 − ρ): 99 random walks in 100 stay below it
WANDER_SHARE = 0.55  # of an output's unexplained variance that must be slow
POLES = (0.85, 0.97)  # of first-order responses, which between them fit any slow one
UNEXPLAINED = 0.5  # the share of a wandering level's variance that such responses leave, at the least


def wild_readings(values: Matrix) -> Mask:
    """Readings far outside their tag's range. The wildest hide the next, so it takes several rounds."""
    low, middle, high = np.sort(values, axis=0)[[len(values) // 20, len(values) // 2, -1 - len(values) // 20]]
    offsets = np.abs(values - middle)
    wild: Mask = (offsets > WILD * (high - low)) & (high > low)
    for _ in range(5):
        tame = np.where(wild, 0.0, offsets)
        found = tame > WILD * np.sqrt(np.einsum("ij,ij->j", tame, tame) / len(values))
        if not found.any():
            break
        wild |= found
    return wild


def misfits(layout: Layout, windows: Matrix, mean: Vector, projection: Projection) -> tuple[Counts, Counts]:
    """The rows with a reading that the others contradict, and the tag of that reading."""
    white = (windows - mean) @ projection.whitener
    directions = projection.whitener[layout.present]
    scores = np.abs(white @ directions.T) / np.linalg.norm(directions, axis=1)
    # An input may jump as it likes, so only outputs that disagree mark a row.
    rows = np.flatnonzero(scores[:, layout.inputs :].max(axis=1) > WILD)
    rows = rows[np.diff(rows, prepend=-np.inf) > layout.depth]  # the rest may be echoes in the lags
    return rows, scores[rows].argmax(axis=1)


def resolutions(values: Matrix) -> Vector:
    """The step of the grid that each tag's values lie on, or 0."""
    ordered = np.sort(values, axis=0)
    steps = ordered[1:] - ordered[:-1]
    size = np.fmax.reduce(np.abs(values), axis=0)
    smallest = np.where(steps > 1e-12 * size, steps, np.inf).min(axis=0)
    grids = smallest / np.arange(1, 4)[:, None, None]  # a few values may include no two neighbours
    multiples = steps / grids
    fits = (np.abs(multiples - np.rint(multiples)) > 0.02).mean(axis=1) < 0.05
    coarsest: Vector = np.where(fits & (smallest < np.inf), grids[:, 0], 0.0).max(axis=0)
    return coarsest


def wandering_outputs(layout: Layout, windows: Matrix, usable: Mask) -> Mask:
    """Outputs whose level, given the inputs, moves so slowly that the sample has hardly seen its range."""
    columns = np.r_[: layout.input_columns, layout.regressors : layout.size]
    windows = windows[:, columns]
    mean, covariance = batch_moments(windows, usable)
    projection = project(covariance, layout.input_columns, least_floor(mean, covariance.diagonal()))
    levels = (windows[usable] - mean) @ (
        projection.whitener[:, layout.input_columns :] @ projection.residual_factor
    )
    variance = projection.residual_covariance.diagonal()
    steps = np.square(levels[1:] - levels[:-1]).sum(axis=0)
    wandering: Mask = (steps < 2 * UNIT_ROOT * variance) & (levels.var(axis=0) > variance / 2)
    # Noise on top hides a random walk from that test, but not from a moving average.
    sums, span = levels.cumsum(axis=0), max(len(levels) // WANDER_STRETCHES, LEAST_STRETCH)
    if len(sums) > 2 * span:
        wandering |= ((sums[span:] - sums[:-span]) / span).var(axis=0) > WANDER_SHARE * variance
    if wandering.any() and layout.inputs:
        # An output that only answers its inputs slowly looks the same, until their distant past is known.
        wandering &= _forecast_variance(layout, windows[usable] - mean) > UNEXPLAINED * variance
    return wandering


def _forecast_variance(layout: Layout, centred: Matrix) -> Vector:
    """Of each output given the inputs' whole past. Measured on unseen records: anything slow fits a walk."""
    inputs, outputs = centred[:, : layout.input_columns], centred[:, layout.input_columns :]
    ones, present = np.ones(len(centred)), inputs[:, -layout.inputs :]
    pasts = [solve_banded((1, 0), [ones, -pole * ones], (1 - pole) * present) for pole in POLES]
    causes = np.column_stack((ones, inputs, *pasts))
    causes /= np.abs(causes).max(axis=0) + 1e-300
    start = len(centred) // 8  # the filters need time to settle
    halves = slice(start, (start + len(centred)) // 2), slice((start + len(centred)) // 2, None)
    errors = [
        outputs[new] - causes[new] @ np.linalg.lstsq(causes[old], outputs[old], rcond=1e-6)[0]
        for old, new in (halves, halves[::-1])
    ]
    variance: Vector = np.square(np.concatenate(errors)).mean(axis=0)
    return variance
