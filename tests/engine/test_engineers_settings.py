"""Tolerances, limits and periods."""

from datetime import UTC, datetime

import numpy as np
import pytest

from monitor import Monitor
from monitor.config.settings import Settings
from monitor.engine.records import State
from tests.support.fleets import events, feed, fleet_for
from tests.support.plants import Plant, fired, row_of, share, story

FIRES = [("process", "firing", "y1")]


def second(number):
    return datetime.fromtimestamp(number, UTC).isoformat()


def biased(plant, size, stop=None):
    rows = plant.run(2000)
    rows[1000:stop, 4] += size
    return rows


@pytest.mark.parametrize(
    ("keys", "quiet", "loud"),
    [({"tolerance": 12}, 7, 16), ({"direction": "high"}, -7, 7), ({"direction": "low"}, 7, -7)],
)
def test_a_departure_that_the_engineer_allows_raises_nothing(keys, quiet, loud):
    def trial(plant):
        told = [
            story(plant.monitor(tags={"y1": keys}).update_many(biased(plant, size))) for size in (quiet, loud)
        ]
        return told == [[], FIRES]

    assert share(trial, 15) >= 0.85


def test_a_departure_must_last():
    def trial(plant):
        brief, long = (
            plant.monitor(tags={"y*": {"lasting": "5m"}}).update_many(biased(plant, 10, stop))
            for stop in (1200, None)
        )
        return (
            not brief.alerts
            and not brief.alarm.any()
            and story(long) == FIRES
            and 1280 < row_of(long.alerts[0]) <= 1305
        )

    assert share(trial, 15) >= 0.85


def test_fixed_limits_hold_in_the_warmup_too_and_speak_in_units():
    plant = Plant(0)
    rows = plant.run(400)
    rows[50, 4], rows[100:200, 4], rows[300:, 4] = 99, 96.5, 2
    alerts = plant.monitor(tags={"y1": {"high": 95, "low": 5}, "y*": {"unit": "°C"}}).update_many(rows).alerts
    assert [(a.kind, a.status, row_of(a)) for a in alerts] == [
        ("limit", "firing", 102),
        ("limit", "resolved", 209),
        ("limit", "firing", 302),
    ]
    assert alerts[0].summary == "y1 reads 96.5 °C, above its limit of 95 °C." and "below" in alerts[2].summary


def test_a_warmup_may_be_a_duration():
    plant = Plant(0)
    states = feed(fleet_for(plant, warmup="1h"), plant.run(2000), seconds=np.arange(2000) * 3).scores.state
    assert (states == State.WARMING).sum() == 1201 and states[-1] == State.SCORED


def test_the_baseline_comes_from_the_train_periods():
    def trial(plant):
        rows = plant.run(3000)
        rows[:400, 4] += 30
        rows[1000:1500, 4] += 30
        rows[2500:, 4] += 8
        periods = [[second(400), second(1000)], [second(1500), second(2000)]]
        scores = plant.monitor(train=periods).update_many(rows)
        assert (scores.state == "warming").sum() == 2001
        return story(scores) == FIRES and row_of(scores.alerts[0]) > 2500

    assert share(trial, 12) >= 0.85


def test_train_periods_that_are_past_give_way_to_a_warmup():
    plant = Plant(0)
    outcome = feed(fleet_for(plant, train=[["1969-01-01", "1969-02-01"]]), plant.run(600))
    assert "too few records" in outcome.notices[0] and outcome.scores.state[-1] == State.SCORED


def test_excluded_periods_are_scored_but_never_learned():
    plant = Plant(0)
    rows, keys = plant.run(3000), {"exclude": [[second(100), second(300)], [second(1500), second(2500)]]}
    changed = rows.copy()
    changed[100:300, 4] += 30
    changed[1500:2500, 4] += 0.7
    clean, scores = (plant.monitor(**keys).update_many(given, expected=True) for given in (rows, changed))
    assert (scores.state[700:] == "scored").all()
    np.testing.assert_allclose(scores.expected[2500:2600], clean.expected[2500:2600], atol=0.02)


