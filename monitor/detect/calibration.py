"""Limits for the evidence, from how it has behaved on records that the model had not learned."""

import math

import numpy as np

from monitor.detect import tuning
from monitor.detect.evidence import (
    Evidence,
    evidence_at,
    gather,
    new_evidence,
    new_reading,
    reading_at,
    tally,
)
from monitor.detect.tuning import FAST, JUMP, LONG, NOISE, PEERS_SHORT, SHORT, SLOW
from monitor.kernel.compiler import entry_point
from monitor.kernel.packed import Counts, Matrix, Vector
from monitor.model.moments import symmetric

NORMAL_CUBE = math.sqrt(8 / math.pi)  # E|z|³
USUAL_INTERVAL = 10_000.0  # the `false_alert_interval` that the channels' limits stand for
FIRST_LIMIT = 6.0  # σ; only clips the rehearsal
_OF_LEVELS = np.delete(np.arange(len(tuning.CHANNELS)), [JUMP, NOISE])
BY_TAG = "means limits staged_limits cubes wander_cubes recent usual_change last records weights"


def set_pace(evidence: Evidence, microseconds: float) -> None:
    evidence.hurry = min(max(math.sqrt(microseconds / tuning.SLOW_PACE), 1.0), tuning.MOST_HURRY)
    evidence.rates[:] = [evidence.hurry / channel.span for channel in tuning.CHANNELS]


def rehearse(evidence: Evidence, scores: Matrix, chosen: Counts) -> None:
    """Start the `chosen` tags afresh, from a sample's standardised errors. NaN stands for none."""
    inputs, outputs = len(evidence.usual), len(evidence.peers)
    fresh = new_evidence(inputs, outputs)
    fresh.hurry, fresh.rates[:], fresh.limits[:] = evidence.hurry, evidence.rates, FIRST_LIMIT
    known = np.clip(np.nan_to_num(scores[:, inputs:]), -4, 4)
    fresh.peer_scatter[:] = scatter = known.T @ known
    fresh.peers[:] = _peers(fresh.peer_scatter, len(known))[0]
    reading = new_reading(inputs + outputs, outputs)
    _rehearse(fresh.address, reading.address, np.ascontiguousarray(scores))
    fresh.means[FAST + 1 :] = 0.0
    fresh.known_cubes[:] = fresh.staged_cubes[:] = fresh.cubes / np.maximum(fresh.weights, 1e-9)
    for name in (*BY_TAG.split(), "known_cubes", "staged_cubes"):
        getattr(evidence, name)[..., chosen] = getattr(fresh, name)[..., chosen]
    own = chosen[chosen >= inputs] - inputs
    evidence.peer_scatter[own], evidence.peer_scatter[:, own] = 0.0, 0.0
    evidence.peer_scatter[np.ix_(own, own)] = scatter[np.ix_(own, own)] / 4


@entry_point
def _rehearse(evidence_address: int, reading_address: int, scores: Matrix) -> None:
    evidence, reading = evidence_at(evidence_address), reading_at(reading_address)
    for r in range(len(scores)):
        for j in range(scores.shape[1]):
            reading.scores[j] = scores[r, j]
            reading.shares[j] = reading.sound[j] = not math.isnan(scores[r, j])
        gather(evidence, reading)
        tally(evidence, reading)


def stage(evidence: Evidence, experience: float, half_life: float, alert_interval: float) -> None:
    """Put the staged limits into use, and stage new ones: a fault that creeps in must not widen its own."""
    evidence.limits[:], evidence.known_cubes[:] = evidence.staged_limits, evidence.staged_cubes
    evidence.staged_cubes[:] = evidence.cubes / np.maximum(evidence.weights, 1e-9)
    kept = 0.5 ** ((experience - evidence.staged_at) / min(8 * half_life, experience))
    for tallies in (evidence.cubes, evidence.wander_cubes, evidence.weights, evidence.peer_scatter):
        tallies *= kept
    evidence.staged_limits[:], evidence.staged_at = measure(evidence, alert_interval), experience


def is_due(evidence: Evidence, experience: float) -> bool:
    shortest = min(tuning.SHORTEST_STAGE / evidence.hurry**2, experience / 4)
    length = max(tuning.STAGE_SHARE * experience, shortest)
    return experience - evidence.staged_at >= min(length, tuning.LONGEST_STAGE)


