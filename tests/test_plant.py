import json
from itertools import islice

import numpy as np
import pytest

from monitor import Monitor
from monitor.config.models import ModelSettings
from monitor.plant import FAULTS, MODEL, NO_FAULT, TAGS, Plant, story
from tests.support.plants import row_of, seeds


@pytest.mark.parametrize("kind", [Plant, story.Story])
def test_readings_follow_from_the_seed_however_they_are_taken(kind):
    whole = kind(seed=3).advance(900)
    plant = kind(seed=3)
    pieces = [plant.advance(steps) for steps in (1, 660, 239)]
    assert np.array_equal(whole.values, np.concatenate([piece.values for piece in pieces]))
    assert np.array_equal(whole.times, np.concatenate([piece.times for piece in pieces]))
    assert not np.array_equal(whole.values, kind(seed=4).advance(900).values)


def test_messages_and_rows_hold_the_same_records():
    streams, _, values = Plant().advance(300).rows()
    keys, messages = zip(*islice(Plant().messages(), 1200), strict=True)
    records = [json.loads(message) for message in messages]
    assert list(keys) == [record["stream"] for record in records] == streams
    assert [[record["values"][tag] for tag in TAGS] for record in records] == values.tolist()
    assert records[4]["time"] == "2026-03-01T08:00:01Z"
    assert ModelSettings(**MODEL).tags == TAGS


def test_faults_spare_the_warm_up_and_leave_most_of_the_time_normal():
    faulty, healthy = Plant().advance(5000), Plant(faults=False).advance(5000)
    active = faulty.faults != NO_FAULT
    assert not active[: MODEL["warmup"] + 100].any()
    assert active.any(axis=1).mean() < 0.3
    assert (healthy.faults == NO_FAULT).all()
    for index, fault in enumerate(FAULTS):
        change = (faulty.values - healthy.values)[faulty.faults == index]
        for tag, shift in fault.shifts.items():
            assert abs((change[:, TAGS.index(tag)] / shift).max() - 1) < 0.02


def test_on_any_seed_the_columns_alert_on_their_faults_and_seldom_otherwise():
    faults = found = false = 0
    for seed in seeds(10):
        readings = Plant(seed=seed).advance(4000)
        for unit, active in enumerate((readings.faults != NO_FAULT).T):
            alerts = Monitor(**MODEL).update_many(readings.values[:, unit]).alerts
            fired = np.array([row_of(alert) for alert in alerts if alert.status == "firing"], int)
            starts = np.flatnonzero(np.diff(active, prepend=False) & active)
            starts = starts[starts < 3800]
            own = (fired[:, None] >= starts) & (fired[:, None] < starts + 150)
            faults, found = faults + len(starts), found + own.any(axis=0).sum()
            false += (~own.any(axis=1) & (fired < 3800)).sum()
    assert found >= 0.9 * faults and false <= 0.1 * faults


def first_minute(seed):
    """For each unit, the demo's alerts, as (steps since the first began to foul, alert)."""
    readings = story.Story(seed).advance(story.FIRST_TURN + 60 * story.STEPS_A_SECOND)
    seconds = readings.times / 1e6
    for values in readings.values.swapaxes(0, 1):
        alerts = Monitor(**story.MODEL).update_many(values, seconds).alerts
        yield [(seconds.searchsorted(alert.time.timestamp()) - story.FIRST_TURN, alert) for alert in alerts]


def test_on_nearly_any_seed_the_demo_tells_its_story_within_a_minute():
    outcomes = []
    for seed in seeds(14):
        worn, *sound = first_minute(seed)
        fired = [(step, alert, alert.tags[0]) for step, alert in worn if alert.status == "firing"]
        ended = {alert.id for _, alert in worn if alert.status == "resolved"}
        quiet = not any(sound) and all(step > 0 for step, *_ in fired)
        sized = any(
            (alert.kind, tag.name) == ("drift", story.WORN)
            and tag.departure == pytest.approx(story.FOULING * step, rel=0.3)
            for step, alert, tag in fired
        )
        second = any(
            0 <= step - story.BIAS_AFTER < story.DAY
            and tag.name == story.BIASED
            and tag.departure == pytest.approx(story.BIAS, rel=0.3)
            for step, _, tag in fired
        )
        still_open = sorted(tag.name for _, alert, tag in fired if alert.id not in ended)
        outcomes.append((quiet, sized, second, still_open == [story.WORN, story.BIASED]))
    assert (np.mean(outcomes, axis=0) >= 0.85).all(), outcomes
