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
from monitor.detect.peers import Peers, compare, new_peers, peers_at, refit_peers
from monitor.detect.tuning import FAST, JUMP, LONG, NOISE, PEERS_SHORT, SHORT, SLOW, STEP
from monitor.kernel.compiler import entry_point
from monitor.kernel.packed import Counts, Matrix, Vector
from monitor.model.level import ABSOLUTE

NORMAL_CUBE = math.sqrt(8 / math.pi)  # E|z|³
USUAL_INTERVAL = 10_000.0  # the `false_alert_interval` that the channels' limits stand for
FIRST_LIMIT = 6.0  # σ; only clips the rehearsal
_OF_CHANGES = [JUMP, STEP, NOISE]
_OF_LEVELS = np.delete(np.arange(len(tuning.CHANNELS)), _OF_CHANGES)
_SPANS, _MATERIAL, _SPREADS = np.array(tuning.CHANNELS).T
_REHEARSED = "means cubes wander_cubes recent usual_change records weights"


def set_pace(evidence: Evidence, microseconds: float) -> None:
    evidence.hurry = min(max(math.sqrt(microseconds / tuning.SLOW_PACE), 1.0), tuning.MOST_HURRY)
    evidence.rates[:] = np.minimum(evidence.hurry / _SPANS, 1.0)


def rehearse(evidence: Evidence, tags: Counts, scores: Matrix, peers: Peers | None = None) -> None:
    """Start these `tags` afresh, from a sample's standardised errors. NaN stands for none."""
    fresh, reading = new_evidence(0, len(tags)), new_reading(len(tags))
    fresh.hurry, fresh.rates[:], fresh.limits[:] = evidence.hurry, evidence.rates, FIRST_LIMIT
    among = new_peers(tags[:0], np.arange(len(tags) if peers else 0))
    if peers:
        known, own = np.clip(np.nan_to_num(scores), -4, 4), np.flatnonzero(np.isin(peers.outputs, tags))
        among.scatter[:], among.records = known.T @ known, len(known)
        refit_peers(among)
        peers.scatter[own], peers.scatter[:, own] = 0.0, 0.0
        peers.scatter[np.ix_(own, own)], peers.records = among.scatter / 4, max(peers.records, len(known))
        weigh_peers(evidence, peers)
    _rehearse(fresh.address, among.address, reading.address, np.ascontiguousarray(scores))
    fresh.means[FAST + 1 :] = 0.0
    for name in _REHEARSED.split():
        getattr(evidence, name)[..., tags] = getattr(fresh, name)
    evidence.trail[:, tags] = fresh.means[FAST]


@entry_point
def _rehearse(evidence_address: int, peers_address: int, reading_address: int, scores: Matrix) -> None:
    evidence, reading = evidence_at(evidence_address), reading_at(reading_address)
    for r in range(len(scores)):
        for j in range(scores.shape[1]):
            reading.scores[j] = scores[r, j]
            reading.shares[j] = reading.sound[j] = not math.isnan(scores[r, j])
        compare(peers_at(peers_address), reading)
        gather(evidence, reading)
        tally(evidence, reading)


def weigh_peers(evidence: Evidence, peers: Peers) -> None:
    """An output without peers gets no limit on their channels."""
    evidence.unexplained[peers.outputs] = refit_peers(peers) if len(peers.outputs) > 1 else np.inf


def stage(
    evidence: Evidence, sections: list[Peers], experience: float, half_life: float, alert_interval: float
) -> None:
    """Put the staged limits into use, and stage new ones: a fault that creeps in must not widen its own."""
    evidence.limits[:] = evidence.staged_limits
    kept = 0.5 ** ((experience - evidence.staged_at) / min(8 * half_life, experience))
    for tallies in (evidence.cubes, evidence.wander_cubes, evidence.weights):
        tallies *= kept
    for peers in sections:
        peers.scatter[:] *= kept
        peers.records *= kept
        weigh_peers(evidence, peers)
    evidence.staged_limits[:], evidence.staged_at = measure(evidence, alert_interval), experience


def is_due(evidence: Evidence, experience: float) -> bool:
    shortest = min(tuning.SHORTEST_STAGE / evidence.hurry**2, experience / 4)
    length = max(tuning.STAGE_SHARE * experience, shortest)
    return experience - evidence.staged_at >= min(length, tuning.LONGEST_STAGE)


