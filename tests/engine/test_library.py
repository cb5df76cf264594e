import math
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest

from monitor import Monitor
from tests.support.plants import Plant


def test_one_at_a_time_equals_many_at_once():
    plant = Plant(0)
    rows = plant.run(900)
    rows[700:, 4] += 6
    rows[[300, 600], 5] = np.nan
    many, unit = plant.monitor().update_many(rows), plant.monitor()
    records = [{tag: v for tag, v in zip(plant.tags, row, strict=True) if not math.isnan(v)} for row in rows]
    single = [unit.update(record | {"note": "ignored"}) for record in records]
    for name in ("state", "score", "outlier", "alarm", "suspect"):
        np.testing.assert_array_equal([getattr(score, name) for score in single], getattr(many, name))
    assert [alert for score in single for alert in score.alerts] == many.alerts != []
    assert many.state[[499, 500]].tolist() == ["warming", "scored"]


@pytest.mark.parametrize("bad", [None, "Bad", math.inf, math.nan, 10**400, [1]])
def test_a_value_that_is_no_number_is_missing(bad):
    plant = Plant(0)
    rows, units = plant.run(601), (plant.monitor(), plant.monitor())
    for unit in units:
        unit.update_many(rows[:600])
    record = dict(zip(plant.tags[:-1], rows[600], strict=False))
    assert units[0].update(record | {"y4": bad}).score == units[1].update(record).score > 0
    assert units[0].update({"u0": 1.0}).state == "skipped"


def test_power_models_speak_in_the_tags_own_units():
    random = np.random.default_rng(0)
    flow = np.exp(random.normal(3, 0.5, 800))
    drop = 2 * flow**1.8 * np.exp(0.01 * random.normal(size=800))
    drop[700:] *= 1.2
    flow[600] = 0
    unit, start = Monitor(inputs=["flow"], outputs=["drop"], kind="power"), datetime(2026, 3, 1, tzinfo=UTC)
    scores = [
        unit.update({"flow": f, "drop": d}, start + timedelta(minutes=i))
        for i, (f, d) in enumerate(zip(flow, drop, strict=True))
    ]
    (alert,) = (alert for score in scores for alert in score.alerts)
    assert alert.tags[0].name == "drop" and alert.tags[0].value / alert.tags[0].expected == pytest.approx(
        1.2, abs=0.02
    )
    assert alert.started_at == start + timedelta(minutes=700) and scores[600].state == "scored"


def test_times_may_be_of_any_kind():
    plant, seconds = Plant(0), 1_772_352_000 + 60 * np.arange(800)
    rows = plant.run(800)
    rows[700:, 4] += 10
    stamps = [datetime.fromtimestamp(second, timezone(timedelta(hours=2))) for second in seconds]
    alerts = plant.monitor().update_many(rows, seconds.astype("datetime64[s]")).alerts
    assert stamps[700] < alerts[0].time < stamps[720]
    for times in (seconds, seconds + 0.0, stamps):
        assert plant.monitor().update_many(rows, times).alerts == alerts
    unit, records = plant.monitor(), [dict(zip(plant.tags, row, strict=True)) for row in rows]
    assert [
        a for pair in zip(records, seconds.tolist(), strict=True) for a in unit.update(*pair).alerts
    ] == alerts
    with pytest.raises(ValueError, match="seconds since 1970"):
        plant.monitor().update_many(rows, seconds * 1000)


def test_a_monitor_goes_on_from_what_it_saved():
    plant = Plant(0)
    rows, first, second = plant.run(1500), plant.monitor(), plant.monitor()
    first.update_many(rows[:1000])
    second.load(saved := first.save())
    np.testing.assert_array_equal(first.update_many(rows[1000:]).score, second.update_many(rows[1000:]).score)
    with pytest.raises(ValueError, match="does not fit"):
        plant.monitor(kind="linear").load(saved)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="did you mean 'warmup'"):
        Monitor(inputs=[], outputs=["y"], warm_up=100)
    unit = Monitor(inputs=["feed"], outputs=["purity"])
    with pytest.raises(ValueError, match=r"2 columns \(feed, purity\)"):
        unit.update_many(np.zeros((5, 3)))
    with pytest.raises(ValueError, match="did you mean 'Feed'"):
        unit.update({"Feed": 1, "Purity": 2})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [0.0, 1e-162, 1e200])
def test_values_at_the_ends_of_the_range_keep_scores_finite(size):
    plant = Plant(0)
    assert np.isfinite(plant.monitor().update_many(plant.run(1500) * size).score[500:]).all()
