"""What each kind of receiver is sent. A URL may hold a secret, so no message here quotes any of it."""

import asyncio
import hashlib
import os
import re
import socket
import ssl
from abc import ABC, abstractmethod
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import get_args

import aiohttp
import msgspec
from yarl import URL

from monitor.config.operators import HttpSettings, RouteSettings
from monitor.engine.alerts import Alert, Severity
from monitor.service.outbound import proxy_for
from monitor.service.routes.outbox import Entry, has_clock
from monitor.service.routes.wording import describe

TIMEOUT = 10.0
_SEVERITIES = get_args(Severity)
_ALERTS_PATH = "/api/v2/alerts"
# Alertmanager gives a false all-clear once this many resends are missed, so allow for our own restart.
_LIFETIME_IN_RESENDS = 10
_CHAT = re.compile(
    r"https://(hooks\.slack\.com/services|[\w.-]+\.webhook\.office\.com|discord(app)?\.com|chat\.googleapis\.com)/"
)

Notice = tuple[Entry, Alert]


class DeliveryError(Exception):
    def __init__(self, reason: str, *, refused: bool = False) -> None:
        super().__init__(reason)
        self.refused = refused  # the receiver is up, so the fault may lie with this one request


class Receiver(ABC):
    """One URL of one route."""

    batch_size = 1
    resend_interval: float | None = None
    unchecked = ""  # what `check` cannot tell

    def __init__(self, name: str, route: RouteSettings, url: str, http: HttpSettings) -> None:
        self.name = name
        self.route = route
        identity = (route.kind, url, route.streams, route.kinds, route.min_severity)
        self.key = hashlib.sha256(msgspec.json.encode(identity)).hexdigest()[:8]
        self._url, self.http = url, http

    def wants(self, alert: Alert) -> bool:
        return (
            fnmatchcase(alert.stream, self.route.streams)
            and (self.route.kinds is None or alert.kind in self.route.kinds)
            and _SEVERITIES.index(alert.severity) >= _SEVERITIES.index(self.route.min_severity)
        )

    def link(self, alert: Alert) -> str | None:
        return self.http.link(alert.stream, alert.id)

    @abstractmethod
    async def send(self, session: aiohttp.ClientSession, events: list[Notice], now: float) -> None: ...

    @abstractmethod
    async def check(self, session: aiohttp.ClientSession) -> None:
        """Try the connection without notifying anyone."""

    async def _post(self, session: aiohttp.ClientSession, url: URL | str, body: object) -> None:
        headers = {name: value.get_secret_value() for name, value in self.route.headers.items()}
        payload = aiohttp.BytesPayload(msgspec.json.encode(body), content_type="application/json")
        try:
            # Following a redirect would turn the POST into a GET, and hand the headers to another host.
            async with (
                asyncio.timeout(TIMEOUT),
                session.post(
                    url, data=payload, headers=headers, allow_redirects=False, proxy=proxy_for(url)
                ) as response,
            ):
                status = response.status
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise DeliveryError(_explain(error)) from None
        if not 200 <= status < 300:
            raise refusal(status)


class Webhook(Receiver):
    async def send(self, session: aiohttp.ClientSession, events: list[Notice], now: float) -> None:
        [(_, alert)] = events
        link = {"url": url} if (url := self.link(alert)) else {}
        await self._post(session, self._url, msgspec.to_builtins(alert) | link)

    async def check(self, session: aiohttp.ClientSession) -> None:
        if _CHAT.match(self._url):
            raise DeliveryError('it is a chat, which refuses a webhook\'s body; set kind = "apprise"')
        try:
            url, proxy, loop = URL(self._url), proxy_for(self._url), asyncio.get_running_loop()
            unsent = aiohttp.ClientRequest("POST", url, proxy=URL(proxy) if proxy else None, loop=loop)
            assert session.connector
            async with asyncio.timeout(TIMEOUT):
                (await session.connector.connect(unsent, [], session.timeout)).close()
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise DeliveryError(_explain(error)) from None


class Alertmanager(Receiver):
    batch_size = 64

    def __init__(self, name: str, route: RouteSettings, url: str, http: HttpSettings) -> None:
        base, mark, query = url.partition("?")
        super().__init__(
            name, route, base.rstrip("/").removesuffix(_ALERTS_PATH) + _ALERTS_PATH + mark + query, http
        )
        self.resend_interval = route.resend_interval.total_seconds()

    async def send(self, session: aiohttp.ClientSession, events: list[Notice], now: float) -> None:
        await self._post(session, self._url, [self._postable(entry, alert, now) for entry, alert in events])

    async def check(self, session: aiohttp.ClientSession) -> None:
        await self._post(session, self._url, [])

    def _postable(self, entry: Entry, alert: Alert, now: float) -> dict[str, object]:
        # Alertmanager judges by its own clock, while record time may be years old, ahead, or absent.
        if alert.status == "firing":
            ends_at = now + _LIFETIME_IN_RESENDS * self.route.resend_interval.total_seconds()
        else:
            ends_at = min(entry.resolved_at, now)
        onset = alert.started_at.timestamp() if has_clock(alert) else entry.committed_at
        return {
            "labels": {
                "alertname": f"Plant{alert.kind.capitalize()}",
                "alert_id": alert.id,
                "stream": alert.stream,
                "kind": alert.kind,
                "severity": alert.severity,
            },
            "annotations": {"summary": alert.summary, "description": "\n".join(map(describe, alert.tags))},
            "generatorURL": self.link(alert) or "",
            "startsAt": datetime.fromtimestamp(min(onset, entry.committed_at, ends_at), UTC),
            "endsAt": datetime.fromtimestamp(ends_at, UTC),
        }


def refusal(status: int) -> DeliveryError:
    return DeliveryError(f"it answered HTTP {status}", refused=status not in (429, 502, 503, 504))


def _explain(error: Exception) -> str:
    cause = error.os_error if isinstance(error, aiohttp.ClientConnectorError) else error
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered HTTP {error.status}"
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        return "the proxy cannot be reached"
    if isinstance(cause, TimeoutError):
        return f"no answer in {TIMEOUT:.0f} s"
    if isinstance(cause, ssl.SSLError) or isinstance(error, aiohttp.ClientSSLError):
        return "TLS failed: check its certificate, or name its authority in SSL_CERT_FILE"
    if isinstance(cause, socket.gaierror):
        return "its host name does not resolve"
    if isinstance(cause, OSError) and cause.errno:
        return os.strerror(cause.errno)
    return type(cause).__name__
