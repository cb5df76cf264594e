"""Running means of each tag's standardised error, and how near each is to its limit. See `tuning.CHANNELS`.

Symbols: n tags, l of them inputs and k outputs; c channels.
"""

import math

from monitor.detect import tuning
from monitor.detect.tuning import CLIP, FAST, JUMP, LONG, NOISE, PEERS_LONG, PEERS_SHORT, SHORT, SLOW
from monitor.kernel.algebra import clip
from monitor.kernel.blas import add_scatter, multiply
from monitor.kernel.compiler import compiled
from monitor.kernel.packed import Counts, Matrix, Packed, Vector, pointer_to

COUNT = len(tuning.CHANNELS)
ABRUPT, GRADUAL, ROUGH = range(3)  # the ways in which a fault can begin
ABRUPT_SLACK, GRADUAL_SLACK = 1.5, 0.7  # σ: what Page's sums ignore while they date an onset
STOPPED = 0.25  # of the way from zero to an input's usual value
PEER_CLIP = 8.0
PEER_STRIDE = 4  # records for each one that teaches how outputs err together


class Evidence(Packed):
    hurry: float  # by which spans are divided
    rates: Vector  # (c)
    means: Matrix  # (c, n)
    limits: Matrix  # (c, n)
    recent: Vector  # (n) the level that JUMP compares with
    usual_change: Vector  # (n) what NOISE compares with
    last: Vector  # (n) standardised error
    errors: Matrix  # (3, n) the latest, in the tags' units
    sums: Matrix  # (2, n) Page's, ABRUPT and GRADUAL
    onsets: Counts  # (3n) times, by the way of beginning

    usual: Vector  # (l) each input's mean
    variance: Vector  # (l)
    stops: Counts  # (l) 1 once it has fallen to zero and come back, which is then no news
    peers: Matrix  # (k, k) errors @ peers is each error less what the others predict

    # For the next limits.
    records: Vector  # (n) with none forgotten
    weights: Vector  # (n)
    cubes: Matrix  # (c, n) Σ |mean|³: a square would miss heavy tails, and a fourth power chase them
    wander_cubes: Vector  # (n)
    peer_scatter: Matrix  # (k, k) upper triangle
    staged_limits: Matrix
    known_cubes: Matrix  # (c, n) the mean cubes behind the limits in use
    staged_cubes: Matrix
    moments: Vector  # (n) records for each independent one
    wander: Vector  # (n) σ: by how much the LONG mean's spread about the SLOW one is beyond steady
    unbounded: Vector  # (n) 1 if its warm-up looked like a random walk
    creep_limits: Vector  # (n) σ
    staged_at: float  # the model's experience


class Reading(Packed):
    """The record being judged, by tag. It holds nothing between records."""

    time: int
    estimate: int  # the address of the level model's
    expected: Vector
    errors: Vector
    deviations: Vector  # σ
    scores: Vector  # errors over σ and the model's doubt; NaN where there is nothing to judge
    floors: Vector  # the engineer's tolerance, in σ
    ratios: Vector  # of the worst channel to its limit
    sound: Vector  # 1 for a tag with a value and no fault
    shares: Vector  # 1 for a tag whose limits may learn from the record
    lessons: Vector  # the errors that the level model may learn from
    scatters: Vector  # and those that its σ may
    clipped: Matrix  # (1, k)
    terms: Matrix  # (c, n) what enters each mean; NaN for nothing


evidence_at, reading_at = pointer_to(Evidence), pointer_to(Reading)


def new_evidence(inputs: int, outputs: int) -> Evidence:
    tags = inputs + outputs
    return Evidence.zeros(
        tags,
        **dict.fromkeys(
            ("means", "limits", "cubes", "staged_limits", "known_cubes", "staged_cubes"), (COUNT, tags)
        ),
        **dict.fromkeys(("peers", "peer_scatter"), (outputs, outputs)),
        **dict.fromkeys(("usual", "variance", "stops"), inputs),
        rates=COUNT,
        errors=(3, tags),
        sums=(2, tags),
        onsets=3 * tags,
    )


def new_reading(tags: int, outputs: int) -> Reading:
    return Reading.zeros(tags, clipped=(1, outputs), terms=(COUNT, tags))


@compiled
def gather(evidence: Evidence, reading: Reading) -> None:
    """Advance the means by the reading's scores, and fill in its ratios."""
    scores, terms, means, limits, floors = (
        reading.scores,
        reading.terms,
        evidence.means,
        evidence.limits,
        reading.floors,
    )
    recent, usual_change, last, ratios = evidence.recent, evidence.usual_change, evidence.last, reading.ratios
    tags = len(scores)
    for j in range(tags):
        terms[JUMP, j] = scores[j] - recent[j]
        terms[NOISE, j] = abs(scores[j] - last[j]) * math.sqrt(0.5) - usual_change[j]
        ratios[j] = 0.0
    _compare_with_peers(evidence, reading)
    for c in range(COUNT):
        entering, mean, limit, rate = (
            scores if c <= SLOW else terms[min(c, PEERS_SHORT)],
            means[c],
            limits[c],
            evidence.rates[c],
        )
        for j in range(tags):
            room = max(limit[j], floors[j])
            change = clip(entering[j], max(CLIP * room, 4.0)) - mean[j]
            mean[j] += 0.0 if math.isnan(entering[j]) else rate * change
            ratios[j] = max(ratios[j], abs(mean[j]) / room)
    _date_onsets(evidence, reading)


