import json
import re
import time

import aiohttp
import pytest
from playwright.async_api import expect

from monitor.plant import OUTPUTS
from tests.support.daemon import Running, plant_messages, write_config
from tests.support.operators import get
from tests.support.pages import Watched, browse, refreshed, traces

ODD_NAME = "west<i>end</i>/#1 & 2+"
TOKEN = "s3cret"
ACTUAL = "#diagnosis .actual-chart"


@pytest.fixture
def watched():
    return Watched([ODD_NAME, "Süd"], fault=(600, 10_000), http={"token": TOKEN})


async def test_the_page_follows_a_fault_and_keeps_the_reader_s_place(watched):
    async with watched.run_to(590).serving() as url, browse(url) as page:
        await expect(page.locator("#streams td.name")).to_have_text(["Süd", ODD_NAME])
        await page.get_by_role("link", name=ODD_NAME).focus()
        watched.run_to(690)
        await refreshed(page)
        await expect(page.locator("#streams td.name")).to_have_text([ODD_NAME, "Süd"])
        await page.keyboard.press("Enter")
        await expect(page.locator(".fault h2").first).to_contain_text("Since 2026-03-01 08:")

        await page.locator("#alerts a").first.click()
        await expect(page).to_have_url(re.compile("alert="))
        await page.locator(".fault p").first.select_text()
        selected = await page.evaluate("getSelection().toString()")
        watched.run_to(800, size=4.6)
        await refreshed(page)
        # The fault has grown, but not enough for a new alert.
        then, now = page.locator(".fault td:not(.now) strong").last, page.locator(".fault .now strong").first
        assert float(await then.text_content()) == pytest.approx(3, abs=0.5)
        assert float(await now.text_content()) == pytest.approx(4.6, abs=0.3)
        await expect(page.locator("#tags td.name").first).to_have_text("top_temp_c")
        departure = await traces(page, ".departure-chart")
        assert departure["Departure"]["y"][-1] > 4 > 3 > max(departure["Tolerance"]["y"]) > 0
        assert await page.evaluate("getSelection().toString()") == selected != ""
        assert (await traces(page, ACTUAL))["Actual"]["x"][-1] == "2026-03-01T08:13:19.000"
        await expect(page.locator("#connection")).to_contain_text("Live")

        await page.get_by_role("link", name="Earlier").click()
        await expect(page.locator("#connection")).to_contain_text("past stretch")
        await page.get_by_role("link", name="Back to now").click()
        await expect(page.locator("#connection")).to_contain_text("Live")


async def test_the_page_never_looks_well_when_it_cannot_know(watched):
    watched.owned, watched.unready = [], "starting"
    async with watched.serving() as url, browse(url, tolerated=["net::ERR_"]) as page:
        await expect(page.locator("#problem")).to_contain_text("starting")
        await expect(page.locator("#fleet-figures dd")).to_have_text(["Unknown"] * 3)
        await page.goto(f"{url}/#stream=Süd")
        await expect(page.locator("#notice")).to_contain_text("cannot be shown now")

        watched.run_to(550).owned, watched.unready = [watched.fleet], None
        await refreshed(page)
        await expect(page.locator("#state")).to_have_text("Normal")
        await page.route("**/live/stream*", lambda route: route.abort())
        await refreshed(page)
        await page.locator("#model").scroll_into_view_if_needed()
        await expect(page.get_by_text("does not answer")).to_be_in_viewport()
        await expect(page.locator("#state")).to_have_text("Unknown")
        await expect(page.locator("header")).not_to_contain_text("Live")


