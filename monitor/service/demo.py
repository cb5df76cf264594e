"""The real daemon, fed by the simulated plant."""

import tempfile
import time
from collections.abc import Callable
from itertools import islice

from pydantic import ValidationError

from monitor.config.settings import Settings, explain
from monitor.errors import InputError
from monitor.plant import story
from monitor.service.launch import launch

_BATCH = 2000


class PlantFeed:
    def __init__(self, records: int | None) -> None:
        """Flat out for so many records. Or else the sound weeks at once, and then without end at a pace."""
        self.ended = self.backlog = False
        self._records, self._given, self._started = records, 0, 0.0
        self._messages = story.Story().messages()

    def read(self) -> list[bytes]:
        if (due := self._records) is None:
            self._started = self._started or time.monotonic()
            time.sleep(0.2)
            steps = story.FIRST_TURN + int((time.monotonic() - self._started) * story.STEPS_A_SECOND)
            due = story.UNITS * steps
        lines = [message for _, message in islice(self._messages, min(_BATCH, due - self._given))]
        self._given += len(lines)
        self.backlog, self.ended = self._given < due, self._given == self._records
        return lines


def run_demo(records: int | None, listen: str | None, token: str, announce: Callable[[str], None]) -> None:
    with tempfile.TemporaryDirectory(prefix="monitor-demo-") as directory:
        http = {"token": token} | ({} if listen is None else {"listen": listen})
        try:
            settings = Settings.model_validate(
                {"models": [story.MODEL], "state": {"directory": directory}, "http": http}
            )
        except ValidationError as error:
            raise InputError(explain(error).replace("http.listen", "--listen")) from None
        launch(settings, PlantFeed(records), announce)
