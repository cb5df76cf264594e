"""Chat, pagers and e-mail, through Apprise. Its logs quote URLs, so none of their text is passed on."""

import asyncio
import logging
import re
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from zoneinfo import ZoneInfo

import aiohttp
import apprise

from monitor.config.operators import RouteSettings
from monitor.config.settings import Settings
from monitor.engine.alerts import Alert
from monitor.errors import InputError
from monitor.service.routes.receivers import TIMEOUT, DeliveryError, Notice, Receiver, refusal
from monitor.service.routes.wording import compose

_LONGEST_SEND = 6 * TIMEOUT  # one message may take several requests
_TYPES = {"info": "info", "warning": "warning", "critical": "failure"}
_ALWAYS_MARKDOWN = ("Discord", "Guilded", "Mattermost", "Zulip")  # even when sent plain text
_INCIDENT_KEYS = ("dedup", "alias", "entity_id")  # by which pagers know an incident again
_CAUSES = {
    r"CERTIFICATE_VERIFY_FAILED|SSLError": "TLS failed: check its certificate and its authority",
    r"ProxyError": "the proxy cannot be reached",
    r"\(53[045], ": "it refused the login",
    r"\(5\d\d, ": "it refused the sender or a recipient",
    r"NameResolutionError|Errno -\d|getaddrinfo": "its host name does not resolve",
    r"timed out": "no answer in time",
    r"onnection refused|actively refused": "Connection refused",
}

logging.getLogger("apprise").propagate = logging.getLogger("urllib3").propagate = False
logging.getLogger("apprise").setLevel(logging.DEBUG)  # where it gives the cause of a failure


class People(Receiver):
    def __init__(self, name: str, route: RouteSettings, url: str, settings: Settings) -> None:
        super().__init__(name, route, url, settings.http)
        asset = apprise.AppriseAsset(
            app_id="canonical-monitor",
            app_desc="canonical-monitor",
            app_url="",
            image_url_mask="",
            image_url_logo="",
            image_path_mask=False,
            http_redirects=False,
            async_mode=False,
        )
        self._apprise = apprise.Apprise(asset=asset)
        service: Any = apprise.Apprise.instantiate(url, asset=asset)
        if not (getattr(service, "enabled", False) and self._apprise.add(service)):
            raise InputError(
                f"{name} is not a URL that Apprise can use; `apprise --details` lists their forms"
            )
        self._service: Any = service  # each has attributes of its own
        self._zone = ZoneInfo(settings.input.timezone)
        self._service.socket_read_timeout = max(self._service.socket_read_timeout, TIMEOUT)
        self._keys = [key for key in _INCIDENT_KEYS if hasattr(self._service, key)]
        if (
            "dedup" in self._keys
            and getattr(self._service, "action", None) == "trigger"
            and "action=" not in url
        ):
            self._service.action = "map"  # or `resolved` would page again
        self._reached: dict[
            tuple[str, str], set[str]
        ] = {}  # by unfinished event, the recipients that have it
        self._thread = ThreadPoolExecutor(1)  # of its own, so that a dead service holds up nothing else
        self.unchecked = f"{self._service.service_name}, not contacted; --notify sends a test message"

    async def check(self, session: aiohttp.ClientSession) -> None:
        pass

    async def send(self, session: aiohttp.ClientSession, events: list[Notice], now: float) -> None:
        [(_, alert)] = events
        try:
            async with asyncio.timeout(_LONGEST_SEND):
                await asyncio.get_running_loop().run_in_executor(self._thread, self._notify, alert)
        except TimeoutError:
            raise DeliveryError(f"no answer in {_LONGEST_SEND:.0f} s") from None

    def _notify(self, alert: Alert) -> None:
        service, event = self._service, (alert.id, alert.status)
        for key in self._keys:
            setattr(service, key, alert.id)
        # Otherwise one wrong address would have every retry sent to all the others.
        earlier, now = self._reached.pop(event, set()), set[str]()
        service.is_delivered = lambda key, per_message=False: repr(key) in earlier
        service.mark_delivered = lambda key, per_message=False: now.add(repr(key))
        message = compose(alert, self.link(alert), self._zone)
        markdown = service.resolve_format("text") == "markdown"
        escaped = markdown or str(service.service_name) in _ALWAYS_MARKDOWN
        title, body = message.as_markdown() if escaped else message.as_text()
        logged: list[str] = []
        if self._apprise.notify(
            body,
            title,
            notify_type=_TYPES[alert.severity] if alert.status == "firing" else "success",
            body_format="markdown" if markdown else "text",
            log_callback=lambda entry, _: logged.append(entry.message),
            log_level=logging.DEBUG,
        ):
            return
        if reached := earlier | now:
            self._reached[event] = reached
        raise _failure(logged)


def _failure(logged: list[str]) -> DeliveryError:
    for line in logged:
        if line.startswith("Failed") and (status := re.search(r"error=(\d{3})\b", line)):
            return refusal(int(status[1]))
    exceptions = " ".join(line for line in logged if line.startswith("Socket Exception"))
    causes = (cause for pattern, cause in _CAUSES.items() if re.search(pattern, exceptions))
    return DeliveryError(next(causes, "it did not take the message"), refused=True)
