"""What the HTTP side (metrics, probes, API, live page) sees of the running daemon."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, Protocol

import msgspec

from monitor.engine.fleet import Fleet
from monitor.engine.status import Action

STARTING = "starting"  # why it is not ready, until the engine is loaded


@dataclass
class Totals:
    """Plain counters that the daemon adds to once a batch, and the collector reads at a scrape."""

    records: int = 0  # messages or lines consumed
    rejected: Counter[str] = field(default_factory=Counter)  # whole messages, by reason
    dropped: Counter[str] = field(default_factory=Counter)  # records, samples and values, by reason
    alerts: Counter[tuple[str, str]] = field(default_factory=Counter)  # committed, by kind and status
    lag: dict[tuple[str, int], int] = field(default_factory=dict)  # by owned topic and partition
    batches: int = 0
    processing_seconds: float = 0.0
    refits: int = 0
    refit_seconds: float = 0.0
    refitted_at: float = 0.0  # on the monotonic clock
    commits: int = 0
    commit_failures: int = 0
    snapshots: int = 0
    offsets_lost: int = 0
    source_up: bool = False
    partitions: int = 1  # of the whole input, whoever owns them


class Command(msgspec.Struct, frozen=True):
    id: str
    stream: str
    action: Action
    requested_at: datetime
    requested_by: str
    reason: str = ""
    tag: str | None = None  # to accept this tag's change alone


class AuditRecord(msgspec.Struct, frozen=True):
    command: Command
    result: Literal["done", "refused", "unknown_stream", "pending"]
    detail: str = ""
    record_time: datetime | None = None  # of the stream's last record before the command


class DaemonView(Protocol):
    totals: Totals

    def fleets(self) -> list[Fleet]:
        """The fleets that this instance owns now: one a partition. Use only their reading methods."""

    def why_unhealthy(self) -> str | None: ...

    def why_unready(self) -> str | None: ...

    async def command(self, command: Command) -> AuditRecord:
        """Have the stream's owner carry it out durably, on whichever instance that is."""
