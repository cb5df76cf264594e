"""What real plants do when nothing is wrong. Each is healthy until `y0` reads high, and needs no settings."""

import numpy as np
import pytest
from scipy.signal import lfilter

from monitor import Monitor
from tests.support.plants import fired, row_of, share, smooth, story

RECORDS, ONSET = 6000, 5600
STEPS = np.arange(RECORDS)


def dead_time(plant):
    rows = plant.run(RECORDS + 40)
    return np.hstack((rows[40:, :3], rows[:-40, 3:]))


def curves(plant):
    inputs = plant.drive(RECORDS)
    rows = plant.respond(np.column_stack((3 * np.tanh(2 * inputs[:, 0]), inputs[:, 1] ** 2, inputs[:, 2])))
    return np.hstack((inputs, rows[:, 3:]))


def seasons(plant):
    """The weather goes far beyond the warm-up's, and its effect is not linear."""
    inputs = plant.drive(RECORDS)
    weather = 12 * np.sin(STEPS / 2500) ** 2 + smooth(plant.random.normal(size=RECORDS), 0.99)
    rows = plant.respond(np.column_stack((weather + weather**2 / 20, inputs[:, 1:])))
    rows[:, 0] = weather
    return rows


def duty_change(plant):
    """A second machine takes over long after the warm-up, with other gains."""
    second, rows = STEPS // 1200 % 2, plant.run(RECORDS)
    rows[:, 3] += second * (20 + rows[:, 1] - 50)
    rows[:, 4] *= second
    rows[:, 0] = second
    return rows


def compass(plant):
    rows, wind = plant.run(RECORDS), 290 + 35 * smooth(plant.random.normal(size=RECORDS), 0.97)
    rows[:, 3], rows[:, 0] = (wind + plant.random.normal(size=RECORDS)) % 360, wind % 360
    rows[:, 4:] = 50 + plant.random.normal(size=(RECORDS, 4))
    return rows


def daily_total(plant):
    rows = plant.run(RECORDS)
    total = (rows[:, 0] + 0.1 * plant.random.normal(size=RECORDS)).cumsum()
    rows[:, 7] = total - total[STEPS // 1440 * 1440]
    return rows


def saturation(plant):
    rows = plant.run(RECORDS)
    rows[:, 4] = np.minimum(rows[:, 4], np.median(rows[:, 4]))
    return rows


@pytest.mark.parametrize("life", [dead_time, curves, seasons, duty_change, compass, daily_total, saturation])
def test_only_the_fault_alerts(life):
    def trial(plant):
        if life is duty_change:
            plant.gains[0] = 0
        rows = life(plant)
        rows[ONSET:, 3] += 10
        rows[:, 3] %= 360
        scores = plant.monitor().update_many(rows)
        return story(scores) == [("process", "firing", "y0")] and row_of(scores.alerts[0]) > ONSET

    assert share(trial, 24) >= (0.5 if life is seasons else 0.75)  # measured: 0.78, and 0.94 or more


@pytest.mark.parametrize("off", [None, {"tag": "u0", "below": 25}], ids=["unaided", "with off"])
def test_a_fault_outlives_stops_as_the_same_alert(off):
    def trial(plant):
        rows, running = plant.run(RECORDS), STEPS % 500 < 400
        rows[3100:, 3] += 20
        warm = lfilter([0.7], [1, -0.3], running)[:, None]
        rows[:, 0] *= running
        rows[:, 3:] = warm * rows[:, 3:] + (1 - warm) * plant.random.normal(size=(RECORDS, 5))
        return story(plant.monitor(off=off, warmup=1500).update_many(rows)) == [("process", "firing", "y0")]

    assert share(trial, 24) >= 0.6  # measured: 0.85 unaided, and 1 with `off`


@pytest.mark.parametrize("warmup", [1500, "2200s"], ids=["ends running", "ends in a stop"])
def test_a_cold_start_gets_time_to_warm_but_a_fault_that_came_in_the_stop_is_found(warmup):
    def trial(plant):
        rows, running = plant.run(RECORDS), STEPS % 1000 >= 300
        running[:2000] = True
        rows[:, 3] -= 12 * np.exp(-(STEPS % 1000 - 300).clip(0) / 25) * (STEPS >= 2000)
        rows[5100:, 4] += 8
        rows[:, 0] *= running
        scores = plant.monitor(off={"tag": "u0", "below": 25, "hold_off": 0}, warmup=warmup).update_many(rows)
        return story(scores) == [("process", "firing", "y1")] and row_of(scores.alerts[0]) < 5450

    assert share(trial, 15) >= 0.75


def test_a_first_stop_is_not_blamed_on_the_plant():
    def trial(plant):
        rows, running = plant.run(RECORDS), (STEPS < 2000) | (STEPS % 1000 > 200)
        rows[~running, 0], rows[~running, 3:] = 0, plant.random.normal(size=((~running).sum(), 5))
        return not fired(plant.monitor().update_many(rows), "process", "drift", "sensor")

    assert share(trial, 24) >= 0.6  # measured: 0.88


def test_daily_rows_alert_within_days():
    def trial(plant):
        rows = plant.run(210)
        rows[200:, 4] += 12
        days = np.datetime64("2026-01-01") + np.arange(210)
        return story(plant.monitor(warmup=100).update_many(rows, days)) == [("process", "firing", "y1")]

    assert share(trial) >= 0.7


@pytest.mark.parametrize("swing", [(0, 2000), (-5, 340), (0, 100)])
def test_a_tag_that_leaps_by_about_a_turn_is_no_angle(swing):
    def trial(plant):
        load = plant.random.uniform(*swing, 3000)
        rows = np.column_stack((load / 10, load + plant.random.normal(size=3000)))
        rows[2800:, 1] += 360
        scores = Monitor(inputs=["wind"], outputs=["power"]).update_many(rows)
        return story(scores) == [("process", "firing", "power")]

    assert share(trial, 6) > 0.8


@pytest.mark.parametrize(
    "keys",
    [{"warmup": "900s"}, {"train": [["1970-01-01", "1970-01-01T00:15:00"]]}],
    ids=["duration", "train"],
)
def test_a_dead_time_is_in_step_however_the_warmup_ends(keys):
    def trial(plant):
        plant.gains *= 5
        return not plant.monitor(**keys).update_many(dead_time(plant)[:1200]).alerts

    assert share(trial, 15) >= 0.8
