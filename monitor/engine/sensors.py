"""Sensors that are frozen or long missing, judged against each tag's own habits."""

import math

import numpy as np

from monitor.engine.state import PROCESS, TAG_REVIVED, Progress, Watch
from monitor.kernel.compiler import compiled
from monitor.kernel.packed import Counts, Matrix, Vector

FROZEN, LOST = 1, 2
LEAST_SILENCE = 30  # records, before any tag is frozen or lost
DOUBT = 200  # records of rest in which the outputs can give a frozen input away
PATIENCE = 5  # times the longest pause of normal running
LEAST_LEVELS, LEAST_CHANGES = 8, 15  # a tag with fewer is a switch, a coarse reading or at rest
LEAST_PRESENCE = 0.3  # share of the warm-up in which a tag must have a value to be modelled


def learn_habits(watch: Watch, values: Matrix, setpoints: Counts, time: int) -> None:
    missing = np.isnan(values)
    index = np.arange(len(values))[:, None]
    latest = np.maximum.accumulate(np.where(missing, 0, index), axis=0)
    carried = np.take_along_axis(values, latest, axis=0)
    same = np.vstack((missing[:1], (carried[1:] == carried[:-1]) & (carried[1:] != 0)))
    pauses = (index - np.maximum.accumulate(np.where(same, 0, index), axis=0)).max(axis=0)
    ordered = np.sort(values, axis=0)
    levels = (ordered[1:] > ordered[:-1]).sum(axis=0) + 1
    changes = (np.abs(carried[1:] - carried[:-1]) > 0).sum(axis=0)
    watch.usual_still[:] = np.where((levels >= LEAST_LEVELS) & (changes >= LEAST_CHANGES), pauses + 1, 0)
    watch.usual_still[setpoints] = 0
    watch.unlearned[:] = (~missing).mean(axis=0) < LEAST_PRESENCE
    # A tag that died in the warm-up must not make its absence look usual.
    watch.usual_absent[:] = np.where(missing[1:], 0, index[1:] - latest[:-1]).max(axis=0)
    watch.last[:] = carried[-1]
    watch.changed_at[:] = watch.seen_at[:] = time


@compiled
def watch_sensors(
    watch: Watch, progress: Progress, values: Vector, zero: float, inputs: int, suspect: int
) -> bool:
    """Blank the values that cannot be trusted. Returns whether a tag has just lost trust.

    An input at rest is usually telling the truth, so it loses trust only if it soon becomes the `suspect`.
    """
    last, still, absent, faults, distrusted = (
        watch.last,
        watch.still,
        watch.absent,
        watch.faults,
        watch.distrusted,
    )
    usual_still, unlearned, changed_at, seen_at = (
        watch.usual_still,
        watch.unlearned,
        watch.changed_at,
        watch.seen_at,
    )
    time, newly_distrusted = progress.time, False
    for j in range(len(last)):
        value, fault = values[j], 0
        if math.isnan(value):
            absent[j], unlearned[j] = absent[j] + 1, min(unlearned[j], 1)
            fault = LOST if absent[j] >= max(LEAST_SILENCE, PATIENCE * watch.usual_absent[j]) else faults[j]
        else:
            absent[j], seen_at[j] = 0, time
            if value != last[j] or value == zero or usual_still[j] == 0:
                if still[j] >= usual_still[j] > 0 and not faults[j] and not distrusted[j]:
                    usual_still[j] = still[j] + 1
                last[j], still[j], distrusted[j], changed_at[j] = value, 0, 0, time
            else:
                still[j] += 1
                # During an upset, valves rest at their stops. A tag that froze before it may be its cause.
                earlier = changed_at[j] <= watch.onsets[0]
                doubted = j >= inputs or (j == suspect and earlier and still[j] < DOUBT)
                if still[j] > 2 * usual_still[j] + 1 and doubted and not distrusted[j]:
                    distrusted[j], newly_distrusted = 1, True
                excused = watch.conditions & PROCESS and not earlier and not faults[j]
                if still[j] >= max(LEAST_SILENCE, PATIENCE * usual_still[j]) and not excused:
                    fault = FROZEN
            if unlearned[j]:
                unlearned[j] += 1
                if unlearned[j] % LEAST_SILENCE == 0:
                    progress.events |= TAG_REVIVED
            if distrusted[j] or unlearned[j]:
                values[j] = math.nan
        if fault != faults[j]:
            faults[j], progress.unreported = fault, 1
    return newly_distrusted
