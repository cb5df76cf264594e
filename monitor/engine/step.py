"""The per-record step: admit, screen, score, decide, learn. It stops when a record leaves work to Python."""

import math

import numpy as np

from monitor.engine.clock import ACCEPTED, SECOND, admit
from monitor.engine.conditions import decide, stand_down, suspicious
from monitor.engine.records import NO_TIME, State
from monitor.engine.sensors import DOUBT, watch_sensors
from monitor.engine.state import (
    FAILED,
    INPUTS,
    NEW_MODE,
    NO_OUTPUTS,
    NOT_POSITIVE,
    PROCESS,
    REFIT_DUE,
    SAMPLE_FULL,
    TOO_MANY_MODES,
    Progress,
    Rules,
    Sample,
    Watch,
    progress_at,
    rules_at,
    sample_at,
    watch_at,
)
from monitor.kernel.algebra import copy, fill
from monitor.kernel.compiler import compiled, entry_point
from monitor.kernel.packed import Counts, Matrix, Vector
from monitor.model.checks import blame, check, reset_running
from monitor.model.innovation import forget_lags, innovate, write_expected, write_variates
from monitor.model.jump import watch_jumps
from monitor.model.learning import discard_held, doubt_held, hold
from monitor.model.leverage import standardise
from monitor.model.state import CHECKS, INSTANT, RUNNING, Model, Scratch, model_at, scratch_at

PROGRESS, WATCH, MODEL, SAMPLE = range(4)  # the addresses that make up a stream; 0 for a part it lacks
STATE, SUSPECT, ALARM = range(3)  # columns of `marks`
SCORE, FIRST_VARIATE, FIRST_EXPECTED = 0, 1, 7  # columns of `numbers`

WARMING, SCORED, OFF, SKIPPED = (state.value for state in State)
LARGEST = 1e60  # values are clipped to this, and are zero below its reciprocal, to keep squares finite
PEAK_RECORDS = 100


@entry_point
def step_rows(
    rules_address: int,
    scratch_address: int,
    addresses: np.ndarray,
    slots: Counts,
    modes: Counts,
    times: Counts,
    values: Matrix,
    marks: np.ndarray,
    numbers: Matrix,
    start: int,
    muted: bool,
) -> int:
    """Step from row `start`. Returns the first row that left an event, or the number of rows."""
    rules, scratch = rules_at(rules_address), scratch_at(scratch_address)
    for row in range(start, len(slots)):
        parts = addresses[slots[row]]
        progress, watch = progress_at(parts[PROGRESS]), watch_at(parts[WATCH])
        if len(modes) and modes[row] and modes[row] != progress.mode:
            progress.events = NEW_MODE
            return row
        if times[row] == NO_TIME:
            times[row] = 0 if progress.time == NO_TIME else progress.time + SECOND
        marks[row, SUSPECT] = -1
        state = _screen(rules, scratch, progress, parts, times[row], values[row])
        if state == SCORED and parts[SAMPLE]:
            _collect(sample_at(parts[SAMPLE]), scratch, progress, watch, parts[MODEL])
        if state == SCORED and parts[MODEL]:
            state = _monitor(
                rules, scratch, progress, watch, model_at(parts[MODEL]), marks[row], numbers[row]
            )
        elif state == SCORED:
            state, progress.broken, progress.elapsed = WARMING, 0, 0.0
        if state != SCORED:
            fill(numbers[row], math.nan)
        progress.records += 1
        marks[row, STATE] = progress.state = state
        marks[row, ALARM] = parts[WATCH] != 0 and watch.conditions != 0
        if progress.events or (progress.unreported and not muted):
            return row
    return len(slots)


@compiled
def _screen(
    rules: Rules, scratch: Scratch, progress: Progress, parts: Counts, time: int, values: Vector
) -> int:
    """SCORED if the record is fit to use, with its values in `scratch`; otherwise its state."""
    reason = admit(progress, time, values.view(np.int64)) if parts[WATCH] else TOO_MANY_MODES
    if reason != ACCEPTED:
        rules.dropped[reason] += 1
        return SKIPPED
    if rules.off_column >= 0 and _is_off(rules, progress, values[rules.off_column]):
        if progress.state != OFF and parts[MODEL]:
            stand_down(watch_at(parts[WATCH]), progress)
            reset_running(model_at(parts[MODEL]))
            discard_held(model_at(parts[MODEL]))  # the run-down is not normal running
        progress.broken, progress.elapsed = 1, 0.0
        return OFF
    screened = scratch.values
    for j in range(rules.tags):
        value = values[j]
        value = 0.0 if abs(value) < 1 / LARGEST else value
        screened[j] = min(max(value, -LARGEST), LARGEST) if abs(value) < math.inf else math.nan
    if rules.logarithms:
        for j in range(rules.tags):
            rules.dropped[NOT_POSITIVE] += screened[j] <= 0
            screened[j] = math.log(screened[j]) if screened[j] > 0 else math.nan
    if not parts[MODEL] and not _has_outputs(rules, scratch, progress):
        return SKIPPED
    return SCORED


