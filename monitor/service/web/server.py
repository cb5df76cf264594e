"""The daemon's HTTP server: probes, metrics, the API and the live page behind one guard."""

import ipaddress
import logging
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from fnmatch import fnmatchcase

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler, Middleware
from yarl import URL

from monitor.config.operators import HttpSettings
from monitor.config.settings import Settings
from monitor.errors import MonitorError
from monitor.service.metrics import add_routes as add_metrics
from monitor.service.routes import Router
from monitor.service.view import STARTING, DaemonView
from monitor.service.web import api, live
from monitor.service.web.instances import Instances

log = logging.getLogger(__name__)

_LARGEST_REQUEST = 64 * 1024
_NOT_FOR_OTHER_SITES = {
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


@asynccontextmanager
async def serve(
    settings: Settings, view: DaemonView, instances: Instances, router: Router
) -> AsyncIterator[str]:
    """Serve until the block ends, and give the address as a URL."""
    http = settings.http
    app = web.Application(middlewares=[_known_hosts_only(http)], client_max_size=_LARGEST_REQUEST)
    app.on_response_prepare.append(_add_safety_headers)
    app.router.add_get("/startupz", _probe(lambda: STARTING if view.why_unready() == STARTING else None))
    app.router.add_get("/healthz", _probe(view.why_unhealthy))
    app.router.add_get("/readyz", _probe(view.why_unready))
    add_metrics(app, http, view, router)
    api.add_routes(app, http, view)
    live.add_routes(app, settings, instances)

    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, http.host, http.port).start()
        except OSError as error:
            raise MonitorError(
                f"cannot listen on {http.listen}: {error.strerror}. Choose another address in http.listen"
            ) from error
        host, port = runner.addresses[0][:2]
        url = str(URL.build(scheme="http", host=host, port=port))
        log.info("listening on %s", url)
        yield url
    finally:
        await runner.cleanup()


def _probe(why_not: Callable[[], str | None]) -> Handler:
    async def answer(_: web.Request) -> web.Response:
        reason = why_not()
        return web.Response(text=f"{reason or 'ok'}\n", status=503 if reason else 200)

    return answer


def _known_hosts_only(http: HttpSettings) -> Middleware:
    """Another site can point its own name at this address (DNS rebinding), but cannot forge `Host`."""
    own = ("localhost", socket.gethostname(), http.host, URL(http.public_url or "").raw_host)
    patterns = [name.lower() for name in (*own, *http.allowed_hosts) if name]

    def is_known(authority: str) -> bool:
        try:
            host = (URL(f"//{authority}").raw_host or "").rstrip(".")
            return any(fnmatchcase(host, name) for name in patterns) or bool(ipaddress.ip_address(host))
        except ValueError:
            return False

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not is_known(request.headers.get(hdrs.HOST, "localhost")):
            return api.refusal(403, "unknown host name: use the IP address, or list it in http.allowed_hosts")
        return await handler(request)

    return guard


async def _add_safety_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_NOT_FOR_OTHER_SITES)
