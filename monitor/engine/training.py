"""From a sample to a level model and its limits: for a warm-up, `accept`, a late tag or a migration."""

from datetime import timedelta

import numpy as np

from monitor.config.models import ModelSettings
from monitor.detect import calibration
from monitor.detect.evidence import Evidence, new_evidence
from monitor.detect.tuning import ROUNDING
from monitor.engine.state import Progress
from monitor.kernel.packed import Counts, Mask, Matrix, Vector
from monitor.model import level_fit
from monitor.model.batch import interpolated
from monitor.model.conditions import Conditions, derived, features_of, new_conditions, trace
from monitor.model.level import Level
from monitor.model.screening import resolutions, wild_readings

MOST_RECORDS, STRETCHES = 40_000, 20  # of a longer sample, the level model learns so many, in even stretches
GLITCH = 3  # records; a wild value that lasts longer is a state of the plant

Judge = tuple[Conditions, Level, Evidence]


def in_records(span: float | timedelta, progress: Progress) -> float:
    if isinstance(span, timedelta):
        return max(span / timedelta(microseconds=1) / max(progress.pace, 1.0), 10.0)
    return span


def usual_deviations(level: Level, evidence: Evidence) -> Vector:
    """Each tag's σ, whatever the conditions."""
    return np.concatenate((np.sqrt(evidence.variance), np.hypot(level.typical, level.least)))


def train_level(
    settings: ModelSettings, progress: Progress, values: Matrix, known: Judge | None, tags: Counts
) -> Judge:
    """Learn these `tags` afresh; without a `known` model, all of them."""
    inputs, outputs = len(settings.inputs), len(settings.outputs)
    values = np.where(_glitches(values), np.nan, values)
    causes, index = interpolated(values[:, :inputs]), np.arange(len(values))
    used = (len(values) - 1 - index) % -(-len(values) // STRETCHES) < MOST_RECORDS // STRETCHES
    if known:
        conditions, level, evidence = known
        taps = trace(conditions, causes, used)
        if (
            late := np.isin(
                conditions.sources, tags[tags < inputs][evidence.variance[tags[tags < inputs]] == 0]
            )
        ).any():
            # The remembered records lack these inputs, which have so far made no difference.
            before = features_of(conditions, conditions.memory)
            conditions.memory[:, late] = np.random.default_rng(0).choice(taps[:, late], len(before))
            conditions, level = level_fit.carried_over(level, before, conditions)
    else:
        conditions = new_conditions(causes[used], interpolated(values[used, inputs:]))
        taps, tags = trace(conditions, causes, used), np.arange(inputs + outputs)
        even = np.linspace(0, len(taps) - 1, len(conditions.memory)).astype(int)
        conditions.memory[:] = taps[np.concatenate((even[::2], even[1::2]))]
        conditions = derived(conditions)
        level, evidence = level_fit.new_level(conditions, outputs), new_evidence(inputs, outputs)
        level.experience = evidence.staged_at = len(values)
        level.derive_at = len(values) + level_fit.derive_spacing(level)
        evidence.moments[:] = 1.0
    values, chosen, own = values[used], tags[tags >= inputs] - inputs, tags[tags < inputs]
    values[: min(len(conditions.past) - 2, len(values) // 4), inputs:] = (
        np.nan
    )  # their causes came before the sample
    calibration.set_pace(evidence, progress.pace)
    scores = np.full_like(values, np.nan)
    evidence.usual[own], evidence.variance[own] = causes[:, own].mean(axis=0), causes[:, own].var(axis=0)
    scores[:, own] = (values[:, own] - evidence.usual[own]) / np.sqrt(evidence.variance[own] + 1e-300)
    if len(chosen):
        level.least[chosen] = least_deviations(values[:, inputs + chosen])
        weight = min(float(len(index)), in_records(settings.half_life, progress) / np.log(2))
        trial = level_fit.train(level, conditions, taps, values[:, inputs + chosen], chosen, weight)
        level.creeping_since[chosen] = progress.time
        level_fit.set_caution(level, calibration.caution(evidence))
        scores[:, inputs + chosen] = (
            trial.errors / trial.deviations / np.sqrt(1 + trial.leverages @ level.caution[:, chosen])
        )
    calibration.rehearse(evidence, scores, tags)
    evidence.records[tags] *= len(index) / len(values)
    limits = calibration.measure(evidence, in_records(settings.false_alert_interval, progress))
    evidence.limits[:, tags] = evidence.staged_limits[:, tags] = limits[:, tags]
    level_fit.set_caution(level, calibration.caution(evidence))
    return conditions, level, evidence


def least_deviations(values: Matrix) -> Vector:
    """A tag that has never moved gets a thousandth of its value: less is no news to anyone."""
    filled = interpolated(values[:5000])
    size = np.abs(filled).max(axis=0)
    least: Vector = np.where(
        np.ptp(filled, axis=0) > 0, ROUNDING * resolutions(values[:5000]) + 1e-13 * size, 1e-3 * size
    )
    return np.where(least > 0, least, 1e-6)


def _glitches(values: Matrix) -> Mask:
    wild = wild_readings(interpolated(values))
    index = np.arange(len(values))[:, None]
    since = index - np.maximum.accumulate(np.where(wild, -1, index), axis=0)
    until = (index - np.maximum.accumulate(np.where(wild[::-1], -1, index), axis=0))[::-1]
    glitches: Mask = wild & (since + until <= GLITCH + 1)
    return glitches
