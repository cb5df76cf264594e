"""`[kafka]`, `[state]`, `[log]` and `[limits]`."""

from pathlib import Path

from monitor.config.base import Section


class KafkaSettings(Section):
    bootstrap_servers: str
    topics: tuple[str, ...]
    group_id: str = "monitor"
    alerts_topic: str = "monitor.alerts"
    scores_topic: str | None = None


class StateSettings(Section):
    directory: Path = Path("state")


class LogSettings(Section):
    pass


class LimitSettings(Section):
    streams: int = 100_000
