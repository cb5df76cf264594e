"""The simulated plant run through the engine, and Chromium to look at its pages with."""

from contextlib import asynccontextmanager

import numpy as np
from playwright.async_api import async_playwright, expect

from monitor.config.settings import Settings
from monitor.engine.fleet import Fleet, prepare
from monitor.engine.records import Rows
from monitor.plant import INPUTS, TAGS, Plant
from monitor.report.history import History
from tests.support import needs

expect.set_options(timeout=60_000)


class Watched:
    """Only the first stream develops a fault: a large bias on the first output, from step 600 to 700."""

    def __init__(self, streams, tags=TAGS):
        inputs, outputs = tags[: len(INPUTS)], tags[len(INPUTS) :]
        model = {"inputs": inputs, "outputs": outputs, "setpoints": inputs[:1], "false_alert_interval": 1e9}
        settings = Settings(models=[model])
        prepare()
        self.fleet, self.history = Fleet(settings), History(settings)
        self._streams, self._plant, self._step = streams, Plant(len(streams), faults=False), 0

    def run_to(self, step):
        readings, steps = self._plant.advance(step - self._step), np.arange(self._step, step)
        readings.values[(steps >= 600) & (steps < 700), 0, len(INPUTS)] += 3
        _, times, values = readings.rows()
        rows = Rows(0, self._streams * len(steps), times, values, np.arange(len(times)))
        self.history.add(self.fleet.process(rows))
        self._step = step
        return self

    def fleets(self):
        return [self.fleet]


@asynccontextmanager
async def browse(url, *, tolerated=()):
    """A page, in a zone far from UTC, that must raise no error, break no policy and ask no other address."""
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=needs.program("chromium", "chromium-browser")
        )
        page = await browser.new_page(viewport={"width": 1400, "height": 1000}, timezone_id="Asia/Kolkata")
        problems, requests = [], []
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda request: requests.append(request.url))
        await page.goto(url)
        yield page
        await browser.close()
    assert [problem for problem in problems if not any(part in problem for part in tolerated)] == []
    assert [request for request in requests if not request.startswith((url, "data:"))] == []


async def traces(page, selector):
    """What a chart has drawn, by the names in its legend."""
    await expect(page.locator(f"{selector} .trace").first).to_be_attached()
    drawn = await page.locator(selector).first.evaluate("chart => chart.data")
    return {trace.get("name"): trace for trace in drawn}
