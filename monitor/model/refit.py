"""From moments to everything that the per-record step needs."""

import numpy as np

from monitor.kernel.packed import Counts, Matrix, Vector
from monitor.model.canonical import canonical_pairs, omegas
from monitor.model.description import LEADING_PAIRS
from monitor.model.gains import set_gains
from monitor.model.layout import Layout
from monitor.model.moments import symmetric
from monitor.model.orders import RECORDS_PER_COLUMN
from monitor.model.projection import Projection, least_floor, project, spectral_radius
from monitor.model.state import Model, layout_in

BASELINE_SHARE = 0.01  # keeps what a resting input taught from being forgotten
WANDER = 100.0  # variance of the unknown offset in a wandering level, relative to the tag's own
ERROR_FLOOR = 0.002  # past errors are nearly collinear with past outputs when orders are generous
LARGEST_MA_ROOT = 0.98
SHRINKAGE = 0.015
LEVEL_FLOOR = 0.1  # inputs are judged by where they are, not by fine relations among them
REFIT_SHARE, WANDERING_SHARE = 0.25, 0.1  # of the weight
STAGING_RECORDS = 250.0
SETTLED_WEIGHT = 4000.0  # from so many records, the lags themselves tell how firmly a level is held


def blended(model: Model, covariance: Matrix) -> Matrix:
    return covariance + BASELINE_SHARE * (model.baseline_covariance - covariance)


def stage(model: Model) -> None:
    """Set aside what has been learned, for the next refit."""
    model.staged_scales[:], model.staged_scale_weight = model.scales, model.scale_weight
    # A fit from few records changes so fast that its scales could not follow. It stays until it is replaced.
    if not model.provisional:
        model.staged_mean[:], model.staged_covariance[:] = model.mean, model.covariance
        model.staged_weight = model.weight


def accept_baseline(model: Model) -> None:
    """Make what has been learned the baseline. The model needs a refit afterwards."""
    model.baseline_weight = model.weight
    model.baseline_mean[:], model.baseline_covariance[:] = model.mean, model.covariance
    stage(model)


def shift_tags(model: Model, offsets: Vector) -> None:
    """Take each tag to read so much higher from now on."""
    for mean in (model.centre, model.mean, model.staged_mean, model.baseline_mean, model.held):
        mean += offsets @ layout_in(model).membership
    model.energy[:], model.shift[:], model.unease = 1.0, 0.0, 0


def refit(model: Model, setpoints: Counts, half_life: float) -> None:
    # A level that has left its expected value has yet to show that anything holds it.
    if (
        model.wanders
        and not model.has_fault
        and model.weight > max(SETTLED_WEIGHT, 2 * model.baseline_weight)
    ):
        model.wandering[:] = model.wanders = 0
    model.news, model.refit_records = 0.0, (WANDERING_SHARE if model.wanders else REFIT_SHARE) * model.weight
    if model.wanders:  # a plant that is known to creep is followed without delay
        stage(model)
    else:
        model.refit_records = max(model.refit_records, min(STAGING_RECORDS, model.weight / 2, half_life / 20))
    mean, covariance, weight = model.staged_mean, blended(model, model.staged_covariance), model.staged_weight
    projection = fit_residuals(model, mean, covariance, weight)
    if model.wanders:
        projection = plain_projection(model, mean, covariance, weight)
    _set_variates(model, projection)
    # Inputs are judged against the baseline as much as the present, or a resting one would have no room.
    inputs = slice(len(model.input_shift) - model.inputs, len(model.input_shift))
    half = (model.baseline_mean[inputs] - model.mean[inputs]) / 2
    pooled = (model.covariance[inputs, inputs] + model.baseline_covariance[inputs, inputs]) / 2
    fit_levels(model, model.mean[inputs] + half, pooled + half[:, None] * half, setpoints)
    set_gains(model)
    stage(model)


def plain_projection(model: Model, mean: Vector, covariance: Matrix, weight: float) -> Projection:
    """With the noise floors, and moving-average terms shrunk until their recursion dies away."""
    layout = layout_in(model)
    variance = covariance.diagonal()
    floor = least_floor(mean, variance) + model.coarsening @ layout.membership
    floor[layout.regressors :] += model.resolution[layout.inputs :] ** 2 / 12
    # With too few records for the columns, the smallest variances are illusions.
    if (shortage := RECORDS_PER_COLUMN * layout.size / max(weight, model.baseline_weight) - 1) > 0:
        floor += SHRINKAGE * shortage * variance
    floor[layout.error_columns] += ERROR_FLOOR * variance[layout.error_columns]
    return invertible_projection(layout, covariance, floor)


