"""Alerts from the table of faults. Reporting changes none of a stream's numbers, so it may be muted."""

import hashlib

import msgspec
import numpy as np

from monitor.engine.alerts import Alert, Raised, to_datetime
from monitor.engine.explain import Finding, explain, why_ended
from monitor.engine.stream import Stream

SILENCE = Finding(
    "silence", "warning", "Records have stopped arriving: check the gateway and its network.", (), 0
)


def report(stream: Stream, time: int, *, heard: bool = True) -> list[Alert]:
    """Resolve and fire until the open alerts are the open faults. A record `heard` ends a silence."""
    faults = stream.faults
    serials = set(faults.serials[faults.serials != 0].tolist()) | (set() if heard else {0})
    ended = [raised for raised in stream.raised if raised.serial not in serials]
    stream.raised = tuple(raised for raised in stream.raised if raised.serial in serials)
    faults.changed = any(raised.serial == 0 for raised in stream.raised)
    changes = [resolved(raised.alert, time, why_ended(raised, faults)) for raised in ended]
    if stream.learner is None:
        return changes
    for serial in sorted(serials - {raised.serial for raised in stream.raised} - {0}):
        entries = np.flatnonzero(faults.serials == serial)
        onset = int(faults.onsets[entries].min())
        changes.append(fire(stream, explain(stream, entries), serial, time, onset))
    return changes


def fire(stream: Stream, finding: Finding, serial: int, time: int, onset: int) -> Alert:
    identity = msgspec.json.encode([stream.name, finding.kind, time, stream.progress.accepted, serial])
    alert = Alert(
        id=hashlib.sha256(identity).hexdigest()[:20],
        stream=stream.name,
        time=to_datetime(time),
        started_at=to_datetime(min(onset, time)),
        status="firing",
        kind=finding.kind,
        severity=finding.severity,
        summary=finding.summary,
        tags=finding.suspects,
    )
    stream.raised += (Raised(alert, serial, finding.entry),)
    return alert


def resolved(alert: Alert, time: int, reason: str) -> Alert:
    return msgspec.structs.replace(
        alert, status="resolved", time=max(to_datetime(time), alert.time), summary=f"Ended because {reason}."
    )