def measure(evidence: Evidence, alert_interval: float) -> Matrix:
    """The limits that the tallies call for. Also sets what needs no staging."""
    inputs, records = len(evidence.usual), np.maximum(evidence.records, 1.0)
    spreads, wander = _spreads(evidence)
    # A mean over 2s records has the variance (records for each independent one) / 2s.
    means = slice(FAST, SLOW + 1)
    evidence.moments[:] = (np.square(spreads[means]) * 2 / evidence.rates[means, None]).max(axis=0)
    # That is for errors of unit variance, its slow part and its quick one. Doubt may have shrunk them.
    evidence.moments[:] /= np.clip(
        np.square(spreads[FAST]) + np.square(ABSOLUTE * evidence.usual_change), 0.1, 1.0
    )
    modesty = np.tile(1 + tuning.MODESTY * evidence.moments / records, (len(spreads), 1))
    modesty[_OF_CHANGES] = (
        1 + tuning.MODESTY * np.minimum(tuning.RECENT_SPAN / evidence.hurry, evidence.moments) / records
    )

    material = _MATERIAL * np.where(_SPANS[SHORT] <= _SPANS, evidence.hurry**tuning.SHRUNK, 1.0)
    limits = np.maximum(material[:, None], _SPREADS[:, None] * spreads)
    limits[np.arange(len(limits)) != NOISE, :inputs] = np.inf
    limits[FAST, :inputs] = np.maximum(tuning.INPUT.material, tuning.INPUT.spreads * spreads[FAST, :inputs])
    patience = math.log(alert_interval) / math.log(USUAL_INTERVAL)
    evidence.witnessed_limit = tuning.WITNESSED * patience
    evidence.wander[:] = np.maximum(wander - tuning.STEADY, 0.0)
    evidence.creep_limits[:] = np.hypot(tuning.CREEP[0], tuning.CREEP[1] * evidence.wander) / _ripeness(
        evidence
    )
    modesty[_OF_LEVELS] *= _unseen_range(evidence)
    widened: Matrix = limits * modesty * patience
    # Peers sharpen a test only as far as they predict the tag's error.
    own = widened[[SHORT, LONG], inputs:] * tuning.PEER_EDGE * evidence.unexplained[inputs:]
    np.maximum(widened[PEERS_SHORT:, inputs:], own, out=widened[PEERS_SHORT:, inputs:])
    return widened


def _spreads(evidence: Evidence) -> tuple[Matrix, Vector]:
    """Of each channel, and of the LONG mean about the SLOW one.

    A level that wanders goes both ways. An offset beyond that is a creep, and must not widen its limits.
    """
    normal = NORMAL_CUBE * np.maximum(evidence.weights, 1e-9)
    spreads, wander = (
        np.cbrt(evidence.cubes / normal),
        np.cbrt(2 * evidence.wander_cubes.min(axis=0) / normal),
    )
    allowed = tuning.WANDER * wander
    offset, squares = np.maximum(spreads[SLOW] ** 2 - allowed**2, 0.0), spreads[_OF_LEVELS] ** 2
    spreads[_OF_LEVELS] = np.sqrt(np.maximum(squares - offset, np.minimum(squares, allowed**2)))
    return spreads, wander


def _unseen_range(evidence: Evidence) -> Vector:
    """A short stretch of a random walk says little of how far it will go."""
    room: Vector = 1 + evidence.unbounded * np.square(tuning.WALK / (tuning.WALK / 2 + evidence.records))
    return room


def caution(evidence: Evidence, outputs: Counts) -> Vector:
    """The records after which new conditions count as known."""
    return tuning.CAUTION[0] + tuning.CAUTION[1] * evidence.moments[outputs]


def maturity(evidence: Evidence, outputs: Counts) -> Vector:
    """From 0 to 1. While it is low, a level moves because the model is young."""
    return np.square(_ripeness(evidence)[outputs])


def _ripeness(evidence: Evidence) -> Vector:
    moments = np.square(evidence.wander) * 2 / evidence.rates[SLOW]
    ripeness: Vector = 1 / (1 + tuning.MODESTY * moments / np.maximum(evidence.records, 1.0))
    return ripeness
