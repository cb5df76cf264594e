import numpy as np
import pytest
from playwright.async_api import expect

from monitor.errors import MonitorError
from monitor.report import page as report
from tests.support.pages import Watched, browse, traces


def written(watched, folder):
    report.write_report(folder / "report.html", watched.history, watched.fleet)
    return (folder / "report.html").as_uri()


async def test_a_report_leads_from_the_fleet_to_the_faulty_sensor(tmp_path):
    async with browse(written(Watched(["west", "east", "back"]).run_to(690), tmp_path)) as page:
        await expect(page.locator("#streams .name")).to_have_text(["west", "back", "east"])
        await expect(page.locator("#streams .badge")).to_have_text(["Process alert", "Normal", "Normal"])
        await page.get_by_role("link", name="west").click()
        await expect(page.locator("#banner")).to_contain_text("top_temp_c")

        control = await traces(page, "#control")
        score, limit = (np.array(control[name]["y"], float) for name in ("Score", "Limit"))
        assert (score > limit)[600:].mean() > 0.9 > 0.2 > (score > limit)[500:600].mean()
        assert control["Score"]["x"][600] == "2026-03-01T08:10:00.000"
        (band,) = (trace for name, trace in control.items() if name.endswith("alert"))
        assert "2026-03-01T08:09:30" < band["x"][0] < "2026-03-01T08:10:30"

        await expect(page.locator("#tags figcaption").first).to_contain_text("top_temp_c")
        suspect = await traces(page, "#tags figure:first-child .chart")
        onset = suspect["Actual"]["x"].index("2026-03-01T08:10:00.000")
        assert onset < 300  # close up
        assert suspect["Actual"]["y"][onset] - suspect["Expected"]["y"][onset] == pytest.approx(3, abs=0.6)

        scatter = await traces(page, "#scatter")
        assert len(scatter["Normal"]["x"]) + len(scatter["In alarm"]["x"]) == 190
        await expect(page.locator(".probability:has(.point)")).to_have_count(3)
        await expect(page.locator("#pairs tr").first).to_contain_text("0.9")
        await expect(page.locator("#output-weights .ytick")).to_have_count(6)


async def test_charts_over_time_zoom_together_and_any_tag_can_be_shown(tmp_path):
    async with browse(written(Watched(["only"]).run_to(1000), tmp_path)) as page:
        await expect(page.locator("#name")).to_have_text("only")
        await expect(page.locator("#alerts")).not_to_contain_text("Still firing")
        await traces(page, "#control")
        box = await page.locator("#control .nsewdrag").first.bounding_box()
        await page.mouse.move(box["x"] + box["width"] * 0.5, box["y"] + 50)
        await page.mouse.down()
        await page.mouse.move(box["x"] + box["width"] * 0.75, box["y"] + 50, steps=3)
        await page.mouse.up()
        await expect(page.locator("#whole")).to_be_enabled()
        await page.select_option("#extra-tag", "steam_t_h")
        await expect(page.locator("#tags figcaption").first).to_have_text("steam_t_h")
        steam = (await traces(page, "#tags figure:first-child .chart"))["Actual"]
        assert len(steam["y"]) == pytest.approx(250, abs=8)
        assert steam["x"][0].startswith("2026-03-01T08:08:")
        assert np.mean(steam["y"]) == pytest.approx(9.5, abs=1)

        await page.click("#whole")
        assert len((await traces(page, "#control"))["Score"]["x"]) == 1000
        await page.locator("#alerts tr").last.click()
        assert 200 < len((await traces(page, "#control"))["Score"]["x"]) < 800


async def test_names_stay_text(tmp_path):
    stream = "</script><!--<script><img src=x> a&b=#?/../%41 \"'"
    tags = [
        "__proto__",
        "{{ 7 * 7 }}",
        "$x^2$",
        "<b>t</b>",
        "<a href='x'>a</a>",
        "&amp;",
        "%{x}",
        "1<br>2",
        "温度",
    ]
    async with browse(written(Watched([stream, "other"], tags).run_to(690), tmp_path)) as page:
        await page.get_by_role("link", name=stream).click()
        await expect(page.locator("#name")).to_have_text(stream)
        await expect(page.locator("#banner")).to_contain_text("<b>t</b>")
        await expect(page.locator("#tags figcaption").first).to_contain_text("<b>t</b>")
        await expect(page.locator("#extra-tag option")).to_have_text(["Show another tag…", *tags])
        await traces(page, "#output-weights")
        labels = await page.locator("#output-weights .ytick").all_text_contents()
        assert sorted(label.strip() for label in labels) == sorted(tags[3:])
        assert await page.locator("img, b, svg a").count() == 0


async def test_a_large_report_lists_every_stream_and_says_which_it_does_not_chart(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "CHARTED_STREAMS", 60)
    async with browse(written(Watched([f"unit-{i}" for i in range(120)]).run_to(5), tmp_path)) as page:
        await page.click("#next")
        await expect(page.locator("#shown")).to_contain_text("51 to 100 of 120")
        await page.get_by_role("link", name="unit-50").click()
        await expect(page.locator("#state")).to_have_text("Learning 1%")
        await expect(page.locator("#tags .trace").first).to_be_attached()
        await page.go_back()
        await page.fill("#search", "UNIT-119")
        await expect(page.locator("#streams .name")).to_have_text(["unit-119"])
        await page.get_by_role("link", name="unit-119").click()
        await expect(page.locator("#banner")).to_contain_text("no charts of this stream")


def test_a_report_that_cannot_be_written_says_why(tmp_path):
    with pytest.raises(MonitorError, match=r"cannot write the report .* No such file"):
        written(Watched(["a"]), tmp_path / "absent")
