"""`[history]`: what the charts keep."""

from datetime import timedelta
from pathlib import Path

from pydantic import Field

from monitor.config.base import PositiveDuration, Section


class HistorySettings(Section):
    retention: PositiveDuration = timedelta(days=400)
    size_mb: int | None = Field(None, ge=4, le=10_000_000)
    directory: Path | None = None  # by default the state directory, or on Kafka none

    def size_bytes(self, *, in_memory: bool) -> int:
        return (self.size_mb or (256 if in_memory else 1024)) * 2**20
