"""How the errors of a section's outputs go together, and what is left of each given the others."""

import math

import numpy as np

from monitor.detect.evidence import Reading
from monitor.detect.tuning import PEER_SHRINKAGE, PEERS_SHORT
from monitor.kernel.algebra import clip
from monitor.kernel.blas import add_scatter, multiply
from monitor.kernel.compiler import compiled
from monitor.kernel.packed import Counts, Matrix, Packed, Vector, pointer_to
from monitor.model.moments import symmetric

CLIP = 8.0  # σ
CLOSE = 0.2  # the weight of a peer without which the rest would not be what was calibrated
STRIDE = 4  # records for each one that is learned


class Peers(Packed):
    inputs: Counts  # the section's tags, by their places in the stream
    outputs: Counts  # (k)
    weights: Matrix  # (k, k) errors @ weights is each error less what the others predict
    records: float
    scatter: Matrix  # (k, k) upper triangle
    clipped: Matrix  # (1, k) the latest record's errors
    partial: Vector  # (k)


peers_at = pointer_to(Peers)


def new_peers(inputs: Counts, outputs: Counts) -> Peers:
    count = len(outputs)
    peers = Peers.zeros(
        count, inputs=len(inputs), weights=(count, count), scatter=(count, count), clipped=(1, count)
    )
    peers.inputs[:], peers.outputs[:] = inputs, outputs
    return peers


@compiled
def compare(peers: Peers, reading: Reading) -> None:
    outputs, weights, clipped, partial = peers.outputs, peers.weights, peers.clipped[0], peers.partial
    scores, sound, terms, is_whole = reading.scores, reading.sound, reading.terms[PEERS_SHORT], True
    for j in range(len(outputs)):
        clipped[j] = clip(scores[outputs[j]], CLIP) if sound[outputs[j]] else 0.0
        is_whole &= sound[outputs[j]] != 0
    multiply(partial, clipped, weights)
    for absent in range(0 if is_whole else len(outputs)):
        if not sound[outputs[absent]]:
            for j in range(len(outputs)):
                partial[j] = math.nan if j != absent and abs(weights[absent, j]) > CLOSE else partial[j]
    for j in range(len(outputs)):
        terms[outputs[j]] = partial[j] + scores[outputs[j]] - clipped[j]


@compiled
def learn_peers(peers: Peers, record: int) -> None:
    if record % STRIDE == 0:
        add_scatter(peers.scatter, 1.0, peers.clipped)
        peers.records += STRIDE


def refit_peers(peers: Peers) -> Vector:
    """Returns the share of each error's standard deviation that the others leave."""
    size = np.sqrt(peers.scatter.diagonal()) + 1e-9
    shrinkage = PEER_SHRINKAGE + len(size) / max(peers.records, 1.0)
    precision = np.linalg.inv(symmetric(peers.scatter) / size / size[:, None] + shrinkage * np.eye(len(size)))
    peers.weights[:] = precision / precision.diagonal()
    return precision.diagonal() ** -0.5
