"""The live page, at `/`, and what it fetches, under `/live/`."""

import asyncio
from collections import Counter
from typing import Annotated

import msgspec
from aiohttp import web

from monitor.config.settings import Settings
from monitor.service.web.instances import Gathered, Instances
from monitor.service.web.pages.fleet_view import PAGE_ROWS
from monitor.service.web.pages.page import live_page, plotly_path
from monitor.service.web.questions import Detail, Listing, Ranking

_HEADERS = {"Cache-Control": "no-cache"}
_Milliseconds = Annotated[float, msgspec.Meta(ge=-1e14, le=1e14)]


class _Query(msgspec.Struct):
    search: str = ""
    offset: Annotated[int, msgspec.Meta(ge=0, le=10**9)] = 0
    name: str = ""
    tag: Annotated[list[str], msgspec.Meta(max_length=20)] = []
    start: _Milliseconds | None = None
    end: _Milliseconds | None = None


def add_routes(app: web.Application, settings: Settings, instances: Instances) -> None:
    async def page(_: web.Request) -> web.Response:
        commands = settings.http.token is not None
        html, policy = await asyncio.to_thread(live_page, settings.input.timezone, commands=commands)
        headers = _HEADERS | {"Content-Security-Policy": f"{policy}; frame-ancestors 'none'"}
        return web.Response(text=html, content_type="text/html", headers=headers)

    async def fleet(request: web.Request) -> web.Response:
        query = _query(request)
        answers, problem = await instances.ask(Ranking(query.search, query.offset + PAGE_ROWS))
        ranked = dict.fromkeys(rank.stream for rank in sorted(r for each in answers for r in each.ranks))
        streams = list(ranked)[query.offset : query.offset + PAGE_ROWS]
        listed = await instances.ask(Listing(streams), streams) if streams else Gathered([], None)
        rows, totals = _views(listed), Counter[str]()
        for each in answers:
            totals.update(each.totals)
        view = {
            "totals": totals,
            "matches": sum(each.matches for each in answers),
            "rows": [rows[stream] for stream in streams if stream in rows],
        }
        return _json(view, problem or listed.problem)

    async def stream(request: web.Request) -> web.Response:
        query = _query(request)
        findings = await instances.ask(Detail(query.name, query.tag, query.start, query.end), [query.name])
        return _json(_views(findings).get(query.name), findings.problem)

    app.router.add_get("/", page)
    app.router.add_get("/live/plotly.js", _plotly)
    app.router.add_get("/live/fleet", fleet)
    app.router.add_get("/live/stream", stream)


def _query(request: web.Request) -> _Query:
    try:
        return msgspec.convert(
            {**request.query, "tag": request.query.getall("tag", [])}, _Query, strict=False
        )
    except msgspec.ValidationError as error:
        raise web.HTTPBadRequest(text=str(error)) from None


def _views(findings: Gathered) -> dict[str, msgspec.Raw]:
    """While a stream moves, its old owner may still have it."""
    ready_last = sorted(findings.answers, key=lambda each: not each.why_unready)
    return {stream: view for each in ready_last for stream, view in each.views.items()}


def _json(view: object, problem: str | None) -> web.Response:
    body = msgspec.json.encode({"view": view, "problem": problem})
    return web.Response(body=body, content_type="application/json", headers=_HEADERS)


async def _plotly(_: web.Request) -> web.FileResponse:
    headers = _HEADERS | {"Content-Type": "text/javascript; charset=utf-8"}
    return web.FileResponse(plotly_path(), headers=headers)
