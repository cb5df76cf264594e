"""Fitting the level model: from a sample, from the records since the last refit, and onto a new z.

With A the ridged scatter of z, a refit is block recursive least squares:

    A ← λA + Σ z z′        B ← B + A⁻¹ Σ z e′

The ridge holds B where it was, so what no new record bears on is not forgotten.

Cholesky's factor of A splits B into a mean, the taps' part and the curves' part. Each output uses as much of
each part as has helped on records not yet learned. So a linear output gets a linear model, one that ignores
the inputs gets its mean, and neither is doubted for conditions that do not matter to it.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.linalg import lapack

from monitor.kernel.packed import Counts, Matrix, Vector
from monitor.model.batch import interpolated
from monitor.model.conditions import FOREIGN, Conditions, derived, features_of, size_of
from monitor.model.level import ABSOLUTE, ERROR_CLIP, QUEUE, SIZE_CLIP, Level

RIDGE = 3.0  # records' worth of belief that a feature does not matter
SIZE_RIDGE = 30.0  # the same for σ, at the start
FOLDS = 5
REFIT_SHARE, LONGEST_BLOCK = 0.04, 800  # of the experience; records
SETTLED, MOST_LEISURE = 0.25, 3.0  # after a refit that moves no output by so many σ, the next waits longer
LEAST_WEIGHT = 50.0  # records, however long a gap or short the half-life
LEAST_DOUBT = 0.2  # for a part that the output does not use, since new conditions may show that it should
DERIVE_SHARE, DERIVE_SPACING = 0.4, 16_000  # of the experience, between derivations of z; records at the most
OUTGROWN = 0.12  # by which share an input's scale must have changed; its centre, by twice that
UPHEAVAL = 3.0  # where a new state changes the scales, the model loses so many times what its memory shows
KEPT = 0.7  # of the weight, at each derivation


@dataclass(frozen=True, slots=True)
class Trial:
    """How a sample's records fared under a fit to the others."""

    errors: Matrix
    deviations: Matrix
    leverages: Matrix  # (records, 2) of the taps and of the curves


def new_level(conditions: Conditions, outputs: int) -> Level:
    size = size_of(conditions)
    return Level.zeros(
        outputs,
        **dict.fromkeys(("in_use", "learned", "former", "gradient"), (size, 2 * outputs)),
        **dict.fromkeys(("whitener", "scatter"), (size, size)),
        caution=(2, outputs),
        reliance=(conditions.past.shape[1], outputs),
        staged=(size, outputs),
        merits=(5, outputs),
        **dict.fromkeys(("used", "linear"), 2 * outputs),
        **dict.fromkeys(("features", "white"), size),
        queued_features=(QUEUE, size),
        queued_errors=(QUEUE, 2 * outputs),
    )


