import numpy as np
import pytest

from monitor.config.settings import Settings
from monitor.engine.fleet import Fleet
from monitor.engine.records import Rows
from monitor.report.history import History
from monitor.report.views import stream_view

SETTINGS = Settings(models=[{"inputs": ["u"], "outputs": ["y"], "kind": "linear"}])


def normal_values(records):
    u, noise = np.random.default_rng(0).standard_normal((2, records))
    return np.column_stack([u, u + 0.5 * noise])


def view_of(values, seconds=None, tags=None):
    fleet, history, count = Fleet(SETTINGS), History(SETTINGS), len(values)
    times = 1_000_000 * (np.arange(count) if seconds is None else seconds)
    history.add(fleet.process(Rows(0, ["a"] * count, times, values, np.arange(count))))
    return stream_view(fleet, history, "a", tags)


def test_a_thinned_normal_process_gives_straight_probability_plots():
    view = view_of(normal_values(100_000))
    assert view["trace"]["thinned"]
    (pair,) = view["pairs"]
    for plot in pair["probability"]:
        assert np.polyfit(plot["normal"], plot["observed"], 1) == pytest.approx([1, 0], abs=0.15)
    slope, _ = np.polyfit(pair["quiet"]["input"], pair["quiet"]["output"], 1)
    assert slope == pytest.approx(view["model"]["pairs"][0]["correlation"], abs=0.07)


def test_resent_records_and_a_stamp_far_ahead_leave_time_in_order():
    values, seconds = normal_values(100), np.arange(100)
    values[50:55], seconds[50:55] = values[45:50], seconds[45:50]
    seconds[80] += 86_400
    times = view_of(values, seconds)["trace"]["time"]
    assert times == sorted(times)
    assert (len(times), times[-1]) == (95, 99_000)


def test_no_line_is_drawn_across_a_gap():
    trace = view_of(normal_values(100), np.r_[0:50, 1000:1050])["trace"]
    blank = np.isnan(trace["actual"][0])
    assert np.array(trace["time"])[blank].tolist() == [49_000, 1_000_000]


@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1), (0, 1e-9), (0, 1e12)])
def test_readings_keep_their_detail_at_any_offset_and_scale(offset, scale):
    values = offset + scale * normal_values(100)
    unasked, shown = view_of(values, tags={1})["trace"]["actual"]
    assert unasked is None
    np.testing.assert_allclose(shown, values[:, 1], rtol=0, atol=scale / 1000)
