"""One mode of one stream: its models, and the work on them that the step calls for between records."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from monitor.config.models import ModelSettings
from monitor.detect import calibration
from monitor.engine.samples import first_sample, resized
from monitor.engine.state import Lapses, Progress, Sample, new_lapses, new_sample
from monitor.engine.training import Judge, in_records, train_level
from monitor.kernel.packed import Counts, Matrix
from monitor.model import level_fit
from monitor.model.batch import ages_of
from monitor.model.limits import set_limits
from monitor.model.refit import refit
from monitor.model.state import Model
from monitor.model.warmup import setpoints_of, warm_up

LEAST_PRESENCE = 0.3  # share of a sample in which a tag must have a value to be modelled
MOST_RECENT = 2000  # records kept during a fault, for `accept`


@dataclass(slots=True)
class Learner:
    lapses: Lapses
    sample: Sample | None = None
    model: Model | None = None  # None while it warms up
    judge: Judge | None = None  # the level model, with its conditions and evidence
    previous: "Learner | None" = None  # what `rollback` returns to

    @classmethod
    def new(cls, settings: ModelSettings) -> Self:
        return cls(new_lapses(len(settings.inputs), len(settings.tags)), first_sample(settings))

    def copy(self) -> Self:
        judge = self.judge and (self.judge[0].copy(), self.judge[1].copy(), self.judge[2].copy())
        return replace(
            self,
            lapses=self.lapses.copy(),
            sample=self.sample and self.sample.copy(),
            model=self.model and self.model.copy(),
            judge=judge,
        )

    def train(self, settings: ModelSettings, progress: Progress, values: Matrix, restarts: Counts) -> None:
        """A new one-step model, and new levels for the tags that need them."""
        assert self.sample is not None
        lapses, scarce = self.lapses, np.isnan(values).mean(axis=0) > 1 - LEAST_PRESENCE
        values[:, scarce] = np.nan
        fresh = (lapses.relearned != 0) | ((lapses.unlearned != 0) & ~scarce)
        is_new = (
            lapses.relearned[len(settings.inputs) :].mean() > 0.5
        )  # the plant is no longer what was learned
        fresh |= self.judge is None or is_new
        if self.judge is None or fresh.any():
            self.judge = train_level(
                settings, progress, values, None if is_new else self.judge, np.flatnonzero(fresh)
            )
        least = min(settings.warmup_records, MOST_RECENT) if self.sample.shortened else 0
        self.model = warm_up(
            settings, values, ages_of(restarts != 0), in_records(settings.half_life, progress), least
        )
        calibration.mark_unbounded(self.judge[2], self.model.wandering, np.flatnonzero(fresh))
        lapses.unlearned[:], lapses.relearned[:], lapses.blind, lapses.run = scarce, 0, 0, len(values)
        self.sample = resized(self.sample, self.model.provisional) if self.model.provisional else None

    def start_sample(self, settings: ModelSettings) -> None:
        records = min(settings.warmup_records, MOST_RECENT)
        self.sample = new_sample(
            max(records, self.model.provisional if self.model else 0), len(settings.tags)
        )

    def refit_model(self, settings: ModelSettings, progress: Progress) -> None:
        assert self.model is not None
        refit(self.model, setpoints_of(settings), in_records(settings.half_life, progress))
        set_limits(self.model, settings.false_alarm_rate)
        if self.model.provisional and self.sample is None:
            self.start_sample(settings)

    def refit_level(self, settings: ModelSettings, progress: Progress) -> None:
        assert self.judge is not None
        conditions, level, evidence = self.judge
        level_fit.refit(level, conditions, calibration.maturity(evidence))
        has_learned_a_state = level.is_learning_a_state and not level.probation.any()
        level.is_learning_a_state = bool(level.probation.any())
        if level.foreign or has_learned_a_state or level.experience >= level.derive_at:
            conditions, level = level_fit.rederived(level, conditions)
            self.judge = conditions, level, evidence
        if calibration.is_due(evidence, level.experience):
            level_fit.publish(level)
            calibration.set_pace(evidence, progress.pace)
            half_life, interval = (
                in_records(span, progress) for span in (settings.half_life, settings.false_alert_interval)
            )
            calibration.stage(evidence, level.experience, half_life, interval)
            level_fit.set_caution(level, calibration.caution(evidence))

    def retune(self, settings: ModelSettings, progress: Progress) -> None:
        """Take up changed thresholds and set-points at once."""
        if self.model is not None:
            self.refit_model(settings, progress)
        if self.judge is not None:
            evidence = self.judge[2]
            limits = calibration.measure(evidence, in_records(settings.false_alert_interval, progress))
            evidence.limits[:] = evidence.staged_limits[:] = limits
