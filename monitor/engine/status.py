"""What a stream shows of itself to metrics, pages and `monitor status`."""

from datetime import datetime
from typing import Literal

import msgspec

from monitor.engine.alerts import Alert

Action = Literal["accept", "rollback", "hold", "resume"]


class Outlook(msgspec.Struct, frozen=True):
    """Of a tag that creeps, and has a fixed limit. All but the trend are None if it creeps away from that."""

    trend: float  # in its units, a day
    limit: float | None
    earliest: float | None  # days until its peaks may reach the limit
    latest: float | None  # and until its mean does


class TagStatus(msgspec.Struct, frozen=True):
    """In the tag's units."""

    name: str
    value: float | None  # in the last scored record
    expected: float | None
    departure: float | None  # the lasting part of value − expected
    tolerance: float | None  # the smallest lasting departure that would alert; None if the tag is not judged
    explained: float | None  # the share of an output's variance that the operating conditions predict
    alert: str | None  # the id of its open alert
    unit: str = ""
    outlook: Outlook | None = None


class StreamStatus(msgspec.Struct, frozen=True):
    stream: str
    model: int  # index into Settings.models
    mode: str | None
    state: str  # of the last record: one of STATE_NAMES
    warmup_progress: float  # 0 to 1
    held: bool  # an operator has stopped learning
    records: int
    scored: int
    outliers: int
    last_time: datetime | None  # record time
    interval: float | None  # usual seconds between records
    score: float | None  # of the last scored record
    peak_score: float | None  # the largest of the last 100 to 200 scored records
    limit: float | None
    variates: list[list[float]]  # z-scores of the last scored record: [leading pair][VARIATES]
    correlations: list[float]  # of the leading pairs
    omegas: list[float]
    alerts: list[Alert]  # firing now
    tags: list[TagStatus] = []  # empty in the warm-up
