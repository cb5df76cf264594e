"""Many streams, each with its own model. The one entry point for the daemon, replay and the demo.

Results depend only on each stream's records in order, never on how they were batched or where a
snapshot was taken. Methods that change state must not overlap. `names`, `status`, `describe` and
`open_alerts` only read, so another thread may call them meanwhile.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import msgspec
from threadpoolctl import threadpool_limits

from monitor.config.settings import Settings
from monitor.engine import snapshot as snapshots
from monitor.engine.alerts import Alert, to_microseconds
from monitor.engine.assemble import Assembler
from monitor.engine.edits import describe_edit, edited
from monitor.engine.group import Group
from monitor.engine.loading import load_step
from monitor.engine.records import Batch, Outcome, Samples
from monitor.engine.replacement import replace_learners
from monitor.engine.reporting import SILENCE, fire, report, resolved
from monitor.engine.sections import with_tags
from monitor.engine.snapshot import Opened
from monitor.engine.status import Action, StreamStatus
from monitor.engine.stream import Stream
from monitor.engine.summary import description_of, status_of
from monitor.errors import CommandRefusedError
from monitor.kernel.blas import OneThread
from monitor.model.description import Description


def prepare(announce: Callable[[], None] = lambda: None) -> None:
    """For a command's process: keep BLAS to one thread, and load the step. See `load_step`."""
    threadpool_limits(1, "blas")
    load_step(announce)


@dataclass(frozen=True, slots=True)
class Fate:
    """What a config makes of a stored stream."""

    outcome: Literal["kept", "adapted", "restarted", "unclaimed"]
    reason: str = ""


