"""One mode of one stream: its warm-up, refits and baselines. The step calls for these between records."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Self

import numpy as np

from monitor.config.models import ModelSettings
from monitor.engine.sensors import LEAST_PRESENCE, learn_habits
from monitor.engine.state import DRIFT, INPUTS, PROCESS, Progress, Sample, Watch, new_sample, new_watch
from monitor.errors import CommandRefusedError
from monitor.model.batch import ages_of
from monitor.model.drift import accept_baseline, drift
from monitor.model.learning import held_rows
from monitor.model.limits import set_limits
from monitor.model.refit import refit
from monitor.model.screening import resolutions
from monitor.model.state import NO_JUMP, Model
from monitor.model.warmup import setpoints_of, warm_up

DRIFT_RESOLVES = 0.6  # of the creep at which it fires
LEAST_NEW_BASELINE = 100  # records
COARSER = 3.0  # times the known resolution


@dataclass(slots=True)
class Learner:
    watch: Watch
    model: Model | None = None
    sample: Sample | None = None
    previous: "Learner | None" = None  # what `rollback` returns to

    @classmethod
    def new(cls, settings: ModelSettings) -> Self:
        return cls(new_watch(len(settings.tags)), sample=new_sample(settings.warmup, len(settings.tags)))

    def finish_warmup(self, settings: ModelSettings, progress: Progress) -> None:
        assert self.sample is not None
        order = _oldest_first(self.sample)
        values, ages = self.sample.values[order], ages_of(self.sample.restarts[order] != 0)
        self.watch.conditions, progress.unreported = (
            0,
            1,
        )  # drift was measured from the baseline that ends here
        learn_habits(self.watch, values, setpoints_of(settings), progress.time)
        values[:, np.isnan(values).mean(axis=0) > 1 - LEAST_PRESENCE] = np.nan
        self.model = warm_up(
            settings,
            values,
            ages,
            _records(settings.half_life, progress),
            _records(settings.false_alert_interval, progress),
        )
        self.sample = _resized(self.sample, self.model.provisional) if self.model.provisional else None

    def start_sample(self, settings: ModelSettings) -> None:
        self.sample = new_sample(
            max(settings.warmup, self.model.provisional if self.model else 0), len(settings.tags)
        )

    def refit(self, settings: ModelSettings, progress: Progress) -> None:
        assert self.model is not None
        refit(self.model, setpoints_of(settings), _records(settings.half_life, progress))
        set_limits(self.model, settings.false_alarm_rate, _records(settings.false_alert_interval, progress))
        if self.model.provisional and self.sample is None:
            self.start_sample(settings)
        drifting = self.watch.conditions & DRIFT
        if (drift(self.model)[0].max() > (DRIFT_RESOLVES if drifting else 1.0)) != bool(drifting):
            self.watch.conditions ^= DRIFT
            progress.unreported = 1

    def retune(self, settings: ModelSettings, progress: Progress) -> None:
        if self.model is not None:
            self.watch.usual_still[setpoints_of(settings)] = 0
            self.refit(settings, progress)
        elif self.sample is not None:
            self.sample = _resized(self.sample, settings.warmup)

    def allow_for_coarser_rounding(self, settings: ModelSettings, progress: Progress, records: int) -> None:
        """Withdraw a process alarm if a tag has begun to arrive with fewer digits, and floor its noise."""
        model = self.model
        if model is None or not self.watch.conditions & PROCESS:
            return
        values = held_rows(model)[-records:, model.present]
        ordered, resolution = np.sort(values, axis=0), resolutions(values)
        levels = (ordered[1:] > ordered[:-1]).sum(axis=0) + 1
        coarser = (resolution > COARSER * model.resolution) & (resolution**2 / 12 > 2 * model.coarsening)
        coarser &= levels >= (3 if len(values) >= 32 else 5)
        if coarser.any():
            model.coarsening[coarser] = resolution[coarser] ** 2 / 12
            self.refit(settings, progress)
            self._calm(PROCESS)

    def accept(self, settings: ModelSettings, progress: Progress) -> None:
        """After an alarm, learn afresh from the records since it began. Otherwise take what was learned."""
        if self.model is None:
            raise CommandRefusedError("the stream is warming up, and has no baseline yet")
        previous = Learner(self.watch.copy(), self.model.copy())
        previous._calm(PROCESS | INPUTS | DRIFT)
        if self.watch.conditions & (PROCESS | INPUTS) and self.sample is not None:
            self.watch, self.model = new_watch(len(settings.tags)), None
            self.sample.needed = min(settings.warmup, max(LEAST_NEW_BASELINE, 4 * len(settings.tags)))
            if self.sample.count >= self.sample.needed:
                self.finish_warmup(settings, progress)
        else:
            if self.watch.conditions & DRIFT:
                self.model.mean[:] = self.model.recent_mean
            self._calm(PROCESS | INPUTS | DRIFT)
            self.watch.usual_still[self.watch.faults != 0] = 0
            accept_baseline(self.model)
            self.refit(settings, progress)
        self.previous = previous

    def _calm(self, conditions: int) -> None:
        assert self.model is not None
        self.watch.conditions &= ~conditions
        self.watch.evidence[:] = 0
        self.model.energy[:], self.model.shift[:], self.model.jump = 1.0, 0.0, NO_JUMP
        if not self.watch.conditions & (PROCESS | INPUTS):
            self.sample = None


def _oldest_first(sample: Sample) -> np.ndarray:
    return np.arange(max(sample.count - len(sample.values), 0), sample.count) % len(sample.values)


def _resized(old: Sample, records: int) -> Sample:
    order, sample = _oldest_first(old)[-records:], new_sample(records, old.values.shape[1])
    sample.count = len(order)
    sample.values[: len(order)], sample.restarts[: len(order)] = old.values[order], old.restarts[order]
    return sample


def _records(span: float | timedelta, progress: Progress) -> float:
    if isinstance(span, timedelta):
        return max(span / timedelta(microseconds=1) / max(progress.pace, 1.0), 10.0)
    return span