async def test_an_operator_acts_with_the_token_and_sees_the_trail(watched):
    async def send(button, reason, token=TOKEN):
        await page.get_by_role("button", name=button).first.click()
        await page.get_by_label("Reason").fill(reason)
        await page.get_by_label("Token").fill(token)
        await page.keyboard.press("Enter")

    async with watched.run_to(900).serving() as url, browse(url, tolerated=["401", "409"]) as page:
        await page.get_by_role("link", name=ODD_NAME).click()
        for token, answer in (("wrong", "token is missing or wrong"), (TOKEN, "Refused")):
            await send("Roll back…", "too early", token)
            await expect(page.locator("#command-answer")).to_contain_text(answer)
            await page.keyboard.press("Escape")
        await send("Accept this tag…", "new <b>thermocouple</b>")
        await expect(page.locator("#alerts")).to_contain_text("accepted")
        assert not watched.fleet.open_alerts()
        await expect(page.locator("#audit td.name").first).to_have_text("Accept top_temp_c")
        await send("Hold learning…", "trial")
        await expect(page.locator("#state")).to_contain_text("Learning held")
        await expect(page.locator("#audit td.wide")).to_contain_text(
            ["trial", "new <b>thermocouple</b>", "too early"]
        )
        watched.run_to(950).history.add_events(watched.fleet.mark_silent(ODD_NAME, time.time_ns() // 1000))
        await refreshed(page)
        control = await traces(page, "#control")
        await expect(page.locator("#control .annotation")).to_have_text(["Accepted", "Held"])
        assert control["Silence"]["x"][0] == "2026-03-01T08:15:49.000"
        assert control["Learning held"]["x"][0] == "2026-03-01T08:14:59.000"


async def test_history_outlasts_a_kill_and_a_damaged_file_stops_nothing(tmp_path):
    async def shown(daemon):
        await daemon.ready()
        return json.loads(daemon.get("/live/stream?name=column-1&tag=top_temp_c")[1])["view"]

    config = write_config(tmp_path)
    with Running(config) as daemon:
        daemon.feed(plant_messages(1, 1000))
        await daemon.consumed(1000)
        before = await shown(daemon)
    with Running(config) as daemon:
        assert await shown(daemon) == before
    assert len(before["trace"]["records"]["time"]) == 1000 and before["alerts"]
    (tmp_path / "state/history.sqlite").write_bytes(b"damaged" * 100)
    with Running(config) as daemon:
        assert (await shown(daemon))["status"]["records"] == 1000
        assert "history stays in memory" in daemon.log


async def test_what_the_page_is_served(watched):
    watched.run_to(690).history.forget(ODD_NAME)
    async with watched.serving() as url, aiohttp.ClientSession(url) as client:
        policy = (await client.get("/")).headers["Content-Security-Policy"]
        assert (
            "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
        )

        first = await client.get("/live/plotly.js")
        assert b"plotly.js v" in await first.read()
        again = await client.get("/live/plotly.js", headers={"If-None-Match": first.headers["ETag"]})
        assert (first.status, again.status) == (200, 304)

        without_history = (await get(f"{url}/live/stream", name=ODD_NAME))["view"]
        assert ("process", True) in [(alert["kind"], alert["firing"]) for alert in without_history["alerts"]]
        assert await get(f"{url}/live/stream", name="unknown") == {"view": None, "problem": None}
        assert [
            row["stream"] for row in (await get(f"{url}/live/fleet", search=" SUD "))["view"]["rows"]
        ] == ["Süd"]
        for query in ("fleet?offset=-1", "stream?start=nan", "stream?end=x"):
            assert (await client.get(f"/live/{query}")).status == 400


async def test_a_quiet_stream_charts_outputs_and_an_alert_without_a_token_says_how_to_accept():
    watched = Watched(["unit"]).run_to(590)
    async with watched.serving() as url, browse(f"{url}/#stream=unit") as page:
        await expect(page.locator("#others .tag")).to_have_count(2)
        charted = await page.locator("#others .tag").evaluate_all(
            "all => all.map((each) => each.dataset.tag)"
        )
        assert set(charted) < set(OUTPUTS)
        await expect(page.locator("#commands")).to_be_empty()
        watched.run_to(690)
        await refreshed(page)
        await expect(page.locator("#commands")).to_contain_text("http.token")
