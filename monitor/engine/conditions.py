"""From checks to conditions: one for an event, however the checks flicker.

quiet   → firing   the check has been beyond its alert limit for FIRE_RECORDS more records than within it
firing  → quiet    it has been well within for RESOLVE_RECORDS, a relapse costing RELAPSE of them
"""

from monitor.engine.state import ALARM_BEGAN, ALARM_ENDED, INPUTS, PROCESS, REVIEW, Progress, Watch
from monitor.model.compiler import compiled
from monitor.model.state import LEVEL, RUNNING, Model, Scratch

FIRE_RECORDS = 8
RESOLVE_RECORDS = 60
RELAPSE = 6
CALM = 0.8  # of the alert limit
REVIEW_AGE = 48  # records into an alarm


@compiled
def decide(watch: Watch, progress: Progress, model: Model, scratch: Scratch) -> None:
    before = watch.conditions
    for index, condition, check in ((0, PROCESS, RUNNING), (1, INPUTS, LEVEL)):
        ratio, evidence = scratch.checks[check] / model.alert_limits[check], watch.evidence[index]
        if watch.conditions & condition:
            evidence = evidence + 1 if ratio < CALM else max(evidence - RELAPSE, 0)
            change = evidence >= RESOLVE_RECORDS
        else:
            if evidence == 0:
                watch.onsets[index] = progress.time
            evidence = evidence + 1 if ratio > 1 else max(evidence - 1, 0)
            # A fault that upsets the process often moves its inputs too, and that is one event.
            change = evidence >= FIRE_RECORDS and not watch.conditions & PROCESS
        watch.evidence[index] = (
            0 if change else min(evidence, RESOLVE_RECORDS if before & condition else FIRE_RECORDS)
        )
        if change:
            watch.conditions ^= condition
            progress.unreported = 1
    alarmed, was_alarmed = watch.conditions & (PROCESS | INPUTS), before & (PROCESS | INPUTS)
    watch.alarm_age = watch.alarm_age + 1 if alarmed else 0
    if alarmed and not was_alarmed:
        progress.events |= ALARM_BEGAN | REVIEW
    elif was_alarmed and not alarmed:
        progress.events |= ALARM_ENDED
    elif watch.alarm_age == REVIEW_AGE:
        progress.events |= REVIEW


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
