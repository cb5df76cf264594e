import numpy as np
import pytest

from monitor.config.settings import Settings
from monitor.engine.alerts import to_datetime
from monitor.engine.fleet import Fleet
from monitor.engine.records import Rows
from monitor.history.history import History
from monitor.history.notes import Mark
from monitor.service.web.pages.stream_view import StreamView

SETTINGS = Settings(models=[{"inputs": ["u"], "outputs": ["y"], "kind": "linear"}])


def normal_values(records):
    u, noise = np.random.default_rng(0).standard_normal((2, records))
    return np.column_stack([u, u + 0.5 * noise])


def view_of(values, seconds=None, marks=()):
    fleet, history, count = Fleet(SETTINGS), History(SETTINGS), len(values)
    times = 1_000_000 * (np.arange(count) if seconds is None else seconds)
    outcome = fleet.process(Rows(0, ["a"] * count, times, values, np.arange(count)))
    history.add(outcome.scores)
    history.add_events([*outcome.alerts, *marks])
    return StreamView(fleet, history, "a")


def records_of(view, tags=("y",)):
    return view.window(tags, -np.inf, np.inf)["records"]


def test_a_normal_process_gives_straight_probability_plots():
    facts = view_of(normal_values(20_000)).facts()
    (pair,) = facts["pairs"]
    for plot in pair["probability"]:
        assert np.polyfit(plot["normal"], plot["observed"], 1) == pytest.approx([1, 0], abs=0.15)
    slope, _ = np.polyfit(pair["quiet"]["input"], pair["quiet"]["output"], 1)
    assert slope == pytest.approx(facts["model"]["pairs"][0]["correlation"], abs=0.07)


@pytest.mark.parametrize("length", [100, 5000])
def test_no_record_of_a_fault_counts_as_normal_and_a_long_one_leaves_some_that_do(length):
    values = normal_values(1000 + length)
    values[1000:, 1] += 10
    (pair,) = view_of(values).facts()["pairs"]
    residuals = pair["probability"][2]["observed"]
    assert len(residuals) > 100 and max(map(abs, residuals)) < 5


def test_the_variates_are_those_of_the_present_baseline():
    moment = to_datetime(899_000_000)
    (pair,) = view_of(normal_values(1000), marks=[Mark("1", "a", "accept", moment, moment, "")]).facts()[
        "pairs"
    ]
    assert len(pair["quiet"]["input"]) == 100


def test_resent_records_and_a_stamp_far_ahead_leave_time_in_order():
    values, seconds = normal_values(100), np.arange(100)
    values[50:55], seconds[50:55] = values[45:50], seconds[45:50]
    seconds[80] += 86_400
    times = records_of(view_of(values, seconds))["time"]
    assert times == [1000 * second for second in range(100) if second not in (*range(50, 55), 80)]


def test_a_gap_is_marked():
    assert records_of(view_of(normal_values(100), np.r_[0:50, 1000:1050]))["gaps"] == [49]


def test_a_long_stretch_comes_as_summaries_and_a_short_one_as_records():
    view = view_of(normal_values(50_000))
    whole, part = view.window(["y"], -np.inf, np.inf), view.window(["y"], 1e9, 2e9)
    assert sum(whole["runs"]["records"]) == 50_000 and len(whole["runs"]["first"]) < 600
    assert (len(part["records"]["time"]), part["runs"]["first"]) == (1001, [])


@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1), (0, 1e-9), (0, 1e12)])
def test_readings_keep_their_detail_at_any_offset_and_scale(offset, scale):
    values = offset + scale * normal_values(100)
    (shown,) = records_of(view_of(values), ["y", "unknown"])["tags"]
    np.testing.assert_allclose(shown["actual"], values[:, 1], rtol=0, atol=scale / 1000)
