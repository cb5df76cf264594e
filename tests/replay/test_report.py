import re

import numpy as np
import pytest
from playwright.async_api import expect

from monitor.plant import story
from monitor.replay import report
from tests.support.files import command, save
from tests.support.pages import PHONE, browse, drag, traces

START = np.datetime64("2026-03-01T00:00:00")
SWING, STEP = slice(20_000, 20_120), slice(41_000, 41_300)  # faults of `y` and of `z`, in minutes
ACTUAL = "#diagnosis .actual-chart"


def written(folder, streams, minutes, *arguments, tags=("u", "y", "z"), faults=(SWING, STEP), config=""):
    """The report's address, and the values of the first stream, which alone has faults."""
    random, lines, first = np.random.default_rng(0), [], None
    times = np.datetime_as_string(START + 60 * np.arange(minutes))
    for stream in streams:
        u, *noise = random.normal(size=(3, minutes))
        values, label = (
            np.column_stack([u, 2 * u + 0.1 * noise[0], 0.1 * noise[1] - u]),
            np.zeros(minutes, int),
        )
        if first is None:
            values[faults[0], 1] += 3 + np.sin(np.arange(minutes)[faults[0]])
            values[faults[1], 2] += 10
            label[faults[0]], first = 1, values.round(3)
        quoted = stream.replace('"', '""')
        rows = zip(times, values.round(3).tolist(), label.tolist(), strict=True)
        lines += [f'"{quoted}",{time}Z,{u},{y},{z},{fault}\n' for time, (u, y, z), fault in rows]
    data = save(folder, f"stream,time,{','.join(tags)},fault\n{''.join(lines)}x,never,1,2,3,0\n", "plant.csv")
    model = f"[[models]]\ninputs = {[tags[0]]}\noutputs = {list(tags[1:])}\n"
    model += "warmup = 200\nfalse_alert_interval = 1e9\n"
    command(
        "replay",
        "-c",
        save(folder, model + config, "c.toml"),
        data,
        "--report",
        folder / "r.html",
        *arguments,
    )
    return (folder / "r.html").as_uri(), first


@pytest.fixture(scope="module")
def long_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    events = save(folder, "start,end,tags,note\n2026-03-05,2026-03-05,u,unseen\n", "events.csv")
    zone = '[input]\ntimezone = "Europe/Berlin"\n'
    return written(folder, ["kiln"], 60_000, "--labels", "fault", "--events", events, config=zone)


async def test_a_long_report_draws_summaries_as_bands_and_every_record_near_an_alert(long_run):
    url, values = long_run
    async with browse(url) as page:
        await expect(page.locator("#alerts tbody tr")).to_have_text(
            [re.compile("z"), re.compile("y")]
        )  # by size
        await expect(page.locator("#sources")).to_contain_text(
            re.compile("plant.csv.*60,000 records.*1 bad time")
        )
        await expect(page.locator("#stream-figures")).to_contain_text(
            re.compile(r"in alert[01]\.\d%.*Found1Missed1False1")
        )
        whole = await traces(page, ACTUAL)
        assert "Actual" not in whole and {"Event, found", "Event, missed"} < whole.keys()
        assert max(filter(None, whole["Lowest to highest"]["y"])) == pytest.approx(
            values[:, 2].max(), abs=0.01
        )

        await page.locator("#alerts a").last.click()
        await expect(page.locator(".fault .ending")).to_contain_text("Ended because")
        await expect(page.locator("#diagnosis figcaption").first).to_contain_text("y")
        actual = (await traces(page, ACTUAL))["Actual"]
        onset = actual["x"].index("2026-03-14T22:20:00.000")  # in Berlin
        assert actual["y"][onset : onset + 120] == pytest.approx(values[SWING, 1], abs=0.001)
        await page.get_by_role("link", name="Show UTC").click()
        await expect(page.locator("#zone")).to_contain_text("Times in UTC")
        assert (await traces(page, ACTUAL))["Actual"]["x"][onset] == "2026-03-14T21:20:00.000"

        # Far from any alert there are no records, so no line may be drawn through them.
        await page.goto(f"{url}#stream=kiln&from=2026-03-10T00:00Z&to=2026-03-10T00:10Z")
        await expect(page.locator("#window")).to_contain_text("Bands give")
        assert "Actual" not in await traces(page, ACTUAL)


async def test_zooming_shows_that_stretch_s_tags_and_a_link_keeps_it(long_run):
    async with browse(long_run[0]) as page:
        await expect(page.locator("#diagnosis figcaption").first).to_contain_text("z")
        await drag(page, "#control", 0.32, 0.35)
        await expect(page.locator("#diagnosis figcaption").first).to_contain_text("y")
        window = await page.locator("#window strong").text_content()
        assert "2026-03-14" < window < "2026-03-15"
        await page.reload()
        await expect(page.locator("#window strong")).to_have_text(window)
        await expect(page.locator("#diagnosis figcaption").first).to_contain_text("y")

        await page.locator("#events a").first.click()
        await expect(page.locator("#others")).to_contain_text(re.compile("missed.*unseen"))
        await expect(page.locator(".tag")).to_have_attribute("data-tag", "u")

        await page.evaluate("""addEventListener("beforeprint", () => window.widths = [
            ...document.querySelectorAll(".main-svg, table")
        ].map((each) => each.getBoundingClientRect().right))""")
        await page.pdf(format="A4")
        assert 600 < max(await page.evaluate("widths")) <= 700  # the page's width within its margins


