"""`monitor check` for routes."""

import asyncio
import time
from datetime import UTC, datetime

from monitor.config.settings import Settings
from monitor.engine.alerts import Alert
from monitor.service.outbound import http_session
from monitor.service.routes.outbox import Entry
from monitor.service.routes.receivers import DeliveryError, Notice, Receiver
from monitor.service.routes.router import receivers


async def check_routes(settings: Settings, *, notify: bool = False) -> list[tuple[str, str | None]]:
    """Each receiver's name, and why it cannot be reached if it cannot. `notify` sends each a test alert."""

    async def check(receiver: Receiver) -> tuple[str, str | None]:
        what = f"{receiver.route.kind} {receiver.name}"
        try:
            await receiver.check(session)
            if notify:
                await receiver.send(session, [_test_event(receiver)], time.time())
        except DeliveryError as error:
            return what, str(error)
        remark = "it took a test message" if notify else receiver.unchecked
        return f"{what}: {remark}" if remark else what, None

    async with http_session() as session:
        return await asyncio.gather(*map(check, receivers(settings)))


def _test_event(receiver: Receiver) -> Notice:
    now, route = datetime.now(UTC), receiver.route
    alert = Alert(
        id=f"test-{now:%Y%m%dT%H%M%S}",
        stream="test",
        time=now,
        started_at=now,
        status="firing",
        kind=route.kinds[0] if route.kinds else "process",
        severity="critical" if route.min_severity == "critical" else "warning",
        summary="This is a test of the monitor's notifications. Nothing is wrong.",
    )
    return Entry(alert, now.timestamp(), released=True), alert
