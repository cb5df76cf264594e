"""From checks to conditions: one for an event, however the checks flicker.

A condition changes when its evidence reaches ENOUGH. Each record adds evidence by where its check stands,
as a multiple of the alert limit:

                 below CALM   to UNEASY   to 1   above 1
    while quiet      −8          −8        +2      +8
    while firing     +1          −6        −6      −6
"""

import math

from monitor.engine.state import ALARM_BEGAN, ALARM_ENDED, INPUTS, PROCESS, REVIEW, Progress, Watch
from monitor.kernel.compiler import compiled
from monitor.model.checks import gross_limit
from monitor.model.state import INSTANT, LASTING, LEVEL, RUNNING, Model, Scratch

CALM, UNEASY = 0.75, 0.85
ENOUGH = 64
FIRE_RECORDS = 8  # the fewest in which a condition can fire
SUSPICION = 20  # evidence at which learning stops
EXTRAPOLATION = 1.5  # the process gets this much more room while its inputs are far from what was learned
REVIEW_AGE = 48  # records into an alarm


@compiled
def decide(watch: Watch, progress: Progress, model: Model, scratch: Scratch) -> None:
    before, checks = watch.conditions & (PROCESS | INPUTS), scratch.checks
    process = checks[RUNNING] / model.alert_limits[RUNNING]
    if checks[INSTANT] > gross_limit(model):  # running means are clipped, and may never reach a high limit
        process = max(process, checks[INSTANT] / gross_limit(model))
    if before == INPUTS:
        process /= EXTRAPOLATION
    _weigh(watch, progress, 0, PROCESS, math.inf if model.jump == LASTING else process)
    if model.jump == LASTING and not before & PROCESS:
        watch.onsets[0] = min(watch.onsets[0], model.jump_time)
    # A fault that upsets the process often moves its inputs too, and that is one event.
    excused = watch.conditions & (PROCESS | INPUTS) == PROCESS
    _weigh(watch, progress, 1, INPUTS, 0.0 if excused else checks[LEVEL] / model.alert_limits[LEVEL])

    after = watch.conditions & (PROCESS | INPUTS)
    model.process_is_sound = not after & PROCESS
    watch.alarm_age = watch.alarm_age + 1 if after else 0
    if after and not before:
        progress.events |= ALARM_BEGAN | REVIEW
    elif before and not after:
        progress.events |= ALARM_ENDED
    elif watch.alarm_age == REVIEW_AGE:
        progress.events |= REVIEW


@compiled
def _weigh(watch: Watch, progress: Progress, index: int, condition: int, ratio: float) -> None:
    if watch.conditions & condition:
        weight = 1 if ratio < CALM else -6
    else:
        weight = 8 if ratio > 1 else 2 if ratio > UNEASY else -8
        if watch.evidence[index] == 0:
            watch.onsets[index] = progress.time
    watch.evidence[index] = max(watch.evidence[index] + weight, 0)
    if watch.evidence[index] >= ENOUGH:
        watch.evidence[index] = 0
        watch.conditions ^= condition
        progress.unreported = 1


@compiled
def suspicious(watch: Watch) -> bool:
    """Whether a process alarm is building up."""
    return watch.evidence[0] >= SUSPICION and not watch.conditions & PROCESS


@compiled
def stand_down(watch: Watch, progress: Progress) -> None:
    """The unit is off, so nothing can be wrong with how it runs."""
    if watch.conditions & (PROCESS | INPUTS):
        progress.events |= ALARM_ENDED
    watch.conditions &= ~(PROCESS | INPUTS)
    watch.evidence[0] = watch.evidence[1] = 0
    for j in range(len(watch.faults)):
        watch.faults[j] = watch.still[j] = watch.absent[j] = 0
    progress.unreported = 1
