"""What a stream shows of itself to metrics, pages and `monitor status`."""

from datetime import datetime
from typing import Literal

import msgspec

from monitor.engine.alerts import Alert

Action = Literal["accept", "rollback", "hold", "resume"]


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
