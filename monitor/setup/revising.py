"""What a noisy trial teaches: which tags that alarm are the plant's conditions, and not its faults."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from monitor.formats.pooling import is_off
from monitor.setup import roles
from monitor.setup.choice import ModelPlan
from monitor.setup.excerpt import Log
from monitor.setup.trial import NOISY, Rehearsal

_ROUNDS = 3  # one standing alert can hide the next
_UNPREDICTED = 0.5  # of a tag's variance
_WORTHWHILE = 2 / 3  # of the time in alert, that a revision may leave

WANDERING = "nothing predicts these, and they never settled even in the warm-up, as with a season or wear"
SWITCHED = "nothing predicts these, and they rest and now and then run, as a standby does"


def revised(
    plan: ModelPlan, trial: Rehearsal, logs: list[Log], rehearse: Callable[[ModelPlan], Rehearsal | None]
) -> tuple[ModelPlan, Rehearsal]:
    best = plan, trial
    for _ in range(_ROUNDS):
        found = _conditions(plan, trial, logs) if trial.in_alert > NOISY else {}
        plan = replace(
            plan,
            inputs=plan.inputs + [tag for tag in plan.outputs if tag in found],
            outputs=[tag for tag in plan.outputs if tag not in found],
            setpoints=[*plan.setpoints, *found],
            moving_together=[tag for tag in plan.moving_together if tag not in found],
            conditions=plan.conditions | found,
        )
        if not found or not plan.outputs or (again := rehearse(plan)) is None:
            break
        if (trial := again).in_alert < _WORTHWHILE * best[1].in_alert:
            best = plan, trial
    return best


def _conditions(plan: ModelPlan, trial: Rehearsal, logs: list[Log]) -> dict[str, str]:
    """With the reason for each. A tag that was steady and then departed once has a fault, and is none."""
    running = [~is_off(plan.off, log.values[plan.off.tag]) if plan.off else True for log in logs]
    found = {}
    for tag, share in trial.culprits.items():
        if tag in trial.sights:
            may_move = plan.guessed_inputs and (trial.sights[tag].explained or 0) < _UNPREDICTED
        else:
            may_move = tag in plan.inputs and tag not in plan.setpoints
        if not may_move or share < NOISY or tag in plan.types:
            continue
        series = [np.where(on, log.values[tag], np.nan) for on, log in zip(running, logs, strict=True)]
        if np.mean([roles.is_switched(values) for values in series]) >= 0.5:
            found[tag] = SWITCHED
        elif np.mean([roles.wanders(values[: plan.warmup.rows]) for values in series]) >= 0.5:
            found[tag] = WANDERING
    return found
