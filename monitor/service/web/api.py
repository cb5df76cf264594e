"""The JSON API. Stream names travel in the query or the body, where any text survives."""

import asyncio
import hmac
import uuid
from datetime import UTC, datetime

import msgspec
from aiohttp import hdrs, web
from yarl import URL

from monitor.config.operators import HttpSettings
from monitor.errors import MonitorError
from monitor.service.overview import find_fleet, find_status, statuses
from monitor.service.view import Command, DaemonView
from monitor.service.web.api_messages import BASELINE_PATH, MODEL_PATH, STATUS_PATH, CommandRequest, Status

_COMMAND_STATUS = {"done": 200, "pending": 202, "unknown_stream": 404, "refused": 409}


def add_routes(app: web.Application, http: HttpSettings, view: DaemonView) -> None:
    api = _Api(http, view)
    app.router.add_get(STATUS_PATH, api.status)
    app.router.add_get(MODEL_PATH, api.model)
    app.router.add_post(BASELINE_PATH, api.baseline)


def refusal(status: int, message: str) -> web.Response:
    return _json({"error": message}, status)


def _json(body: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(body), status=status, content_type="application/json")


def _not_here(stream: str) -> web.Response:
    return refusal(404, f"this instance has no stream {stream!r}")


class _Api:
    def __init__(self, http: HttpSettings, view: DaemonView) -> None:
        self._token, self._public_url = http.token, http.public_url
        self._view = view

    async def status(self, request: web.Request) -> web.Response:
        stream = request.query.get("stream")
        if stream is None:
            streams = await asyncio.to_thread(statuses, self._view)
        elif (status := find_status(self._view, stream)) is not None:
            streams = [status]
        else:
            return _not_here(stream)
        return _json(Status(self._view.why_unready(), streams))

    async def model(self, request: web.Request) -> web.Response:
        stream = request.query.get("stream")
        if stream is None:
            return refusal(400, f"name the stream: {MODEL_PATH}?stream=NAME")
        fleet = find_fleet(self._view, stream)
        if fleet is None:
            return _not_here(stream)
        description = await asyncio.to_thread(fleet.describe, stream)
        return refusal(409, f"{stream!r} is still warming up") if description is None else _json(description)

    async def baseline(self, request: web.Request) -> web.Response:
        if (denial := self._deny(request)) is not None:
            return denial
        try:
            asked = msgspec.json.decode(await request.read(), type=CommandRequest)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            return refusal(400, f"not a baseline command: {error}")
        sender = f"{asked.user or 'unnamed'} from {request.remote}"
        command = Command(
            uuid.uuid4().hex, asked.stream, asked.action, datetime.now(UTC), sender, asked.reason, asked.tag
        )
        try:
            record = await self._view.command(command)
        except MonitorError as error:
            return refusal(503, str(error))
        return _json(record, _COMMAND_STATUS[record.result])

    def _is_from_own_page_or_a_program(self, request: web.Request) -> bool:
        """Browsers mark every POST with its origin, and no page can change these headers."""
        origin = request.headers.get(hdrs.ORIGIN)
        if origin is None or request.headers.get("Sec-Fetch-Site") == "same-origin":
            return True
        public = self._public_url and str(URL(self._public_url).origin())
        return origin in (f"http://{request.host}", f"https://{request.host}", public)

    def _deny(self, request: web.Request) -> web.Response | None:
        if self._token is None:
            return refusal(403, "commands are off: set http.token or MONITOR_HTTP__TOKEN for the daemon")
        if not self._is_from_own_page_or_a_program(request):
            return refusal(
                403, "commands are not taken from other sites; behind a proxy, set http.public_url"
            )
        scheme, _, given = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
        expected = self._token.get_secret_value()
        if scheme.lower() == "bearer" and given.isascii() and hmac.compare_digest(given, expected):
            return None
        denial = refusal(401, "the token is missing or wrong: it must equal the daemon's http.token")
        denial.headers[hdrs.WWW_AUTHENTICATE] = "Bearer"
        return denial
