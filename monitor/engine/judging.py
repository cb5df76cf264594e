"""The part of the step that takes a record from the level model to the faults, and back to learning."""

import math

from monitor.detect.departures import judge, review
from monitor.detect.evidence import Evidence, Reading, evidence_at, gather, is_stop, reading_at, tally
from monitor.detect.faults import SOUND, faults_at, wishes_at
from monitor.detect.sensors import sensors_at
from monitor.detect.signals import ANGLE, PLAIN, in_units, signals_at, wrapped
from monitor.detect.tuning import NOISE
from monitor.engine.parts import CONDITIONS, EVIDENCE, FAULTS, LAPSES, LEVEL, MODEL, SENSORS, SIGNALS, Bench
from monitor.engine.state import LEVEL_DUE, REVIEW, Progress, lapses_at, rules_at
from monitor.kernel.algebra import blend, clip, fill
from monitor.kernel.compiler import compiled
from monitor.kernel.packed import Counts
from monitor.model.conditions import conditions_at, observe
from monitor.model.innovation import filled_in, uncertainty
from monitor.model.level import doubt_errors, estimate_at, learn, level_at, predict
from monitor.model.state import model_at, scratch_at

LEAP, LEAP_RECORDS = (
    8.0,
    3,
)  # standard deviations: an input that moves so far at once must stay, to be believed
CATCHING_UP = 5  # records after a gap, beyond the longest dead time, in which the taps are wrong
GUESSED = 2.0  # times the one-step model's uncertainty about a missing input, which leaves out its past
LEAST_GUESSED = 0.1  # σ²: with more doubt from missing inputs, a record teaches an output nothing
OUT_OF_DEPTH = 2.0  # times the room that outputs get while an input is at fault
INPUT_MEMORY = 20_000.0  # records, of an input's usual value
REVIEW_AGE = 48  # records into a fault of noise, when coarser rounding can be told from it


@compiled
def judge_record(bench: Bench, progress: Progress, parts: Counts) -> None:
    level, evidence, faults = level_at(parts[LEVEL]), evidence_at(parts[EVIDENCE]), faults_at(parts[FAULTS])
    reading, wishes, signals = reading_at(bench.reading), wishes_at(bench.wishes), signals_at(parts[SIGNALS])
    values, scores, deviations = scratch_at(bench.scratch).values, reading.scores, reading.deviations
    reading.time, reading.estimate = progress.time, bench.estimate
    _read_inputs(bench, parts)
    _read_outputs(bench, parts, _observe(bench, progress, parts))
    kinds, sound, floors, tolerance, types = (
        faults.kinds,
        reading.sound,
        reading.floors,
        wishes.tolerance,
        signals.types,
    )
    for j in range(len(scores)):
        sound[j] = kinds[j] == SOUND and not math.isnan(scores[j])
        floors[j] = tolerance[j] / deviations[j]
    if signals.logarithms:
        for j in range(len(scores)):
            floors[j] /= math.exp(min(reading.expected[j], 700.0)) if types[j] == PLAIN else 1.0
    gather(evidence, reading)
    if level.count == 0:
        review(faults, evidence, level, reading, wishes)
    judge(faults, evidence, level, reading, wishes)

    expected, errors, earlier = reading.expected, reading.errors, signals.earlier
    shown_values, shown_expected = progress.values, progress.expected
    for j in range(len(scores)):
        is_plain = types[j] == PLAIN and not signals.logarithms
        shown_values[j] = math.nan if math.isnan(values[j]) else earlier[j]
        shown_expected[j] = expected[j] if is_plain else in_units(signals, j, expected[j], errors[j])
    if faults.departures:
        for j in range(len(scores)):
            if kinds[j] != SOUND and faults.channels[j] == NOISE and faults.ages[j] == REVIEW_AGE:
                progress.events |= REVIEW


@compiled
def _read_inputs(bench: Bench, parts: Counts) -> None:
    """An input is expected at its usual value. One that is set by hand, or is a switch, may be anywhere."""
    evidence, reading, scratch, rules = (
        evidence_at(parts[EVIDENCE]),
        reading_at(bench.reading),
        scratch_at(bench.scratch),
        rules_at(bench.rules),
    )
    lively, usual, variance = sensors_at(parts[SENSORS]).usual_still, evidence.usual, evidence.variance
    for i in range(len(usual)):
        is_judged = lively[i] > 0 and not rules.setpoints[i] and variance[i] > 0
        reading.expected[i] = usual[i] if is_judged else scratch.values[i]
        error = reading.errors[i] = scratch.values[i] - reading.expected[i]
        deviation = reading.deviations[i] = math.sqrt(variance[i]) if is_judged else 1.0
        score = error / deviation if is_judged else math.nan
        if rules.has_setpoints and not math.isnan(score):  # it may follow a set-point wherever that goes
            score = clip(score, 1.5 * abs(scratch.levels[i]))
        reading.scores[i] = math.nan if evidence.stops[i] and is_stop(evidence, i, error) else score


