"""What each kind of trouble raises, and what it does not. σ is 1 in every plant."""

import numpy as np
import pytest

from tests.support.plants import STRUCTURES, Plant, fired, outlier_rate, row_of

ONSET = 1000
plants = pytest.mark.parametrize(("seed", "structure"), [(seed, s) for s in STRUCTURES for seed in range(3)])


def kinds(scores):
    return [alert.kind for alert in fired(scores)]


@plants
def test_a_lasting_bias_is_one_alert_until_it_ends(seed, structure):
    plant, end = Plant(seed, structure), ONSET + 6000
    rows = plant.run(end + 500)
    rows[ONSET:end, 3 + seed] += 3
    scores = plant.monitor(half_life=1000).update_many(rows)
    firing, resolved = scores.alerts
    assert (firing.kind, firing.status, resolved.status, resolved.id) == (
        "process",
        "firing",
        "resolved",
        firing.id,
    )
    assert ONSET <= firing.started_at.timestamp() <= row_of(firing) < ONSET + 50
    assert end < row_of(resolved) < end + 150
    assert np.flatnonzero(scores.alarm).tolist() == list(range(row_of(firing), row_of(resolved)))
    assert scores.outlier[end - 1000 : end].mean() > 0.9


@plants
def test_a_slow_ramp_is_followed_and_still_raises_an_alert(seed, structure):
    plant = Plant(seed, structure)
    rows = plant.run(ONSET + 25_000)
    rows[ONSET:, 4] += np.linspace(0, 10, 25_000)
    scores = plant.monitor().update_many(rows)
    alert = fired(scores)[0]
    assert alert.kind in ("drift", "process") and alert.tags[0].name == "y1"
    assert scores.alarm[-1]


@plants
def test_harmless_ageing_raises_no_process_alert(seed, structure):
    plant = Plant(seed, structure)
    rows = plant.run(ONSET + 25_000)
    rows[ONSET:, 4] += np.linspace(0, 1.5, 25_000)
    assert not fired(plant.monitor().update_many(rows), "process")


@plants
@pytest.mark.parametrize(("tag", "reading"), [(0, 1e6), (4, 1e6), (5, -1e300)])
def test_one_wild_reading_washes_out(seed, structure, tag, reading):
    plant = Plant(seed, structure)
    rows = plant.run(3000)
    clean, unit = plant.monitor(), plant.monitor()
    clean.update_many(rows)
    rows[ONSET, tag] = reading
    rows[ONSET + 60, 4] += 8
    scores = unit.update_many(rows)
    assert scores.suspect[[ONSET, ONSET + 60]].tolist() == [plant.tags[tag], "y1"]
    assert scores.outlier[ONSET + 1 : ONSET + 60].sum() <= 3
    assert not scores.alerts
    assert unit.describe().coefficients["y1"] == pytest.approx(clean.describe().coefficients["y1"], abs=0.03)


@plants
def test_a_moved_input_raises_inputs_unless_it_is_a_setpoint(seed, structure):
    plant = Plant(seed, structure)
    inputs = plant.drive(3000)
    inputs[ONSET:, 0] += 8
    rows = plant.respond(inputs)
    allowed = plant.monitor(setpoints=["u0"]).update_many(rows)
    assert not allowed.alerts and outlier_rate(allowed) < 0.025
    (alert,) = plant.monitor().update_many(rows).alerts
    assert (alert.kind, alert.tags[0].name) == ("inputs", "u0")
    assert alert.tags[0].expected == pytest.approx(50, abs=1)


def test_alerts_name_the_faulty_sensor_and_what_it_should_read():
    right, errors = [], []
    for seed in range(96):
        plant, tag = Plant(seed, STRUCTURES[seed % 3]), seed % 8
        truth = plant.run(ONSET + 200)
        rows = truth.copy()
        rows[ONSET:, tag] += 4
        alert = fired(plant.monitor().update_many(rows))[-1]
        right.append(alert.tags[0].name == plant.tags[tag] and alert.summary.startswith(plant.tags[tag]))
        if right[-1]:
            assert alert.tags[0].value == pytest.approx(rows[row_of(alert), tag])
            errors.append(abs(alert.tags[0].expected - truth[row_of(alert), tag]))
    assert np.mean(right) >= 0.95
    assert np.mean(errors) < 0.6


