"""Running means of each tag's standardised error, and how near each is to its limit. See `tuning.CHANNELS`.

Symbols: n tags, l of them inputs; c channels.
"""

import math

from monitor.detect import tuning
from monitor.detect.tuning import CLIP, FAST, JUMP, LONG, NOISE, PEERS_SHORT, SHORT, SLOW, STEP
from monitor.kernel.algebra import clip, fill
from monitor.kernel.compiler import compiled
from monitor.kernel.packed import Counts, Matrix, Packed, Vector, pointer_to

COUNT = len(tuning.CHANNELS)
ABRUPT, GRADUAL, ROUGH = range(3)  # the ways in which a fault can begin
ABRUPT_SLACK, GRADUAL_SLACK = 1.5, 0.7  # σ: what Page's sums ignore while they date an onset
OWN = (FAST, SHORT, LONG, SLOW, FAST, FAST, NOISE, SHORT, LONG)  # the plain channel of about each one's span
TRAIL = tuning.STEP_HELD + 2 + tuning.STEP_BASE


class Evidence(Packed):
    hurry: float  # by which spans are divided
    rates: Vector  # (c)
    means: Matrix  # (c, n)
    limits: Matrix  # (c, n)
    witnessed_limit: float  # of FAST, for an output that the one-step model blames
    recent: Vector  # (n) the level that JUMP compares with
    usual_change: Vector  # (n) what NOISE compares with
    trail: Matrix  # (TRAIL, n) the latest standardised errors, in a ring
    newest: int
    errors: Matrix  # (3, n) the latest, in the tags' units
    sums: Matrix  # (2, n) Page's, ABRUPT and GRADUAL
    onsets: Counts  # (3n) times, by the way of beginning

    usual: Vector  # (l) each input's mean
    variance: Vector  # (l)
    reach: Matrix  # (2, l) between these, an input is no news

    # For the next limits.
    records: Vector  # (n) with none forgotten
    weights: Vector  # (n)
    cubes: Matrix  # (c, n) Σ |mean|³: a square would miss heavy tails, and a fourth power chase them
    wander_cubes: Matrix  # (2, n) of the LONG mean above the SLOW one, and below it
    unexplained: Vector  # (n) the share of an output's σ that its peers leave
    staged_limits: Matrix
    moments: Vector  # (n) records for each independent one
    wander: Vector  # (n) σ: by how much the LONG mean's spread about the SLOW one is beyond steady
    unbounded: Vector  # (n) 1 if its warm-up looked like a random walk
    creep_limits: Vector  # (n) σ
    staged_at: float  # the model's experience


class Reading(Packed):
    """The record being judged, by tag. It holds nothing between records."""

    time: int
    values: Vector  # as the models see them
    levels: Counts  # the address of an output's level model,
    places: Counts  # and its place there
    blamed: Counts  # if the one-step model of the tag's section objects to the record: its suspect, else -1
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
    terms: Matrix  # (c, n) what enters each mean; NaN for nothing


evidence_at, reading_at = pointer_to(Evidence), pointer_to(Reading)


def new_evidence(inputs: int, outputs: int) -> Evidence:
    tags = inputs + outputs
    return Evidence.zeros(
        tags,
        **dict.fromkeys(("means", "limits", "cubes", "staged_limits"), (COUNT, tags)),
        **dict.fromkeys(("usual", "variance"), inputs),
        reach=(2, inputs),
        trail=(TRAIL, tags),
        rates=COUNT,
        errors=(3, tags),
        **dict.fromkeys(("sums", "wander_cubes"), (2, tags)),
        onsets=3 * tags,
    )


