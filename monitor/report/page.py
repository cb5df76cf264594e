"""The page that shows the charts."""

from pathlib import Path

from monitor.engine.fleet import Fleet
from monitor.report.history import History


def write_report(path: Path, history: History, fleet: Fleet) -> None:
    raise NotImplementedError