@compiled
def _compare_with_peers(evidence: Evidence, reading: Reading) -> None:
    inputs, peers = len(evidence.usual), evidence.peers
    scores, sound, clipped = reading.scores[inputs:], reading.sound[inputs:], reading.clipped[0]
    partial = reading.terms[PEERS_SHORT, inputs:]
    for j in range(len(clipped)):
        clipped[j] = clip(scores[j], PEER_CLIP) if sound[j] else 0.0
    multiply(partial, clipped, peers)
    for j in range(len(clipped)):
        partial[j] += scores[j] - clipped[j]
    for absent in range(len(clipped)):
        if not sound[absent]:  # without a close peer, the rest would not be what was calibrated
            for j in range(len(clipped)):
                partial[j] = math.nan if j != absent and abs(peers[absent, j]) > 0.2 else partial[j]


@compiled
def _date_onsets(evidence: Evidence, reading: Reading) -> None:
    scores, sums, onsets, means, limits = (
        reading.scores,
        evidence.sums,
        evidence.onsets,
        evidence.means,
        evidence.limits,
    )
    errors, recent, last, tags, time = (
        evidence.errors,
        evidence.recent,
        evidence.last,
        len(scores),
        reading.time,
    )
    rate, terms, fresh = evidence.hurry / tuning.RECENT_SPAN, reading.terms, reading.errors
    for j in range(tags):
        if math.isnan(scores[j]):
            continue
        for way in (ABRUPT, GRADUAL):
            push = clip(scores[j] - (means[LONG, j] if way == ABRUPT else 0.0), 4.0)
            slack = ABRUPT_SLACK if way == ABRUPT else max(GRADUAL_SLACK, limits[SLOW, j] / 2)
            before = sums[way, j]
            after = before + push if before * (before + push) > 0 else push
            sums[way, j] = after - clip(after, slack)
            onsets[way * tags + j] = onsets[way * tags + j] if before * sums[way, j] > 0 else time
        onsets[ROUGH * tags + j] = (
            time if means[NOISE, j] < limits[NOISE, j] / 5 else onsets[ROUGH * tags + j]
        )
        recent[j] += rate * clip(terms[JUMP, j], CLIP * limits[JUMP, j])
        last[j], errors[2, j], errors[1, j], errors[0, j] = scores[j], errors[1, j], errors[0, j], fresh[j]


@compiled
def worst_channel(evidence: Evidence, reading: Reading, tag: int, direction: float) -> int:
    """The channel furthest beyond its limit, or -1. `direction` is the only sign that matters, or 0."""
    means, worst, most = evidence.means[:, tag], -1, 1.0
    for c in range(COUNT):
        ratio = abs(means[c]) / max(evidence.limits[c, tag], reading.floors[tag])
        # A jump or a gap to the peers must be the tag's own departure, not its return or another's fault.
        own = means[FAST if c == JUMP else SHORT if c == PEERS_SHORT else LONG if c == PEERS_LONG else c]
        is_own = own * means[c] > means[c] ** 2 / 2 and abs(own) > reading.floors[tag]
        matters = means[c] > 0 if c == NOISE else direction * means[c] >= 0
        if ratio > most and is_own and matters:
            worst, most = c, ratio
    return worst


@compiled
def tally(evidence: Evidence, reading: Reading) -> None:
    """Count the record towards the next limits, of the tags with a share."""
    shares, records, weights = reading.shares, evidence.records, evidence.weights
    usual_change, changes, noise_limits = evidence.usual_change, reading.terms[NOISE], evidence.limits[NOISE]
    wander_cubes, long, slow = evidence.wander_cubes, evidence.means[LONG], evidence.means[SLOW]
    for c in range(COUNT):
        cubes, mean, limit = evidence.cubes[c], evidence.means[c], evidence.limits[c]
        for j in range(len(shares)):
            cubes[j] += shares[j] * min(abs(mean[j]), 1.2 * limit[j]) ** 3
    for j in range(len(shares)):
        wander_cubes[j] += shares[j] * abs(long[j] - slow[j]) ** 3
        weights[j] += shares[j]
        records[j] += shares[j]
        change = min(changes[j], CLIP * noise_limits[j]) / min(records[j] + 1, tuning.USUAL_SPAN)
        usual_change[j] += change if shares[j] else 0.0
    if int(records[-1]) % PEER_STRIDE == 0:
        add_scatter(evidence.peer_scatter, 1.0, reading.clipped)


@compiled
def is_stop(evidence: Evidence, tag: int, departure: float) -> bool:
    """Whether an input that is so far from its usual value is at about zero."""
    return bool(abs(evidence.usual[tag] + departure) < STOPPED * abs(departure))


@compiled
def retract(evidence: Evidence, tag: int) -> None:
    """A fault has crept in, so what the tag's limits have learned since those in use was the fault."""
    for c in range(COUNT):
        known = evidence.staged_cubes[c, tag] = evidence.known_cubes[c, tag]
        evidence.cubes[c, tag] = min(evidence.cubes[c, tag], known * evidence.weights[tag])
        evidence.staged_limits[c, tag] = evidence.limits[c, tag]


@compiled
def forget(evidence: Evidence, tag: int) -> None:
    """The tag's fault is over, and the slow means would raise it again."""
    for c in range(SHORT, COUNT):
        evidence.means[c, tag] = 0.0
    evidence.recent[tag] = evidence.means[FAST, tag]
    evidence.sums[ABRUPT, tag] = evidence.sums[GRADUAL, tag] = 0.0
