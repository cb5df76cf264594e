"""Many streams, each with its own model. The one entry point for the daemon, replay and the demo.

Results depend only on each stream's records in order, never on how they were batched or where a
snapshot was taken. Methods that change state must not overlap. `names`, `status`, `describe` and
`open_alerts` only read, so another thread may call them meanwhile.
"""

from collections.abc import Callable

from monitor.config.settings import Settings
from monitor.engine.alerts import Alert
from monitor.engine.records import Batch, Outcome
from monitor.engine.status import Action, StreamStatus
from monitor.model.description import Description


def prepare(announce: Callable[[], None] = lambda: None) -> None:
    """Load the compiled step. Calls `announce` first if it has to be compiled, which takes a while."""
    raise NotImplementedError


class Fleet:
    def __init__(self, settings: Settings, stopwatch: Callable[[], float] = lambda: 0.0) -> None:
        """`stopwatch` times refits for `Outcome.refit_seconds`, and affects no result."""
        raise NotImplementedError

    def __contains__(self, stream: str) -> bool:
        raise NotImplementedError

    def __len__(self) -> int:
        raise NotImplementedError

    def names(self) -> list[str]:
        raise NotImplementedError

    def process(self, batch: Batch, *, muted: bool = False) -> Outcome:
        """Score, decide and learn. While `muted`, no alert fires or resolves.

        New streams are created; the caller enforces `limits.streams`. A numerical failure restarts that
        stream alone, with a notice. A record resolves its stream's `silence` alert.
        """
        raise NotImplementedError

    def flush(self) -> list[Outcome]:
        """At the end of the input, score the rows that assembly was still waiting to complete."""
        raise NotImplementedError

    def snapshot(self, stream: str) -> bytes:
        """All of a stream's state, versioned, checksummed and compressed."""
        raise NotImplementedError

    def restore(self, stream: str, snapshot: bytes, *, seed: bool = False) -> tuple[list[Alert], list[str]]:
        """Continue from a snapshot, or raise SnapshotError. Returns alerts to publish, and notices.

        If the stream's tags or orders changed, or no model matches it now, its alerts resolve and it starts
        afresh. A `seed` comes from `replay --save-state`: its alerts were never published, so they fire
        anew if their cause lasts.
        """
        raise NotImplementedError

    def retire(self, stream: str, now: int) -> list[Alert]:
        """Forget a stream, and resolve its alerts."""
        raise NotImplementedError

    def mark_silent(self, stream: str, now: int) -> list[Alert]:
        """Fire `silence` at the wall-clock time `now`, unless it is firing."""
        raise NotImplementedError

    def command(self, stream: str, action: Action) -> list[Alert]:
        """Carry out a baseline command, or raise CommandRefusedError and change nothing."""
        raise NotImplementedError

    def status(self, stream: str) -> StreamStatus:
        raise NotImplementedError

    def open_alerts(self) -> list[Alert]:
        raise NotImplementedError

    def describe(self, stream: str) -> Description | None:
        """The stream's current model; None while it warms up."""
        raise NotImplementedError
