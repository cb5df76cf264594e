import re
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families

from monitor.service.metrics import streams
from tests.support.needs import ROOT, program
from tests.support.operators import ODD_NAMES, View, feed, get, serving, small_fleet


@pytest.fixture
def view():
    view = View(small_fleet())
    view.totals.records = 2185
    view.totals.rejected["malformed"] = 3
    view.totals.lag["plant", 2] = 40
    return view


def series(text, name):
    """By label values, in the order of the labels' names."""
    samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
    return {tuple(s.labels.values()): s.value for s in samples if s.name == f"monitor_{name}"}


async def scrape(view):
    async with serving(view) as url:
        return await get(f"{url}/metrics")


async def test_metrics_show_the_service_and_each_stream(view):
    text = await scrape(view)
    status = view.owned[0].status("alarmed")
    assert series(text, "records_total") == {(): 2185}
    assert series(text, "rejected_total") == {("malformed",): 3}
    assert series(text, "lag_records") == {("2", "plant"): 40}
    assert series(text, "streams") == {("warming",): 1, ("scored",): 7, ("off",): 0, ("skipped",): 0}
    assert series(text, "stream_alerts_firing") == {("process", status.alerts[0].severity, "alarmed"): 1}
    scores = series(text, "stream_score")
    assert set(scores) == {(name,) for name in ("alarmed", "quiet", *ODD_NAMES)}
    assert scores["alarmed",] == status.score > series(text, "stream_limit")["alarmed",]
    assert series(text, "stream_warmup_ratio")["new",] == pytest.approx(0.25, abs=0.02)
    assert series(text, "stream_variate")["1", "alarmed", "residual"] == status.variates[0][2]
    assert series(text, "stream_correlation")["1", "quiet"] > 0.99
    assert series(text, "stream_omega")["1", "alarmed"] == status.omegas[0]
    assert series(text, "stream_last_record_timestamp_seconds")["quiet",] == 1_704_067_200 + 299


async def test_promtool_accepts_them(view):
    checked = subprocess.run(  # noqa: ASYNC221
        [program("promtool"), "check", "metrics"], input=await scrape(view), text=True, capture_output=True
    )
    assert (checked.returncode, checked.stderr) == (0, "")


async def test_the_manual_lists_exactly_these_metrics(view):
    served = set(re.findall(r"^# TYPE (\w+)", await scrape(view), re.MULTILINE))
    listed = set(re.findall(r"`(monitor_\w+)`", (ROOT / "docs" / "metrics.md").read_text(encoding="utf-8")))
    assert listed == {name for name in served if not name.startswith("monitor_process_")}


async def test_the_cap_never_leaves_out_a_stream_in_alarm(view):
    [fleet] = view.owned

    async def detailed():
        text = await get(f"{url}/metrics")
        names = {name for (name,) in series(text, "stream_records_total")}
        assert series(text, "streams_omitted") == {(): len(fleet) - len(names)}
        return names

    async with serving(view, metric_streams=2) as url:
        assert await detailed() == {"alarmed", "-dash"}
        for name in ("quiet", ".."):
            feed(fleet, name, 60, bias=5)
        assert await detailed() == {"alarmed", "quiet", ".."}
        fleet.command("..", "accept")
        assert await detailed() == {"alarmed", "quiet"}
        fleet.command("quiet", "accept")
        assert await detailed() == {"alarmed", "quiet"}  # its recovery stays in view


async def test_each_tag_s_departure_is_shown_under_a_cap_that_spares_those_in_alarm(view, monkeypatch):
    text = await scrape(view)
    departures, tolerances = series(text, "tag_departure"), series(text, "tag_tolerance")
    assert departures["alarmed", "purity"] == pytest.approx(5, abs=1)
    assert abs(departures["quiet", "purity"]) < tolerances["quiet", "purity"] < 5
    monkeypatch.setattr(streams, "TAGS_A_STREAM", 0)
    text = await scrape(view)
    assert list(series(text, "tag_departure")) == [("alarmed", "purity")]
    assert series(text, "tags_omitted") == {(): len(tolerances) - 1}
