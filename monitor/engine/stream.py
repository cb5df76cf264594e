"""One stream: a learner for each mode, and the alerts that are open."""

import hashlib
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec
import numpy as np

from monitor.config.models import ModelSettings
from monitor.engine import state
from monitor.engine.alerts import Alert, Kind, Severity, Suspect, to_datetime
from monitor.engine.conditions import FIRE_RECORDS, REVIEW_AGE
from monitor.engine.explain import explain, explain_sensors
from monitor.engine.learner import Learner
from monitor.engine.sensors import FROZEN
from monitor.engine.state import Progress, new_progress
from monitor.engine.status import Action
from monitor.errors import CommandRefusedError

MOST_MODES = 32
SEVERITY: dict[Kind, Severity] = {
    "process": "critical",
    "inputs": "warning",
    "drift": "warning",
    "sensor": "warning",
    "silence": "warning",
}
_CONDITIONS: dict[Kind, int] = {"process": state.PROCESS, "inputs": state.INPUTS, "drift": state.DRIFT}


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
    progress: Progress = field(default_factory=new_progress)
    learners: dict[str | None, Learner] = field(default_factory=dict)
    mode: str | None = None
    alerts: tuple[Alert, ...] = ()  # open; replaced whole, since other threads read it

    def __post_init__(self) -> None:
        if not self.learners:
            self.learners[self.mode] = Learner.new(self.settings)

    @property
    def learner(self) -> Learner | None:
        """None in a mode beyond the limit."""
        return self.learners.get(self.mode)

    def addresses(self) -> tuple[int, int, int, int]:
        if (learner := self.learner) is None:
            return self.progress.address, 0, 0, 0
        model, sample = learner.model, learner.sample
        return (
            self.progress.address,
            learner.watch.address,
            model.address if model else 0,
            sample.address if sample else 0,
        )

    def switch_mode(self, mode: str | None) -> None:
        if self.mode is None and (unnamed := self.learners.get(None)) and unnamed.model is None:
            del self.learners[None]
        if (left := self.learner) and left.model:
            left.model.held_doubted = left.model.held_count  # the change-over is not normal running
        if mode not in self.learners and len(self.learners) < MOST_MODES:
            self.learners[mode] = Learner.new(self.settings)
        self.mode = mode
        self.progress.mode, self.progress.broken, self.progress.unreported = mode_key(mode), 1, 1

    def handle(self, events: int) -> None:
        """Do what the step left to Python."""
        learner, settings, progress = self.learners[self.mode], self.settings, self.progress
        if events & state.FAILED:
            raise FloatingPointError("a score is not finite")
        if events & state.ALARM_BEGAN or (events & state.TAG_REVIVED and learner.sample is None):
            learner.start_sample(settings)
        elif events & state.ALARM_ENDED:
            learner.sample = None
        elif events & state.SAMPLE_FULL:
            learner.finish_warmup(settings, progress)
        elif events & state.REFIT_DUE:
            learner.refit(settings, progress)
        if events & state.REVIEW:
            records = FIRE_RECORDS if events & state.ALARM_BEGAN else REVIEW_AGE
            learner.allow_for_coarser_rounding(settings, progress, records)

    def retune(self) -> None:
        """Take up changed thresholds, set-points or length of warm-up."""
        for learner in self.learners.values():
            learner.retune(self.settings, self.progress)

    def guarded(self, work: Callable[[], None]) -> list[str]:
        """A numerical failure restarts the present mode, and gives a notice."""
        try:
            work()
        except (ArithmeticError, ValueError, IndexError) as error:  # LinAlgError is a ValueError
            self.learners[self.mode] = Learner.new(self.settings)
            self.progress.broken = self.progress.unreported = 1
            return [f"stream {self.name!r} starts a new warm-up after a numerical failure: {error}"]
        return []

    def command(self, action: Action) -> list[Alert]:
        learner, progress = self.learner, self.progress
        if action in ("hold", "resume"):
            progress.held = action == "hold"
            return []
        if learner is not None and action == "accept":
            self.guarded(lambda: learner.accept(self.settings, progress))
        elif learner is not None and learner.previous is not None:
            self.learners[self.mode] = learner.previous
            self.guarded(self.retune)
            progress.broken = 1
        else:
            raise CommandRefusedError("the stream has no earlier baseline")
        progress.unreported = 1
        reason = (
            "the present behaviour was accepted as normal"
            if action == "accept"
            else "the baseline was rolled back"
        )
        return self.resolve(
            [alert for alert in self.alerts if alert.kind in _CONDITIONS], progress.time, reason
        )

    def report(self, time: int) -> list[Alert]:
        """Fire and resolve so that the open alerts match the conditions after the record at `time`."""
        self.progress.unreported = 0
        learner, tags = self.learner, self.settings.tags
        model = learner.model if learner else None
        conditions = learner.watch.conditions if learner else 0
        faulty = {tags[j]: j for j in np.flatnonzero(learner.watch.faults).tolist()} if learner else {}
        ended = [
            alert
            for alert in self.alerts
            if not conditions & _CONDITIONS.get(alert.kind, 0)
            and not (alert.kind == "sensor" and any(tag.name in faulty for tag in alert.tags))
        ]
        changes = self.resolve(ended, time, "the unit is off" if self.progress.off else None)
        if learner is None or model is None:
            return changes
        watch = learner.watch
        for index, (kind, condition) in enumerate(_CONDITIONS.items()):
            if conditions & condition and all(alert.kind != kind for alert in self.alerts):
                onset = time if kind == "drift" else int(watch.onsets[index])
                changes.append(self.fire(kind, time, onset, *explain(kind, self.settings, model)))
        reported = {tag.name for alert in self.alerts if alert.kind == "sensor" for tag in alert.tags}
        if fresh := [j for tag, j in faulty.items() if tag not in reported]:
            onset = int(np.where(watch.faults == FROZEN, watch.changed_at, watch.seen_at)[fresh].min())
            changes.append(
                self.fire("sensor", time, onset, *explain_sensors(self.settings, watch, model, fresh))
            )
        return changes

    def fire(
        self, kind: Kind, time: int, onset: int, summary: str, suspects: tuple[Suspect, ...] = ()
    ) -> Alert:
        identity = msgspec.json.encode([self.name, kind, time, self.progress.accepted])
        alert = Alert(
            id=hashlib.sha256(identity).hexdigest()[:20],
            stream=self.name,
            time=to_datetime(time),
            started_at=to_datetime(min(onset, time)),
            status="firing",
            kind=kind,
            severity=SEVERITY[kind],
            summary=summary,
            tags=suspects,
        )
        self.alerts += (alert,)
        return alert

    def resolve(self, alerts: list[Alert], time: int, reason: str | None) -> list[Alert]:
        self.alerts = tuple(alert for alert in self.alerts if alert not in alerts)
        return [resolved(alert, time, reason) for alert in alerts]


def resolved(alert: Alert, time: int, reason: str | None) -> Alert:
    if reason is None:
        reason = f"{alert.tags[0].name} is back to normal" if alert.tags else "records are arriving again"
    return msgspec.structs.replace(
        alert,
        status="resolved",
        time=max(to_datetime(time), alert.time),
        summary=f"Ended because {reason}.",
    )
