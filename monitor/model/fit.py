"""One model from all rows, equally weighted, with no warm-up or screening.

Rows come in consecutive blocks, (rows, tags) each, which are read several times and never held together.
NaN is a missing value, and no lag reaches across a row of NaN.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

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

Blocks = Iterable[Matrix]


class _Moments(NamedTuple):
    mean: Vector
    covariance: Matrix
    weight: int


def fit(settings: ModelSettings, blocks: Blocks, validation: Blocks | None = None) -> Description:
    layout = _choose_layout(settings, blocks)
    means, usable, whole = _survey(settings, layout, blocks)
    if usable <= layout.size:
        raise InputError(f"the data give {usable} usable rows, and this model needs more than {layout.size}")
    model = new_model(layout)
    # Complete rows give plain least squares. Where they are scarce, missing values are estimated instead.
    enough = whole > max(usable / 2, layout.size)

    def solve(mean: Vector, covariance: Matrix, weight: float) -> Projection:
        projection = invertible_projection(layout, covariance, least_floor(mean, covariance.diagonal()))
        install(model, mean, projection, weight)
        model.random = 0
        return projection

    def first_guess(values: Matrix, ages: Counts) -> Matrix:
        absent = np.isnan(values).all(axis=0)
        return completed_windows(model, np.where(absent, means, values), ages, solve, passes=0)[0]

    def completed(values: Matrix, ages: Counts) -> Matrix:
        return _completed(model, values, ages)

    def moments(windows: Callable[[Matrix, Counts], Matrix], *, only_whole: bool) -> _Moments:
        return _pooled(
            (windows(values, ages), rows)
            for values, ages in _prepared(settings, blocks, layout.depth)
            if (rows := _whole_rows(layout, values, ages) if only_whole else ages >= layout.depth).any()
        )

    windows = first_guess
    for _ in range(PASSES if layout.ma or not enough else 0):
        solve(*moments(windows, only_whole=False))
        windows = completed
    mean, covariance, weight = moments(windows, only_whole=enough)
    projection = solve(mean, covariance, weight)
    description = describe(settings, layout, mean, projection, weight)
    if validation is None:
        return description
    return msgspec.structs.replace(description, validation=_validate(settings, model, projection, validation))


def _prepared(settings: ModelSettings, blocks: Blocks, depth: int) -> Iterator[tuple[Matrix, Counts]]:
    """Values and ages. Each block starts with the last rows of the one before, too young to count twice."""
    lags = np.empty((0, len(settings.tags)))
    for block in blocks:
        values = np.concatenate((lags, block))
        lags = values[max(len(values) - depth, 0) :].copy()
        with np.errstate(divide="ignore", invalid="ignore"):
            values = np.log(values) if settings.kind == "power" else values
        values[missing := ~np.isfinite(values)] = np.nan
        blank = np.asarray(missing.all(axis=1))
        yield values[~blank] if blank.any() else values, ages_of(np.roll(blank, 1)[~blank])


def _choose_layout(settings: ModelSettings, blocks: Blocks) -> Layout:
    first, rows = [], 0
    for block in blocks:
        first.append(block)
        if (rows := rows + len(block)) >= 2 * ORDER_SAMPLE:  # every other row may be blank
            break
    values, ages = next(_prepared(settings, [np.concatenate(first)], 0))
    if not len(values):
        raise _lacking(settings, 0)
    return layout_for(
        settings, values[:ORDER_SAMPLE], ages[:ORDER_SAMPLE], resolutions(values[:ORDER_SAMPLE])
    )


def _survey(settings: ModelSettings, layout: Layout, blocks: Blocks) -> tuple[Vector, int, int]:
    """Each tag's mean, the number of rows that have their lags, and of those that are whole."""
    sums, counts, usable, whole = np.zeros(layout.tags), np.zeros(layout.tags), 0, 0
    for values, ages in _prepared(settings, blocks, layout.depth):
        known = ~np.isnan(values)
        sums, counts = sums + values.sum(axis=0, where=known), counts + known.sum(axis=0)
        usable += int((ages >= layout.depth).sum())
        whole += int(_whole_rows(layout, values, ages).sum())
    if not counts.all():
        raise _lacking(settings, int(counts.argmin()))
    return sums / counts, usable, whole


def _lacking(settings: ModelSettings, tag: int) -> InputError:
    wanted = "positive number" if settings.kind == "power" else "number"
    return InputError(f"the data hold no {wanted} for the tag {settings.tags[tag]!r}")


def _whole_rows(layout: Layout, values: Matrix, ages: Counts) -> Mask:
    """Rows that have all their values and lags."""
    holed = np.isnan(values).any(axis=1)
    whole: Mask = ~holed & (ages_of((ages == 0) | np.roll(holed, 1)) >= layout.depth)
    return whole


def _completed(model: Model, values: Matrix, ages: Counts) -> Matrix:
    layout = layout_in(model)
    windows, scratch = np.empty((len(values), layout.size)), new_scratch(layout.tags, layout.size)
    complete(model.address, scratch.address, values, ages, windows)
    return windows


def _pooled(parts: Iterable[tuple[Matrix, Mask]]) -> _Moments:
    """Of the chosen rows of all parts, by the block update of `moments`."""
    mean, scatter, weight = np.zeros(1), np.zeros((1, 1)), 0
    for rows, chosen in parts:
        (own, covariance), added = batch_moments(rows, chosen), int(chosen.sum())
        step, share = own - mean, added / (weight + added)
        scatter = scatter + added * covariance + weight * share * np.outer(step, step)
        mean, weight = mean + share * step, weight + added
    return _Moments(mean, scatter / weight, weight)


def _validate(settings: ModelSettings, model: Model, projection: Projection, blocks: Blocks) -> Validation:
    layout, split, pairs = layout_in(model), projection.regressors, canonical_pairs(projection)
    if (whole := _survey(settings, layout, blocks)[2]) < 3:
        raise InputError(f"the validation data give {whole} complete rows, and at least 3 are needed")

    def figures(values: Matrix, ages: Counts) -> Matrix:
        windows = _completed(model, values, ages) if layout.ma else layout.windows(values, ages)
        regressors, outputs = np.hsplit(windows - model.centre, [split])
        errors = outputs - regressors @ projection.coefficients.T
        return np.hstack((errors, outputs, outputs @ pairs.alpha, regressors @ pairs.gamma))

    mean, covariance, _ = _pooled(
        (figures(values, ages), rows)
        for values, ages in _prepared(settings, blocks, layout.depth)
        if (rows := _whole_rows(layout, values, ages)).any()
    )
    outputs, count = layout.outputs, pairs.alpha.shape[1]
    starts = np.cumsum([outputs, outputs, count])
    scatter, variance, first, second = np.split(covariance.diagonal().clip(min=0), starts)
    bias, shared = mean[:outputs], covariance.diagonal(count)[2 * outputs :]
    mean_square = scatter + bias**2
    return Validation(
        records=whole,
        r_squared=named(
            settings.outputs, np.where(variance > 0, 1 - mean_square / np.maximum(variance, 1e-300), 0.0)
        ),
        rmse=named(settings.outputs, np.sqrt(mean_square)),
        bias=named(settings.outputs, bias),
        canonical_correlations=(shared / np.maximum(np.sqrt(first * second), 1e-300)).tolist(),
    )
