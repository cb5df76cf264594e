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
    residual = projection.whitener[:, layout.regressors :]
    steps = slice(layout.tags + layout.inputs, 2 * layout.tags)
    model.drift_directions[:, : layout.outputs] = residual @ model.directions[:, steps]
    model.drift_directions[:, layout.outputs :] = projection.whitener[:, : layout.input_columns]
    response = np.linalg.norm(layout.membership[layout.inputs :] @ residual, axis=1)
    deviation = np.linalg.norm(projection.factor[layout.input_columns :, layout.regressors :], axis=0)
    long_run = np.maximum(model.scales[SHIFT_SPREAD, steps] * SHIFT_RECORDS, 0.25)
    model.drift_limits[0] = np.clip(HARMLESS_LEVEL * deviation * response, *HARMLESS_RESIDUAL)
    model.drift_limits[1] = SIGNIFICANCE * np.sqrt(long_run)
    model.drift_limits[2] = 1 / np.maximum(response, 1e-300)


def drift(model: Model) -> tuple[Vector, Vector]:
    """For each output: its creep as a multiple of what is harmless, and in the model's units."""
    white = (model.recent_mean - model.baseline_mean) @ model.drift_directions
    shift, inputs = white[: model.outputs], white[model.outputs :]
    harmless, error, units = model.drift_limits
    uncertainty = ((1 + inputs @ inputs) / model.baseline_weight + 0.5 / RECENT_RECORDS) ** 0.5
    return np.abs(shift) / np.hypot(harmless, error * uncertainty), shift * units
