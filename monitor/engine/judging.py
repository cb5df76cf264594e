"""The part of the step that takes all tags together, from their errors to the faults."""

import math

from monitor.detect.departures import judge, review
from monitor.detect.evidence import Evidence, Reading, evidence_at, gather, reading_at, tally
from monitor.detect.faults import SOUND, faults_at, wishes_at
from monitor.detect.peers import peers_at
from monitor.detect.sensors import sensors_at
from monitor.detect.signals import PLAIN, in_units, signals_at
from monitor.detect.tuning import FAST, NOISE
from monitor.engine.parts import (
    EVIDENCE,
    FAULTS,
    LEVEL,
    PEERS,
    SECTION_PARTS,
    SECTIONS,
    SENSORS,
    SIGNALS,
    Bench,
    directory_at,
)
from monitor.engine.state import REVIEW, Progress, rules_at
from monitor.kernel.algebra import clip
from monitor.kernel.compiler import compiled
from monitor.kernel.packed import Counts
from monitor.model.level import level_at

INPUT_MEMORY = 20_000.0  # records, of an input's usual value
REVIEW_AGE = 48  # records into a fault of noise, when coarser rounding can be told from it


@compiled
def read_inputs(bench: Bench, parts: Counts) -> None:
    """An input is expected at its usual value. One that is set by hand, or is a switch, may be anywhere."""
    evidence, reading = evidence_at(parts[EVIDENCE]), reading_at(bench.reading)
    lively, setpoints = sensors_at(parts[SENSORS]).usual_still, rules_at(bench.rules).setpoints
    usual, variance, reach, values = evidence.usual, evidence.variance, evidence.reach, reading.values
    for i in range(len(usual)):
        is_judged = lively[i] > 0 and not setpoints[i] and variance[i] > 0
        reading.expected[i] = usual[i] if is_judged else values[i]
        error = reading.errors[i] = values[i] - reading.expected[i]
        deviation = reading.deviations[i] = math.sqrt(variance[i]) if is_judged else 1.0
        is_known = abs(error) > evidence.limits[FAST, i] * deviation and reach[0, i] < values[i] < reach[1, i]
        reading.scores[i] = error / deviation if is_judged and not is_known else math.nan


@compiled
def judge_record(bench: Bench, progress: Progress, parts: Counts) -> None:
    evidence, faults = evidence_at(parts[EVIDENCE]), faults_at(parts[FAULTS])
    reading, wishes, signals = reading_at(bench.reading), wishes_at(bench.wishes), signals_at(parts[SIGNALS])
    values, deviations, floors = reading.values, reading.deviations, reading.floors
    expected, errors, tolerance, types = reading.expected, reading.errors, wishes.tolerance, signals.types
    reading.time = progress.time
    for j in range(len(values)):
        floors[j] = tolerance[j] / deviations[j]
    if signals.logarithms:
        for j in range(len(values)):
            floors[j] /= math.exp(min(expected[j], 700.0)) if types[j] == PLAIN else 1.0
    gather(evidence, reading)
    sections = directory_at(parts[SECTIONS]).addresses
    for first in range(0, len(sections), SECTION_PARTS):
        level = level_at(sections[first + LEVEL])
        if level.count == 0:
            review(faults, evidence, level, peers_at(sections[first + PEERS]).outputs, reading, wishes)
    judge(faults, evidence, reading, wishes)

    earlier, shown_values, shown_expected = signals.earlier, progress.values, progress.expected
    for j in range(len(values)):
        is_plain = types[j] == PLAIN and not signals.logarithms
        shown_values[j] = math.nan if math.isnan(values[j]) else earlier[j]
        shown_expected[j] = expected[j] if is_plain else in_units(signals, j, expected[j], errors[j])
    if faults.departures:
        for j in range(len(values)):
            if faults.kinds[j] != SOUND and faults.channels[j] == NOISE and faults.ages[j] == REVIEW_AGE:
                progress.events |= REVIEW


@compiled
def teach_evidence(evidence: Evidence, reading: Reading) -> None:
    tally(evidence, reading)
    for i in range(len(evidence.usual)):
        # An oscillation that is building up must not become the input's usual range.
        if reading.shares[i] and evidence.means[NOISE, i] < evidence.limits[NOISE, i] / 3:
            rate = 1 / min(evidence.records[i], INPUT_MEMORY)
            change = clip(reading.errors[i], 4 * reading.deviations[i])
            evidence.usual[i] += rate * change
            evidence.variance[i] += rate * (change * change - evidence.variance[i])
