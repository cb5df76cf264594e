"""Whether an output that jumped has stayed there.

With a pole a, a bias b shows whole in one residual and as only b(1 − a) in the rest, which on a slow output
is too little for the running check. But the jump tells which output, when and how much. That leaves a single
test, by Wald's likelihood ratio: a lasting bias, against a spike or a shock that dies away.
"""

import math

from monitor.kernel.compiler import compiled
from monitor.kernel.packed import Counts
from monitor.model.checks import CLIP, SHIFT_RECORDS, blame
from monitor.model.state import (
    INSTANT,
    LASTING,
    NO_JUMP,
    POWER,
    RUNNING,
    SHIFT_SPREAD,
    SUSPECTED,
    Model,
    Scratch,
)

# What must remain of a bias in the residual, in standard deviations.
FAINTEST = 0.4  # or the test would take hundreds of records
PLAINEST = 1.5  # beyond it, the running check is quicker

# Log-likelihood ratios.
PROOF = 0.44  # times the square of the running check's alert limit
HEAD_START = 3.0  # at most: one for each standard deviation by which the jump passed the limit
DISMISSAL = 3.0
RECOVERY = 12.0  # which a bias that is still there should hardly ever reach
RETURN = 6.0  # for a jump back
MOST_FROM_ONE = 1.5  # record

YOUNGEST, OLDEST = 12, 200  # records after the jump, between which it can be proved
NEARBY = 0.7  # the least allowance for leverage; further out, errors in the coefficients look like a bias


@compiled
def watch_jumps(model: Model, scratch: Scratch, dead: Counts, time: int) -> None:
    if model.jump and dead[model.jump_tag]:
        model.jump = NO_JUMP  # a dead sensor could never show that its bias has ended
    if model.jump:
        _follow(model, scratch)
    if scratch.checks[INSTANT] > model.limits[INSTANT] and (model.process_is_sound or model.jump == LASTING):
        _suspect(model, scratch, blame(model, scratch, INSTANT), time)


@compiled
def _suspect(model: Model, scratch: Scratch, tag: int, time: int) -> None:
    """This record is an outlier by `tag`'s doing. Only one jump is followed: the larger."""
    z = scratch.residuals[tag] * model.gains[POWER, tag]
    if model.jump == LASTING:
        if tag == model.jump_tag and z * model.jump_height < -(model.jump_height**2) / 2:
            model.jump_evidence += RETURN
        return
    if tag < model.inputs or scratch.visible[tag] < 0.5:
        return
    if model.jump == SUSPECTED and abs(z) < abs(model.jump_height) + max(model.jump_evidence, 0.0):
        return
    impulse = _response(model, tag, tag, 0) * math.sqrt(scratch.visible[tag])
    remaining = z / impulse * _response(model, tag, len(model.present) + tag, len(model.history))
    if FAINTEST < abs(remaining) < PLAINEST:
        model.jump, model.jump_tag, model.jump_time, model.jump_age = SUSPECTED, tag, time, 0
        model.jump_height, model.jump_bias, model.jump_precision = z, z / impulse, impulse * impulse
        model.jump_evidence = min(max(abs(z) - model.limits[INSTANT], 0.0), HEAD_START)


@compiled
def _follow(model: Model, scratch: Scratch) -> None:
    """Weigh this record, by the bias that the earlier ones gave."""
    model.jump_age += 1
    if model.since_glitch < len(model.history):
        return  # the jump was blanked from the lags, so a shock would show again here
    tag = model.jump_tag
    direction = len(model.present) + tag
    # Noise that comes in runs, and inputs far from what was learned, both make a record worth less.
    share = scratch.shift_allowance * scratch.visible[direction]
    worth = share * model.gains[SHIFT_SPREAD, direction] / math.sqrt(SHIFT_RECORDS)
    response = worth * _response(model, tag, direction, model.jump_age)
    z = worth * scratch.residuals[direction] * model.gains[POWER, direction]
    expected = model.jump_bias * response
    error = min(max(z - expected, -CLIP), CLIP)
    if model.jump_age >= len(model.history):  # a bias free to shrink to nothing could never be refuted
        expected = math.copysign(max(abs(expected), FAINTEST * share), model.jump_height)
    support = min(max(expected * (z - expected / 2), -MOST_FROM_ONE), MOST_FROM_ONE)
    model.jump_precision += response * response
    model.jump_bias += response * error / model.jump_precision

    if model.jump == LASTING:
        model.jump_evidence = max(model.jump_evidence - support, 0.0)
        if model.jump_evidence > RECOVERY:
            model.jump = NO_JUMP
        return
    model.jump_evidence += support
    if model.jump_evidence < -DISMISSAL or model.jump_age > OLDEST or scratch.shift_allowance < NEARBY:
        model.jump = NO_JUMP
    elif model.jump_age >= YOUNGEST and model.jump_evidence > PROOF * model.alert_limits[RUNNING] ** 2:
        model.jump, model.jump_evidence = LASTING, 0.0


@compiled
def _response(model: Model, tag: int, direction: int, age: int) -> float:
    """The z-score along `direction` that a unit bias on `tag` gives, `age` records after it began."""
    split, total = len(model.centre) - model.outputs, 0.0
    for c in range(len(model.centre)):
        if model.sources[c] == tag and model.lags[c] <= age:
            for j in range(model.outputs):
                total += model.whitener[c, split + j] * model.directions[j, direction]
    return total * float(model.gains[POWER, direction])