class Fleet:
    def __init__(self, settings: Settings, stopwatch: Callable[[], float] = lambda: 0.0) -> None:
        """`stopwatch` times refits for `Outcome.refit_seconds`, and affects no result."""
        self._settings = settings
        self.groups = [Group(model, stopwatch) for model in settings.models]
        self._assemblers = {i: Assembler(i, model) for i, model in enumerate(settings.models) if model.period}

    def __contains__(self, stream: str) -> bool:
        for group in self.groups:  # noqa: SIM110 (a generator would triple the cost)
            if stream in group.slots:
                return True
        return False

    def __len__(self) -> int:
        return sum(len(group.slots) for group in self.groups)

    def names(self) -> list[str]:
        return [name for group in self.groups for name in list(group.slots)]

    def process(self, batch: Batch, *, muted: bool = False) -> Outcome:
        """Score, decide and learn. While `muted`, no alert fires or resolves.

        New streams are created; the caller enforces `limits.streams`. A numerical failure restarts that
        stream alone, with a notice. A record resolves its stream's `silence` alert.
        """
        group, dropped = self.groups[batch.model], Counter[str]()
        if isinstance(batch, Samples):
            for name in dict.fromkeys(batch.streams):
                group.slots[name]  # a stream exists, and needs its snapshot, before its first row
            batch, dropped = self._assemblers[batch.model].add(batch)
        outcome = group.process(batch, muted=muted)
        return replace(outcome, dropped=outcome.dropped + dropped) if dropped else outcome

    def flush(self) -> list[Outcome]:
        """At the end of the input, score the rows that assembly was still waiting to complete."""
        return [self.process(assembler.flush()) for assembler in self._assemblers.values()]

    def snapshot(self, stream: str) -> bytes:
        """All of a stream's state, versioned, checksummed and compressed."""
        model, found = self._find(stream)
        assembler = self._assemblers.get(model)
        return snapshots.write(found, assembler.export(stream) if assembler else None)

    def fate(self, stream: str, snapshot: bytes | Opened) -> Fate:
        """What `restore` would do. Changes nothing; raises SnapshotError as `restore` does."""
        return self._fate(snapshots.read(snapshot), self._settings.model_for(stream))

    def _fate(self, saved: Opened, model: int | None) -> Fate:
        if model is None:
            return Fate("unclaimed", "no model matches it now")
        settings = self._settings.models[model]
        old, new = snapshots.structure_in(saved), snapshots.structure_of(settings)
        if msgspec.structs.replace(old, inputs=new.inputs, outputs=new.outputs) != new:
            return Fate("restarted", "its kind of model, order, mode_field or period changed")
        if set(old.outputs).isdisjoint(new.outputs):
            return Fate("restarted", "none of its outputs is left")
        if old != new:
            return Fate("adapted", describe_edit(old.inputs, old.outputs, settings))
        if saved.tuning != snapshots.tuning_of(settings):
            return Fate("adapted", "its thresholds changed")
        return Fate("kept")

    def restore(
        self, stream: str, snapshot: bytes | Opened, *, seed: bool = False
    ) -> tuple[list[Alert], list[str]]:
        """Continue from a snapshot, or raise SnapshotError. Returns alerts to publish, and notices.

        If its kind of model changed, or no model matches it now, its alerts resolve and it starts afresh. A
        `seed` comes from `replay --save-state`: its alerts were never published, so they fire anew.
        """
        saved, model = snapshots.read(snapshot), self._settings.model_for(stream)
        if stream in self:
            self.retire(stream, 0)
        fate = self._fate(saved, model)
        if model is None or fate.outcome == "restarted":
            if model is not None:
                self.groups[model].slots[stream]
            ended = (
                []
                if seed
                else [resolved(alert, to_microseconds(alert.time), fate.reason) for alert in saved.alerts]
            )
            return ended, [f"stream {stream!r} leaves its stored model behind: {fate.reason}"]
        settings, old = self._settings.models[model], snapshots.structure_in(saved)
        with OneThread():
            restored = snapshots.rebuild(stream, with_tags(settings, old.inputs, old.outputs), saved)
            if seed:
                restored.raised, restored.faults.changed = (), 1
            notices = []
            if fate.outcome == "adapted":
                restored = edited(restored, settings)
                notices = restored.guarded(restored.retune)
        if saved.assembly is not None:
            self._assemblers[model].load(stream, saved.assembly)
        self.groups[model].add(restored)
        return [], notices

    def replace_baseline(self, stream: str, seed: bytes) -> list[Alert]:
        """Give a running stream a seed's models, and keep its own for `rollback`.

        Raises SnapshotError or CommandRefusedError, and then changes nothing.
        """
        (model, running), other = self._find(stream), Fleet(self._settings)
        if (fate := self.fate(stream, seed)).outcome == "restarted":
            raise CommandRefusedError(fate.reason)
        other.restore(stream, seed, seed=True)
        with OneThread():
            replace_learners(running, other._find(stream)[1])
        self.groups[model].publish(self.groups[model].slots[stream])
        return report(running, running.progress.time, heard=False)

    def retire(self, stream: str, now: int) -> list[Alert]:
        """Forget a stream, and resolve its alerts."""
        model, _ = self._find(stream)
        if model in self._assemblers:
            self._assemblers[model].forget(stream)
        return [
            resolved(alert, now, "the stream was retired")
            for alert in self.groups[model].remove(stream).alerts
        ]

    def mark_silent(self, stream: str, now: int) -> list[Alert]:
        """Fire `silence` at the wall-clock time `now`, unless it is firing."""
        _, found = self._find(stream)
        if any(alert.kind == "silence" for alert in found.alerts):
            return []
        found.faults.changed = 1
        return [fire(found, SILENCE, 0, now, now)]

    def command(self, stream: str, action: Action, tag: str | None = None) -> list[Alert]:
        """Carry out a baseline command, or raise CommandRefusedError and change nothing."""
        return self.groups[self._find(stream)[0]].command(stream, action, tag)

    def status(self, stream: str, *, tags: bool = True) -> StreamStatus:
        """Most of its cost is that of the `tags`."""
        return status_of(*self._find(stream), tags)

    def open_alerts(self) -> list[Alert]:
        return [
            alert
            for group in self.groups
            for stream in list(group.streams.values())
            for alert in stream.alerts
        ]

    def describe(self, stream: str) -> Description | None:
        """The stream's current model; None while it warms up."""
        return description_of(self._find(stream)[1])

    def _find(self, stream: str) -> tuple[int, Stream]:
        for model, group in enumerate(self.groups):
            if (slot := group.slots.get(stream)) is not None:
                return model, group.streams[slot]
        raise KeyError(stream)
