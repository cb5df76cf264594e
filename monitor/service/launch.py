"""Starts the daemon's parts, and stops them all when one ends or a signal comes."""

import asyncio
import ctypes
import gc
import logging
import signal
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Any

from yarl import URL

from monitor.config.settings import Settings
from monitor.errors import MonitorError
from monitor.formats.documents import MAX_MESSAGE_BYTES
from monitor.formats.messages import Decoder
from monitor.service import logs
from monitor.service.compiling import start_loading
from monitor.service.daemon import Connector, Daemon
from monitor.service.keeping import keeping
from monitor.service.local import source as local
from monitor.service.local.lines import Feed, LineFeed
from monitor.service.local.statefile import locked
from monitor.service.routes import Router
from monitor.service.web import server
from monitor.service.web.instances import Instances

log = logging.getLogger(__name__)

KAFKA_GRACE = 20.0  # seconds to stop in. Nothing is lost without it, so it need not wait for a broker
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h


def launch(
    settings: Settings, feed: Feed | None = None, announce: Callable[[str], None] = lambda url: None
) -> None:
    """Run until the input ends, or until SIGTERM or SIGINT. `feed` stands in for standard input."""
    Decoder(settings)  # refuses settings that do not fit together, before anything is started
    logs.configure(settings.log)
    _tune_runtime()
    asyncio.run(_main(settings, feed, announce))


def _tune_runtime() -> None:
    sys.setswitchinterval(0.001)  # the event loop waits this long for the scoring thread, at each wake-up
    gc.freeze()
    gc.set_threshold(100_000, 20, 20)  # records come by the ten thousand, and form no cycles
    if mallopt := _find_mallopt():
        mallopt(_M_ARENA_MAX, 1)  # so that models can reuse the memory of the snapshots that they came from
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # so that each fetch reuses the last one's pages
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)


def _find_mallopt() -> Callable[[int, int], int] | None:
    try:
        return ctypes.CDLL("libc.so.6").mallopt
    except OSError, AttributeError:  # only glibc has it
        return None


async def _main(settings: Settings, feed: Feed | None, announce: Callable[[str], None]) -> None:
    daemon, loop = Daemon(settings), asyncio.get_running_loop()

    def stop(*_: object) -> None:
        with suppress(RuntimeError):  # the loop has closed, so the process is ending already
            loop.call_soon_threadsafe(daemon.stopping.set)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)
    await serve(daemon, feed, announce)
    records, rejected = daemon.totals.records, daemon.totals.rejected.total()
    log.info("stopped after %d records, %d of them rejected", records, rejected)
    if records == rejected > 0 and not settings.kafka:
        log.error("no line could be used. `run` reads JSON lines; give CSV and Parquet to `monitor replay`")


async def serve(
    daemon: Daemon, feed: Feed | None = None, announce: Callable[[str], None] = lambda url: None
) -> None:
    settings = daemon.settings
    router, instances = Router(settings, daemon), Instances(daemon, daemon.history)
    async with AsyncExitStack() as stack:
        connect: Connector
        if settings.kafka:
            from monitor.service.kafka import source as kafka

            connect = kafka.KafkaConnector(settings.kafka)
        else:
            file = stack.enter_context(locked(settings.state.directory))
            feed = feed or LineFeed(0, MAX_MESSAGE_BYTES)
            connect = partial(local.connect, file, feed, router)
        await stack.enter_async_context(keeping(daemon, daemon.history, instances, daemon.work))
        announce(url := await _listen(stack, daemon, instances, router))
        router.link_to(URL(url).port or 0)
        if not await _load_engine(daemon):
            return
        daemon.beat()
        tasks = [asyncio.create_task(daemon.run(connect)), asyncio.create_task(router.run())]
        if settings.kafka:
            tasks.append(asyncio.create_task(_grace(daemon)))
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=5)
        for task in done:
            task.result()


async def _listen(stack: AsyncExitStack, daemon: Daemon, instances: Instances, router: Router) -> str:
    """An address that nobody chose is no reason to fail, so several daemons can share a machine."""
    settings = daemon.settings
    try:
        return await stack.enter_async_context(server.serve(settings, daemon, instances, router))
    except MonitorError:
        if "listen" in settings.http.model_fields_set:
            raise
    log.warning("%s is taken, so a free port is used; set http.listen to choose one", settings.http.listen)
    moved = settings.model_copy(update={"http": settings.http.on_port(0)})
    return await stack.enter_async_context(server.serve(moved, daemon, instances, router))


async def _load_engine(daemon: Daemon) -> bool:
    """False if it is told to stop first."""
    loaded, stopped = (
        asyncio.wrap_future(start_loading(log.info)),
        asyncio.create_task(daemon.stopping.wait()),
    )
    try:
        either: list[asyncio.Future[Any]] = [loaded, stopped]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if is_loaded := loaded.done():
            loaded.result()
        return is_loaded
    finally:
        loaded.cancel()
        stopped.cancel()


async def _grace(daemon: Daemon) -> None:
    await daemon.stopping.wait()
    for _ in range(int(KAFKA_GRACE)):
        await asyncio.sleep(1)
        if not daemon.totals.source_up:
            return
