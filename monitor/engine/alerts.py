"""The alert as users receive it."""

from datetime import UTC, datetime, timedelta
from typing import Literal

import msgspec

Kind = Literal["process", "inputs", "drift", "sensor", "limit", "silence"]
Severity = Literal["info", "warning", "critical"]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Suspect(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    value: float | None
    expected: float | None
    departure: float | None = None  # the lasting part of value − expected
    unit: str = ""


class Alert(msgspec.Struct, frozen=True):
    """`msgspec.json.encode` gives the published form. Severity stays the same for an alert's life."""

    id: str
    stream: str
    time: datetime
    started_at: datetime
    status: Literal["firing", "resolved"]
    kind: Kind
    severity: Severity
    summary: str
    tags: tuple[Suspect, ...] = ()


class Raised(msgspec.Struct, frozen=True, array_like=True):
    """An open alert, with the fault that it stands for."""

    alert: Alert
    serial: int  # in the table of faults; 0 for `silence`
    entry: int  # of its first suspect, where the table will say why it ended; -1 if that tag was dropped


def to_datetime(microseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=microseconds)


def to_microseconds(time: datetime) -> int:
    return (time - _EPOCH) // timedelta(microseconds=1)