def test_periods_are_in_the_inputs_timezone():
    model = {"inputs": [], "outputs": ["y"], "exclude": [["2025-07-01", "2025-07-02T06:00:00Z"]]}
    (period,) = Settings(input={"timezone": "Europe/Berlin"}, models=[model]).models[0].exclude
    assert period == (datetime(2025, 6, 30, 22, tzinfo=UTC), datetime(2025, 7, 2, 6, tzinfo=UTC))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"tags": {"yy": {"unit": "K"}}}, "did you mean 'y'"),
        ({"tags": {"y": {"low": 2}, "*": {"high": 1}}}, "'low' must be below"),
        ({"tags": {"y": {"tolerence": 1}}}, "did you mean 'tolerance'"),
        ({"exclude": [["2025-03-10", "2025-03-10"]]}, "must end after"),
        ({"train": [["March", "April"]]}, "is not a time"),
        ({"warmup": 19}, "20 to"),
    ],
)
def test_mistakes_are_named(keys, message):
    with pytest.raises(ValueError, match=message):
        Monitor(inputs=[], outputs=["y"], **keys)


def test_one_tags_change_can_be_accepted_alone():
    def trial(plant):
        rows, unit = plant.run(4000), plant.monitor()
        rows[1000:, 4] += 8
        rows[1500:, 6] -= 8
        if len(unit.update_many(rows[:2000]).alerts) != 2:
            return False
        (ended,) = unit.accept("y1")
        after = unit.update_many(rows[2000:])
        assert ended.tags[0].name == "y1" and "accepted" in ended.summary and (after.state == "scored").all()
        return not after.alerts and [tag.name for tag in unit.status().tags if tag.alert] == ["y3"]

    assert share(trial, 15) >= 0.8


def test_changed_settings_keep_what_was_learned_and_a_dropped_limit_ends_its_alert():
    plant = Plant(0)
    rows, before = plant.run(1500), fleet_for(plant, tags={"y1": {"high": 0}})
    assert events(feed(before, rows, 0, 1000).alerts) == [("limit", "firing")]
    after = fleet_for(plant, tags={"y1": {"tolerance": 9}}, exclude=[["2020-01-01", "2020-02-01"]])
    after.restore("unit", before.snapshot("unit"))
    outcome = feed(after, rows, 1000)
    assert events(outcome.alerts) == [("limit", "resolved")] and "no longer" in outcome.alerts[0].summary
    assert (outcome.scores.state == State.SCORED).all() and after.status("unit").tags[4].tolerance == 9
    assert not fired(outcome, "process")


def test_a_creeping_tag_is_given_a_range_that_holds_when_it_reaches_its_limit():
    def trial(plant):
        rows, hours = plant.run(30_000), np.datetime64("2026-01-01T00") + np.arange(30_000)
        rows[3000:, 4] += np.arange(27_000) / 500
        unit = plant.monitor(tags={"y1": {"high": 90}, "y2": {"high": 900}})
        alerts = unit.update_many(rows[:9000], hours[:9000]).alerts
        ahead, other = (tag.outlook for tag in unit.status().tags[4:6])
        days = ((rows[:, 4] > 90).argmax() - 9000) / 24
        assert other is None
        return (
            "reaches its limit of 90 in" in alerts[-1].summary
            and ahead.earliest < days < ahead.latest < 5 * days
            and ahead.trend == pytest.approx(24 / 500, rel=0.3)
        )

    assert share(trial, 12) >= 0.75


def test_a_tag_that_creeps_away_from_its_limit_is_said_to():
    def trial(plant):
        rows = plant.run(9000)
        rows[3000:, 4] -= np.arange(6000) / 500
        return (
            "away from its limit"
            in plant.monitor(tags={"y1": {"high": 90}}).update_many(rows).alerts[-1].summary
        )

    assert share(trial, 8) >= 0.75