@plants
def test_a_sensor_that_turns_noisy_raises_process(seed, structure):
    plant = Plant(seed, structure)
    rows = plant.run(ONSET + 100)
    rows[ONSET:, 6] += 5 * plant.random.normal(size=100)
    assert [(a.kind, a.tags[0].name) for a in plant.monitor().update_many(rows).alerts] == [("process", "y3")]


def test_a_shift_that_duplicated_sensors_share_is_seen():
    plant = Plant(0, "static")
    rows = plant.run(ONSET + 100)
    rows[ONSET:, 3] += 3
    rows[:, 4] = rows[:, 3]
    assert kinds(plant.monitor().update_many(rows)) == ["process"]


@pytest.mark.parametrize("structure", ["static", "lagged"])
def test_an_input_may_rest_for_a_hundred_half_lives(structure):
    plant, end = Plant(1, structure), ONSET + 100_000
    inputs = plant.drive(end + 3000)
    inputs[ONSET:end, 0] = inputs[ONSET, 0]
    scores = plant.monitor(half_life=1000).update_many(plant.respond(inputs))
    assert np.isfinite(scores.score[500:]).all()
    assert 0.01 / 1.5 < outlier_rate(scores) < 0.015
    assert not scores.alarm[end:].any() and scores.outlier[end:].mean() < 0.025


@plants
def test_coarser_rounding_than_the_warmups_is_not_an_alarm_for_good(seed, structure):
    plant = Plant(seed, structure)
    rows = plant.run(3000)
    rows[:, 3] = 2 * rows[:, 0] + 0.01 * plant.random.normal(size=3000)
    rows[ONSET:, 0] = np.round(rows[ONSET:, 0] * 4) / 4
    assert not plant.monitor().update_many(rows).alarm[ONSET + 200 :].any()


def test_a_level_that_wanders_is_no_alarm_but_its_jumps_are_outliers():
    alarms = []
    for seed in range(10):
        plant = Plant(seed, "static")
        rows = plant.run(3000)
        rows[:, 7] = plant.random.normal(size=3000).cumsum()
        rows[2000:, 7] += 10
        scores = plant.monitor().update_many(rows)
        alarms.append(scores.alarm.mean())
        assert scores.suspect[2000] == "y4"
    assert np.mean(alarms) < 0.05


def test_a_setpoint_may_first_move_after_the_warmup():
    for seed in (111, 122, 123):
        plant = Plant(seed, "static")
        inputs = plant.drive(2000)
        inputs[:, 0] = 8 * (np.arange(2000) >= ONSET)
        assert not plant.monitor(setpoints=["u0"]).update_many(plant.respond(inputs)).alerts


def test_a_fault_soon_after_a_setpoint_move_is_seen():
    plant = Plant(0)
    inputs = plant.drive(1400)
    inputs[ONSET:, 0] += 8
    rows = plant.respond(inputs)
    rows[1300:, 5] += 6
    assert [alert.tags[0].name for alert in plant.monitor(setpoints=["u0"]).update_many(rows).alerts] == [
        "y2"
    ]


def test_a_resting_inputs_gain_is_remembered():
    plant = Plant(0, "static")
    inputs = plant.drive(30_000)
    inputs[ONSET:, 0] = 0
    unit = plant.monitor(kind="linear", half_life=200, setpoints=["u0"])
    unit.update_many(plant.respond(inputs))
    gains = [unit.describe().coefficients[output]["u0"] for output in plant.tags[3:]]
    np.testing.assert_allclose(gains, plant.gains[0], atol=0.25)


def test_a_fault_that_creeps_in_is_kept_out_of_the_fit_for_a_while():
    plant = Plant(0, "static")
    rows = plant.run(800)
    clean = plant.monitor().update_many(rows, expected=True).expected
    rows[500:, 3] += np.linspace(0, 0.5, 300)
    np.testing.assert_allclose(plant.monitor().update_many(rows, expected=True).expected, clean)
