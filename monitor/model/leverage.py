"""Unit variance for a record's residuals, allowing for how far it is from where the model was learned."""

import math

from monitor.kernel.algebra import dot
from monitor.kernel.blas import multiply
from monitor.kernel.compiler import compiled
from monitor.model.state import LEVEL, Model, Scratch

LEAST_VISIBLE = 1e-4  # a direction with less of its variance left is not tested
SETPOINT_MEMORY = 20.0  # records for each independent look at how other inputs follow a set-point
USUAL_SHIFT = 3.0  # variances of the set-points' running mean that count as no move
CARRY = 100.0  # variances of the past outputs that each further one may explain


@compiled
def standardise(model: Model, scratch: Scratch) -> None:
    _measure_levels(model, scratch)
    inputs = scratch.white[: len(model.input_shift)]
    scratch.carried = _carried(model, scratch) / model.fitted_weight
    leverage = scratch.leverage = 1 + dot(inputs, inputs) / model.fitted_weight + scratch.carried
    residuals, visible = scratch.residuals, scratch.visible
    for j in range(len(model.energy)):
        seen = visible[j] > LEAST_VISIBLE
        residuals[j] = residuals[j] / math.sqrt(visible[j] * leverage) if seen else 0.0
        visible[j] = visible[j] if seen else 0.0


@compiled
def _measure_levels(model: Model, scratch: Scratch) -> None:
    inputs, first = model.inputs, len(model.input_shift) - model.inputs
    levels, offsets = scratch.levels[: 3 * inputs], scratch.spare[:inputs]
    for j in range(inputs):
        offsets[j] = scratch.centred[first + j] + (model.centre[first + j] - model.level_centre[j])
    multiply(levels, offsets, model.level_directions)
    setpoints, worst = levels[2 * inputs :], 0.0
    allowance = 1 / math.sqrt(1 + SETPOINT_MEMORY * dot(setpoints, setpoints) / model.fitted_weight)
    for j in range(2 * inputs):
        levels[j] = 0.0 if math.isnan(scratch.values[j % inputs]) else levels[j] * allowance
        worst = max(worst, abs(levels[j]))
    scratch.checks[LEVEL] = worst


@compiled
def _carried(model: Model, scratch: Scratch) -> float:
    """How far a move of the inputs has carried the past outputs. With no move, that is a fault's doing.

    A slow output integrates a move, and ends up much further from what was learned than its input.
    """
    shift, moved = model.input_shift, -USUAL_SHIFT
    for c in range(len(shift)):
        moved += model.is_setpoint[model.sources[c]] * shift[c] * shift[c]
    far = model.process_is_sound and scratch.checks[LEVEL] > model.limits[LEVEL]
    if not far and moved <= 0:
        return 0.0
    lagged = scratch.white[len(shift) : len(model.centre) - model.outputs]
    return dot(lagged, lagged) if far else min(dot(lagged, lagged), CARRY * moved)
