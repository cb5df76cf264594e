"""What is new in a record, given the model and the records before it.

A missing value, present or lagged, is replaced by its projection on the values that are there. In whitened
space that removes the missing columns' directions, which also tells how much variance is left to test.
"""

import math

from monitor.kernel.algebra import blend, copy, dot, fill, scale
from monitor.kernel.blas import multiply, multiply_upper
from monitor.kernel.compiler import compiled
from monitor.kernel.packed import Vector
from monitor.model.description import LEADING_PAIRS
from monitor.model.state import Model, Scratch, next_random

ERROR_CLIP = 6.0  # standard deviations; a wilder error would ring on through the moving-average terms


@compiled
def forget_lags(model: Model) -> None:
    history, tags = model.history, len(model.present)
    for row in range(len(history)):
        fill(history[row, :tags], math.nan)
        fill(history[row, tags:], 0.0)


@compiled
def innovate(model: Model, scratch: Scratch) -> None:
    """Take `scratch.values` as the next record, and whiten its joint vector."""
    history, lags, sources, centre = model.history, model.lags, model.sources, model.centre
    size, depth = len(centre), len(history)
    newest = model.newest = (model.newest + 1) % depth
    copy(history[newest, : len(model.present)], scratch.values)
    centred, white, missing, count = scratch.centred[:size], scratch.white[:size], scratch.missing, 0
    for c in range(size):
        centred[c] = history[newest - lags[c], sources[c]] - centre[c]  # a negative row wraps round
        if math.isnan(centred[c]):
            centred[c] = 0.0
            missing[count] = c
            count += 1
    scratch.missing_count = count
    multiply_upper(white, centred, model.whitener)
    if count:
        _project_out_missing(model, scratch)
        _move_missing(scratch)
    _project_residual(model, scratch)


@compiled
def _project_out_missing(model: Model, scratch: Scratch) -> None:
    """Gram-Schmidt from the last missing column back, since each is zero before its own place."""
    size, count, missing, triangle = (
        len(model.centre),
        scratch.missing_count,
        scratch.missing,
        scratch.triangle,
    )
    for i in range(count - 1, -1, -1):
        direction = scratch.basis[i, :size]
        copy(direction, model.whitener[missing[i]])
        for j in range(count - 1, i, -1):
            done, tail = scratch.basis[j, missing[j] : size], direction[missing[j] :]
            triangle[j, i] = dot(done, tail)
            blend(tail, 1.0, done, -triangle[j, i])
        triangle[i, i] = math.sqrt(dot(direction, direction))
        scale(direction, 1 / triangle[i, i])
        scratch.coordinates[i] = -dot(direction, scratch.white)
        blend(scratch.white[:size], 1.0, direction, scratch.coordinates[i])


@compiled
def _move_missing(scratch: Scratch) -> None:
    """Change the missing columns so that the whitened vector moves by `coordinates` along the basis."""
    coordinates, triangle = scratch.coordinates, scratch.triangle
    for i in range(scratch.missing_count):
        coordinates[i] = (coordinates[i] - dot(triangle[i, :i], coordinates)) / triangle[i, i]
        scratch.centred[scratch.missing[i]] += coordinates[i]


@compiled
def _project_residual(model: Model, scratch: Scratch) -> None:
    size, outputs, tags, count = len(model.centre), model.outputs, len(model.present), len(model.energy)
    residuals, visible, lost = scratch.residuals[:count], scratch.visible[:count], scratch.spare[:count]
    residual = scratch.white[size - outputs : size]
    multiply(residuals, residual, model.directions)
    errors, deviation = model.history[model.newest, tags:], model.residual_deviation
    clip = min(1.0, ERROR_CLIP * math.sqrt(outputs / (dot(residual, residual) + 1e-300)))
    for j in range(outputs):
        errors[j] = clip * residuals[2 * tags + j] * deviation[j]
    fill(visible, 1.0)
    for i in range(scratch.missing_count):
        multiply(lost, scratch.basis[i, size - outputs : size], model.directions)
        for j in range(count):
            visible[j] -= lost[j] * lost[j]


@compiled
def filled_in(model: Model, scratch: Scratch, tag: int) -> float:
    """The tag's value; if it is missing, what the rest of the record says of it."""
    return float(model.centre[model.present[tag]] + scratch.centred[model.present[tag]])


@compiled
def uncertainty(model: Model, scratch: Scratch, tag: int) -> float:
    """The standard deviation of a missing value about that, were its own past known."""
    for i in range(scratch.missing_count):
        if scratch.missing[i] == model.present[tag]:
            return 1 / float(scratch.triangle[i, i])
    return 0.0


@compiled
def write_variates(model: Model, scratch: Scratch, variates: Vector) -> None:
    """z-scores of each leading pair: ζ₁ ~ N(0, 1 + λ), ζ₂ ~ N(0, 1) and ζ₁ − √λ ζ₂ ~ N(0, 1)."""
    for pair in range(LEADING_PAIRS):
        eigenvalue = model.eigenvalues[pair]
        output = dot(model.variate_weights[2 * pair], scratch.centred)
        input_ = dot(model.variate_weights[2 * pair + 1], scratch.centred)
        variates[3 * pair] = output / math.sqrt(1 + eigenvalue)
        variates[3 * pair + 1] = math.nan if math.isnan(eigenvalue) else input_
        variates[3 * pair + 2] = output - math.sqrt(eigenvalue) * input_


@compiled
def write_completed(model: Model, scratch: Scratch, row: Vector) -> None:
    """The joint vector to learn. Missing values get their share of noise, or they would look too tidy."""
    for i in range(scratch.missing_count):
        scratch.coordinates[i] = 1.0 if next_random(model) < 0.5 else -1.0
    _move_missing(scratch)
    centre, centred = model.centre, scratch.centred
    for c in range(len(row)):
        row[c] = centre[c] + centred[c]
