"""The accepted baseline, and how far the process has crept from it while the model followed."""

import numpy as np

from monitor.model.checks import SHIFT_RECORDS
from monitor.model.learning import RECENT_RECORDS
from monitor.model.packed import Vector
from monitor.model.refit import fit_residuals, stage
from monitor.model.state import SHIFT_SPREAD, Model, layout_in

HARMLESS_LEVEL = 3.0  # standard deviations of the output, given the inputs
HARMLESS_RESIDUAL = (0.6, 3.0)  # bounds on the same, in standard deviations of the one-step residual
SIGNIFICANCE = 5.0


def accept_baseline(model: Model) -> None:
    """Make what has been learned the baseline. The model needs a refit afterwards."""
    layout = layout_in(model)
    model.baseline_weight = model.weight
    model.baseline_mean[:] = model.recent_mean[:] = model.mean
    model.baseline_covariance[:] = model.covariance
    stage(model)
    projection = fit_residuals(model, model.mean, model.covariance, model.weight)
    whitener, inputs = projection.whitener, layout.input_columns
    residual, level = whitener[:, layout.regressors :], projection.factor[inputs:, layout.regressors :]
    steps = slice(layout.tags + layout.inputs, 2 * layout.tags)
    model.drift_directions[:] = np.concatenate(
        (residual @ model.directions[:, steps], whitener[:, inputs:] @ level, whitener[:, :inputs]), axis=1
    )
    response = np.linalg.norm(layout.membership[layout.inputs :] @ residual, axis=1)
    harmless = np.clip(HARMLESS_LEVEL * np.linalg.norm(level, axis=0) * response, *HARMLESS_RESIDUAL)
    model.drift_limits[0] = np.where(model.wandering[layout.inputs :], np.inf, harmless)
    long_run_variance = np.maximum(model.scales[SHIFT_SPREAD, steps] * SHIFT_RECORDS, 1)
    model.drift_limits[1] = SIGNIFICANCE * np.sqrt(long_run_variance)


def drift(model: Model) -> tuple[Vector, Vector]:
    """For each output: its creep as a multiple of what is harmless, and its distance from the baseline."""
    moved, outputs = (model.recent_mean - model.baseline_mean) @ model.drift_directions, model.outputs
    shift, distance, inputs = moved[:outputs], moved[outputs : 2 * outputs], moved[2 * outputs :]
    harmless, error = model.drift_limits
    uncertainty = ((1 + inputs @ inputs) / model.baseline_weight + 0.5 / RECENT_RECORDS) ** 0.5
    return np.abs(shift) / np.hypot(harmless, error * uncertainty), distance