@compiled
def _observe(bench: Bench, progress: Progress, parts: Counts) -> bool:
    """Give the inputs to the taps. Returns whether the taps can be trusted."""
    conditions, lapses = conditions_at(parts[CONDITIONS]), lapses_at(parts[LAPSES])
    model, scratch, believed = (
        model_at(parts[MODEL]),
        scratch_at(bench.scratch),
        reading_at(bench.reading).lessons,
    )
    leaps, sources, is_sure = lapses.leaps, conditions.sources, True
    for t in range(len(sources)):
        if conditions.spans[t] == 1 and conditions.delays[t] == 0:
            i = sources[t]
            value = filled_in(model, scratch, i) if math.isnan(scratch.values[i]) else scratch.values[i]
            value = math.nan if lapses.unlearned[i] else value
            leaps[i] = leaps[i] + 1 if abs(value - conditions.taps[t]) * conditions.gain[t] > LEAP else 0
            believed[i] = math.nan if 0 < leaps[i] <= LEAP_RECORDS else value
            is_sure &= leaps[i] == 0
    if progress.broken and len(sources):
        # In a stream that is broken all the time, the errors that follow are part of its σ.
        catching_up = int(CATCHING_UP / evidence_at(parts[EVIDENCE]).hurry) + len(conditions.past) - 3
        lapses.blind, lapses.run = min(catching_up, lapses.run // 3), 0
    observe(conditions, believed, CATCHING_UP if progress.broken else 1.0)
    lapses.run += 1
    lapses.blind = max(lapses.blind - 1, -1)
    return is_sure and lapses.blind < 0


@compiled
def _read_outputs(bench: Bench, parts: Counts, is_sure: bool) -> None:
    level, estimate, reading = level_at(parts[LEVEL]), estimate_at(bench.estimate), reading_at(bench.reading)
    scratch, inputs = scratch_at(bench.scratch), len(level.reliance)
    predict(level, conditions_at(parts[CONDITIONS]), estimate)
    values, types, unlearned = (
        scratch.values[inputs:],
        signals_at(parts[SIGNALS]).types[inputs:],
        lapses_at(parts[LAPSES]).unlearned,
    )
    expected, errors, deviations, scores = (
        reading.expected[inputs:],
        reading.errors[inputs:],
        reading.deviations[inputs:],
        reading.scores[inputs:],
    )
    linear, doubt = estimate.linear, estimate.doubt
    for j in range(len(errors)):
        expected[j], deviations[j] = math.nan if unlearned[inputs + j] else linear[j], estimate.deviation[j]
        errors[j] = wrapped(values[j] - linear[j]) if types[j] == ANGLE else values[j] - linear[j]
    _doubt_guesses(bench, parts)
    doubt_errors(level, estimate, errors, is_sure)
    is_judged, depth = is_sure and not estimate.foreign, 1.0
    for i in range(inputs):
        depth = OUT_OF_DEPTH if faults_at(parts[FAULTS]).kinds[i] != SOUND else depth
    for j in range(len(errors)):
        scores[j] = errors[j] / (deviations[j] * depth * math.sqrt(1 + doubt[j])) if is_judged else math.nan


@compiled
def _doubt_guesses(bench: Bench, parts: Counts) -> None:
    """A missing input is guessed from the outputs, so any fault of theirs makes the guess worthless."""
    level, estimate, scratch = level_at(parts[LEVEL]), estimate_at(bench.estimate), scratch_at(bench.scratch)
    guessed, variance = estimate.guessed, evidence_at(parts[EVIDENCE]).variance
    fill(guessed, 0.0)
    for i in range(len(variance)):
        if math.isnan(scratch.values[i]) and variance[i] > 0:
            share = GUESSED * uncertainty(model_at(parts[MODEL]), scratch, i) / math.sqrt(variance[i])
            share = 1.0 if faults_at(parts[FAULTS]).departures else min(share, 1.0)
            for j in range(len(guessed)):
                guessed[j] += (share * level.reliance[i, j] / estimate.deviation[j]) ** 2
    blend(estimate.doubt, 1.0, guessed, 1.0)


@compiled
def teach_level(bench: Bench, progress: Progress, parts: Counts, decay: float) -> None:
    level, evidence, reading = level_at(parts[LEVEL]), evidence_at(parts[EVIDENCE]), reading_at(bench.reading)
    inputs = len(evidence.usual)
    guessed = estimate_at(bench.estimate).guessed
    for j in range(len(guessed)):
        if guessed[j] > LEAST_GUESSED:
            reading.lessons[inputs + j] = reading.scatters[inputs + j] = math.nan
            reading.shares[inputs + j] = 0.0
    tally(evidence, reading)
    _learn_inputs(evidence, reading)
    level.decay += decay
    lapses = lapses_at(parts[LAPSES])
    if lapses.blind < 0 and learn(
        level,
        conditions_at(parts[CONDITIONS]),
        estimate_at(bench.estimate),
        reading.lessons[inputs:],
        reading.scatters[inputs:],
    ):
        progress.events |= LEVEL_DUE


@compiled
def _learn_inputs(evidence: Evidence, reading: Reading) -> None:
    for i in range(len(evidence.usual)):
        # An oscillation that is building up must not become the input's usual range.
        if reading.shares[i] and evidence.means[NOISE, i] < evidence.limits[NOISE, i] / 3:
            rate = 1 / min(evidence.records[i], INPUT_MEMORY)
            change = clip(reading.errors[i], 4 * reading.deviations[i])
            evidence.usual[i] += rate * change
            evidence.variance[i] += rate * (change * change - evidence.variance[i])
