"""The level model's part of the step, for one section: what each output should read, and its error."""

import math

from monitor.detect.evidence import Evidence, evidence_at, reading_at
from monitor.detect.faults import SOUND, faults_at
from monitor.detect.peers import compare, learn_peers, peers_at
from monitor.detect.signals import ANGLE, signals_at, wrapped
from monitor.engine.parts import CONDITIONS, EVIDENCE, FAULTS, LAPSES, LEVEL, MODEL, PEERS, SIGNALS, Bench
from monitor.engine.state import Progress, lapses_at, rules_at
from monitor.kernel.algebra import blend, clip, fill
from monitor.kernel.compiler import compiled
from monitor.kernel.packed import Counts
from monitor.model.conditions import conditions_at, observe
from monitor.model.innovation import filled_in, uncertainty
from monitor.model.level import doubt_errors, learn, level_at, predict
from monitor.model.state import Scratch, model_at, scratch_at

LEAP, LEAP_RECORDS = 8.0, 3  # standard deviations: an input that moves so far must stay, to be believed
CATCHING_UP = 5  # records after a gap, beyond the longest dead time, in which the taps are wrong
LONG_RUN = 40  # records between stops or gaps; with fewer, starting up is no exception, and is part of σ
GUESSED = 2.0  # times the one-step model's uncertainty about a missing input, which leaves out its past
LEAST_GUESSED = 0.1  # σ²: with more doubt from missing inputs, a record teaches an output nothing
OUT_OF_DEPTH = 2.0  # times the room that outputs get while an input is at fault


@compiled
def read_section(bench: Bench, progress: Progress, parts: Counts, section: Counts, is_faulty: bool) -> None:
    """Fill in the reading for its outputs. The one-step model has just scored the record."""
    level, peers, evidence = level_at(section[LEVEL]), peers_at(section[PEERS]), evidence_at(parts[EVIDENCE])
    scratch, reading, kinds = (
        scratch_at(bench.scratch),
        reading_at(bench.reading),
        faults_at(parts[FAULTS]).kinds,
    )
    inputs, outputs, unlearned = peers.inputs, peers.outputs, lapses_at(parts[LAPSES]).unlearned
    is_sure = _observe(section, scratch, unlearned, progress.broken != 0, evidence.hurry)
    conditions = conditions_at(section[CONDITIONS])
    predict(level, conditions)
    values, types = scratch.values[len(inputs) :], signals_at(parts[SIGNALS]).types
    linear, errors, deviation, doubt = level.linear, level.errors, level.deviation, level.doubt
    for j in range(len(outputs)):
        errors[j] = wrapped(values[j] - linear[j]) if types[outputs[j]] == ANGLE else values[j] - linear[j]
    _doubt_guesses(section, scratch, evidence, is_faulty)
    doubt_errors(level, is_sure, conditions.blind >= 0 and conditions.usual_run > LONG_RUN, evidence.hurry)

    depth, scores, sound = (
        1.0 if is_sure and not level.is_foreign else math.nan,
        reading.scores,
        reading.sound,
    )
    for i in range(len(inputs)):
        depth = OUT_OF_DEPTH if depth == 1 and kinds[inputs[i]] != SOUND else depth
        if rules_at(bench.rules).has_setpoints and not math.isnan(scores[inputs[i]]):
            # It may follow a set-point wherever that goes.
            scores[inputs[i]] = clip(scores[inputs[i]], 1.5 * abs(scratch.levels[i]))
    expected, shown_errors, deviations = reading.expected, reading.errors, reading.deviations
    levels, places, own = reading.levels, reading.places, scratch.spare
    for j in range(len(outputs)):
        own[j] = errors[j] / (deviation[j] * depth * math.sqrt(1 + doubt[j]))
    for j in range(len(outputs)):
        tag = outputs[j]
        expected[tag] = math.nan if unlearned[tag] else linear[j]
        shown_errors[tag], deviations[tag], scores[tag] = errors[j], deviation[j], own[j]
        sound[tag], levels[tag], places[tag] = (
            kinds[tag] == SOUND and not math.isnan(own[j]),
            section[LEVEL],
            j,
        )
    compare(peers, reading)


@compiled
def _observe(section: Counts, scratch: Scratch, unlearned: Counts, is_broken: bool, hurry: float) -> bool:
    """Give the inputs to the taps. Returns whether the taps can be trusted."""
    conditions, inputs = conditions_at(section[CONDITIONS]), peers_at(section[PEERS]).inputs
    leaps, sources, believed, is_sure = conditions.leaps, conditions.sources, scratch.spare, True
    for t in range(len(sources)):
        if conditions.spans[t] == 1 and conditions.delays[t] == 0:
            i = sources[t]
            value = scratch.values[i]
            value = filled_in(model_at(section[MODEL]), scratch, i) if math.isnan(value) else value
            value = math.nan if unlearned[inputs[i]] else value
            leaps[i] = leaps[i] + 1 if abs(value - conditions.taps[t]) * conditions.gain[t] > LEAP else 0
            believed[i] = math.nan if 0 < leaps[i] <= LEAP_RECORDS else value
            is_sure &= leaps[i] == 0
    if is_broken:
        conditions.usual_run += (min(conditions.run, 10 * LONG_RUN) - conditions.usual_run) / 10
        # In a stream that is broken all the time, the errors that follow are part of its σ.
        catching_up = int(CATCHING_UP / hurry) + len(conditions.past) - 3
        conditions.blind, conditions.run = min(catching_up, conditions.run // 3), 0
    observe(conditions, believed, CATCHING_UP if is_broken else 1.0)
    conditions.run += 1
    conditions.blind = max(conditions.blind - 1, -1)
    return is_sure and conditions.blind < 0


@compiled
def _doubt_guesses(section: Counts, scratch: Scratch, evidence: Evidence, is_faulty: bool) -> None:
    """A missing input is guessed from the outputs, so any fault of theirs makes the guess worthless."""
    level, inputs = level_at(section[LEVEL]), peers_at(section[PEERS]).inputs
    guessed = level.guessed
    fill(guessed, 0.0)
    for i in range(len(inputs)):
        variance = evidence.variance[inputs[i]]
        if math.isnan(scratch.values[i]) and variance > 0:
            share = GUESSED * uncertainty(model_at(section[MODEL]), scratch, i) / math.sqrt(variance)
            share = 1.0 if is_faulty else min(share, 1.0)
            for j in range(len(guessed)):
                guessed[j] += (share * level.reliance[i, j] / level.deviation[j]) ** 2
    blend(level.doubt, 1.0, guessed, 1.0)


@compiled
def teach_level(bench: Bench, section: Counts, record: int, decay: float) -> bool:
    """Returns whether a refit is due."""
    level, conditions, peers = (
        level_at(section[LEVEL]),
        conditions_at(section[CONDITIONS]),
        peers_at(section[PEERS]),
    )
    reading, guessed, outputs = reading_at(bench.reading), level.guessed, peers.outputs
    for j in range(len(outputs)):
        if guessed[j] > LEAST_GUESSED:
            reading.lessons[outputs[j]] = reading.scatters[outputs[j]] = math.nan
            reading.shares[outputs[j]] = 0.0
    learn_peers(peers, record)
    level.decay += decay
    return conditions.blind < 0 and learn(level, conditions, outputs, reading.lessons, reading.scatters)
