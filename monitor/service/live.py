"""The live page, at `/`, and what it fetches, under `/live/`."""

from aiohttp import web

from monitor.report.history import History
from monitor.service.view import DaemonView


def add_routes(app: web.Application, view: DaemonView, history: History) -> None:
    pass
