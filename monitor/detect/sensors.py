"""Sensors that are frozen or long missing, judged against each tag's own habits; and fixed limits."""

import math

import numpy as np

from monitor.detect import tuning
from monitor.detect.faults import (
    FROZEN,
    HIGH,
    LIMIT,
    LOST,
    LOW,
    RECOVERED,
    SENSOR,
    SENSOR_FAILED,
    SOUND,
    Faults,
    Wishes,
    end,
    end_departure,
    new_serial,
)
from monitor.kernel.compiler import compiled
from monitor.kernel.packed import Counts, Matrix, Packed, Vector, pointer_to

LEAST_SILENCE = 30  # records, before any tag is frozen or lost
PATIENCE = 5  # times the longest pause of normal running
LEAST_LEVELS, LEAST_CHANGES = 8, 15  # a tag with fewer is a switch, a coarse reading or at rest
BEYOND, WITHIN = 3, 10  # records in a row that cross a fixed limit, and that come back


class Sensors(Packed):
    """By tag, for all of a stream's modes."""

    known: int  # habits have been learned
    last: Vector
    still: Counts  # records for which the value has not changed
    absent: Counts  # records for which there has been none
    usual_still: Counts  # the longest of normal running; 0 for a tag that may rest as long as it likes
    usual_absent: Counts
    changed_at: Counts
    seen_at: Counts
    lowest: Vector  # a value may rest at either end of its range, at zero,
    highest: Vector
    rest: Vector  # and where it has rested before
    crossings: Counts  # records in a row on the other side of a fixed limit


sensors_at = pointer_to(Sensors)


def new_sensors(tags: int) -> Sensors:
    sensors = Sensors.zeros(tags)
    sensors.last[:], sensors.lowest[:], sensors.highest[:] = math.nan, math.inf, -math.inf
    return sensors


def learn_habits(sensors: Sensors, values: Matrix, time: int) -> None:
    missing, index = np.isnan(values), np.arange(len(values))[:, None]
    latest = np.maximum.accumulate(np.where(missing, 0, index), axis=0)
    carried = np.take_along_axis(values, latest, axis=0)
    np.fmin(sensors.lowest, np.fmin.reduce(values, axis=0), out=sensors.lowest)
    np.fmax(sensors.highest, np.fmax.reduce(values, axis=0), out=sensors.highest)
    free = (carried != 0) & (carried > sensors.lowest) & (carried < sensors.highest)
    same = np.vstack((missing[:1], (carried[1:] == carried[:-1]) & free[1:]))
    pauses = (index - np.maximum.accumulate(np.where(same, 0, index), axis=0)).max(axis=0)
    ordered = np.sort(values, axis=0)
    levels = (ordered[1:] > ordered[:-1]).sum(axis=0) + 1
    changes = (np.abs(carried[1:] - carried[:-1]) > 0).sum(axis=0)
    lively = (levels >= LEAST_LEVELS) & (changes >= LEAST_CHANGES)
    np.maximum(sensors.usual_still, np.where(lively, pauses + 1, 0), out=sensors.usual_still)
    # A tag that died in the warm-up must not make its absence look usual.
    gaps = np.where(missing[1:], 0, index[1:] - latest[:-1]).max(axis=0)
    np.maximum(sensors.usual_absent, gaps, out=sensors.usual_absent)
    if not sensors.known:
        sensors.last[:], sensors.known = carried[-1], 1
        sensors.changed_at[:] = sensors.seen_at[:] = time


@compiled
def watch_sensors(sensors: Sensors, faults: Faults, values: Vector, setpoints: Counts, time: int) -> None:
    """Blank the values that have stood still for too long to be trusted, and keep the sensors' faults."""
    last, still, absent, usual_still = sensors.last, sensors.still, sensors.absent, sensors.usual_still
    lowest, highest, changed_at, seen_at = (
        sensors.lowest,
        sensors.highest,
        sensors.changed_at,
        sensors.seen_at,
    )
    tags, serial = len(last), 0
    kinds = faults.kinds[SENSOR * tags :]
    for j in range(tags):
        value, kind = values[j], SOUND
        if math.isnan(value):
            absent[j] += 1
            kind = LOST if absent[j] >= max(LEAST_SILENCE, PATIENCE * sensors.usual_absent[j]) else kinds[j]
        elif value != last[j]:
            if still[j] or absent[j]:
                _learn_pause(sensors, j, kinds[j])
            last[j], lowest[j], highest[j] = value, min(lowest[j], value), max(highest[j], value)
            changed_at[j] = seen_at[j] = time
        else:
            absent[j], seen_at[j] = 0, time
            may_rest = value == 0 or value == sensors.rest[j] or not lowest[j] < value < highest[j]
            if usual_still[j] and not may_rest and not setpoints[j]:
                still[j] += 1
                kind = FROZEN if still[j] >= max(LEAST_SILENCE, PATIENCE * usual_still[j]) else SOUND
                values[j] = math.nan if still[j] > 2 * usual_still[j] + 1 else value
        if kind != kinds[j]:
            end(faults, SENSOR * tags + j, RECOVERED if kind == SOUND else SENSOR_FAILED)
            if kind != SOUND:
                serial = serial or new_serial(faults)  # sensors that fail on one record are one fault
                kinds[j], faults.serials[SENSOR * tags + j] = kind, serial
                faults.onsets[SENSOR * tags + j] = changed_at[j] if kind == FROZEN else seen_at[j]
                end_departure(faults, j, SENSOR_FAILED)  # it could never show that it has recovered


@compiled
def _learn_pause(sensors: Sensors, tag: int, kind: int) -> None:
    """A pause that raised nothing is a habit. One that did makes the next a little less surprising."""
    still, usual = sensors.still[tag], sensors.usual_still[tag]
    if usual:
        sensors.usual_still[tag] = max(usual, still + 1) if kind == SOUND else usual * (1 + (kind == FROZEN))
    if kind == FROZEN:
        sensors.rest[tag] = sensors.last[tag]
    if kind == SOUND:
        sensors.usual_absent[tag] = max(sensors.usual_absent[tag], sensors.absent[tag])
    sensors.still[tag] = sensors.absent[tag] = 0


@compiled
def watch_limits(sensors: Sensors, faults: Faults, wishes: Wishes, values: Vector, time: int) -> None:
    tags, slow = len(sensors.last), faults.pace > tuning.SLOW_PACE
    for j in range(tags):
        entry, value = LIMIT * tags + j, values[j]
        side = HIGH if value > wishes.high[j] else LOW if value < wishes.low[j] else SOUND
        if math.isnan(value):
            continue
        sensors.crossings[j] = sensors.crossings[j] + 1 if side != faults.kinds[entry] else 0
        if faults.kinds[entry] != SOUND:
            if sensors.crossings[j] >= (1 if slow else WITHIN):
                end(faults, entry, RECOVERED)
                sensors.crossings[j] = 0
        elif sensors.crossings[j]:
            if sensors.crossings[j] == 1:
                faults.onsets[entry] = time
            if (
                sensors.crossings[j] >= (1 if slow else BEYOND)
                and time - faults.onsets[entry] >= wishes.lasting[j]
            ):
                faults.kinds[entry], faults.serials[entry], sensors.crossings[j] = side, new_serial(faults), 0
