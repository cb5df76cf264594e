"""What the history, the report, the live page and /metrics cost, for a small plant and for large ones.

python -m benchmarks.page_speed [CASE...]

Drawing is timed in Chromium, and left out where none is on the PATH.
"""

import asyncio
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from playwright.async_api import async_playwright

from monitor.config.settings import Settings
from monitor.engine.fleet import Fleet, prepare
from monitor.engine.records import Rows
from monitor.formats.tables import Journal
from monitor.history.history import History
from monitor.plant import MODEL, Plant
from monitor.replay.backtest import AlertLog
from monitor.replay.report import write_report
from monitor.replay.summary import Tally
from monitor.service.web.instances import Instances
from monitor.service.web.live import add_routes
from tests.support.operators import View, get, serving

CASES = {"demo": (4, 5000), "million-rows": (1, 1_000_000), "10000-streams": (10_000, 720)}
"""Streams, and records of each."""

BATCH = 10_000


def run_plant(streams, steps):
    """A run's fleet, history and summary, and the CPU microseconds that history took for each record."""
    settings = Settings(models=[MODEL])
    plant, fleet, history = Plant(streams), Fleet(settings), History(settings)
    stride, spent, log = max(1, BATCH // streams), 0.0, AlertLog()
    for step in range(0, steps, stride):
        names, times, values = plant.advance(min(stride, steps - step)).rows()
        outcome = fleet.process(Rows(0, names, times, values, np.arange(len(names))))
        began = time.process_time()
        history.add(outcome.scores)
        history.add_events(outcome.alerts)
        if history.is_full or step + stride >= steps:
            history.flush()
        spent += time.process_time() - began
        log.add_records(outcome.scores)
        log.add_alerts(outcome.alerts)
    summary = Tally().summary(streams, Journal(), None, log.judge(fleet, None))
    return fleet, history, summary, 1e6 * spent / (streams * steps)


async def time_drawing(label, url):
    """Seconds to open the fleet's table, and then to draw every chart of its first stream."""
    if not (chromium := shutil.which("chromium")):
        return {}
    async with async_playwright() as playwright:
        page = await (await playwright.chromium.launch(executable_path=chromium)).new_page()
        began = time.perf_counter()
        await page.goto(f"{url}#fleet")
        await page.wait_for_selector("#streams a")
        opened = time.perf_counter()
        await page.click("#streams a")
        await page.wait_for_selector(".probability .point")
        return {
            f"{label}: open, s": opened - began,
            f"{label}: draw a stream, s": time.perf_counter() - opened,
        }


def time_report(fleet, history, summary):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.html")
        began = time.perf_counter()
        write_report(path, history, fleet, summary, [])
        seconds = time.perf_counter() - began
        drawing = asyncio.run(time_drawing("report", path.as_uri()))
        return {"report: write, s": seconds, "report: size, MB": path.stat().st_size / 1e6, **drawing}


async def time_live_page(fleet, history):
    app, figures = web.Application(), {}
    add_routes(app, history.settings, Instances(View(fleet), history))
    async with TestClient(TestServer(app)) as client:
        for name, path in {
            "the fleet": "/live/fleet",
            "a stream": "/live/stream?name=column-1&tag=top_temp_c&tag=purity_pct",
        }.items():
            began = time.perf_counter()
            for _ in range(5):
                await (await client.get(path, raise_for_status=True)).read()
            figures[f"live: serve {name}, ms"] = 1e3 * (time.perf_counter() - began) / 5
        return figures | await time_drawing("live", client.make_url("/"))


async def time_metrics(fleet):
    async with serving(View(fleet)) as url:
        began = time.perf_counter()
        for _ in range(5):
            await get(f"{url}/metrics")
        return 1e3 * (time.perf_counter() - began) / 5


def measure(case):
    """Every figure of one of CASES, by its name and unit."""
    prepare()
    run_plant(1, 200)  # loads the history's compiled code
    fleet, history, summary, cost = run_plant(*CASES[case])
    return {
        "history: add a record, CPU µs": cost,
        "serve /metrics, ms": asyncio.run(time_metrics(fleet)),
        **time_report(fleet, history, summary),
        **asyncio.run(time_live_page(fleet, history)),
    }


if __name__ == "__main__":
    for case in sys.argv[1:] or CASES:
        print(case)
        for name, figure in measure(case).items():
            print(f"  {name:32}{figure:8.2f}", flush=True)
