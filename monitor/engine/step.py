"""The per-record step: admit, screen, predict, judge, learn. It stops when a record leaves work to Python."""

import math

import numpy as np

from monitor.detect.evidence import Reading, evidence_at, reading_at
from monitor.detect.faults import SOUND, Faults, faults_at, wishes_at
from monitor.detect.peers import Peers, peers_at
from monitor.detect.sensors import sensors_at, watch_limits, watch_sensors
from monitor.detect.signals import convert, screen, signals_at
from monitor.engine.clock import ACCEPTED, SECOND, admit
from monitor.engine.expecting import read_section, teach_level
from monitor.engine.judging import judge_record, read_inputs, teach_evidence
from monitor.engine.parts import (
    CONDITIONS,
    EVIDENCE,
    FAULTS,
    LAPSES,
    MODEL,
    PEERS,
    PROGRESS,
    SAMPLE,
    SECTION_PARTS,
    SECTIONS,
    SENSORS,
    SIGNALS,
    Bench,
    bench_at,
    directory_at,
)
from monitor.engine.records import NO_TIME, State
from monitor.engine.scoring import score_section, teach_model
from monitor.engine.state import (
    FAILED,
    FAULT_BEGAN,
    FAULTS_ENDED,
    LEVEL_DUE,
    NEW_MODE,
    NO_OUTPUTS,
    NOT_POSITIVE,
    REFIT_DUE,
    SAMPLE_FULL,
    TAG_REVIVED,
    TOO_MANY_MODES,
    Lapses,
    Progress,
    Rules,
    Sample,
    lapses_at,
    progress_at,
    rules_at,
    sample_at,
)
from monitor.kernel.algebra import copy, fill
from monitor.kernel.compiler import compiled, entry_point
from monitor.kernel.packed import Counts, Matrix, Vector
from monitor.model.checks import reset_running
from monitor.model.conditions import conditions_at, observe
from monitor.model.innovation import forget_lags, write_variates
from monitor.model.learning import discard_held
from monitor.model.state import model_at, scratch_at

STATE, SUSPECT, ALARM = range(3)  # columns of `marks`
SCORE, FIRST_VARIATE, FIRST_EXPECTED = 0, 1, 7  # columns of `numbers`

WARMING, SCORED, OFF, SKIPPED = (state.value for state in State)
PLAINLY = 1.6  # the score from which the one-step model has a say in whether a fault is over
PEAK_RECORDS = 100
REVIVAL = 30  # readings in a row, of a tag that the warm-up lacked


