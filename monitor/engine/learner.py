"""One mode of one stream: its models, and the work on them that the step calls for between records."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from monitor.config.models import ModelSettings
from monitor.detect import calibration
from monitor.detect.evidence import Evidence, new_evidence
from monitor.detect.peers import Peers, new_peers
from monitor.engine.reshaping import reshaped
from monitor.engine.samples import first_sample, resized
from monitor.engine.sections import Section, Sections, settings_of
from monitor.engine.state import LEVEL_DUE, REFIT_DUE, Lapses, Progress, Sample, new_sample
from monitor.engine.training import Training, in_records
from monitor.kernel.packed import Counts, Mask, Matrix, Vector
from monitor.model import level_fit
from monitor.model.batch import ages_of
from monitor.model.grouping import WIDE, groups_of
from monitor.model.limits import set_limits
from monitor.model.refit import refit
from monitor.model.warmup import warm_up

LEAST_PRESENCE = 0.3  # share of a sample in which a tag must have a value to be modelled
MOST_RECENT = 2000  # records kept during a fault, for `accept`


@dataclass(slots=True)
class Learner:
    lapses: Lapses
    sample: Sample | None = None
    evidence: Evidence | None = None  # None in the first warm-up
    sections: Sections = field(default_factory=Sections)
    previous: Learner | None = None  # what `rollback` returns to

    @classmethod
    def new(cls, settings: ModelSettings) -> Self:
        return cls(Lapses.zeros(len(settings.tags)), first_sample(settings))

    @property
    def is_warm(self) -> bool:
        return bool(self.sections) and not self.lapses.is_relearning

    @property
    def provisional(self) -> int:
        """If a model came from too few records: how many the next will be learned from."""
        return max((section.model.provisional for section in self.sections), default=0)

    def copy(self) -> Self:
        return replace(
            self,
            lapses=self.lapses.copy(),
            sample=self.sample and self.sample.copy(),
            evidence=self.evidence and self.evidence.copy(),
            sections=Sections(section.copy() for section in self.sections),
        )

    def deviations(self) -> Vector:
        """Each tag's σ, whatever the conditions."""
        assert self.evidence is not None
        deviations = np.empty(len(self.evidence.records))
        deviations[: len(self.evidence.variance)] = np.sqrt(self.evidence.variance)
        for section in self.sections:
            deviations[section.outputs] = np.hypot(section.level.typical, section.level.least)
        return deviations

    def train(self, settings: ModelSettings, progress: Progress, values: Matrix, restarts: Counts) -> None:
        """New one-step models, and new levels for the tags that need them."""
        assert self.sample is not None
        lapses, inputs = self.lapses, len(settings.inputs)
        scarce = np.isnan(values).mean(axis=0) > 1 - LEAST_PRESENCE
        values[:, scarce] = np.nan
        fresh, ungrouped = lapses.relearned != 0, (lapses.unlearned != 0) & ~scarce
        fresh |= ungrouped
        # With most outputs to be learned again, the plant is no longer what it was.
        if self.evidence is None or lapses.relearned[inputs:].mean() > 0.5:
            self.evidence, fresh[:], ungrouped[:] = new_evidence(inputs, len(settings.outputs)), True, True
        elif len(fresh) <= WIDE and len(self.sections) == 1:
            ungrouped[:] = False
        plan = self._plan(values, inputs, ungrouped)

        training, ages = Training(settings, progress, self.evidence, values, fresh), ages_of(restarts != 0)
        least = min(settings.warmup_records, MOST_RECENT) if self.sample.shortened else 0
        sections = []
        for peers, known in plan:
            own = values.take(np.concatenate((peers.inputs, peers.outputs)), axis=1)
            model = warm_up(
                settings_of(settings, peers), own, ages, in_records(settings.half_life, progress), least
            )
            set_limits(model, settings.false_alarm_rate / len(plan))
            chosen = fresh[peers.outputs]
            self.evidence.unbounded[peers.outputs[chosen]] = model.wandering[model.inputs :][chosen]
            sections.append(Section(model, *training.level(peers, known and known[1:3]), peers))
        training.finish()
        self.sections = Sections(sections)
        lapses.unlearned[:], lapses.relearned[:], lapses.is_relearning = scarce, 0, False
        self.sample = resized(self.sample, self.provisional) if self.provisional else None

    def _plan(self, values: Matrix, inputs: int, ungrouped: Mask) -> list[tuple[Peers, Section | None]]:
        """The sections that stay, less their `ungrouped` outputs, and new ones for those."""
        plan: list[tuple[Peers, Section | None]] = []
        for section in self.sections:
            if len(staying := section.outputs[~ungrouped[section.outputs]]):
                kept = reshaped(section, section.inputs, staying, np.arange(len(ungrouped)))
                plan.append((kept.peers, kept))
        if len(outputs := inputs + np.flatnonzero(ungrouped[inputs:])):
            groups = groups_of(values, inputs, outputs)
            plan += [(new_peers(tags[tags < inputs], tags[tags >= inputs]), None) for tags in groups]
        return plan

    def start_sample(self, settings: ModelSettings) -> None:
        records = max(min(settings.warmup_records, MOST_RECENT), self.provisional)
        self.sample = new_sample(records, len(settings.tags))

    def refit_due(self, settings: ModelSettings, progress: Progress) -> None:
        events = self.sections.directory.events
        for place in events.nonzero()[0].tolist():
            if events[place] & LEVEL_DUE:
                self._refit_level(place, settings, progress)
            if events[place] & REFIT_DUE:
                self.refit_model(self.sections[place], settings, progress)

    def refit_model(self, section: Section, settings: ModelSettings, progress: Progress) -> None:
        setpoints = [
            i for i, tag in enumerate(section.inputs.tolist()) if settings.tags[tag] in settings.setpoints
        ]
        refit(section.model, np.array(setpoints, np.int64), in_records(settings.half_life, progress))
        set_limits(section.model, settings.false_alarm_rate / len(self.sections))
        if section.model.provisional and self.sample is None:
            self.start_sample(settings)

    def _refit_level(self, place: int, settings: ModelSettings, progress: Progress) -> None:
        assert self.evidence is not None
        (model, conditions, level, peers), evidence = self.sections[place], self.evidence
        level_fit.refit(level, conditions, calibration.maturity(evidence, peers.outputs))
        has_learned_a_state = level.is_learning_a_state and not level.probation.any()
        if level.foreign or has_learned_a_state or level_fit.is_outgrown(level, conditions):
            section = Section(model, *level_fit.rederived(level, conditions), peers)
            self.sections = Sections((*self.sections[:place], section, *self.sections[place + 1 :]))
            level = section.level
        level.is_learning_a_state = bool(level.probation.any())
        if calibration.is_due(evidence, level.experience):
            calibration.set_pace(evidence, progress.pace)
            half_life, interval = (
                in_records(span, progress) for span in (settings.half_life, settings.false_alert_interval)
            )
            calibration.stage(
                evidence, [each.peers for each in self.sections], level.experience, half_life, interval
            )
            for each in self.sections:
                level_fit.publish(each.level)
                level_fit.set_caution(each.level, calibration.caution(evidence, each.outputs))

    def retune(self, settings: ModelSettings, progress: Progress) -> None:
        """Take up changed thresholds and set-points at once."""
        for section in self.sections if self.is_warm else ():
            self.refit_model(section, settings, progress)
        if evidence := self.evidence:
            limits = calibration.measure(evidence, in_records(settings.false_alert_interval, progress))
            evidence.limits[:] = evidence.staged_limits[:] = limits
