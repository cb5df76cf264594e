"""The operating conditions as a vector z: what the level model knows of a record. No output enters it.

    z = [1, taps, hinges, bumps, gated taps]

A tap is an input's running mean, perhaps after a dead time; together they fit any smooth lag. A hinge is a
tap's distance from a knot, which fits a curve or a limit. A bump is near 1 in one state of the plant, and
near 0 elsewhere. If an input switches between two levels, the gate is 1 at one and 0 at the other, so that
each has gains of its own. Scales, knots and states come from a small sample of the stream's past, so they can
be derived again once it has seen more.
"""

import math

import numpy as np

from monitor.kernel.algebra import clip, copy, draw
from monitor.kernel.compiler import compiled, entry_point
from monitor.kernel.packed import Counts, Mask, Matrix, Packed, Vector, pointer_to

SPANS = (1, 2, 5, 16, 64, 200)  # records in each input's running means
KNOTS = {1: 5, 16: 3}  # on the taps of these spans, which also place the bumps
CURVED_INPUTS, LAGGED_INPUTS = 6, 8  # the most; further inputs act at once and in proportion
BUMPS_AN_INPUT = 3
SPLIT, GATED_SPAN = (
    0.9,
    5,
)  # the share of a switch's variance that lies between its levels; the slowest gated tap
LONGEST_DELAY = 120
FOREIGN = 30.0  # standard deviations; further out, the scales mean nothing until they are derived again
REMEMBERED = 6  # records for each column of z


class Conditions(Packed):
    sources: Counts  # (taps) the input
    delays: Counts  # (taps)
    spans: Counts  # (taps)
    past: Matrix  # the latest inputs, in a ring
    seen: int
    taps: Vector  # in the inputs' units
    leaps: Counts  # (inputs) records for which it has been too far from its last value to be believed
    blind: int  # records until the taps have caught up with a gap
    run: int  # records since that gap
    usual_run: float

    centre: Vector  # (taps)
    gain: Vector  # (taps) 1 / standard deviation
    hinged: Counts  # (hinges) the tap
    knots: Vector  # (hinges)
    axes: Counts  # the taps that place the bumps
    states: Matrix  # (axes, bumps)
    sharpness: float
    gated: Counts  # taps; none unless an input is a switch
    switch: int  # its tap
    threshold: float
    steepness: float

    memory: Matrix  # the taps of past records: one half even over all time, the other leaning to the new
    random: int


conditions_at = pointer_to(Conditions)


@compiled
def observe(conditions: Conditions, inputs: Vector, elapsed: float) -> None:
    """Advance the taps by `elapsed` records, all with these inputs. A missing input keeps its value."""
    past, taps, sources = conditions.past, conditions.taps, conditions.sources
    delays, spans, seen = conditions.delays, conditions.spans, conditions.seen
    newest = seen % len(past)
    for i in range(past.shape[1]):
        past[newest, i] = past[newest - 1, i] if math.isnan(inputs[i]) else inputs[i]
    for t in range(len(taps)):
        value = past[newest - min(delays[t], seen), sources[t]]  # a negative row wraps round
        taps[t] += (value - taps[t]) * min(elapsed / min(spans[t], seen + 1), 1.0)
    conditions.seen += 1


@compiled
def write_features(conditions: Conditions, taps: Vector, z: Vector) -> bool:
    """Returns whether the taps are foreign."""
    centre, gain, hinged, knots = conditions.centre, conditions.gain, conditions.hinged, conditions.knots
    axes, states, furthest = conditions.axes, conditions.states, 0.0
    z[0] = 1.0
    if not len(taps):
        return False
    linear, hinges, bumps = z[1:], z[1 + len(taps) :], z[1 + len(taps) + len(knots) :]
    for t in range(len(taps)):
        standard = (taps[t] - centre[t]) * gain[t]
        linear[t], furthest = clip(standard, FOREIGN), max(furthest, abs(standard))
    for h in range(len(knots)):
        hinges[h] = abs(linear[hinged[h]] - knots[h]) / 2
    for b in range(states.shape[1]):
        bumps[b] = 0.0
    for a in range(len(axes)):
        place = linear[axes[a]]
        for b in range(states.shape[1]):
            bumps[b] += (place - states[a, b]) ** 2
    for b in range(states.shape[1]):
        bumps[b] = 1 / (1 + bumps[b] * conditions.sharpness)
    gate, gated, products = (
        clip((linear[conditions.switch] - conditions.threshold) * conditions.steepness, 0.5) + 0.5,
        conditions.gated,
        bumps[states.shape[1] :],
    )
    for g in range(len(gated)):
        products[g] = gate * linear[gated[g]]
    return furthest > FOREIGN