def invertible_projection(layout: Layout, covariance: Matrix, floor: Vector) -> Projection:
    errors = layout.error_columns
    projection = project(covariance, layout.regressors, floor)
    shrink = 0.01
    while layout.ma and spectral_radius(-projection.coefficients[:, errors]) > LARGEST_MA_ROOT:
        floor[errors] += shrink * covariance.diagonal()[errors]
        projection, shrink = project(covariance, layout.regressors, floor), 2 * shrink
    return projection


def fit_residuals(model: Model, mean: Vector, covariance: Matrix, weight: float) -> Projection:
    if model.wanders:
        # An unknown offset common to all lags of a tag leaves its changes to be judged, but not its level.
        layout = layout_in(model)
        offsets = WANDER * model.wandering * covariance.diagonal()[layout.present]
        covariance = covariance + (layout.membership.T * offsets) @ layout.membership
    projection = plain_projection(model, mean, covariance, weight)
    install(model, mean, projection, weight)
    return projection


def install(model: Model, mean: Vector, projection: Projection, weight: float) -> None:
    layout = layout_in(model)
    model.fitted_weight = weight
    # Residuals are too small on fitted records and too large on new ones. Leverage covers the inputs' part.
    crowding = min(layout.size / weight, 0.5)
    model.optimism = (1 - crowding * layout.input_columns / layout.size) / (1 - crowding) ** 2
    model.centre[:] = mean
    model.centre[layout.error_columns] = 0.0  # their measured mean would feed back into itself, and grow
    model.whitener[:] = projection.whitener
    residual = projection.whitener[:, layout.regressors :]
    # How the whitened residual moves for one wrong reading, for a lasting bias, and with each output's error.
    directions = np.concatenate(
        (residual[layout.present], layout.membership @ residual, projection.residual_factor.T)
    )
    lengths = np.sqrt(np.einsum("ij,ij->i", directions, directions))
    if not lengths.all():
        # An input that has never moved has no direction yet. It borrows an output's, or its scales would
        # shrink to nothing, and be far too tight once it moves.
        idle = np.flatnonzero(lengths == 0)
        lenders = idle - idle % layout.tags + layout.inputs
        directions[idle], lengths[idle] = directions[lenders], lengths[lenders]
    model.directions[:] = directions.T / np.maximum(lengths, 1e-300)
    model.residual_deviation[:] = lengths[2 * layout.tags :]


def fit_levels(model: Model, mean: Vector, covariance: Matrix, setpoints: Counts) -> None:
    """Each input given the set-points, each input given all others, and the whitened set-points."""
    inputs, fixed = model.inputs, len(setpoints)
    model.is_setpoint[:] = 0
    model.is_setpoint[setpoints] = 1
    if fixed == inputs:
        model.level_directions[:] = 0.0
        return
    floor = least_floor(mean, covariance.diagonal()) + model.resolution[:inputs] ** 2 / 12
    floor += model.coarsening[:inputs] + LEVEL_FLOOR * covariance.diagonal()
    order = np.arange(inputs)
    if fixed:
        order = np.concatenate((setpoints, np.delete(order, setpoints)))
        covariance = symmetric(covariance)[order][:, order]
    projection = project(covariance, fixed, floor[order])
    whitener, directions = projection.whitener, np.zeros((inputs, 3 * inputs))
    white = np.concatenate((projection.residual_factor, whitener[fixed:, fixed:].T), axis=1)
    white /= np.sqrt(np.einsum("ij,ij->j", white, white))
    directions[:, np.concatenate((order[fixed:], inputs + order[fixed:]))] = whitener[:, fixed:] @ white
    directions[:, 2 * inputs : 2 * inputs + fixed] = whitener[:, :fixed]
    model.level_centre[:] = mean
    model.level_directions[order] = directions


def _set_variates(model: Model, projection: Projection) -> None:
    pairs = canonical_pairs(projection, LEADING_PAIRS)
    omega = omegas(pairs, np.einsum("ij,ij->j", projection.factor, projection.factor))
    split, weights = len(pairs.gamma), model.variate_weights
    model.eigenvalues[:] = np.nan
    for pair in range(min(LEADING_PAIRS, len(pairs.eigenvalues))):
        alpha, gamma = pairs.alpha[:, pair], pairs.gamma[:, pair]
        # A pair's sign is arbitrary. Keep the last one, so that charts do not flip at a refit.
        scaled = alpha * model.residual_deviation
        agreement = (
            scaled @ (weights[2 * pair, split:] * model.residual_deviation) or scaled[abs(scaled).argmax()]
        )
        sign = -1.0 if agreement < 0 else 1.0
        weights[2 * pair, split:], weights[2 * pair + 1, :split] = sign * alpha, sign * gamma
        model.eigenvalues[pair], model.omegas[pair] = pairs.eigenvalues[pair], omega[pair]
