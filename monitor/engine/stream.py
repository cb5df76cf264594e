"""One stream: a learner for each mode, its faults, and the alerts that are open."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from monitor.config.base import suggestion
from monitor.config.models import ModelSettings
from monitor.detect import faults as table
from monitor.detect import signals as conversion
from monitor.detect.faults import Faults, new_faults
from monitor.detect.sensors import Sensors, learn_habits, new_sensors
from monitor.detect.signals import Signals, new_signals
from monitor.engine import baseline, samples, state
from monitor.engine.alerts import Alert, Raised
from monitor.engine.expecting import CATCHING_UP
from monitor.engine.learner import Learner
from monitor.engine.sections import Sections
from monitor.engine.state import Progress, new_progress
from monitor.engine.status import Action
from monitor.errors import CommandRefusedError
from monitor.kernel.packed import Counts, Matrix, Packed

MOST_MODES = 32
NUMERICAL_FAILURES = (FloatingPointError, np.linalg.LinAlgError)


def mode_key(mode: str | None) -> int:
    """A number for the step to compare. 0 stands for no mode."""
    if mode is None:
        return 0
    name = mode.encode(errors="replace")
    return zlib.crc32(name) << 31 | zlib.adler32(name) >> 1 | 1 << 30


@dataclass(slots=True)
class Stream:
    name: str
    settings: ModelSettings
    progress: Progress
    signals: Signals
    sensors: Sensors
    faults: Faults
    learners: dict[str | None, Learner]
    mode: str | None = None
    raised: tuple[Raised, ...] = ()  # open alerts; replaced whole, since other threads read it

    @classmethod
    def new(cls, name: str, settings: ModelSettings) -> Self:
        tags = len(settings.tags)
        signals = new_signals(tags, settings.kind == "power")
        return cls(
            name,
            settings,
            new_progress(tags),
            signals,
            new_sensors(tags),
            new_faults(tags),
            {None: Learner.new(settings)},
        )

    @property
    def learner(self) -> Learner | None:
        """None in a mode beyond the limit."""
        return self.learners.get(self.mode)

    @property
    def alerts(self) -> list[Alert]:
        return [raised.alert for raised in self.raised]

    def parts(self) -> tuple[Packed | Sections | None, ...]:
        """In the order of `engine.parts`."""
        own = self.progress, self.signals, self.sensors, self.faults
        if (learner := self.learner) is None:
            return *own, *[None] * 4
        return (
            *own,
            learner.lapses,
            learner.sample,
            learner.evidence,
            learner.sections if learner.is_warm else None,
        )

    def switch_mode(self, mode: str | None) -> None:
        if self.mode is None and (unnamed := self.learners.get(None)) and not unnamed.is_warm:
            del self.learners[None]
        for left in self.learner.sections if self.learner else ():
            left.model.held_doubted = left.model.held_count  # the change-over is not normal running
        if mode not in self.learners and len(self.learners) < MOST_MODES:
            self.learners[mode] = Learner.new(self.settings)
        self.mode, self.progress.mode, self.progress.broken = mode, mode_key(mode), 1
        self.faults.runs[:] = 0
        if (
            (entered := self.learner)
            and entered.is_warm
            and self.faults.departures
            and entered.sample is None
        ):
            entered.start_sample(self.settings)

    def handle(self, events: int) -> list[str]:
        """Do what the step left to Python. Returns notices."""
        learner, settings, progress = self.learners[self.mode], self.settings, self.progress
        if events & state.FAILED:
            raise FloatingPointError("a score is not finite")
        if events & (state.LEVEL_DUE | state.REFIT_DUE):
            learner.refit_due(settings, progress)
        if events & state.REVIEW and learner.sample and learner.sample.count > 1:
            baseline.allow_for_coarser_rounding(
                learner, self.faults, settings, progress, self._recent(learner)[0]
            )
            events |= 0 if self.faults.departures else state.FAULTS_ENDED
        if events & state.FAULT_BEGAN or (events & state.TAG_REVIVED and learner.sample is None):
            learner.start_sample(settings)
        elif events & state.FAULTS_ENDED:
            for each in self.learners.values():
                each.sample = None if each.is_warm else each.sample
        elif events & state.SAMPLE_FULL:
            return self._take_sample(learner)
        return []

    def _take_sample(self, learner: Learner) -> list[str]:
        sample, settings, progress, notices = learner.sample, self.settings, self.progress, []
        assert sample is not None
        if not learner.is_warm and not samples.is_complete(sample, settings, progress.time):
            if sample.by_periods and progress.time >= sample.until:
                sample.by_periods = 0
                notices.append(f"stream {self.name!r} had too few records in `train`, and warms up from here")
            learner.sample = samples.planned(sample, settings)
            return notices
        readings = samples.contents(sample)[0]
        unknown = np.flatnonzero((learner.lapses.unlearned != 0) | (not self.sensors.known))
        conversion.recognise(self.signals, readings, unknown, stated_types(settings))
        learn_habits(self.sensors, conversion.without_codes(self.signals, readings), progress.time)
        values, restarts = self._recent(learner)
        progress.broken |= sample.interrupted | int(
            restarts[-CATCHING_UP:].any()
        )  # the taps have missed records
        learner.train(settings, progress, values, restarts)
        return notices

    def _recent(self, learner: Learner) -> tuple[Matrix, Counts]:
        assert learner.sample is not None
        readings, restarts = samples.contents(learner.sample)
        return conversion.converted(self.signals, readings, restarts), restarts

    def retune(self) -> list[str]:
        """Take up changed thresholds, set-points or length of warm-up."""
        for learner in self.learners.values():
            learner.retune(self.settings, self.progress)
            if not learner.is_warm and learner.sample:
                learner.sample = samples.planned(learner.sample, self.settings)
        for tag, wishes in enumerate(self.settings.tag_settings):
            if wishes.low is None and wishes.high is None:
                entry = table.LIMIT * len(self.settings.tags) + tag
                self.faults.changed |= bool(self.faults.serials[entry])
                self.faults.kinds[entry], self.faults.serials[entry], self.faults.endings[entry] = (
                    table.SOUND,
                    0,
                    table.REMOVED,
                )
        return []

    def guarded(self, work: Callable[[], list[str]]) -> list[str]:
        """A numerical failure restarts the present mode, with a notice. Any other error is a bug's."""
        try:
            return work()
        except NUMERICAL_FAILURES as error:
            failed = self.learners[self.mode]
            self.learners[self.mode] = fresh = Learner.new(self.settings)
            fresh.previous, self.progress.broken = failed.previous, 1
            return [f"stream {self.name!r} starts a new warm-up after a numerical failure: {error}"]

    def command(self, action: Action, tag: str | None) -> None:
        """Raises CommandRefusedError and changes nothing, if it cannot be done."""
        if tag is not None and (action != "accept" or tag not in self.settings.tags):
            problem = f"the stream has no tag {tag!r}{suggestion(tag, self.settings.tags)}"
            raise CommandRefusedError(problem if action == "accept" else "only accept takes a tag")
        if action in ("hold", "resume"):
            self.progress.held = action == "hold"
            return
        before = dict(self.learners), self.faults.copy(), self.sensors.copy()
        try:
            self._accept(tag) if action == "accept" else self._roll_back()
        except BaseException as error:
            self.learners, self.faults, self.sensors = before
            if isinstance(error, NUMERICAL_FAILURES):
                raise CommandRefusedError(
                    f"no model could be fitted, so nothing has changed: {error}"
                ) from error
            raise

    def _accept(self, tag: str | None) -> None:
        previous, tags = self.learner, self.settings.tags
        if previous is None or not previous.is_warm:
            raise CommandRefusedError("the stream is warming up, and has no baseline yet")
        chosen = np.array([tag in (None, name) for name in tags])
        learner = self.learners[self.mode] = previous.copy()
        learner.previous = kept = previous.copy()
        kept.previous = kept.sample = None
        baseline.calm(kept, None, chosen | True, table.ACCEPTED)
        baseline.accept(learner, self.faults, self.settings, self.progress, chosen)
        frozen = self.faults.kinds[len(tags) : 2 * len(tags)] == table.FROZEN
        self.sensors.usual_still[frozen & chosen] = 0
        if not learner.is_warm:
            self._take_sample(learner)

    def _roll_back(self) -> None:
        if self.learner is None or self.learner.previous is None:
            raise CommandRefusedError("the stream has no earlier baseline")
        learner = self.learners[self.mode] = self.learner.previous.copy()
        baseline.calm(learner, self.faults, np.ones(len(self.settings.tags), bool), table.ROLLED_BACK)
        learner.retune(self.settings, self.progress)
        self.progress.broken = 1


def stated_types(settings: ModelSettings) -> list[int | None]:
    return [conversion.TYPES.get(tag.type or "") for tag in settings.tag_settings]