@compiled
def remember(conditions: Conditions, experience: float, is_new: bool) -> None:
    """Perhaps keep the present taps in place of old ones."""
    memory, half = conditions.memory, len(conditions.memory) // 2
    conditions.random, uniform = draw(conditions.random)
    even, recent = int(uniform * experience), int((1 - uniform) * (4 * half if is_new else experience / 4))
    if even < half:
        copy(memory[even], conditions.taps)
    if recent < half:
        copy(memory[half + recent], conditions.taps)


@entry_point
def _trace(address: int, inputs: Matrix, places: Counts, taps: Matrix) -> None:
    conditions = conditions_at(address)
    for r in range(len(inputs)):
        observe(conditions, inputs[r], 1.0)
        if places[r] >= 0:
            copy(taps[places[r]], conditions.taps)


@entry_point
def _featurise(address: int, taps: Matrix, features: Matrix) -> None:
    for r in range(len(taps)):
        write_features(conditions_at(address), taps[r], features[r])


def size_of(conditions: Conditions) -> int:
    return (
        1 + len(conditions.taps) + len(conditions.knots) + conditions.states.shape[1] + len(conditions.gated)
    )


def features_of(conditions: Conditions, taps: Matrix) -> Matrix:
    features = np.empty((len(taps), size_of(conditions)))
    _featurise(conditions.address, np.ascontiguousarray(taps), features)
    return features


def trace(conditions: Conditions, inputs: Matrix, chosen: Mask) -> Matrix:
    """Start again from these records, and give the taps of the `chosen` ones."""
    taps, conditions.seen = np.empty((int(chosen.sum()), len(conditions.taps))), 0
    conditions.blind, conditions.run, conditions.usual_run = 0, len(inputs), min(len(inputs), 200)
    _trace(conditions.address, np.ascontiguousarray(inputs), np.where(chosen, chosen.cumsum() - 1, -1), taps)
    return taps


def new_conditions(inputs: Matrix, outputs: Matrix) -> Conditions:
    """With taps that suit these records, which lack no value. It still needs a memory, and `derived`."""
    count = inputs.shape[1]
    ranked = np.argsort(-np.square(_unit(inputs).T @ _unit(outputs)).sum(axis=1), kind="stable").tolist()
    lagged = ranked[:LAGGED_INPUTS]
    taps = [(i, 0, span) for i in ranked for span in (SPANS if i in lagged else SPANS[:1])]
    taps += [
        (lagged[i], delay, span) for i, delay in _dead_times(inputs[:, lagged], outputs) for span in SPANS[:4]
    ]
    sources, delays, spans = np.array(taps, np.int64).reshape(-1, 3).T
    return with_taps(sources, delays, spans, count)


def with_taps(sources: Counts, delays: Counts, spans: Counts, inputs: int) -> Conditions:
    axes = np.flatnonzero(np.isin(spans, list(KNOTS)))[: CURVED_INPUTS * len(KNOTS)]
    hinged, bumps = (
        axes.repeat([KNOTS[span] for span in spans[axes]]),
        BUMPS_AN_INPUT * len(axes) // len(KNOTS),
    )
    size = 1 + len(spans) + len(hinged) + bumps
    return Conditions.of(
        sources=sources,
        delays=delays,
        spans=spans,
        past=np.zeros((delays.max(initial=1) + 1, inputs)),
        leaps=np.zeros(inputs),
        **dict.fromkeys(("taps", "centre", "gain"), np.zeros(len(spans))),
        hinged=hinged,
        knots=np.zeros(len(hinged)),
        axes=axes,
        gated=axes[:0],
        states=np.zeros((len(axes), bumps)),
        memory=np.zeros((REMEMBERED * size, len(spans))),
    )


