"""Ties routing together: committed alerts enter the outbox, and one courier a receiver empties it."""

import asyncio
import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Protocol

import msgspec

from monitor.config.operators import RouteSettings
from monitor.config.service import KafkaSettings
from monitor.config.settings import Settings
from monitor.engine.alerts import Alert
from monitor.errors import MonitorError
from monitor.service.overview import find_fleet
from monitor.service.routes.backlog import Backlog, InputProgress
from monitor.service.routes.courier import Courier, retry_delay
from monitor.service.routes.local import LocalStore
from monitor.service.routes.outbox import Entry, Outbox, StoreUnwritableError
from monitor.service.routes.receivers import TIMEOUT, Alertmanager, Receiver, Webhook
from monitor.service.view import DaemonView

log = logging.getLogger(__name__)

TIDY_EVERY = 1.0
COMPARE_EVERY = 30.0
GIVE_UP_AFTER = 7 * 86_400.0


class AlertSource(InputProgress, Protocol):
    async def poll(self) -> list[tuple[Alert, float]] | None:
        """Wait briefly for committed alerts. None ends this instance's turn at routing."""


def receivers(settings: Settings) -> list[Receiver]:
    def make(name: str, route: RouteSettings, url: str) -> Receiver:
        if route.kind == "apprise":
            from monitor.service.routes.people import People  # Apprise takes a while to import

            return People(name, route, url, settings)
        return (Webhook if route.kind == "webhook" else Alertmanager)(name, route, url, settings.http)

    return [
        make(f"routes[{i}].urls[{j}]", route, url.get_secret_value())
        for i, route in enumerate(settings.routes)
        for j, url in enumerate(route.urls)
    ]


class Router:
    def __init__(self, settings: Settings, view: DaemonView) -> None:
        self.couriers = [Courier(receiver) for receiver in receivers(settings)]
        self.outbox: Outbox | None = None  # while this instance is the one that routes
        self.skipped = 0
        self.abandoned = 0
        self._settings = settings
        self._view = view
        self._local = LocalStore(settings.state.directory, view)
        self._opening = asyncio.Lock()
        self._disputed: set[str] = set()

    def link_to(self, port: int) -> None:
        """The live page's port, once it is known. Another daemon may have the one in the config."""
        for courier in self.couriers:
            courier.receiver.http = self._settings.http.on_port(port)

    async def run(self) -> None:
        """Route until cancelled."""
        if not self.couriers:
            await asyncio.Event().wait()
        if self._settings.kafka is None:
            await self._route(await self._local_outbox(), self._local)
        else:
            await self._take_turns(self._settings.kafka)

    async def submit(self, alerts: Iterable[Alert]) -> None:
        """Without Kafka: hand over committed alerts. They are on disk when this returns."""
        now = time.time()
        if self.couriers and (events := [(alert, now) for alert in alerts]):
            self.skipped += await (await self._local_outbox()).add(events, now)

    async def drain(self) -> None:
        """Without Kafka, when the input has ended: deliver what can be delivered soon."""
        if not self.couriers:
            return
        outbox = await self._local_outbox()
        await outbox.settle(release=outbox.held())
        failures = [courier.failures for courier in self.couriers]
        with suppress(TimeoutError):
            async with asyncio.timeout(TIMEOUT):
                while any(  # noqa: ASYNC110
                    courier.failures < before + 3 and any(map(courier.owes, outbox.entries.values()))
                    for courier, before in zip(self.couriers, failures, strict=True)
                ):
                    await asyncio.sleep(0.05)
        await outbox.settle()
        if left := sum(courier.owes(entry) for courier in self.couriers for entry in outbox.entries.values()):
            log.warning("%d deliveries are kept in %s for the next start", left, self._local.path)

    async def _local_outbox(self) -> Outbox:
        async with self._opening:
            if self.outbox is None:
                self.outbox = Outbox(self._local, await self._local.load())
            return self.outbox

    async def _take_turns(self, kafka: KafkaSettings) -> None:
        from monitor.service.kafka.clients import RETRIABLE, describe
        from monitor.service.routes.kafka import turns

        failures = 0
        while True:
            try:
                async with turns(kafka) as election:
                    while True:
                        async with election.won() as shared:
                            self.outbox = Outbox(shared, await shared.load())
                            failures = 0
                            await self._route(self.outbox, shared)
                        self.outbox = None
            except* RETRIABLE as errors:
                log.warning("routing waits for Kafka: %s", describe(errors.exceptions[0]))
            except* MonitorError as errors:  # a refused login, say
                raise errors.exceptions[0] from None
            self.outbox = None
            failures += 1
            await asyncio.sleep(retry_delay(failures))

    async def _route(self, outbox: Outbox, source: AlertSource) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                couriers = [group.create_task(courier.run(outbox)) for courier in self.couriers]
                await self._tend(outbox, source)
                for courier in couriers:
                    courier.cancel()
        except asyncio.CancelledError:
            with suppress(Exception):  # at worst, the last deliveries are repeated
                await asyncio.wait_for(outbox.settle(), 2)
            raise
        await outbox.settle()

    async def _tend(self, outbox: Outbox, source: AlertSource) -> None:
        backlog = Backlog(self._view, source)
        tidied_at = compared_at = time.monotonic()
        while (events := await source.poll()) is not None:
            if events:
                self.skipped += await outbox.add(events, time.time())
            if (clock := time.monotonic()) - tidied_at < TIDY_EVERY:
                continue
            tidied_at = clock
            try:
                await self._tidy(outbox, await backlog.still_open(outbox.held(), clock))
                if not events and clock - compared_at >= COMPARE_EVERY and not self._view.why_unready():
                    compared_at = clock
                    await self._agree_with_streams(outbox)
            except StoreUnwritableError as error:
                log.warning("%s", error)
                tidied_at += COMPARE_EVERY

    async def _tidy(self, outbox: Outbox, release: list[str]) -> None:
        now = time.time()

        def is_needed(entry: Entry) -> bool:
            return any(courier.owes(entry) or courier.repeats(entry, now) for courier in self.couriers)

        resolved = {key: entry for key, entry in outbox.entries.items() if entry.resolved is not None}
        done = {key for key, entry in resolved.items() if not is_needed(entry)}
        expired = {key for key, entry in resolved.items() if now - entry.resolved_at > GIVE_UP_AFTER} - done
        await outbox.settle(release, done | expired)
        if expired:
            self.abandoned += len(expired)
            log.error(
                "gave up on %d alerts that a receiver had not taken a week after they ended", len(expired)
            )

    async def _agree_with_streams(self, outbox: Outbox) -> None:
        """Make up for events that never came: routes were added later, or a stream's state was deleted.

        A difference counts when seen twice running, since a stream is ahead of its commits for a moment.
        """
        firing = {alert.id: alert for fleet in self._view.fleets() for alert in fleet.open_alerts()}
        missed = {key: alert for key, alert in firing.items() if key not in outbox.entries}
        for key, entry in outbox.entries.items():
            stream = entry.alert.stream  # one that no model claims keeps its alerts
            alone = self._settings.kafka is None and self._settings.model_for(stream) is not None
            ours = alone or find_fleet(self._view, stream) is not None
            if ours and entry.resolved is None and key not in firing:
                missed[key] = msgspec.structs.replace(entry.alert, status="resolved")
        now = time.time()
        await outbox.add([(alert, now) for key, alert in missed.items() if key in self._disputed], now)
        self._disputed = set(missed) - self._disputed
