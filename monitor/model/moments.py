"""The exponentially weighted mean and centred covariance, updated a block of records at a time.

With W the old weight after forgetting, and a block of weight w, mean m and scatter S about m:

    W′ = W + w,   μ′ = μ + (w/W′)(m − μ),   W′Σ′ = WΣ + S + (Ww/W′)(m − μ)(m − μ)′

This is Welford's update for a block. It forms no raw sums, so a large offset costs no precision.
"""

import math

import numpy as np

from monitor.kernel.algebra import blend, fill, scale
from monitor.kernel.blas import add_scatter
from monitor.kernel.compiler import compiled
from monitor.kernel.packed import Mask, Matrix, Vector
from monitor.model.state import Model, Scratch

CHUNK = 4096  # rows copied at a time


@compiled
def add_block(model: Model, scratch: Scratch, rows: Matrix, weights: Vector, kept: float) -> None:
    """Learn `rows` with their `weights`, after the old weight has shrunk to `kept`."""
    mean, covariance, deviations = model.mean, model.covariance, scratch.deviations
    size, count = len(mean), len(weights)
    added = 0.0
    for weight in weights:
        added += weight
    total = model.weight = kept + added
    if added == 0:
        return
    step = deviations[count, :size]
    fill(step, 0.0)
    for r in range(count):
        for c in range(size):
            deviations[r, c] = rows[r, c] - mean[c] if weights[r] > 0 else 0.0
        blend(step, 1.0, deviations[r, :size], weights[r] / added)
    for r in range(count):
        root = math.sqrt(weights[r] / total)
        blend(deviations[r, :size], root, step, -root)
    blend(mean, 1.0, step, added / total)
    scale(step, math.sqrt(kept * added) / total)
    add_scatter(covariance, kept / total, deviations[: count + 1])


def batch_moments(rows: Matrix, chosen: Mask) -> tuple[Vector, Matrix]:
    """The mean and covariance of the `chosen` rows, equally weighted."""
    indices = np.flatnonzero(chosen)
    origin = rows[indices[len(indices) // 2]]  # near the mean, and exactly equal to a constant tag
    total, products = np.zeros(len(origin)), np.zeros((len(origin), len(origin)))
    for start in range(0, len(indices), CHUNK):
        deviations = rows.take(indices[start : start + CHUNK], axis=0)
        deviations -= origin
        total += np.ones(len(deviations)) @ deviations
        products += deviations.T @ deviations
    offset = total / len(indices)
    return origin + offset, products / len(indices) - offset[:, None] * offset


def symmetric(upper: Matrix) -> Matrix:
    return np.where(np.tri(len(upper), dtype=bool), upper.T, upper)