def derived(conditions: Conditions) -> Conditions:
    """With scales, knots, states and a gate from the memory."""
    conditions = conditions.copy()
    memory, sources = conditions.memory, conditions.sources
    if not len(sources):
        return conditions
    # All taps of an input share its scale, so that a slow one, which has moved little, counts for little.
    own = (sources[:, None] == sources).argmax(axis=1)
    centre, deviation = memory.mean(axis=0)[own], memory.std(axis=0)[own]
    resting = deviation <= 1e-12 * np.abs(centre)
    conditions.centre[:] = centre
    conditions.gain[:] = 1 / np.where(resting, np.where(centre == 0, 1e-6, 1e-6 * np.abs(centre)), deviation)
    standard = (memory - centre) * conditions.gain
    ordered, hinged = np.sort(standard[:, conditions.hinged], axis=0), conditions.hinged
    first = np.searchsorted(hinged, hinged)
    shares = (np.arange(len(hinged)) - first + 0.5) / (np.searchsorted(hinged, hinged, "right") - first)
    conditions.knots[:] = ordered[(shares * len(memory)).astype(int), np.arange(len(hinged))]
    states = _clusters(standard[:, conditions.axes], conditions.states.shape[1])
    conditions.states[:] = states.T
    apart = np.sort(np.square(states[:, None] - states).sum(axis=2), axis=1)[:, min(2, len(states) - 1)]
    conditions.sharpness = 1 / (float(np.median(apart)) + 0.1)
    return Conditions.of(**conditions.fields() | _gate(conditions, standard))


def _gate(conditions: Conditions, standard: Matrix) -> dict[str, object]:
    """For the input whose values split most cleanly into two levels, if any does."""
    present, count = np.flatnonzero(conditions.spans == 1), len(standard)
    ordered, below = np.sort(standard[:, present], axis=0), np.c_[1:count]
    between = np.square(ordered.cumsum(axis=0)[:-1]) / (below * (count - below))  # Otsu's, for unit variance
    split, tap = np.unravel_index(between.argmax(), between.shape)
    if between[split, tap] < SPLIT:
        return {"gated": present[:0]}
    low, high = ordered[: split + 1, tap].mean(), ordered[split + 1 :, tap].mean()
    gated = np.flatnonzero(conditions.spans <= GATED_SPAN)[: 3 * CURVED_INPUTS]
    return {
        "gated": gated,
        "switch": int(present[tap]),
        "threshold": (low + high) / 2,
        "steepness": 3 / (high - low),
    }


def _clusters(points: Matrix, count: int) -> Matrix:
    """k-means from the points that lie furthest apart, so that a rare state gets a centre too."""
    centres, distances = np.empty((count, points.shape[1])), np.square(points).sum(axis=1)
    for c in range(count):
        centres[c] = points[distances.argmax() if c else distances.argmin()]
        distances = np.minimum(distances if c else np.inf, np.square(points - centres[c]).sum(axis=1))
    for _ in range(4):
        members = (np.square(centres).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1) == np.c_[:count]
        centres = (members @ points + 1e-9 * centres) / (members.sum(axis=1, keepdims=True) + 1e-9)
    return centres


def _dead_times(inputs: Matrix, outputs: Matrix) -> list[tuple[int, int]]:
    """Inputs and lags at which an output's changes answer far more than they do at once."""
    causes, effects = (_unit(np.diff(values[-4096:], axis=0)) for values in (inputs, outputs))
    count = len(causes)
    echoes = np.abs(
        [causes[: count - lag].T @ effects[lag:] for lag in range(min(LONGEST_DELAY, count // 6) + 1)]
    )
    lags, peaks = echoes.argmax(axis=0), echoes.max(axis=0)
    plain = (lags > 1) & (peaks > np.maximum(4.7 / math.sqrt(count), 1.5 * echoes[0]))
    found = sorted(
        zip((-peaks[plain]).tolist(), plain.nonzero()[0].tolist(), lags[plain].tolist(), strict=True)
    )
    return list(dict.fromkeys((i, lag) for _, i, lag in found))[:CURVED_INPUTS]


def _unit(values: Matrix) -> Matrix:
    centred = values - values.mean(axis=0)
    unit: Matrix = centred / (np.linalg.norm(centred, axis=0) + 1e-300)
    return unit
