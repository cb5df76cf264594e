"""The accepted baseline, and how far the process has crept from it while the model followed."""

import numpy as np

from monitor.kernel.packed import Vector
from monitor.model.checks import SHIFT_RECORDS
from monitor.model.learning import RECENT_RECORDS
from monitor.model.leverage import CARRY, USUAL_SHIFT
from monitor.model.refit import fit_residuals, stage
from monitor.model.state import SHIFT_SPREAD, Model, layout_in

HARMLESS_LEVEL = 3.0  # standard deviations of the noise that an output shows
LEAST_HARMLESS = 0.6  # standard deviations of the one-step residual
SIGNIFICANCE = 5.0


def accept_baseline(model: Model) -> None:
    """Make what has been learned the baseline. The model needs a refit afterwards."""
    layout = layout_in(model)
    model.baseline_weight = model.weight
    model.baseline_mean[:] = model.recent_mean[:] = model.mean
    model.baseline_covariance[:] = model.covariance
    stage(model)
    projection = fit_residuals(model, model.mean, model.covariance, model.weight)
    whitener, inputs, split = projection.whitener, layout.input_columns, layout.regressors
    residual, steps = whitener[:, split:], slice(layout.tags + layout.inputs, 2 * layout.tags)
    levels = whitener[:, inputs:] @ projection.factor[inputs:, split:]  # the outputs given the inputs alone
    model.drift_directions[:] = np.hstack(
        (residual @ model.directions[:, steps], levels, whitener[:, :split])
    )
    # With a pole a, the residual keeps 1 − a of a bias, and has √(1 − a²) of the output's noise.
    response = np.linalg.norm(layout.membership[layout.inputs :] @ residual, axis=1)
    kept = np.minimum(response / np.linalg.norm(residual[split:], axis=1), 1.0)
    harmless = np.maximum(HARMLESS_LEVEL * np.sqrt(kept / (2 - kept)), LEAST_HARMLESS)
    model.drift_limits[0] = np.where(model.wandering[layout.inputs :], np.inf, harmless)
    long_run_variance = np.maximum(model.scales[SHIFT_SPREAD, steps] * SHIFT_RECORDS, 1)
    model.drift_limits[1] = SIGNIFICANCE * np.sqrt(long_run_variance)


def drift(model: Model) -> tuple[Vector, Vector]:
    """For each output: its creep as a multiple of what is harmless, and its distance from the baseline."""
    moved, outputs = (model.recent_mean - model.baseline_mean) @ model.drift_directions, model.outputs
    shift, distance, white = moved[:outputs], moved[outputs : 2 * outputs], moved[2 * outputs :]
    inputs, lagged = white[: len(model.input_shift)], white[len(model.input_shift) :]
    carried = min(float(lagged @ lagged), CARRY * max(float(inputs @ inputs) - USUAL_SHIFT, 0.0))
    leverage = (1 + inputs @ inputs + carried) / model.baseline_weight
    harmless, error = model.drift_limits
    return np.abs(shift) / np.hypot(harmless, error * (leverage + 0.5 / RECENT_RECORDS) ** 0.5), distance