async def test_names_stay_text_and_whole_and_nothing_lies_off_a_phone_s_screen(tmp_path):
    stream = "</script><!--<script><img src=x> a&b=#?/../%41 \"' Öfen/" + "long" * 20
    tags = ["__proto__", "<b>t</b>&amp;%{x}{{7*7}}" + "温度" * 30, "<a href='x'>a</a>"]
    url, _ = written(
        tmp_path, [stream + "1", stream + "2", "other"], 400, tags=tags, faults=(slice(300, 400), slice(0))
    )
    overflowing = """[...document.querySelectorAll("main *:not(.chart *)")].filter(
        (each) => each.getBoundingClientRect().right > 390).map((each) => each.outerHTML.slice(0, 80))"""
    async with browse(url, PHONE) as page:
        await page.fill("#search", "  oFEN  long ")
        await expect(page.locator("#streams td.name")).to_have_text([stream + "1", stream + "2"])
        await expect(page.locator("#streams .badge").first).to_be_in_viewport(ratio=1)
        assert await page.evaluate(overflowing) == []
        await page.get_by_role("link", name=stream + "1").click()
        await expect(page.locator("#name")).to_have_text(stream + "1")
        await expect(page.locator("#diagnosis figcaption").first).to_contain_text(tags[1])
        assert sorted(await page.locator("#tags a").all_text_contents()) == sorted(tags)
        await traces(page, ".pair-chart")
        assert await page.locator("img, b, svg a").count() == 0
        assert await page.evaluate(overflowing) == []

        await page.locator(ACTUAL).first.scroll_into_view_if_needed()
        box, address = await page.locator(ACTUAL).first.bounding_box(), page.url
        before, finger = await page.evaluate("scrollY"), await page.context.new_cdp_session(page)
        for step, kind in enumerate(["touchStart", *["touchMove"] * 6]):
            points = [{"x": 150 + 5 * step, "y": box["y"] + 150 - 20 * step}]
            await finger.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        await finger.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        await page.wait_for_function(f"() => scrollY > {before + 50}")
        assert page.url == address


async def test_a_large_report_lists_every_stream_and_says_what_it_has_no_room_for(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "CHARTED_STREAMS", 60)
    monkeypatch.setattr(report, "CHARTED_BYTES", 300_000)
    url, _ = written(tmp_path, [f"unit-{i}" for i in range(70)], 300, faults=(slice(240, 300), slice(0)))
    packed = re.findall(r'id="data-stream-\d+">([^<]*)', (tmp_path / "r.html").read_text(encoding="utf-8"))
    assert 200_000 < sum(map(len, packed)) <= 300_000
    async with browse(url) as page:
        await page.get_by_role("link", name="unit-0").click()
        await expect(page.locator(".fault")).to_contain_text("no room for the single records")
        await page.go_back()
        await page.get_by_role("link", name="Next").click()
        await expect(page.locator("#paging")).to_contain_text("51 to 70 of 70")
        await page.get_by_role("link", name="unit-69").click()
        await expect(page.locator("#notice")).to_contain_text("no charts of this stream")


def test_a_stream_that_takes_more_room_than_was_estimated_is_still_charted(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "CHARTED_BYTES", 50_000)
    monkeypatch.setattr(report, "_NUMBER_BYTES", 1.0)
    written(tmp_path, ["kiln"], 5000)
    [packed] = re.findall(r'id="data-stream-0">([^<]*)', (tmp_path / "r.html").read_text(encoding="utf-8"))
    assert 10_000 < len(packed) <= 50_000


async def test_two_open_faults_both_show_their_onsets_and_stops_do_not_flatten_them(tmp_path):
    readings = story.Story().advance(story.FIRST_TURN + story.BIAS_AFTER + 2 * story.WEEK)
    table = np.column_stack([readings.times // 1_000_000, readings.values[:, 0]])
    np.savetxt(
        data := tmp_path / "d.csv", table, "%.3f", ",", header=",".join(["time", *story.TAGS]), comments=""
    )
    model = f"inputs = {story.MODEL['inputs']}\noutputs = {story.MODEL['outputs']}\nwarmup = '20d'"
    config = save(tmp_path, f"[[models]]\n{model}\noff = {{ tag = 'feed_t_h', below = 30 }}", "c.toml")
    command("replay", "-c", config, data, "--report", tmp_path / "r.html")
    async with browse((tmp_path / "r.html").as_uri()) as page:
        await expect(page.locator(".fault.critical h2")).to_have_count(2)
        assert await page.locator("#window strong").text_content() < "2026-04-12"
        drawn = await traces(page, chart := f"[data-tag={story.BIASED}] .actual-chart")
        low, high = await page.locator(chart).evaluate("chart => chart.layout.yaxis2.range")
        assert min(filter(None, drawn["Lowest to highest"]["y"])) < 30 < 55 < low < 63 < 68 < high < 75
        shaded = await traces(page, f"[data-tag={story.WORN}] .actual-chart")
        assert max(filter(None, shaded["Warning alert"]["x"])) <= min(
            filter(None, shaded["Critical alert"]["x"])
        )