def measure(evidence: Evidence, alert_interval: float) -> Matrix:
    """The limits that the tallies call for. Also sets what needs no staging."""
    inputs, records = len(evidence.usual), np.maximum(evidence.records, 1.0)
    spreads = np.cbrt(evidence.cubes / (NORMAL_CUBE * np.maximum(evidence.weights, 1e-9)))
    # A mean over 2s records has the variance (records for each independent one) / 2s.
    means = slice(FAST, SLOW + 1)
    evidence.moments[:] = (np.square(spreads[means]) * 2 / evidence.rates[means, None]).max(axis=0)
    modesty = np.tile(1 + tuning.MODESTY * evidence.moments / records, (len(spreads), 1))
    modesty[[JUMP, NOISE]] = (
        1 + tuning.MODESTY * np.minimum(tuning.RECENT_SPAN / evidence.hurry, evidence.moments) / records
    )

    _, material, multiples = np.array(tuning.CHANNELS).T[:, :, None]
    limits = np.maximum(material, multiples * spreads)
    limits[np.arange(len(limits)) != NOISE, :inputs] = np.inf
    limits[FAST, :inputs] = np.maximum(tuning.INPUT.material, tuning.INPUT.spreads * spreads[FAST, :inputs])
    if len(evidence.peers) == 1:
        limits[PEERS_SHORT:] = np.inf
    patience = math.log(alert_interval) / math.log(USUAL_INTERVAL)
    wander = np.cbrt(evidence.wander_cubes / (NORMAL_CUBE * np.maximum(evidence.weights, 1e-9)))
    evidence.wander[:] = np.maximum(wander - tuning.STEADY, 0.0)
    evidence.creep_limits[:] = np.hypot(tuning.CREEP[0], tuning.CREEP[1] * evidence.wander) / _ripeness(
        evidence
    )
    evidence.peers[:], unexplained = _peers(evidence.peer_scatter, float(evidence.weights[inputs:].max()))
    modesty[_OF_LEVELS] *= _unseen_range(evidence)
    widened: Matrix = limits * modesty * patience
    # Peers sharpen a test only as far as they predict the tag's error.
    own = widened[[SHORT, LONG], inputs:] * tuning.PEER_EDGE * unexplained
    np.maximum(widened[PEERS_SHORT:, inputs:], own, out=widened[PEERS_SHORT:, inputs:])
    return widened


def mark_unbounded(evidence: Evidence, flags: Counts, tags: Counts) -> None:
    evidence.unbounded[tags] = flags[tags]
    for limits in (evidence.limits, evidence.staged_limits):
        limits[np.ix_(_OF_LEVELS, tags)] *= _unseen_range(evidence)[tags]


def _unseen_range(evidence: Evidence) -> Vector:
    """A short stretch of a random walk says little of how far it will go."""
    room: Vector = 1 + evidence.unbounded * np.square(tuning.WALK / (tuning.WALK / 2 + evidence.records))
    return room


def caution(evidence: Evidence) -> Vector:
    """For each output, the records after which new conditions count as known."""
    return tuning.CAUTION[0] + tuning.CAUTION[1] * evidence.moments[len(evidence.usual) :]


def maturity(evidence: Evidence) -> Vector:
    """For each output, from 0 to 1. While it is low, a level moves because the model is young."""
    return np.square(_ripeness(evidence)[len(evidence.usual) :])


def _ripeness(evidence: Evidence) -> Vector:
    moments = np.square(evidence.wander) * 2 / evidence.rates[SLOW]
    ripeness: Vector = 1 / (1 + tuning.MODESTY * moments / np.maximum(evidence.records, 1.0))
    return ripeness


def _peers(scatter: Matrix, records: float) -> tuple[Matrix, Vector]:
    """The weights, and the share of each error's standard deviation that they leave."""
    size = np.sqrt(scatter.diagonal()) + 1e-9
    shrinkage = tuning.PEER_SHRINKAGE + len(size) / max(records, 1.0)
    precision = np.linalg.inv(symmetric(scatter) / size / size[:, None] + shrinkage * np.eye(len(size)))
    return precision / precision.diagonal(), precision.diagonal() ** -0.5
