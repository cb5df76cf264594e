import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from playwright.async_api import expect

from monitor.service.live import add_routes
from tests.support.pages import Watched, browse, traces

ODD_NAME = "west<i>end</i>/#1 & 2+"


@pytest.fixture
def watched():
    return Watched([ODD_NAME, "east"])


@pytest.fixture
async def client(watched):
    app = web.Application()
    add_routes(app, watched, watched.history)
    async with TestClient(TestServer(app)) as client:
        yield client


async def test_the_page_follows_the_daemon_and_says_when_it_is_out_of_date(watched, client):
    watched.run_to(590)
    async with browse(str(client.make_url("/")), tolerated=["net::ERR_"]) as page:
        await expect(page.locator("#streams .name")).to_have_text(["east", ODD_NAME])
        await page.get_by_role("link", name=ODD_NAME).click()
        assert len((await traces(page, "#control"))["Score"]["x"]) == 590
        await page.select_option("#pair", "Pair 2")

        watched.run_to(690)
        await expect(page.locator("#banner")).to_contain_text("top_temp_c")
        assert len((await traces(page, "#control"))["Score"]["x"]) == 690
        await expect(page.locator("#output-caption")).to_contain_text("pair 2")
        await page.select_option("#extra-tag", "steam_t_h")
        await expect(page.locator("#tags figcaption").first).to_have_text("steam_t_h")
        steam = (await traces(page, "#tags figure:first-child .chart"))["Actual"]
        assert steam["y"][-1] == pytest.approx(9.5, abs=1.5)
        await page.go_back()
        await expect(page.locator("#streams .name")).to_have_text([ODD_NAME, "east"])

        await client.server.close()
        await expect(page.locator("#connection")).to_contain_text("out of date")


async def test_the_page_may_run_only_its_own_code(client):
    policy = (await client.get("/")).headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy


async def test_the_chart_library_is_sent_once(client):
    first = await client.get("/live/plotly.js")
    assert b"plotly.js v" in await first.read()
    again = await client.get("/live/plotly.js", headers={"If-None-Match": first.headers["ETag"]})
    assert (first.status, again.status) == (200, 304)


async def test_an_alert_from_before_a_restart_is_shown_without_any_history(watched, client):
    watched.run_to(690).history.forget(ODD_NAME)
    view = await (await client.get("/live/stream", params={"name": ODD_NAME})).json()
    assert view["trace"] is None
    assert ("process", None) in [(alert["kind"], alert["end"]) for alert in view["alerts"]]


async def test_bad_requests_are_refused(client):
    assert (await client.get("/live/stream?name=unknown")).status == 404
    assert (await client.get("/live/fleet?offset=-1")).status == 400
    assert (await (await client.get("/live/fleet")).json())["rows"] == []
