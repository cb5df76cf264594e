"""Warm starts: models that `replay --save-state` learned, kept until the daemon meets their streams."""

import asyncio

from monitor.config.settings import Settings
from monitor.errors import MonitorError
from monitor.service.local.statefile import locked

REPLACING = b"REPLACE:"  # before a snapshot that is to take the place of a running stream's baseline


def save_seeds(settings: Settings, snapshots: dict[str, bytes], *, replace: bool = False) -> None:
    """A stream takes its seed at its next record; if it has finished a warm-up, only with `replace`."""
    if replace:
        snapshots = {stream: REPLACING + snapshot for stream, snapshot in snapshots.items()}
    if settings.kafka:
        from monitor.service.kafka import control

        asyncio.run(control.save_seeds(settings.kafka, snapshots))
        return
    with locked(settings.state.directory) as file:
        state = file.load()
        state.seeds.update(snapshots)
        try:
            file.replace(state)
        except OSError as error:
            raise MonitorError(f"cannot save the state in {file.path}: {error.strerror}") from error
