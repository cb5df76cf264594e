"""Errors whose message is written for the user, and shown without a traceback."""


class MonitorError(Exception):
    """A failure while running."""

    exit_code = 1


class InputError(MonitorError, ValueError):
    """A bad call, config or file."""

    exit_code = 2


class SnapshotError(MonitorError):
    """Stored state is damaged, or was written by a newer version."""


class CommandRefusedError(MonitorError):
    """A baseline command that the stream cannot carry out in its present state."""
