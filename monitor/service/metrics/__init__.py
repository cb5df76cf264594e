"""`/metrics`. Everything is read at the scrape, so that no metric costs anything per record."""

import asyncio
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

from aiohttp import web
from prometheus_client import Metric, ProcessCollector, generate_latest

from monitor.config.operators import HttpSettings
from monitor.service.metrics.service import route_metrics, service_metrics
from monitor.service.metrics.streams import StreamCollector
from monitor.service.routes import Router
from monitor.service.view import DaemonView

_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


@dataclass(frozen=True)
class _Collected:
    families: Iterable[Metric]

    def collect(self) -> Iterator[Metric]:
        """Rests as long as it works. Beside it, scoring must wait for the GIL after each NumPy call."""
        began = time.thread_time()
        for family in self.families:
            yield family
            time.sleep(time.thread_time() - began)
            began = time.thread_time()


def add_routes(app: web.Application, http: HttpSettings, view: DaemonView, router: Router) -> None:
    process = ProcessCollector(namespace="monitor", registry=None)
    streams = StreamCollector(view, http.metric_streams)
    one_at_a_time = asyncio.Lock()

    def render(families: list[Metric]) -> bytes:
        return generate_latest(_Collected(chain(families, process.collect(), streams.collect())))

    async def scrape(_: web.Request) -> web.Response:
        async with one_at_a_time:
            # The totals change on the event loop, so they are read there. Streams are many: use a thread.
            body = await asyncio.to_thread(render, [*service_metrics(view), *route_metrics(router)])
        response = web.Response(body=body, headers={"Content-Type": _TEXT_FORMAT})
        response.enable_compression()
        return response

    app.router.add_get("/metrics", scrape)