def train(
    level: Level, conditions: Conditions, taps: Matrix, values: Matrix, chosen: Counts, weight: float
) -> Trial:
    """Learn the `chosen` outputs afresh from their `values`. The others stay as they are."""
    z, outputs, curves = features_of(conditions, taps), len(level.typical), 1 + taps.shape[1]
    known, filled, scatter = ~np.isnan(values), interpolated(values), z.T @ z
    low, origin, high = np.quantile(filled, [0.02, 0.5, 0.98], axis=0)
    reach = 2 * (high - low) + 3 * level.least[chosen]
    targets = np.clip(filled, low - reach, high + reach) - origin
    whitener = _whitener(scatter + _ridge(len(scatter)))
    folds = [slice(len(z) * i // FOLDS, len(z) * (i + 1) // FOLDS) for i in range(FOLDS)]
    whiteners = [_whitener(scatter - z[fold].T @ z[fold] + _ridge(len(scatter))) for fold in folds]
    whites = [z[fold] @ others for fold, others in zip(folds, whiteners, strict=True)]
    # A second pass, without what the first could not explain, as the step would have clipped it.
    fitted = z @ (whitener @ (whitener.T @ (z.T @ targets)))
    bound = ERROR_CLIP * ABSOLUTE * np.abs(targets - fitted).mean(axis=0) + level.least[chosen]
    targets = fitted + known * np.clip(targets - fitted, -bound, bound)
    products, parts = z.T @ targets, np.empty((3, *values.shape))
    for fold, others, white in zip(folds, whiteners, whites, strict=True):
        whitened = others.T @ (products - z[fold].T @ targets[fold])
        for part, columns in zip(parts, (slice(1), slice(1, curves), slice(curves, None)), strict=True):
            part[fold] = white[:, columns] @ whitened[columns]
    mean, linear, curved = parts
    level.merits[:, chosen] = _merits(linear, curved, linear, curved, targets - mean)
    shares = _shares(level.merits[:, chosen])
    errors = values - origin - mean - shares[0] * linear - shares[1] * curved

    sizes, counts = ABSOLUTE * np.abs(np.nan_to_num(errors)), np.maximum(known.sum(axis=0), 1)
    for _ in range(3):
        sizes = np.minimum(sizes, SIZE_CLIP * sizes.sum(axis=0) / counts + level.least[chosen])
    typical = sizes.sum(axis=0) / counts
    coefficients = whitener @ (whitener.T @ products)
    spread = np.linalg.solve(
        scatter + SIZE_RIDGE / RIDGE * _ridge(len(scatter)), z.T @ (known * (sizes - typical))
    )
    coefficients[0] += origin
    spread[0] += typical
    level.learned[:, chosen], level.creep[chosen] = coefficients, 0.0
    level.learned[:, outputs + chosen] = level.staged[:, chosen] = level.in_use[:, outputs + chosen] = spread
    level.learned_typical[chosen] = level.staged_typical[chosen] = level.typical[chosen] = typical

    # Outputs that start again must be able to learn, so an old model gives up much of its certainty.
    earlier = _scatter_of(level) * min(len(z) / level.weight, 1.0) if level.weight else 0.0
    _install(level, conditions, scatter * (weight / len(z)) + earlier + _ridge(len(scatter)))
    level.former[:, chosen] = level.former[:, outputs + chosen] = level.in_use[:, chosen]
    _clear(level)
    squares = np.square(np.concatenate(whites))
    leverages = np.column_stack((squares[:, 1:curves].sum(axis=1), squares[:, curves:].sum(axis=1)))
    return Trial(errors, np.hypot(np.maximum(z @ spread, typical), level.least[chosen]), leverages)


def refit(level: Level, conditions: Conditions, trust: Vector) -> None:
    """Learn the records since the last refit. `trust` is how much of each output's move counts as creep."""
    outputs, count, queued = len(level.typical), level.count, level.count % QUEUE
    if not count:
        return
    z, learned, in_use = level.queued_features[:queued], level.learned, level.in_use
    block = level.scatter + level.scatter.T + z.T @ z
    block.ravel()[:: len(block) + 1] -= level.scatter.diagonal()
    gradient, share = level.gradient + z.T @ level.queued_errors[:queued], level.used / count
    factor = lapack.dtrtri(level.whitener)[0]
    mean, linear, curved = _parts(level, factor, 1 + len(conditions.taps))

    # The errors were measured from what is in use. Each use here needs them from somewhere else.
    seen = share[:outputs]
    beyond_mean = gradient[:, :outputs] + seen * (block @ (in_use[:, :outputs] - mean))
    gradient += share * (block @ (in_use - learned))
    kept = 0.5**level.decay
    memory = np.where(seen > 0, max(kept**0.5 * (1 - 1.4 * count / level.experience), 0.5), 1.0)
    merits = _merits(linear, curved, seen * (block @ linear), seen * (block @ curved), beyond_mean)
    level.merits[:] = memory * level.merits + merits / (1 + level.unsettled)

    ridge = _ridge(len(block))
    old = factor.T @ factor - ridge
    ridged = max(kept, min(LEAST_WEIGHT / level.weight, 1.0)) * old + block + ridge
    whitener = _whitener(ridged)
    change = whitener @ (whitener.T @ gradient)
    learned += change
    level.creep[:] += (
        trust * (level.probation == 0) / (1 + level.unsettled) * (old[0] @ change[:, :outputs]) / old[0, 0]
    )
    level.experience += count
    pull = share[outputs:] * min(max(level.decay / 6, 2.8 * count / level.experience), 1.0)
    level.learned_typical[:] += pull * (
        np.maximum(block[0] @ learned[:, outputs:] / count, 0.0) - level.learned_typical
    )
    _install(level, conditions, ridged, whitener)
    _clear(level)
    if (learning := level.probation.nonzero()[0]).size:  # no model from before a new state will do again
        level.former[:, learning] = level.former[:, outputs + learning] = in_use[:, learning]
    moves = change[:, :outputs] / np.hypot(level.typical, level.least)
    moved = np.sqrt(np.einsum("ij,ij->j", moves, block @ moves).max(initial=0.0) / count)
    level.due = int(level.due * min(max(SETTLED / (moved + 1e-9), 1.0), MOST_LEISURE))


def publish(level: Level) -> None:
    """σ comes into use a stage after it is learned, or a fault that creeps in would widen its own limits."""
    outputs = len(level.typical)
    level.former[:] = np.hstack((level.former[:, outputs:], level.in_use[:, :outputs]))
    level.in_use[:, outputs:], level.typical[:] = level.staged, level.staged_typical
    level.staged[:], level.staged_typical[:] = level.learned[:, outputs:], level.learned_typical


def set_caution(level: Level, records: Vector) -> None:
    """`records` is how many each output needs in new conditions before they count as known."""
    level.caution[:] = (np.square(_shares(level.merits)) + LEAST_DOUBT) * records


def shift(level: Level, offsets: Vector) -> None:
    level.learned[0, : len(offsets)] += offsets
    level.in_use[0, : len(offsets)] += offsets
    level.former[0] += np.tile(offsets, 2)


def widen(level: Level, deviations: Vector) -> None:
    """Make each output's σ at least so large, until it is learned again."""
    for typical in (level.typical, level.staged_typical, level.learned_typical):
        np.maximum(typical, deviations, out=typical)


def rederived(level: Level, conditions: Conditions) -> tuple[Conditions, Level]:
    """Scales, knots and states for all that has been seen, with the same predictions as before."""
    return carried_over(level, features_of(conditions, conditions.memory), conditions)


def is_outgrown(level: Level, conditions: Conditions) -> bool:
    """Whether z is due to be derived again. While it suits what is remembered, that is put off."""
    if level.experience < level.derive_at:
        return False
    level.derive_at = level.experience + derive_spacing(level)
    present = conditions.spans == 1
    standard = ((conditions.memory - conditions.centre) * conditions.gain)[:, present]
    spread = standard.std(axis=0)
    return bool(
        (np.hypot(standard.mean(axis=0) / 2, np.where(spread > 1e-3, spread - 1, 0.0)) > OUTGROWN).any()
    )


def carried_over(
    old: Level, before: Matrix, conditions: Conditions, old_taps: int = 0
) -> tuple[Conditions, Level]:
    """Derive z, and fit on it what `old` says of the remembered records, whose z it saw as `before`."""
    conditions = derived(conditions)
    level = new_level(conditions, len(old.typical))
    for name, value in old.fields().items():
        if not np.ndim(value):
            setattr(level, name, value)
        elif value.shape == getattr(level, name).shape:
            getattr(level, name)[:] = value
    z = features_of(conditions, conditions.memory)
    # A remembered record stands for no more records than were learned like it.
    worth = np.minimum(len(z) / old.weight / np.square(before @ old.whitener).sum(axis=1), 1.0)
    weighed = z.T * np.where(np.abs(before).max(axis=1) < FOREIGN, worth, 1e-9)
    scatter = weighed @ z
    products, curves, old_curves = (
        weighed @ before,
        1 + len(conditions.taps),
        1 + (old_taps or len(conditions.taps)),
    )
    mapping = np.linalg.solve(scatter + 0.1 * _ridge(len(scatter)), products)
    # Taps are only scaled anew, so they map onto the taps exactly.
    mapping[curves:, :old_curves] = 0.0
    mapping[:curves, :old_curves] = np.linalg.solve(
        scatter[:curves, :curves] + 1e-5 * _ridge(curves), products[:curves, :old_curves]
    )
    mapping[:, 0] = np.arange(len(mapping)) == 0  # exactly, for outputs with a large offset
    for name in ("learned", "in_use", "staged", "former"):
        getattr(level, name)[:] = mapping @ getattr(old, name)
    # What the new z cannot say of the old model is error, until σ is learned again. Each record is left out.
    leverages = np.einsum("ij,ji->i", z, np.linalg.solve(scatter + 0.1 * _ridge(len(scatter)), weighed))
    lost = (before @ old.in_use - z @ level.in_use)[:, : len(old.typical)] / (1.1 - leverages[:, None])
    lost = np.sqrt(weighed[0] @ np.square(lost) / weighed[0].sum())
    lost *= UPHEAVAL if old.foreign or old.is_learning_a_state else 1.0
    for typical in (level.typical, level.staged_typical):
        np.maximum(typical, lost, out=typical)
    # The new features have yet to be learned, so the model gives up some of its certainty.
    _install(
        level, conditions, scatter * (max(KEPT * old.weight, LEAST_WEIGHT) / len(z)) + _ridge(len(scatter))
    )
    _clear(level)
    level.foreign, level.derive_at = 0, level.experience + derive_spacing(level)
    return conditions, level


def derive_spacing(level: Level) -> float:
    return min(DERIVE_SHARE * level.experience, DERIVE_SPACING)


def gains(level: Level, conditions: Conditions) -> Matrix:
    """(inputs, outputs): the lasting effect of a unit of each input, by the linear part."""
    curves = 1 + len(conditions.taps)
    linear = _parts(level, lapack.dtrtri(level.whitener)[0], curves)[1][1:curves]
    members = conditions.sources == np.c_[: len(level.reliance)]
    effects: Matrix = (members * conditions.gain) @ linear * _shares(level.merits)[0]
    return effects


def _install(level: Level, conditions: Conditions, ridged: Matrix, whitener: Matrix | None = None) -> None:
    level.whitener[:] = _whitener(ridged) if whitener is None else whitener
    curves, factor = 1 + len(conditions.taps), level.whitener.T @ ridged
    mean, linear, curved = _parts(level, factor, curves)
    shares = _shares(level.merits)
    varying = shares[0] * linear + shares[1] * curved
    level.in_use[:, : len(level.typical)] = mean + varying
    level.weight = float(ridged[0, 0])
    level.usual_leverage = (len(ridged) - RIDGE * float(np.square(level.whitener[1:]).sum())) / level.weight
    level.middle[:] = mean[0]
    level.swing[:] = np.sqrt(np.square(factor @ varying).sum(axis=0) / level.weight)
    level.reliance[:] = (conditions.sources == np.c_[: len(level.reliance)]) @ linear[1:curves] * shares[0]
    level.due = int(max(min(REFIT_SHARE * level.experience, level.weight / 6, LONGEST_BLOCK), 4))


def _clear(level: Level) -> None:
    level.count, level.news, level.decay = 0, 0.0, 0.0
    level.used[:] = level.scatter[:] = level.gradient[:] = 0.0


def _parts(level: Level, factor: Matrix, curves: int) -> tuple[Matrix, Matrix, Matrix]:
    """Coefficients that add up to B: the mean, what the taps add to it, and what the curves add to those."""
    coefficients, whitener = level.learned[:, : len(level.typical)], level.whitener
    whitened = factor[1:, 1:] @ coefficients[1:]
    linear = whitener[:, 1:curves] @ whitened[: curves - 1]
    curved = whitener[:, curves:] @ whitened[curves - 1 :]
    mean = np.zeros_like(linear)
    mean[0] = coefficients[0] - linear[0] - curved[0]
    return mean, linear, curved


def _merits(linear: Matrix, curved: Matrix, by_linear: Matrix, by_curved: Matrix, target: Matrix) -> Matrix:
    """The normal equations of `target` on the two parts."""
    pairs = (linear, by_linear), (linear, by_curved), (curved, by_curved), (linear, target), (curved, target)
    return np.array([np.einsum("ij,ij->j", *pair) for pair in pairs])


def _shares(merits: Matrix) -> Matrix:
    linear_square, cross, curved_square, linear_fit, curved_fit = merits
    tiny = 2e-4 * (linear_square + curved_square) + 1e-300
    linear = np.clip(linear_fit / (linear_square + 1e-300), 0, 1)
    curved = np.clip((curved_fit - linear * cross) / (curved_square + tiny), 0, 1)
    return np.array([np.clip((linear_fit - curved * cross) / (linear_square + 1e-300), 0, 1), curved])


def _scatter_of(level: Level) -> Matrix:
    factor = lapack.dtrtri(level.whitener)[0]
    scatter: Matrix = factor.T @ factor - _ridge(len(factor))
    return scatter


@cache
def _ridge(size: int) -> Matrix:
    return np.diag(RIDGE * (np.arange(size) > 0))


def _whitener(ridged: Matrix) -> Matrix:
    lower, failed = lapack.dpotrf(ridged.T, lower=1)
    if failed or not np.isfinite(lower[-1, -1]):
        raise np.linalg.LinAlgError("the scatter of the conditions is not positive definite")
    whitener: Matrix = lapack.dtrtri(lower, lower=1)[0].T
    return whitener
