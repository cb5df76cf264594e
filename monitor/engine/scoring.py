"""The one-step model's part of the step, for one section: its score, and what it learns from the record."""

import math

from monitor.detect.peers import Peers
from monitor.kernel.compiler import compiled
from monitor.kernel.packed import Vector
from monitor.model.checks import blame, check
from monitor.model.innovation import innovate
from monitor.model.learning import discard_held, hold, weigh_objections
from monitor.model.leverage import standardise
from monitor.model.state import CHECKS, INSTANT, Model, Scratch


@compiled
def score_section(model: Model, scratch: Scratch, peers: Peers, values: Vector) -> tuple[float, int]:
    """The worst of the checks on the residual variates, over its limit; and above 1, the tag to blame."""
    own, inputs, outputs = scratch.values, peers.inputs, peers.outputs
    for i in range(len(inputs)):
        own[i] = values[inputs[i]]
    for j in range(len(outputs)):
        own[len(inputs) + j] = values[outputs[j]]
    innovate(model, scratch)
    standardise(model, scratch)
    check(model, scratch)
    worst, score = INSTANT, 0.0
    for which in range(CHECKS):
        if scratch.checks[which] / model.limits[which] > score:
            worst, score = which, scratch.checks[which] / model.limits[which]
    if not score + abs(scratch.white[len(model.centre) - 1]) < math.inf:  # `isfinite` is optimised away
        return math.inf, -1
    if score <= 1:
        return score, -1
    suspect = blame(model, scratch, worst)
    if model.since_glitch == 0:
        model.history[model.newest, suspect] = math.nan
    return score, inputs[suspect] if suspect < len(inputs) else outputs[suspect - len(inputs)]


@compiled
def teach_model(
    model: Model, scratch: Scratch, fault_age: int, hurry: float, decay: float, may_learn: bool
) -> bool:
    """`fault_age` is -1 unless a tag is at fault. Returns whether a refit is due."""
    hold(model, scratch, decay)
    model.has_fault = fault_age >= 0
    model.process_is_sound = not (model.objections and model.has_fault)
    weigh_objections(model, scratch, fault_age, int(hurry))
    if not may_learn:
        discard_held(model)
    return model.news >= 1 and not model.held_doubted