def new_reading(tags: int) -> Reading:
    return Reading.zeros(tags, terms=(COUNT, tags))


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
    ratios, tags = reading.ratios, len(scores)
    _find_changes(evidence, reading)
    fill(ratios, 0.0)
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
def _find_changes(evidence: Evidence, reading: Reading) -> None:
    scores, terms, trail = reading.scores, reading.terms, evidence.trail
    recent, usual_change, fast = evidence.recent, evidence.usual_change, evidence.means[FAST]
    newest = evidence.newest = (evidence.newest + 1) % TRAIL
    last, now = trail[newest - 1], trail[newest]  # a negative row wraps round
    for j in range(len(scores)):
        terms[JUMP, j] = scores[j] - recent[j]
        terms[NOISE, j] = abs(scores[j] - last[j]) * math.sqrt(0.5) - usual_change[j]
    for j in range(len(scores)):
        now[j] = fast[j] if math.isnan(scores[j]) else scores[j]
    steps = terms[STEP]
    for j in range(len(scores)):
        low, high, base = now[j], now[j], 0.0
        for back in range(1, tuning.STEP_HELD):
            low, high = (
                min(low, trail[(newest - back) % TRAIL, j]),
                max(high, trail[(newest - back) % TRAIL, j]),
            )
        for oldest in range(1, 1 + tuning.STEP_BASE):
            base += trail[(newest + oldest) % TRAIL, j] / tuning.STEP_BASE
        steps[j] = max(low - base, 0.0) + min(high - base, 0.0)


@compiled
def _date_onsets(evidence: Evidence, reading: Reading) -> None:
    scores, means, limits, time = reading.scores, evidence.means, evidence.limits, reading.time
    tags, errors, recent = len(scores), evidence.errors, evidence.recent
    for way in range(ROUGH):
        sums, onsets = evidence.sums[way], evidence.onsets[way * tags :]
        for j in range(tags):
            push = clip(scores[j] - (way == ABRUPT) * means[LONG, j], 4.0)
            slack = max(
                ABRUPT_SLACK if way == ABRUPT else GRADUAL_SLACK,
                (way == GRADUAL) * min(limits[SLOW, j], 1e9) / 2,
            )
            before = sums[j]
            after = push + before * (before * (before + push) > 0)
            after, is_missing = after - clip(after, slack), math.isnan(scores[j])
            sums[j] = before if is_missing else after
            onsets[j] = onsets[j] if is_missing | (before * after > 0) else time
    onsets = evidence.onsets[ROUGH * tags :]
    for j in range(tags):
        onsets[j] = time if means[NOISE, j] < limits[NOISE, j] / 5 else onsets[j]
    rate, jumps = evidence.hurry / tuning.RECENT_SPAN, reading.terms[JUMP]
    for j in range(tags):
        if not math.isnan(scores[j]):
            recent[j] += rate * clip(jumps[j], CLIP * limits[JUMP, j])
            errors[2, j], errors[1, j], errors[0, j] = errors[1, j], errors[0, j], reading.errors[j]


@compiled
def worst_channel(evidence: Evidence, reading: Reading, tag: int, direction: float) -> int:
    """The channel furthest beyond its limit, or -1. `direction` is the only sign that matters, or 0."""
    means, worst, most = evidence.means[:, tag], -1, 1.0
    is_witnessed = reading.blamed[tag] == tag and tag >= len(evidence.usual)
    for c in range(COUNT):
        limit = evidence.limits[c, tag]
        if is_witnessed and c == FAST:
            limit = min(limit, evidence.witnessed_limit)
        ratio = abs(means[c]) / max(limit, reading.floors[tag])
        # A jump or a gap to the peers must be the tag's own departure, not its return or another's fault.
        own = means[OWN[c]]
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
        cube = shares[j] * (long[j] - slow[j]) ** 3
        wander_cubes[0, j] += max(cube, 0.0)
        wander_cubes[1, j] -= min(cube, 0.0)
        weights[j] += shares[j]
        records[j] += shares[j]
        change = min(changes[j], CLIP * noise_limits[j]) / min(records[j] + 1, tuning.USUAL_SPAN)
        usual_change[j] += change if shares[j] else 0.0


@compiled
def forget(evidence: Evidence, tag: int) -> None:
    """The tag's fault is over, and the slow means would raise it again."""
    for c in range(SHORT, COUNT):
        evidence.means[c, tag] = 0.0
    evidence.recent[tag] = evidence.means[FAST, tag]
    evidence.sums[ABRUPT, tag] = evidence.sums[GRADUAL, tag] = 0.0
