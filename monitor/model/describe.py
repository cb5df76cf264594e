"""A Description from the moments of [z, y]."""

import numpy as np
from scipy.special import chdtrc

from monitor.config.models import ModelSettings
from monitor.kernel.packed import Matrix, Vector
from monitor.model.canonical import UNIFORMITY, Pairs, canonical_pairs, correlations, omegas
from monitor.model.description import Description, Pair, Regime, Significance
from monitor.model.layout import Layout
from monitor.model.projection import Projection, spectral_radius


def describe(
    settings: ModelSettings, layout: Layout, mean: Vector, projection: Projection, records: float
) -> Description:
    split, names, outputs = layout.regressors, layout.names(settings.tags), settings.outputs
    covariance = projection.factor.T @ projection.factor
    coefficients, residual = projection.coefficients, projection.residual_covariance
    pairs = canonical_pairs(projection)
    mean = np.where(layout.sources < layout.tags, mean, 0.0)  # errors have mean zero
    radius = spectral_radius(coefficients[:, layout.input_columns : layout.error_columns.start])
    # People read a model tag by tag, present value first.
    order = np.lexsort((layout.lags[:split], layout.sources[:split]))
    regressors = [names[column] for column in order]
    return Description(
        kind=settings.kind,
        order={"ar": layout.ar, "x": layout.x, "ma": layout.ma},
        inputs=list(settings.inputs),
        outputs=list(outputs),
        records=records,
        canonical_correlations=correlations(pairs.eigenvalues).tolist(),
        eigenvalues=pairs.eigenvalues.tolist(),
        intercepts=named(outputs, mean[split:] - coefficients @ mean[:split]),
        coefficients={
            output: named(regressors, row[order]) for output, row in zip(outputs, coefficients, strict=True)
        },
        r_squared=named(outputs, 1 - residual.diagonal() / covariance.diagonal()[split:]),
        residual_covariance={
            output: named(outputs, row) for output, row in zip(outputs, residual, strict=True)
        },
        stable=radius < 1,
        spectral_radius=radius,
        pairs=_describe_pairs(pairs, covariance, records, outputs, regressors, order),
    )


def joined(settings: ModelSettings, parts: list[Description]) -> Description:
    """Of a wide stream, from those of its sections. The pairs go section by section."""
    pairs = [pair for part in parts for pair in part.pairs]
    return Description(
        kind=settings.kind,
        order={lag: max(part.order[lag] for part in parts) for lag in parts[0].order},
        inputs=list(settings.inputs),
        outputs=list(settings.outputs),
        records=min(part.records for part in parts),
        canonical_correlations=[value for part in parts for value in part.canonical_correlations],
        eigenvalues=[pair.eigenvalue for pair in pairs],
        intercepts={tag: value for part in parts for tag, value in part.intercepts.items()},
        coefficients={tag: row for part in parts for tag, row in part.coefficients.items()},
        r_squared={tag: value for part in parts for tag, value in part.r_squared.items()},
        residual_covariance={tag: row for part in parts for tag, row in part.residual_covariance.items()},
        stable=all(part.stable for part in parts),
        spectral_radius=max(part.spectral_radius for part in parts),
        pairs=pairs,
    )


def named(names: list[str] | tuple[str, ...], numbers: Vector) -> dict[str, float]:
    return dict(zip(names, numbers.tolist(), strict=True))


def _describe_pairs(
    pairs: Pairs,
    covariance: Matrix,
    records: float,
    outputs: tuple[str, ...],
    regressors: list[str],
    order: np.ndarray,
) -> list[Pair]:
    split, deviation = len(regressors), np.sqrt(covariance.diagonal())
    described = []
    for index, omega in enumerate(omegas(pairs, covariance.diagonal()).tolist()):
        eigenvalue, alpha, gamma = (
            float(pairs.eigenvalues[index]),
            pairs.alpha[:, index],
            pairs.gamma[:, index],
        )
        output_weights, input_weights = alpha * deviation[split:], gamma * deviation[:split]
        sign = np.sign(output_weights[np.abs(output_weights).argmax()])
        output_loadings = covariance[split:, split:] @ alpha / deviation[split:] / np.sqrt(1 + eigenvalue)
        input_loadings = covariance[:split, :split] @ gamma / deviation[:split]
        described.append(
            Pair(
                correlation=float(correlations(pairs.eigenvalues)[index]),
                eigenvalue=eigenvalue,
                alpha=named(outputs, sign * alpha),
                gamma=named(regressors, sign * gamma[order]),
                output_weights=named(outputs, sign * output_weights / np.linalg.norm(output_weights)),
                input_weights=named(regressors, sign * input_weights[order] / np.linalg.norm(input_weights)),
                output_loadings=named(outputs, sign * output_loadings),
                input_loadings=named(regressors, sign * input_loadings[order]),
                omega=omega,
                regime=regime(omega),
                significance=_bartlett(pairs.eigenvalues, index, records, split, len(outputs)),
            )
        )
    return described


def regime(omega: float) -> Regime:
    return "convergence" if omega < UNIFORMITY[0] else "divergence" if omega > UNIFORMITY[1] else "uniformity"


def _bartlett(eigenvalues: Vector, index: int, records: float, regressors: int, outputs: int) -> Significance:
    log_wilks = -float(np.log1p(eigenvalues[index:]).sum())
    chi_square = -max(records - 1 - (regressors + outputs + 1) / 2, 0.0) * log_wilks
    freedom = (regressors - index) * (outputs - index)
    return Significance(float(np.exp(log_wilks)), chi_square, freedom, float(chdtrc(freedom, chi_square)))
