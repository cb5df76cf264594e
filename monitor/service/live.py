"""The live page, at `/`, and what it fetches, under `/live/`. Views are built off the event loop."""

import asyncio
from collections.abc import Callable

import msgspec
from aiohttp import web

from monitor.report.history import History
from monitor.report.page import live_page, plotly_path
from monitor.report.series import View
from monitor.report.views import Overview, stream_view
from monitor.service.overview import find_fleet
from monitor.service.view import DaemonView

_HEADERS = {"Cache-Control": "no-cache"}


def add_routes(app: web.Application, view: DaemonView, history: History) -> None:
    async def fleet(request: web.Request) -> web.Response:
        search, offset = request.query.get("search", ""), _number(request.query.get("offset", "0"))
        fleets = view.fleets()
        return await _json(lambda: Overview(fleets, history).page(search, offset))

    async def stream(request: web.Request) -> web.Response:
        name = request.query.get("name", "")
        owner = find_fleet(view, name)
        if owner is None:
            raise web.HTTPNotFound(text="this instance has no such stream")
        tags = {_number(tag) for tag in request.query.getall("tag", [])}
        return await _json(lambda: stream_view(owner, history, name, tags))

    app.router.add_get("/", _page)
    app.router.add_get("/live/plotly.js", _plotly)
    app.router.add_get("/live/fleet", fleet)
    app.router.add_get("/live/stream", stream)


def _number(text: str) -> int:
    if not text.isdecimal() or len(text) > 9:
        raise web.HTTPBadRequest(text="offset and tag must be whole numbers")
    return int(text)


async def _json(build: Callable[[], View]) -> web.Response:
    try:
        body = await asyncio.to_thread(lambda: msgspec.json.encode(build()))
    except KeyError:
        raise web.HTTPServiceUnavailable(text="a stream has just left this instance; try again") from None
    return web.Response(body=body, content_type="application/json", headers=_HEADERS)


async def _page(_: web.Request) -> web.Response:
    html, policy = await asyncio.to_thread(live_page)
    headers = _HEADERS | {"Content-Security-Policy": f"{policy}; frame-ancestors 'none'"}
    return web.Response(text=html, content_type="text/html", headers=headers)


async def _plotly(_: web.Request) -> web.FileResponse:
    headers = _HEADERS | {"Content-Type": "text/javascript; charset=utf-8"}
    return web.FileResponse(plotly_path(), headers=headers)
