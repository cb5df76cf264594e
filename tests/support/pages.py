"""The simulated plant run through the engine, and Chromium to look at its pages with."""

from contextlib import asynccontextmanager

import numpy as np
from playwright.async_api import async_playwright, expect

from monitor.config.settings import Settings
from monitor.engine.fleet import Fleet, prepare
from monitor.engine.records import Rows
from monitor.errors import CommandRefusedError
from monitor.history.history import History
from monitor.plant import INPUTS, TAGS, Plant
from monitor.service.keeping import remember
from monitor.service.routes import Router
from monitor.service.shards.commit import Commit
from monitor.service.view import AuditRecord
from monitor.service.web.instances import Instances
from monitor.service.web.server import serve
from tests.support import needs
from tests.support.operators import View

PATIENCE_MS = 90_000
expect.set_options(timeout=PATIENCE_MS)

FAULT = (600, 700)
SIZE = 3.0


class Watched(View):
    """Stands for the daemon. Only the first stream has a fault: a large bias on its first output."""

    def __init__(self, streams, tags=TAGS, fault=FAULT, **sections):
        inputs, outputs = tags[: len(INPUTS)], tags[len(INPUTS) :]
        model = {"inputs": inputs, "outputs": outputs, "setpoints": inputs[:1], "false_alert_interval": 1e9}
        self.settings = Settings(models=[model], **sections)
        prepare()
        self.fleet, self.history = Fleet(self.settings), History(self.settings)
        super().__init__(self.fleet)
        self._streams, self._plant, self._step = streams, Plant(len(streams), faults=False), 0
        self._fault = fault

    def run_to(self, step, size=SIZE):
        readings, steps = self._plant.advance(step - self._step), np.arange(self._step, step)
        readings.values[(steps >= self._fault[0]) & (steps < self._fault[1]), 0, len(INPUTS)] += size
        _, times, values = readings.rows()
        outcome = self.fleet.process(
            Rows(0, self._streams * len(steps), times, values, np.arange(len(times)))
        )
        remember(self.history, Commit(outcomes=[outcome], alerts=outcome.alerts))
        self._step = step
        return self

    async def command(self, command):
        time, alerts = self.fleet.status(command.stream).last_time, []
        try:
            alerts = self.fleet.command(command.stream, command.action, command.tag)
            record = AuditRecord(command, "done", "", time)
        except CommandRefusedError as error:
            record = AuditRecord(command, "refused", str(error), time)
        remember(self.history, Commit(alerts=alerts, answers={command.id: record}))
        return record

    def serving(self):
        anywhere = self.settings.http.model_copy(update={"listen": "127.0.0.1:0"})
        settings = self.settings.model_copy(update={"http": anywhere})
        return serve(settings, self, Instances(self, self.history), Router(settings, self))


DESK = {"viewport": {"width": 1280, "height": 900}}
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}
# Chromium builds its hidden address bar from web pages, which takes a third of a test's time.
NO_ADDRESS_BAR = "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup"


@asynccontextmanager
async def browse(url, device=DESK, *, tolerated=()):
    """A page, in a zone far from UTC, that must raise no error, break no policy and ask no other address."""
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=needs.program("chromium", "chromium-browser"), args=[NO_ADDRESS_BAR]
        )
        page = await browser.new_page(**device, timezone_id="Asia/Kolkata")
        page.set_default_timeout(PATIENCE_MS)
        problems, requests = [], []
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda request: requests.append(request.url))
        await page.goto(url)
        yield page
        await browser.close()
    assert [problem for problem in problems if not any(part in problem for part in tolerated)] == []
    assert [request for request in requests if not request.startswith((url.split("#")[0], "data:"))] == []


async def traces(page, selector):
    """What a chart has drawn, by the names in its key."""
    await expect(page.locator(f"{selector} .trace").first).to_be_attached()
    drawn = await page.locator(selector).first.evaluate("chart => chart.data")
    return {trace["name"]: trace for trace in drawn}


async def refreshed(page):
    """As every two seconds, without the wait."""
    await page.evaluate("refresh({routine: true})")


async def drag(page, selector, start, end):
    """Across a chart, between shares of its width."""
    await page.locator(selector).first.scroll_into_view_if_needed()
    box = await page.locator(f"{selector} .nsewdrag").first.bounding_box()
    await page.mouse.move(box["x"] + box["width"] * start, box["y"] + 50)
    await page.mouse.down()
    await page.mouse.move(box["x"] + box["width"] * end, box["y"] + 50, steps=3)
    await page.mouse.up()
