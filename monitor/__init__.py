"""A process monitor built on canonical input-output models."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from monitor.engine.library import Monitor

__all__ = ["Monitor"]


def __getattr__(name: str) -> object:
    # Imported on first use, so that `monitor --help` does not wait for NumPy and Numba.
    if name == "Monitor":
        from monitor.engine.library import Monitor

        return Monitor
    raise AttributeError(f"module 'monitor' has no attribute {name!r}")
