"""The real daemon, fed by the simulated plant."""

import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import islice

from pydantic import ValidationError

from monitor import plant
from monitor.config.settings import Settings, explain
from monitor.errors import InputError
from monitor.service.launch import launch

UNITS = 4
STEPS_A_SECOND = 15  # slow enough to watch a fault come and go
HEAD_START = plant.FIRST_FAULT - 5 * STEPS_A_SECOND  # steps given at once, so that nobody waits out a warm-up
_BATCH = 2000


class PlantFeed:
    def __init__(self, records: int | None) -> None:
        """Flat out for so many records, or else at a steady pace and without end."""
        self.ended = self.backlog = False
        self._records, self._given, self._started = records, 0, 0.0

    @cached_property
    def _messages(self) -> Iterator[tuple[str, bytes]]:
        """Begun at the first read, so that compiling does not leave the stamps behind the clock."""
        interval = timedelta(seconds=1 / STEPS_A_SECOND)
        start = (
            datetime.now(UTC) - (HEAD_START if self._records is None else self._records // UNITS) * interval
        )
        return plant.Plant(UNITS, start=start, interval=interval).messages()

    def read(self) -> list[bytes]:
        if (due := self._records) is None:
            self._started = self._started or time.monotonic()
            time.sleep(0.2)
            due = UNITS * (HEAD_START + int((time.monotonic() - self._started) * STEPS_A_SECOND))
        lines = [message for _, message in islice(self._messages, min(_BATCH, due - self._given))]
        self._given += len(lines)
        self.backlog, self.ended = self._given < due, self._given == self._records
        return lines


def run_demo(records: int | None, listen: str | None, announce: Callable[[str], None]) -> None:
    with tempfile.TemporaryDirectory(prefix="monitor-demo-") as directory:
        http = {} if listen is None else {"listen": listen}
        try:
            settings = Settings.model_validate(
                {"models": [plant.MODEL], "state": {"directory": directory}, "http": http}
            )
        except ValidationError as error:
            raise InputError(explain(error).replace("http.listen", "--listen")) from None
        launch(settings, PlantFeed(records), announce)