@entry_point
def step_rows(
    bench_address: int,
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
    bench = bench_at(bench_address)
    for row in range(start, len(slots)):
        parts = addresses[slots[row]]
        progress, faults = progress_at(parts[PROGRESS]), faults_at(parts[FAULTS])
        if len(modes) and modes[row] and modes[row] != progress.mode:
            progress.events = NEW_MODE
            return row
        if times[row] == NO_TIME:
            times[row] = 0 if progress.time == NO_TIME else progress.time + SECOND
        marks[row, SUSPECT] = -1
        state = _screen(bench, progress, parts, times[row], values[row])
        if state == SCORED:
            state = _monitor(bench, progress, parts, marks[row], numbers[row])
        if state != SCORED:
            fill(numbers[row], math.nan)
        progress.records += 1
        marks[row, STATE] = progress.state = state
        marks[row, ALARM] = faults.alarms > 0
        if progress.events or (faults.changed and not muted):
            return row
    return len(slots)


@compiled
def _screen(bench: Bench, progress: Progress, parts: Counts, time: int, readings: Vector) -> int:
    """SCORED if the record is fit to score, with its values in the reading; otherwise its state."""
    rules, values = rules_at(bench.rules), reading_at(bench.reading).values
    sensors, signals, faults = (
        sensors_at(parts[SENSORS]),
        signals_at(parts[SIGNALS]),
        faults_at(parts[FAULTS]),
    )
    reason = admit(progress, time, readings.view(np.int64)) if parts[LAPSES] else TOO_MANY_MODES
    if reason != ACCEPTED:
        rules.dropped[reason] += 1
        return SKIPPED
    faults.mode, faults.pace = progress.mode, max(progress.pace, 1.0)
    screen(signals, readings, values)
    if rules.off_column >= 0 and _is_off(rules, progress, readings[rules.off_column]):
        _rest(bench, progress, parts)
        return OFF
    if rules.has_limits:
        watch_limits(sensors, faults, wishes_at(bench.wishes), values, time)
    if parts[SAMPLE] and _has_outputs(rules, values):
        _collect(sample_at(parts[SAMPLE]), rules, progress, parts, values)
    if sensors.known:
        watch_sensors(sensors, faults, values, rules.setpoints, time)
    rules.dropped[NOT_POSITIVE] += convert(signals, values, progress.broken != 0)
    if parts[SECTIONS]:
        _blank_unlearned(lapses_at(parts[LAPSES]), progress, values)
    if not _has_outputs(rules, values):
        rules.dropped[NO_OUTPUTS] += 1
        progress.broken = 1
        return SKIPPED
    if not parts[SECTIONS]:
        progress.broken, progress.elapsed = 0, 0.0
        return WARMING
    return SCORED


@compiled
def _is_off(rules: Rules, progress: Progress, value: float) -> bool:
    if abs(value) < math.inf:
        progress.off = value < rules.off_below or value > rules.off_above
    progress.hold_off = rules.hold_off + 1 if progress.off else max(progress.hold_off - 1, 0)
    return progress.hold_off > 0


@compiled
def _rest(bench: Bench, progress: Progress, parts: Counts) -> None:
    """The unit is off. Its faults stand as they are, and the taps go on, since it is cooling down."""
    if parts[SECTIONS]:
        values, own = reading_at(bench.reading).values, scratch_at(bench.scratch).values
        convert(signals_at(parts[SIGNALS]), values, True)
        sections = directory_at(parts[SECTIONS]).addresses
        for first in range(0, len(sections), SECTION_PARTS):
            if progress.state != OFF:
                reset_running(model_at(sections[first + MODEL]))
                discard_held(model_at(sections[first + MODEL]))  # the run-down is not normal running
            if not progress.off:
                inputs = peers_at(sections[first + PEERS]).inputs
                for i in range(len(inputs)):
                    own[i] = values[inputs[i]]
                observe(conditions_at(sections[first + CONDITIONS]), own, 1.0)
    progress.broken, progress.elapsed = 1, 0.0


@compiled
def _has_outputs(rules: Rules, values: Vector) -> bool:
    for j in range(rules.inputs, rules.tags):  # noqa: SIM110 (generators do not compile)
        if not math.isnan(values[j]):
            return True
    return False


@compiled
def _within(edges: Counts, time: int) -> bool:
    inside = False
    for start in range(0, len(edges), 2):
        inside |= edges[start] <= time < edges[start + 1]
    return inside


@compiled
def _collect(sample: Sample, rules: Rules, progress: Progress, parts: Counts, values: Vector) -> None:
    time, is_first = progress.time, not parts[SECTIONS]
    if is_first and time >= sample.until:
        progress.events |= SAMPLE_FULL
    if _within(rules.excluded, time) or (sample.by_periods and not _within(rules.trained, time)):
        sample.interrupted = 1
    else:
        place = sample.count % len(sample.values)
        copy(sample.values[place], values)
        sample.restarts[place], sample.interrupted = progress.broken | sample.interrupted, 0
        sample.began = sample.began if sample.count else time
        sample.count += 1
        is_sound = is_first or not (progress.held or faults_at(parts[FAULTS]).departures)
        if sample.count >= sample.needed and is_sound:
            progress.events |= SAMPLE_FULL


@compiled
def _blank_unlearned(lapses: Lapses, progress: Progress, values: Vector) -> None:
    unlearned = lapses.unlearned
    for j in range(len(unlearned)):
        if unlearned[j]:
            unlearned[j] = 1 if math.isnan(values[j]) else unlearned[j] + 1
            progress.events |= TAG_REVIVED if unlearned[j] % REVIVAL == 0 else 0
            values[j] = math.nan


@compiled
def _monitor(bench: Bench, progress: Progress, parts: Counts, marks: Counts, numbers: Vector) -> int:
    rules, scratch, reading = rules_at(bench.rules), scratch_at(bench.scratch), reading_at(bench.reading)
    faults, directory = faults_at(parts[FAULTS]), directory_at(parts[SECTIONS])
    decay = rules.decay_per_record + rules.decay_per_microsecond * progress.elapsed
    may_learn = not (progress.held or _within(rules.excluded, progress.time))
    events, hurry, numbers[SCORE] = directory.events, evidence_at(parts[EVIDENCE]).hurry, 0.0

    read_inputs(bench, parts)
    for s in range(len(events)):
        section = directory.addresses[s * SECTION_PARTS :]
        model, peers = model_at(section[MODEL]), peers_at(section[PEERS])
        if progress.broken:
            forget_lags(model)
        score, suspect = score_section(model, scratch, peers, reading.values)
        if not score < math.inf:
            progress.events |= FAILED
            return SKIPPED
        if score > numbers[SCORE]:
            numbers[SCORE], marks[SUSPECT] = score, suspect
        if s == 0:
            write_variates(model, scratch, numbers[FIRST_VARIATE:])
        fault_age = _note_objection(
            faults, reading, peers, suspect if model.objections and score > PLAINLY else -1
        )
        read_section(bench, progress, parts, section, fault_age >= 0)
        events[s] = REFIT_DUE * teach_model(model, scratch, fault_age, hurry, decay, may_learn)

    was_sound = not faults.departures
    judge_record(bench, progress, parts)
    copy(numbers[FIRST_EXPECTED:], progress.expected)
    _tally(progress, numbers)
    if was_sound != (not faults.departures):
        progress.events |= FAULT_BEGAN if was_sound else FAULTS_ENDED

    for s in range(len(events)):
        if may_learn and teach_level(bench, directory.addresses[s * SECTION_PARTS :], progress.scored, decay):
            events[s] |= LEVEL_DUE
        progress.events |= events[s]
    if may_learn:
        teach_evidence(evidence_at(parts[EVIDENCE]), reading)
    progress.broken, progress.elapsed = 0, 0.0
    return SCORED


@compiled
def _note_objection(faults: Faults, reading: Reading, peers: Peers, suspect: int) -> int:
    """Returns the age of the section's latest fault, or -1."""
    youngest = -1
    for tags in (peers.inputs, peers.outputs):
        for tag in tags:
            reading.blamed[tag] = suspect
            if faults.kinds[tag] != SOUND and not 0 <= youngest <= faults.ages[tag]:
                youngest = faults.ages[tag]
    return youngest


@compiled
def _tally(progress: Progress, numbers: Vector) -> None:
    if progress.scored % PEAK_RECORDS == 0:
        progress.earlier_peak, progress.peak = progress.peak, 0.0
    progress.scored += 1
    progress.outliers += numbers[SCORE] > 1
    progress.score, progress.peak = numbers[SCORE], max(progress.peak, numbers[SCORE])
    copy(progress.variates, numbers[FIRST_VARIATE:])
