"""The canonical pairs: BΣ₂₂B′α = λΨα with α′Ψα = 1 (eq. 5), and γ = B′α/√λ (eq. 8).

With G = U_zy W_yy, eq. 5 becomes G′G a = λa and α = W_yy a, so one SVD of G gives every pair:
λ is a squared singular value, and γ is W_zz times the left singular vector.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from monitor.kernel.packed import Matrix, Vector
from monitor.model.projection import Projection

UNIFORMITY = (0.8, 1.25)  # the band of ω that counts as 1
MANY_PAIRS = 12  # beyond this, it pays to narrow G to the leading pairs before its SVD


@dataclass(frozen=True, slots=True)
class Pairs:
    eigenvalues: Vector  # λ, largest first
    alpha: Matrix  # (outputs, pairs)
    gamma: Matrix  # (regressors, pairs)


def canonical_pairs(projection: Projection, leading: int | None = None) -> Pairs:
    """All the pairs, or at least the `leading` ones."""
    split = projection.regressors
    output_whitener = projection.whitener[split:, split:]
    if split == 0:
        return Pairs(np.empty(0), output_whitener[:, :0], np.empty((0, 0)))
    fitted, outputs = projection.factor[:split, split:] @ output_whitener, len(output_whitener)
    if leading and min(split, outputs) > MANY_PAIRS:
        span = lapack.dsyevr(fitted.T @ fitted, range="I", il=outputs - leading + 1, iu=outputs)[1]
        fitted, output_whitener = fitted @ span, output_whitener @ span
    left, singular, right, _ = lapack.dgesdd(fitted, full_matrices=0)
    return Pairs(singular**2, output_whitener @ right.T, projection.whitener[:split, :split] @ left)


def correlations(eigenvalues: Vector) -> Vector:
    return np.sqrt(eigenvalues / (1 + eigenvalues))


def omegas(pairs: Pairs, variance: Vector) -> Vector:
    """α′Ψα / γ′Σ₂₂γ once α and γ have unit length over standardised tags. Before that, both are 1."""
    split = len(pairs.gamma)
    omega: Vector = (variance[:split] @ pairs.gamma**2) / (variance[split:] @ pairs.alpha**2)
    return omega
