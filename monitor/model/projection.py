"""Least squares as an orthogonal projection, from the covariance alone.

For the joint covariance of [z, y], with Cholesky factor Σ = U′U and whitener W = U⁻¹:

    B = Σ₁₂Σ₂₂⁻¹ = −(W_zy U_yy)′,   Ψ = Σ₁₁ − Σ₁₂Σ₂₂⁻¹Σ₂₁ = U_yy′U_yy,   intercept = ȳ − Bz̄

As in the paper, block 1 is the outputs y and block 2 the regressors z.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from monitor.kernel.packed import Matrix, Vector

RIDGE = 1e-10  # enough to factor duplicated tags; the tightest relations carry the most information
CONSTANT_DEVIATION = 1e-6  # of a tag that has never moved, relative to its value


@dataclass(frozen=True, slots=True)
class Projection:
    factor: Matrix  # U
    whitener: Matrix  # W
    regressors: int

    @property
    def residual_factor(self) -> Matrix:
        return self.factor[self.regressors :, self.regressors :]

    @property
    def coefficients(self) -> Matrix:
        """B: (outputs, regressors)."""
        return -(self.whitener[: self.regressors, self.regressors :] @ self.residual_factor).T

    @property
    def residual_covariance(self) -> Matrix:
        return self.residual_factor.T @ self.residual_factor


def project(covariance: Matrix, regressors: int, floor: Vector) -> Projection:
    """Reads the upper triangle of `covariance`, with `floor` added to its diagonal."""
    for boost in (1.0, 1e2, 1e4, 1e6):  # rounding can leave collinear tags just short of definite
        floored = covariance.copy()
        floored.ravel()[:: len(floored) + 1] += boost * floor
        lower, failed = lapack.dpotrf(floored.T, lower=1, overwrite_a=1)
        if not failed and np.isfinite(lower[-1, -1]):
            return Projection(lower.T, lapack.dtrtri(lower, lower=1)[0].T, regressors)
    raise np.linalg.LinAlgError("the covariance is not positive definite")


def least_floor(mean: Vector, variance: Vector) -> Vector:
    """The least noise to assume in each column, in proportion to the column's own scale."""
    size = np.abs(mean)
    floor: Vector = RIDGE * variance + np.square(1e-15 * size)
    constant = variance <= np.square(1e-14 * size)
    if constant.any():
        floor[constant] = np.square(CONSTANT_DEVIATION * np.where(size > 0, size, 1.0))[constant]
    return floor


def spectral_radius(lagged: Matrix) -> float:
    """Of the recursion whose coefficients are `lagged` = [A_q … A_1], oldest lag first. Below 1 is stable."""
    outputs, size = lagged.shape
    if size == 0:
        return 0.0
    companion = np.eye(size, k=outputs)
    companion[-outputs:] = lagged
    return float(np.abs(np.linalg.eigvals(companion)).max())
