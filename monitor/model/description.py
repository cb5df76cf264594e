"""A fitted model as people read it. `msgspec.json.encode` gives the JSON of `monitor fit --json`."""

from typing import Literal

import msgspec

LEADING_PAIRS = 2  # whose variates are reported for every record

Regime = Literal["convergence", "uniformity", "divergence"]


class Significance(msgspec.Struct, frozen=True):
    """Bartlett's test that this pair and all weaker ones have no correlation."""

    wilks_lambda: float
    chi_square: float
    degrees_of_freedom: int
    p_value: float


class Pair(msgspec.Struct, frozen=True):
    correlation: float
    eigenvalue: float
    alpha: dict[str, float]  # eq. 5 in the tags' own units, with α′Ψα = 1
    gamma: dict[str, float]  # eq. 8
    output_weights: dict[str, float]  # α at unit length over standardised tags
    input_weights: dict[str, float]  # γ likewise, by eq. 9
    output_loadings: dict[str, float]  # each tag's correlation with the variate
    input_loadings: dict[str, float]
    omega: float
    regime: Regime
    significance: Significance


class Validation(msgspec.Struct, frozen=True):
    """The model's one-step fit to a sample that it did not learn from."""

    records: int
    r_squared: dict[str, float]
    rmse: dict[str, float]
    bias: dict[str, float]
    canonical_correlations: list[float]


class Description(msgspec.Struct, frozen=True):
    kind: str
    order: dict[str, int]  # ar, x, ma
    inputs: list[str]
    outputs: list[str]
    records: float  # effective number, under forgetting
    canonical_correlations: list[float]
    eigenvalues: list[float]
    intercepts: dict[str, float]
    coefficients: dict[str, dict[str, float]]
    r_squared: dict[str, float]
    residual_covariance: dict[str, dict[str, float]]  # Ψ
    stable: bool
    spectral_radius: float  # of the autoregressive part: the paper's |a|
    pairs: list[Pair]
    validation: Validation | None = None
