"""From a sample to level models and their limits: for a warm-up, `accept`, a late tag or a migration."""

from datetime import timedelta

import numpy as np

from monitor.config.models import ModelSettings
from monitor.detect import calibration
from monitor.detect.evidence import Evidence
from monitor.detect.peers import Peers
from monitor.detect.tuning import REACH, ROUNDING
from monitor.engine.state import Progress
from monitor.kernel.packed import Counts, Mask, Matrix, Vector
from monitor.model import level_fit
from monitor.model.batch import interpolated
from monitor.model.conditions import Conditions, derived, features_of, new_conditions, trace
from monitor.model.level import Level
from monitor.model.screening import resolutions, wild_readings

MOST_RECORDS, STRETCHES = 40_000, 20  # of a longer sample, the level model learns so many, in even stretches
GLITCH = 3  # records; a wild value that lasts longer is a state of the plant
RAREST = 0.002  # of a sample, on each side: what lies beyond is no measure of an input's reach


def in_records(span: float | timedelta, progress: Progress) -> float:
    if isinstance(span, timedelta):
        return max(span / timedelta(microseconds=1) / max(progress.pace, 1.0), 10.0)
    return span


class Training:
    """Learns the `fresh` tags anew, and leaves the others as they are. Call `level` for each section."""

    def __init__(
        self, settings: ModelSettings, progress: Progress, evidence: Evidence, values: Matrix, fresh: Mask
    ) -> None:
        self._settings, self._progress, self._evidence = settings, progress, evidence
        self._values, self._fresh = np.where(_glitches(values), np.nan, values), fresh
        self._causes, count = interpolated(self._values[:, : len(settings.inputs)]), len(values)
        self._used = np.arange(count)[::-1] % -(-count // STRETCHES) < MOST_RECORDS // STRETCHES
        self._levels: list[tuple[Level, Counts]] = []
        evidence.staged_at = evidence.staged_at or count
        evidence.moments[evidence.moments == 0] = 1.0
        calibration.set_pace(evidence, progress.pace)

    def level(self, peers: Peers, known: tuple[Conditions, Level] | None) -> tuple[Conditions, Level]:
        causes, effects = self._causes[:, peers.inputs], self._values[:, peers.outputs][self._used]
        conditions, level, taps = (
            self._resume(peers, causes, *known) if known else self._begin(causes, effects)
        )
        self._levels.append((level, peers.outputs))
        if len(chosen := np.flatnonzero(self._fresh[peers.outputs])):
            effects = effects[:, chosen]
            effects[: min(len(conditions.past) - 2, len(effects) // 4)] = np.nan  # their causes came before
            level.least[chosen], level.creeping_since[chosen] = least_deviations(effects), self._progress.time
            half_life = in_records(self._settings.half_life, self._progress)
            trial = level_fit.train(
                level, conditions, taps, effects, chosen, min(len(causes), half_life / np.log(2))
            )
            level_fit.set_caution(level, calibration.caution(self._evidence, peers.outputs))
            scores = trial.errors / trial.deviations / np.sqrt(1 + trial.leverages @ level.caution[:, chosen])
            calibration.rehearse(self._evidence, peers.outputs[chosen], scores, peers)
        return conditions, level

    def finish(self) -> None:
        """Learn the inputs, and set the limits."""
        evidence, tags = self._evidence, np.flatnonzero(self._fresh)
        if len(own := tags[tags < len(evidence.usual)]):
            causes = self._causes[:, own]
            usual = evidence.usual[own] = causes.mean(axis=0)
            variance = evidence.variance[own] = causes.var(axis=0)
            evidence.reach[:, own] = usual + REACH * (
                np.quantile(causes, [RAREST, 1 - RAREST], axis=0) - usual
            )
            scores = (self._values[:, own][self._used] - usual) / np.sqrt(variance + 1e-300)
            calibration.rehearse(evidence, own, scores)
        evidence.records[tags] /= self._used.mean()
        limits = calibration.measure(
            evidence, in_records(self._settings.false_alert_interval, self._progress)
        )
        evidence.limits[:, tags] = evidence.staged_limits[:, tags] = limits[:, tags]
        for level, outputs in self._levels:
            level_fit.set_caution(level, calibration.caution(evidence, outputs))

    def _begin(self, causes: Matrix, effects: Matrix) -> tuple[Conditions, Level, Matrix]:
        conditions = new_conditions(causes[self._used], interpolated(effects))
        taps = trace(conditions, causes, self._used)
        even = np.linspace(0, len(taps) - 1, len(conditions.memory)).astype(int)
        conditions.memory[:] = taps[np.concatenate((even[::2], even[1::2]))]
        conditions = derived(conditions)
        level = level_fit.new_level(conditions, effects.shape[1])
        level.experience = len(causes)
        level.derive_at = len(causes) + level_fit.derive_spacing(level)
        return conditions, level, taps

    def _resume(
        self, peers: Peers, causes: Matrix, conditions: Conditions, level: Level
    ) -> tuple[Conditions, Level, Matrix]:
        taps = trace(conditions, causes, self._used)
        if (
            late := (self._fresh[peers.inputs] & (self._evidence.variance[peers.inputs] == 0))[
                conditions.sources
            ]
        ).any():
            # The remembered records lack these inputs, which have so far made no difference.
            before = features_of(conditions, conditions.memory)
            conditions.memory[:, late] = np.random.default_rng(0).choice(taps[:, late], len(before))
            conditions, level = level_fit.carried_over(level, before, conditions)
        return conditions, level, taps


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
