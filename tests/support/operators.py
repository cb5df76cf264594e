"""What the tests of routes and of the HTTP side share: a view of real fleets, and receivers on loopback."""

import asyncio
import inspect
import subprocess
import time
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta

import aiohttp
import msgspec
import numpy as np
from aiohttp import web

from monitor.config.settings import Settings
from monitor.engine.alerts import Alert, Suspect
from monitor.engine.fleet import Fleet
from monitor.engine.records import Rows
from monitor.errors import CommandRefusedError
from monitor.history.history import History
from monitor.service.routes import Router
from monitor.service.view import AuditRecord, Totals
from monitor.service.web.instances import Instances
from monitor.service.web.server import serve
from tests.support.needs import free_port, program

MODEL = {"inputs": ["feed"], "outputs": ["purity", "heat"], "kind": "linear", "warmup": 100}


def settings(**sections):
    return Settings.model_validate({"models": [MODEL], "http": {"listen": "127.0.0.1:0"}} | sections)


class View:
    """Stands where the daemon's loop would, in front of real fleets."""

    def __init__(self, *fleets):
        self.totals = Totals()
        self.owned = list(fleets)
        self.unhealthy = self.unready = None
        self.commands = []

    def fleets(self):
        return self.owned

    def why_unhealthy(self):
        return self.unhealthy

    def why_unready(self):
        return self.unready

    async def command(self, command):
        self.commands.append(command)
        if command.stream not in self.owned[0]:
            return AuditRecord(command, "unknown_stream")
        try:
            self.owned[0].command(command.stream, command.action, command.tag)
        except CommandRefusedError as error:
            return AuditRecord(command, "refused", str(error))
        return AuditRecord(command, "done")


def feed(fleet, stream, count, bias=0.0):
    """The stream's next records, a second apart from January 2024. Returns the alerts that they give."""
    done = fleet.status(stream).records if stream in fleet else 0
    steps = np.arange(done, done + count)
    noise = np.random.default_rng(done).normal(size=(count, 3))
    values = noise * [1, 0.1, 0.1] + noise[:, :1] * [0, 2, -1] + [0, bias, 0]
    return fleet.process(Rows(0, [stream] * count, (1_704_067_200 + steps) * 10**6, values, steps)).alerts


def firing(name="a1", age=timedelta(0), **fields):
    when = datetime.now(UTC) - age
    alert = Alert(name, "kiln", when, when, "firing", "process", "critical", "Purity is low.")
    return msgspec.structs.replace(alert, tags=(Suspect("purity", 91.5, 98.25),), **fields)


def resolved(alert, after=timedelta(seconds=1)):
    return msgspec.structs.replace(alert, status="resolved", time=alert.time + after)


async def eventually(condition, seconds=60, what="a condition"):
    """The first truthy value of a plain or async function."""
    deadline = time.monotonic() + seconds
    while True:
        with suppress(aiohttp.ClientConnectionError):
            value = condition()
            if value := await value if inspect.isawaitable(value) else value:
                return value
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        await asyncio.sleep(0.02)


async def get(url, **params):
    async with aiohttp.request("GET", url, params=params) as response:
        return await response.json() if response.content_type == "application/json" else await response.text()


@asynccontextmanager
async def running(router):
    task = asyncio.create_task(router.run())
    try:
        yield router
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


class Hook:
    """A webhook receiver. `answer` gives the status for a body, or None to leave the request hanging."""

    def __init__(self, answer=lambda body: 200, text=None, tls=None):
        self.answer, self._text, self._tls = answer, text, tls
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.taken, self.requests = [], []

    @property
    def events(self):
        return [(alert["id"], alert["status"]) for alert in self.taken]

    async def __aenter__(self):
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, ssl_context=self._tls).start()
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def _handle(self, request):
        self.requests.append(request)
        body = await request.json()
        status = self.answer(body)
        if status is None:
            await asyncio.Event().wait()
        if status == 200:
            self.taken.append(body)
        return web.Response(status=status, text=self._text, headers={"Location": "/elsewhere"})


class Server:
    """Prometheus or Alertmanager on a free port. It can be entered again, which is a restart."""

    def __init__(self, folder, *command):
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"
        self._command = [*command, f"--web.listen-address={self.address}"]
        self._log = folder / f"{self.address}.log"

    def _start(self):
        with self._log.open("a") as log:
            self._process = subprocess.Popen(self._command, stdout=log, stderr=log)

    async def _is_ready(self):
        assert self._process.poll() is None, self._log.read_text()
        async with aiohttp.request("GET", f"{self.url}/-/ready") as response:
            return response.ok

    async def __aenter__(self):
        self._start()
        try:
            await eventually(self._is_ready)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_):
        self._process.kill()
        self._process.wait()


def alertmanager(folder, config="{route: {receiver: nobody}, receivers: [{name: nobody}]}"):
    (folder / "alertmanager.yml").write_text(config)
    return Server(
        folder,
        program("prometheus-alertmanager", "alertmanager"),
        f"--config.file={folder}/alertmanager.yml",
        f"--storage.path={folder}/alertmanager",
        "--cluster.listen-address=",
    )


@asynccontextmanager
async def serving(view, **http):
    """The HTTP side on a free port, in front of `view`."""
    config = settings(
        http={"listen": "127.0.0.1:0", **http}, routes=[{"kind": "webhook", "urls": [Hook().url]}]
    )
    async with serve(config, view, Instances(view, History(config)), Router(config, view)) as url:
        yield url


ODD_NAMES = ("line/1/../kiln", "..", 'a "b"\\ ?&#%2F+\n°C', "[bold]x\x1b[2J", "-dash")


def small_fleet():
    """Streams in each state: `alarmed` has a firing alert, `new` is warming up, and the rest are quiet."""
    fleet = Fleet(settings())
    for stream in ("alarmed", "quiet", *ODD_NAMES):
        feed(fleet, stream, 300)
    feed(fleet, "alarmed", 60, bias=5)
    feed(fleet, "new", 25)
    return fleet
