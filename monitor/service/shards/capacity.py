"""Whether an instance has room for one more stream."""

from contextlib import suppress
from pathlib import Path

import psutil

from monitor.config.settings import Settings
from monitor.model.grouping import WIDE

_SHARE = 0.5  # the rest is for restoring, and for the streams of an instance that fails
_AT_REST = 350 << 20  # bytes of a daemon with no streams
_CGROUPS, _OWN_CGROUP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def memory_allowed() -> int:
    """The bytes of the machine, or of the container or service if it has a limit."""
    folders = [_CGROUPS]
    with suppress(OSError):
        own = Path(_OWN_CGROUP.read_text().rpartition("::")[2].strip().lstrip("/"))
        folders += [_CGROUPS / folder for folder in (own, *own.parents)]
    limits = [psutil.virtual_memory().total]
    for file in (_CGROUPS / "memory/memory.limit_in_bytes", *(folder / "memory.max" for folder in folders)):
        with suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(file.read_text()))
    return int(min(limits))


class Capacity:
    """A new stream is small, and grows as it learns. So each counts for what it will about need."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._process = settings, psutil.Process()
        self._most = settings.limits.memory or int(_SHARE * memory_allowed())
        self._needs = [
            24_000
            + 4000 * len(model.tags)
            + 200 * len(model.tags) * min(len(model.tags), WIDE)
            + 9000 * min(len(model.inputs), 7) ** 2
            for model in settings.models
        ]
        self._streams = self._reserved = 0

    def count(self, stream: str, change: int) -> None:
        self._streams += change
        self._reserved += change * self._needs[self._settings.model_for(stream) or 0]

    def refusal(self, stream: str) -> str | None:
        if self._streams >= (most := self._settings.limits.streams):
            return f"stream {stream!r} is past this instance's {most} streams; raise limits.streams"
        if self._streams and max(_AT_REST + self._reserved, self._process.memory_info().rss) > self._most:
            return (
                f"stream {stream!r} would take this instance's {self._streams} streams past "
                f"{self._most >> 20} MiB; add memory or instances, or raise limits.memory"
            )
        return None
