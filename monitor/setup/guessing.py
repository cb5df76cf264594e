"""From the tags that a file has to a model of the plant."""

from dataclasses import replace

import numpy as np

from monitor.formats.pooling import is_off
from monitor.setup import roles
from monitor.setup.choice import COUNTERS, ModelPlan
from monitor.setup.excerpt import Log
from monitor.setup.states import find_mode, find_off
from monitor.setup.warmup import size_warmup

_LEAST_ROOM = 200  # records that an off condition or modes must leave for each model's warm-up


def with_guesses(plan: ModelPlan, logs: list[Log], *, has_inputs: bool) -> ModelPlan:
    """Where the user `has_inputs`, all other tags stay outputs."""
    as_found = replace(plan, left_out=plan.left_out | dict.fromkeys(plan.counters, COUNTERS), counters=[])
    if not logs:
        return as_found
    meters = [tag for tag in plan.counters if roles.counts_something(logs[0], tag)]
    tags = plan.inputs + plan.outputs
    types = {tag: kind for tag in tags if (kind := roles.type_of(logs, tag))} | dict.fromkeys(meters, "total")
    plain = [tag for tag in tags if tag not in types]
    stepping = [tag for tag in plain if roles.is_set_by_hand(logs, tag)]
    inputs = plan.inputs
    if not has_inputs:
        inputs = [tag for tag in tags if tag in stepping or roles.is_named_as_input(tag)]
        inputs = inputs if len(inputs) < len(tags) else []
    responses = [tag for tag in plain if tag not in inputs]
    causes = [tag for tag in inputs if tag in plain] + ([] if has_inputs else responses)
    off = find_off(logs, causes, responses)
    room = plan.warmup.rows
    if off:
        running = int(np.count_nonzero(~is_off(off, logs[0].values[off.tag][:room])))
        off, room = (off, running) if running >= _LEAST_ROOM else (None, room)
    mode = find_mode(logs, [tag for tag in causes if not off or tag != off.tag], responses)
    mode_field, modes = mode if mode and room // mode[1] >= _LEAST_ROOM else (None, 1)
    if off and off.tag not in inputs:
        inputs = [*inputs, off.tag]
    outputs = [tag for tag in tags + meters if tag not in inputs and tag != mode_field]
    if not outputs:
        return as_found
    inputs = [tag for tag in inputs if tag != mode_field]
    setpoints = [tag for tag in inputs if tag in stepping or roles.is_named_as_setpoint(tag)]
    plan = replace(
        as_found,
        inputs=inputs,
        outputs=outputs,
        left_out={tag: reason for tag, reason in as_found.left_out.items() if tag not in meters},
        guessed_inputs=not has_inputs,
        setpoints=setpoints,
        stepping_outputs=[tag for tag in outputs if tag in stepping],
        moving_together=roles.moving_together(logs[0], responses) if inputs == setpoints else [],
        types=types,
        off=off,
        mode_field=mode_field,
    )
    return replace(plan, warmup=size_warmup(plan, logs[0], modes))