@compiled
def _is_off(rules: Rules, progress: Progress, value: float) -> bool:
    if abs(value) < math.inf:
        progress.off = value < rules.off_below or value > rules.off_above
    progress.hold_off = rules.hold_off + 1 if progress.off else max(progress.hold_off - 1, 0)
    return progress.hold_off > 0


@compiled
def _has_outputs(rules: Rules, scratch: Scratch, progress: Progress) -> bool:
    for j in range(rules.inputs, rules.tags):
        if not math.isnan(scratch.values[j]):
            return True
    rules.dropped[NO_OUTPUTS] += 1
    progress.broken = 1
    return False


@compiled
def _collect(sample: Sample, scratch: Scratch, progress: Progress, watch: Watch, model_address: int) -> None:
    place = sample.count % len(sample.values)
    copy(sample.values[place], scratch.values)
    sample.restarts[place] = progress.broken
    sample.count += 1
    if sample.count >= sample.needed and not (
        model_address and (progress.held or watch.conditions & (PROCESS | INPUTS) or watch.evidence[0])
    ):
        progress.events |= SAMPLE_FULL


@compiled
def _monitor(
    rules: Rules,
    scratch: Scratch,
    progress: Progress,
    watch: Watch,
    model: Model,
    marks: Counts,
    numbers: Vector,
) -> int:
    zero = math.nan if rules.logarithms else 0.0
    young_alarm = watch.conditions & PROCESS and watch.alarm_age < DOUBT
    suspect = blame(model, scratch, RUNNING) if suspicious(watch) or young_alarm else -1
    if watch_sensors(watch, progress, scratch.values, zero, rules.inputs, suspect):
        reset_running(model)  # what they hold is the frozen tag's doing
        discard_held(model)
    if not _has_outputs(rules, scratch, progress):
        return SKIPPED
    if progress.broken:
        forget_lags(model)
        progress.broken = 0

    innovate(model, scratch)
    write_variates(model, scratch, numbers[FIRST_VARIATE:])
    if len(numbers) > FIRST_EXPECTED:
        write_expected(model, scratch, numbers[FIRST_EXPECTED:])
        if rules.logarithms:
            for j in range(FIRST_EXPECTED, len(numbers)):
                numbers[j] = math.exp(numbers[j])
    standardise(model, scratch)
    check(model, scratch)
    worst, score = INSTANT, 0.0
    for which in range(CHECKS):
        if scratch.checks[which] / model.limits[which] > score:
            worst, score = which, scratch.checks[which] / model.limits[which]
    if not score + abs(scratch.white[len(model.centre) - 1]) < math.inf:  # `isfinite` is optimised away
        progress.events |= FAILED
        return SKIPPED
    watch_jumps(model, scratch, watch.faults, progress.time)
    if score > 1:
        marks[SUSPECT] = blame(model, scratch, worst)
        if model.since_glitch == 0:
            model.history[model.newest, marks[SUSPECT]] = math.nan
    numbers[SCORE] = score
    _tally(progress, numbers)

    decide(watch, progress, model, scratch)
    hold(model, scratch, rules.decay_per_record + rules.decay_per_microsecond * progress.elapsed)
    progress.elapsed = 0.0
    if progress.held or watch.conditions & (PROCESS | INPUTS):
        discard_held(model)
    elif suspicious(watch):
        doubt_held(model)
    elif model.news >= 1:
        progress.events |= REFIT_DUE
    return SCORED


@compiled
def _tally(progress: Progress, numbers: Vector) -> None:
    if progress.scored % PEAK_RECORDS == 0:
        progress.earlier_peak, progress.peak = progress.peak, 0.0
    progress.scored += 1
    progress.outliers += numbers[SCORE] > 1
    progress.score, progress.peak = numbers[SCORE], max(progress.peak, numbers[SCORE])
    copy(progress.variates, numbers[FIRST_VARIATE:])
