"""The keys of `[input]` that concern files alone."""

from monitor.config.base import Section


class FileSettings(Section):
    encoding: str = "utf-8"
