"""Which tag explains the latest records, and what it should read.

For each tag and each possible onset, two faults are tried on the records that still wait to be learned: a
constant bias, followed through the lags and errors, and extra noise. The likeliest ranks the tag.
"""

import numpy as np

from monitor.kernel.packed import Matrix, Vector
from monitor.model.learning import held_rows
from monitor.model.moments import symmetric
from monitor.model.projection import least_floor, project
from monitor.model.state import Model, layout_in

JUMP_DEVIATION = 1.48  # a normal standard deviation, in median absolute values
INPUT_HANDICAP = 2.0  # in twice the log-likelihood: on equal evidence, blame the output


def diagnose(model: Model) -> tuple[Vector, Vector]:
    """Each tag's evidence, as twice a log-likelihood ratio, and its expected value in the last record."""
    layout, rows = layout_in(model), held_rows(model)
    whitener, readings = model.whitener[:, layout.regressors :], rows[:, layout.present]
    white = (rows - model.centre) @ whitener
    count, tags = len(rows), np.arange(layout.tags)

    signatures = _bias_signatures(model, whitener, count)  # (age, tag, output)
    matches = np.stack(
        [np.einsum("ajw,aw->j", signatures[: count - start], white[start:]) for start in range(count)]
    )
    information = np.einsum("ajw,ajw->aj", signatures, signatures).cumsum(axis=0)[::-1] + 1e-300
    errors, precision = white @ signatures[0].T / information[-1], information[-1].copy()

    # A bias on an input also shows as a jump in the input itself. A set-point may jump as it likes.
    jumps = np.diff(readings, axis=0, prepend=readings[:1])
    usual = JUMP_DEVIATION * np.median(np.abs(jumps), axis=0)
    jump_precision = np.where(
        (tags < layout.inputs) & (model.is_setpoint == 0) & (usual > 0), 1 / (usual**2 + 1e-300), 0
    )
    jump_precision = np.minimum(jump_precision, information)  # but it cannot outweigh the outputs
    alone, error = matches / information, 2 / np.sqrt(information)
    jumps = np.clip(
        jumps, np.minimum(alone - error, 0), np.maximum(alone + error, 0)
    )  # it may really have moved
    matches, information = matches + jumps * jump_precision, information + jump_precision
    onsets = (matches**2 / information).argmax(axis=0)
    bias = matches[onsets, tags] / information[onsets, tags]
    bias_evidence = bias * matches[onsets, tags]

    energy, lengths = (errors[::-1] ** 2 * precision).cumsum(axis=0), np.arange(1, count + 1)[:, None]
    noise_evidence = (energy - lengths * (1 + np.log(np.maximum(energy / lengths, 1.0)))).max(axis=0)

    evidence = np.maximum(bias_evidence, noise_evidence) - INPUT_HANDICAP * (tags < layout.inputs)
    # Noise always fits a large bias nearly as well, so it must win by a margin.
    error = np.where(noise_evidence > 1.2 * bias_evidence, errors[-1], bias)
    if model.jump:  # its onset may no longer be among the records
        tag, lasting = model.jump_tag, model.jump_bias**2 * model.jump_precision
        if lasting > evidence[tag]:
            evidence[tag], error[tag] = lasting, model.jump_bias
    return evidence, readings[-1] - error


def _bias_signatures(model: Model, whitener: Matrix, ages: int) -> np.ndarray:
    """How a unit bias on each tag moves the whitened record, at each age of the bias."""
    layout = layout_in(model)
    outputs = layout.outputs
    signatures = np.empty((ages, layout.tags, whitener.shape[1]))
    to_errors = model.directions[:, 2 * layout.tags :] * model.residual_deviation
    errors = np.zeros((layout.tags, outputs * layout.ma))
    for age in range(ages):
        if age <= layout.depth:
            direct = (layout.membership * (layout.lags <= age)) @ whitener
        signatures[age] = direct
        if layout.ma:
            signatures[age] += errors @ whitener[layout.error_columns]
            errors = np.concatenate((errors[:, outputs:], signatures[age, :, -outputs:] @ to_errors), axis=1)
    return signatures


def diagnose_inputs(model: Model) -> tuple[Vector, Vector]:
    """Each input's evidence, and its usual value at the present set-points."""
    inputs, setpoints = model.inputs, np.flatnonzero(model.is_setpoint)
    columns = slice(len(model.input_shift) - inputs, len(model.input_shift))
    offsets = held_rows(model)[-1, columns] - model.level_centre
    levels = offsets @ model.level_directions
    covariance = symmetric(model.covariance[columns, columns])
    order = np.concatenate((setpoints, np.arange(inputs)))
    floor = least_floor(model.level_centre, covariance.diagonal())[order]
    gains = project(covariance[order][:, order], len(setpoints), floor).coefficients
    return levels[:inputs] ** 2 + levels[inputs : 2 * inputs] ** 2, model.level_centre + gains @ offsets[
        setpoints
    ]
