"""Keeps one receiver up to date with the outbox, at its own pace."""

import asyncio
import logging
import time
from collections import OrderedDict
from contextlib import suppress
from itertools import islice

import aiohttp

from monitor.service.outbound import http_session
from monitor.service.routes.outbox import LONG_AGO, Entry, Outbox
from monitor.service.routes.receivers import DeliveryError, Notice, Receiver

log = logging.getLogger(__name__)

_REFUSALS_BEFORE_PASSING = 3
_REPEAT_RESOLVED_FOR = 5 * 60.0
_LOG_EVERY = 60.0


def retry_delay(failures: int) -> float:
    return min(10.0, 0.125 * 2.0 ** min(failures, 10))


class Courier:
    def __init__(self, receiver: Receiver) -> None:
        self.receiver = receiver
        self.delivered = 0
        self.failures = 0
        self.failures_in_a_row = 0
        self._queue: OrderedDict[str, None] = OrderedDict()  # ids in order of delivery
        self._logged_at = 0.0

    def owes(self, entry: Entry) -> bool:
        latest = entry.resolved or entry.alert
        return (
            entry.released
            and entry.sent.get(self.receiver.key) != latest.status
            and self.receiver.wants(entry.alert)
        )

    def repeats(self, entry: Entry, now: float) -> bool:
        """Alertmanager forgets alerts when it restarts, and expires those that are not sent again."""
        return (
            self.receiver.resend_interval is not None
            and entry.released
            and (entry.resolved is None or now - entry.resolved_at < _REPEAT_RESOLVED_FOR)
            and self.receiver.wants(entry.alert)
        )

    async def run(self, outbox: Outbox) -> None:
        news = asyncio.Event()

        def consider(key: str) -> None:
            if self.owes(outbox.entries[key]):
                self._queue[key] = None
                news.set()

        outbox.listeners.append(consider)
        for key in outbox.entries:
            consider(key)
        interval = self.receiver.resend_interval
        repeat_at = 0.0
        try:
            async with http_session() as session:
                while True:
                    if interval is not None and time.monotonic() >= repeat_at:
                        repeat_at = time.monotonic() + interval
                        now = time.time()
                        self._queue |= {k: None for k, e in outbox.entries.items() if self.repeats(e, now)}
                    if self._queue:
                        await self._deliver_next(session, outbox)
                        continue
                    self.failures_in_a_row = 0
                    news.clear()
                    with suppress(TimeoutError):
                        async with asyncio.timeout(interval and repeat_at - time.monotonic()):
                            await news.wait()
        finally:
            self._queue.clear()
            self.failures_in_a_row = 0

    async def _deliver_next(self, session: aiohttp.ClientSession, outbox: Outbox) -> None:
        now = time.time()
        keys = list(islice(self._queue, self.receiver.batch_size))
        events = [self._next_event(outbox.entries[key], now) for key in keys if key in outbox.entries]
        try:
            if events:
                await self.receiver.send(session, events, now)
        except DeliveryError as error:
            await self._back_off(error, keys)
            return
        if self.failures_in_a_row:
            log.info("%s takes alerts again", self.receiver.name)
        self.failures_in_a_row = 0
        self.delivered += len(events)
        for _, alert in events:
            outbox.mark_sent(alert, self.receiver.key)
        for key in keys:
            if key not in outbox.entries or not self.owes(outbox.entries[key]):
                del self._queue[key]

    def _next_event(self, entry: Entry, now: float) -> Notice:
        if entry.resolved is None:
            return entry, entry.alert
        # After a long outage the receiver learns of a past event from `resolved` alone, which pages nobody.
        knows_or_too_late = self.receiver.key in entry.sent or now - entry.resolved_at > LONG_AGO
        return entry, entry.resolved if knows_or_too_late else entry.alert

    async def _back_off(self, error: DeliveryError, keys: list[str]) -> None:
        self.failures += 1
        self.failures_in_a_row += 1
        if time.time() - self._logged_at >= _LOG_EVERY:
            self._logged_at = time.time()
            log.warning("cannot deliver to %s, and will keep trying: %s", self.receiver.name, error)
        if error.refused and self.failures_in_a_row >= _REFUSALS_BEFORE_PASSING:
            for key in keys:  # to the back, so that an alert that it never takes blocks no other
                self._queue.move_to_end(key)
        await asyncio.sleep(retry_delay(self.failures_in_a_row))
