"""The keys of `[[models]]` that build rows from per-tag samples."""

from monitor.config.base import PositiveDuration, Section


class AssemblySettings(Section):
    period: PositiveDuration | None = None
