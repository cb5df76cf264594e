"""What the charts remember of each stream, in bounded memory."""

from collections.abc import Iterable

from monitor.config.settings import Settings
from monitor.engine.alerts import Alert
from monitor.engine.records import Outcome


class History:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def add(self, outcome: Outcome) -> None:
        pass

    def add_alerts(self, alerts: Iterable[Alert]) -> None:
        pass

    def forget(self, stream: str) -> None:
        pass
