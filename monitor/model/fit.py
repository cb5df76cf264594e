"""One model from all rows, equally weighted, with no warm-up or screening."""

import msgspec
import numpy as np

from monitor.config.models import ModelSettings
from monitor.errors import InputError
from monitor.kernel.packed import Counts, Mask, Matrix, Vector
from monitor.model.batch import ages_of, complete, completed_windows
from monitor.model.canonical import canonical_pairs
from monitor.model.describe import describe, named
from monitor.model.description import Description, Validation
from monitor.model.layout import Layout
from monitor.model.moments import batch_moments
from monitor.model.projection import Projection, least_floor
from monitor.model.refit import install, invertible_projection
from monitor.model.screening import resolutions
from monitor.model.state import Model, layout_in, new_model, new_scratch
from monitor.model.warmup import layout_for

PASSES = 12
ORDER_SAMPLE = 20_000  # rows from which orders are chosen


def fit(settings: ModelSettings, values: Matrix, validation: Matrix | None = None) -> Description:
    """`values` is (rows, tags), with NaN for a missing value. No lag reaches across a row of NaN."""
    values, ages = _prepared(settings, values)
    layout = layout_for(
        settings, values[:ORDER_SAMPLE], ages[:ORDER_SAMPLE], resolutions(values[:ORDER_SAMPLE])
    )
    whole = _whole_rows(layout, values, ages)
    usable = int((ages >= layout.depth).sum())
    if usable <= layout.size:
        raise InputError(f"the data give {usable} usable rows, and this model needs more than {layout.size}")
    model = new_model(layout)

    def solve(mean: Vector, covariance: Matrix, weight: float) -> Projection:
        projection = invertible_projection(layout, covariance, least_floor(mean, covariance.diagonal()))
        install(model, mean, projection, weight)
        return projection

    # Complete rows give plain least squares. Where they are scarce, missing values are estimated instead.
    enough = whole.sum() > max(usable / 2, layout.size)
    windows, rows = completed_windows(model, values, ages, solve, PASSES if layout.ma or not enough else 0)
    rows = whole if enough else rows
    mean, covariance = batch_moments(windows, rows)
    projection = solve(mean, covariance, int(rows.sum()))
    description = describe(settings, layout, mean, projection, int(rows.sum()))
    if validation is None:
        return description
    return msgspec.structs.replace(description, validation=_validate(settings, model, projection, validation))


def _prepared(settings: ModelSettings, values: Matrix) -> tuple[Matrix, Counts]:
    with np.errstate(divide="ignore", invalid="ignore"):
        values = np.log(values) if settings.kind == "power" else values
    missing = ~np.isfinite(values)
    for tag in np.flatnonzero(missing.all(axis=0)):
        wanted = "positive number" if settings.kind == "power" else "number"
        raise InputError(f"the data hold no {wanted} for the tag {settings.tags[tag]!r}")
    blank = np.asarray(missing.all(axis=1))
    kept = np.ascontiguousarray(values[~blank])
    kept[missing[~blank]] = np.nan
    return kept, ages_of(np.roll(blank, 1)[~blank])


def _whole_rows(layout: Layout, values: Matrix, ages: Counts) -> Mask:
    """Rows that have all their values and lags."""
    holed = np.isnan(values).any(axis=1)
    whole: Mask = ~holed & (ages_of((ages == 0) | np.roll(holed, 1)) >= layout.depth)
    return whole


def _validate(settings: ModelSettings, model: Model, projection: Projection, values: Matrix) -> Validation:
    layout, split = layout_in(model), projection.regressors
    values, ages = _prepared(settings, values)
    if layout.ma:
        windows, scratch = np.empty((len(values), layout.size)), new_scratch(layout.tags, layout.size)
        complete(model.address, scratch.address, values, ages, windows)
    else:
        windows = layout.windows(values, ages)
    centred = windows[_whole_rows(layout, values, ages)] - model.centre
    if len(centred) < 3:
        raise InputError(f"the validation data give {len(centred)} complete rows, and at least 3 are needed")
    regressors, outputs = centred[:, :split], centred[:, split:]
    errors = outputs - regressors @ projection.coefficients.T
    mean_square = np.square(errors).mean(axis=0)
    pairs = canonical_pairs(projection)
    first, second = (
        variates - variates.mean(axis=0) for variates in (outputs @ pairs.alpha, regressors @ pairs.gamma)
    )
    spread = np.maximum(first.std(axis=0) * second.std(axis=0), 1e-300)
    variance = outputs.var(axis=0)
    return Validation(
        records=len(centred),
        r_squared=named(
            settings.outputs, np.where(variance > 0, 1 - mean_square / np.maximum(variance, 1e-300), 0.0)
        ),
        rmse=named(settings.outputs, np.sqrt(mean_square)),
        bias=named(settings.outputs, errors.mean(axis=0)),
        canonical_correlations=((first * second).mean(axis=0) / spread).tolist(),
    )
