"""A first model, and limits that are honest about it, from the warm-up's records.

A model fits the records that it learned far better than new ones. So each stretch of the warm-up is scored
by a model of the other stretches, and scales and limits are measured on those scores.
"""

from functools import partial
from itertools import pairwise

import numpy as np

from monitor.config.models import ModelSettings
from monitor.kernel.algebra import copy
from monitor.kernel.compiler import entry_point
from monitor.kernel.packed import Counts, Mask, Matrix, Vector
from monitor.model.batch import completed_windows, interpolated
from monitor.model.checks import check, reset_running
from monitor.model.gains import set_gains
from monitor.model.innovation import forget_lags, innovate
from monitor.model.layout import Layout, layout_of
from monitor.model.learning import add_scale_terms
from monitor.model.leverage import standardise
from monitor.model.limits import count
from monitor.model.moments import batch_moments
from monitor.model.orders import RECORDS_PER_COLUMN, choose_layout
from monitor.model.refit import accept_baseline, fit_levels, fit_residuals, refit, stage
from monitor.model.screening import misfits, resolutions, wandering_outputs, wild_readings
from monitor.model.state import (
    CHECKS,
    LEVEL,
    POWER,
    SCALES,
    Model,
    layout_in,
    model_at,
    new_model,
    new_scratch,
    scratch_at,
)

FOLDS = 8
PASSES = 6
SCREENING_ROUNDS = 4


def layout_for(settings: ModelSettings, values: Matrix, ages: Counts, resolution: Vector) -> Layout:
    inputs, outputs, order = len(settings.inputs), len(settings.outputs), settings.order
    if order is not None:
        return layout_of(inputs, outputs, order.ar, order.x if inputs else 0, order.ma)
    if settings.kind == "armax":
        return choose_layout(interpolated(values), ages, inputs, resolution)
    return layout_of(inputs, outputs, 0, 0, 0)


def setpoints_of(settings: ModelSettings) -> Counts:
    return np.array([i for i, tag in enumerate(settings.inputs) if tag in settings.setpoints], dtype=np.int64)


def warm_up(settings: ModelSettings, values: Matrix, ages: Counts, half_life: float, least: int) -> Model:
    """It still needs `set_limits`. It is provisional with under `least` records, or too few for its size."""
    values = np.where(wild_readings(interpolated(values)), np.nan, values)
    resolution, setpoints = resolutions(values), setpoints_of(settings)
    layout = layout_for(settings, values, ages, resolution)
    if (ages >= layout.depth).sum() < len(ages) / 2:
        ages = np.arange(len(ages))  # stamps so uneven that most records follow a "gap" say nothing of lags
    model = new_model(layout)
    model.resolution[:] = resolution
    fit = partial(fit_residuals, model)
    for _ in range(SCREENING_ROUNDS):
        windows, usable = completed_windows(model, values, ages, fit, PASSES)
        mean, covariance = batch_moments(windows, usable)
        rows, tags = misfits(layout, windows[usable], mean, fit(mean, covariance, float(usable.sum())))
        if not len(rows):
            break
        rows = np.flatnonzero(usable)[rows]
        values[rows, tags] = np.nan
    if layout.ar:
        model.wandering[layout.inputs :] = wandering_outputs(layout, windows, usable)
        model.wanders = int(model.wandering.any())
    model.mean[:], model.covariance[:] = mean, np.triu(covariance)
    model.weight = model.baseline_weight = float(usable.sum())

    evidence = _cross_validate(model, values, ages, windows, usable, setpoints)
    _calibrate(model, evidence[usable])
    accept_baseline(model)
    refit(model, setpoints, half_life)
    ample = max(least, RECORDS_PER_COLUMN * max(layout.size, 2 * layout.tags))
    if len(values) < ample:  # to be learned again from more
        model.provisional = min(2 * len(values), ample)
    return model


def _cross_validate(
    model: Model, values: Matrix, ages: Counts, windows: Matrix, usable: Mask, setpoints: Counts
) -> Matrix:
    layout = layout_in(model)
    scratch = new_scratch(layout.tags, layout.size)
    evidence = np.empty((len(values), 2 * len(model.energy) + layout.input_columns + 3))
    inputs = slice(layout.input_columns - layout.inputs, layout.input_columns)
    edges = np.linspace(0, len(values), FOLDS + 1).astype(int).tolist()
    for start, stop in pairwise(edges):
        others = usable.copy()
        others[start:stop] = False
        mean, covariance = batch_moments(windows, others)
        # A tag that moved only in this stretch would look wild to a model that has never seen it move.
        unseen = covariance.diagonal() < 1e-6 * model.covariance.diagonal()
        covariance[unseen, unseen] = model.covariance.diagonal()[unseen]
        fit_residuals(model, mean, covariance, float(others.sum()))
        fit_levels(model, mean[inputs], covariance[inputs, inputs], setpoints)
        gather(model.address, scratch.address, values[start:stop], ages[start:stop], evidence[start:stop])
    return evidence


def _calibrate(model: Model, evidence: Matrix) -> None:
    """Each pass needs the one before: each direction's power, its running means' spread, then the checks."""
    layout, directions = layout_in(model), len(model.energy)
    scratch = new_scratch(layout.tags, layout.size)
    model.scale_weight = float(len(evidence))
    model.limits[:] = model.alert_limits[:] = np.inf
    residuals, visible = evidence[:, :directions], evidence[:, directions : 2 * directions]
    power = np.einsum("ij,ij->j", residuals, residuals) / np.maximum((visible > 0).sum(axis=0), 1)
    model.scales[POWER] = power / model.optimism
    for counted in (0.0, 1.0):
        stage(model)
        set_gains(model)
        model.held_scales[:] = 0.0
        rehearse(model.address, scratch.address, evidence, counted)
        model.scales[POWER + 1 :] = model.held_scales[POWER + 1 : SCALES] / len(evidence)


@entry_point
def gather(model_address: int, scratch_address: int, values: Matrix, ages: Counts, evidence: Matrix) -> None:
    """Store what `check` reads of each record."""
    model, scratch = model_at(model_address), scratch_at(scratch_address)
    directions = len(model.energy)
    for r in range(len(values)):
        if ages[r] == 0:
            forget_lags(model)
        copy(scratch.values, values[r])
        innovate(model, scratch)
        standardise(model, scratch)
        copy(evidence[r, :directions], scratch.residuals)
        copy(evidence[r, directions : 2 * directions], scratch.visible)
        copy(evidence[r, 2 * directions : -3], scratch.white)
        evidence[r, -3], evidence[r, -2], evidence[r, -1] = (
            scratch.leverage,
            scratch.carried,
            scratch.checks[LEVEL],
        )


@entry_point
def rehearse(model_address: int, scratch_address: int, evidence: Matrix, counted: float) -> None:
    model, scratch = model_at(model_address), scratch_at(scratch_address)
    directions = len(model.energy)
    reset_running(model)
    for r in range(len(evidence)):
        copy(scratch.residuals[:directions], evidence[r])
        copy(scratch.visible[:directions], evidence[r, directions:])
        copy(scratch.white[: len(model.input_shift)], evidence[r, 2 * directions :])
        scratch.leverage, scratch.carried, scratch.checks[LEVEL] = (
            evidence[r, -3],
            evidence[r, -2],
            evidence[r, -1],
        )
        check(model, scratch)
        add_scale_terms(model, scratch, 0)
        for which in range(CHECKS):
            count(model.histograms[which], scratch.checks[which], counted)
    reset_running(model)
