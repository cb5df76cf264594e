"""What each kind of trouble raises, and what it does not, as rates over random plants. σ is 1 in each."""

import numpy as np
import pytest

from tests.support.fleets import feed, fleet_for
from tests.support.plants import Plant, fired, outlier_rate, plants, row_of, seeds, share, smooth, story

ONSET = 1000


def test_a_lasting_bias_is_one_alert_until_it_ends_and_never_moves_the_expected_value():
    def trial(plant):
        rows, end, tag = plant.run(ONSET + 6500), ONSET + 6000, 3 + plant.seed % 5
        truth = rows[:, tag].copy()
        rows[ONSET:end, tag] += 4
        scores = plant.monitor(half_life=1000).update_many(rows, expected=True)
        if story(scores) != [("process", status, plant.tags[tag]) for status in ("firing", "resolved")]:
            return False
        firing, resolved = scores.alerts
        assert firing.id == resolved.id and "back to normal" in resolved.summary
        assert np.flatnonzero(scores.alarm).tolist() == list(range(row_of(firing), row_of(resolved)))
        return (
            abs(firing.started_at.timestamp() - ONSET) < 20
            and ONSET < row_of(firing) < ONSET + 60
            and end < row_of(resolved) < end + 200
            and abs((truth - scores.expected[:, tag])[end - 3000 : end].mean()) < 0.4
            and scores.outlier[end - 1000 : end].mean() > 0.9
        )

    assert share(trial) >= 0.8


def test_a_bias_of_three_sigma_alerts_within_150_records():
    def trial(plant):
        rows = plant.run(ONSET + 150)
        rows[ONSET:, 4] -= 3
        return story(plant.monitor().update_many(rows)) == [("process", "firing", "y1")]

    assert share(trial, 60) >= 0.85


def test_a_second_fault_has_an_alert_and_an_end_of_its_own():
    def trial(plant):
        rows = plant.run(3500)
        rows[ONSET:2500, 4] += 8
        rows[1800:3000, 6] -= 8
        return story(plant.monitor().update_many(rows)) == [
            ("process", status, tag) for status in ("firing", "resolved") for tag in ("y1", "y3")
        ]

    assert share(trial) >= 0.85


def test_the_other_tags_go_on_being_learned_beside_a_fault():
    def trial(plant):
        rows = plant.run(8000)
        rows[ONSET:, 4] += 8
        rows[:, 6] += np.clip(np.arange(8000) / 3000 - 0.5, 0, 1)
        scores = plant.monitor(half_life=500).update_many(rows, expected=True)
        errors = (rows - scores.expected)[-1500:].mean(axis=0)
        return abs(errors[6]) < 0.3 and abs(errors[4] - 8) < 0.5

    assert share(trial, 15) >= 0.8


def test_an_upset_that_moves_many_tags_is_one_alert():
    def trial(plant):
        rows = plant.run(ONSET + 400)
        for n, tag in enumerate(range(3, 13)):
            rows[ONSET + 5 * n :, tag] += plant.random.choice([-12, 12])
        return len(plant.monitor().update_many(rows).alerts) == 1

    assert share(trial, outputs=12) >= 0.85


def test_an_upset_that_outlasts_its_first_tag_goes_on_under_the_name_of_what_is_left():
    def trial(plant):
        rows = plant.run(ONSET + 1000)
        rows[ONSET : ONSET + 200, 3] += 30
        rows[ONSET + 5 :, 5] -= 8
        scores = plant.monitor().update_many(rows)
        return (
            story(scores)
            == [("process", "firing", "y0"), ("process", "resolved", "y0"), ("process", "firing", "y2")]
            and "y0 is back to normal" in scores.alerts[1].summary
            and abs(scores.alerts[2].started_at.timestamp() - ONSET) < 25
            and scores.alarm[ONSET + 20 :].all()
        )

    assert share(trial) >= 0.8


def twins(plant, records):
    """y3 and y4 are two sensors on one pipe, so the one-step model sees the least gap between them."""
    rows = plant.run(records)
    rows[:, 7] = rows[:, 6] + 1e-3 * plant.random.normal(size=records)
    return rows


def test_a_fault_that_comes_and_goes_is_one_alert_while_the_residual_variates_stay_off():
    def trial(plant):
        rows = twins(plant, ONSET + 700)
        rows[ONSET:, 3] += 10 * (np.arange(700) % 200 < 100)
        rows[ONSET:, 7] += 0.02
        return story(plant.monitor().update_many(rows)) == [("process", "firing", "y0")]

    assert share(trial, 15) >= 0.8


def test_a_standing_fault_does_not_keep_a_later_harmless_change_from_being_learned():
    def trial(plant):
        rows = twins(plant, 16_000)
        rows[:, 3] += np.clip(np.arange(16_000) / 1300 - 1, 0, 6)
        rows[12_000:, 7] += 0.02
        scores = plant.monitor(half_life=500).update_many(rows)
        return scores.alarm[11_000:].all() and scores.outlier[-1000:].mean() < 0.1

    assert share(trial, 9) >= 0.55


def test_a_step_is_a_fault_of_its_own_even_as_a_drift_is_raised():
    def trial(plant):
        rows = plant.run(5000)
        rows[ONSET:, 3] += np.arange(4000) / 300
        raised = fired(plant.monitor().update_many(rows), "drift")
        if not raised:
            return False
        rows[(step := row_of(raised[-1]) + 10) :, 5] += 10
        return story(plant.monitor().update_many(rows[: step + 50]))[-1] == ("process", "firing", "y2")

    assert share(trial, 15) >= 0.8


def test_a_short_step_is_seen_on_a_tag_that_wanders_nearly_as_far():
    def trial(plant):
        rows = plant.run(6100)
        rows[:, 7] = 50 + smooth(smooth(plant.random.normal(size=6100), 0.97), 0.8) / 3
        rows[6000:6020, 7] += 4.5 * rows[:, 7].std() * np.sign(rows[5999, 7] - 50)
        return story(plant.monitor().update_many(rows))[:1] == [("process", "firing", "y4")]

    assert share(trial, 20) >= 0.7


def test_a_plunge_within_a_wandering_tags_limit_alerts_if_the_residual_variates_blame_that_tag():
    def trial(plant):
        rows = plant.run(12100)
        rows[:, 7] = 50 + smooth(smooth(plant.random.normal(size=12100), 0.99), 0.8) / 3
        rows[12000:, 7] += (50 - 5.8 * rows[:, 7].std() - rows[12000:, 7]) * np.minimum(
            np.arange(100) / 40, 1
        )
        alerts = fired(plant.monitor().update_many(rows))
        return any(alert.tags[0].name == "y4" and row_of(alert) >= 12000 for alert in alerts)

    assert share(trial, 100) >= 0.55  # the level model's own limits find under half


def test_an_input_that_has_been_far_out_and_back_may_go_there_again():
    def trial(plant):
        inputs = plant.drive(6000)
        for start, move in ((2000, 10), (3000, 9), (4000, 11), (5000, -12)):
            inputs[start : start + 100, 0] += move
        alerts = fired(plant.monitor().update_many(plant.respond(inputs)), "inputs")
        return [row_of(alert) // 1000 for alert in alerts] == [2, 5]

    assert share(trial, 20) >= 0.7


@pytest.mark.parametrize(("size", "severity"), [(1.8, "info"), (4, "warning"), (12, "critical")])
def test_severity_follows_the_size(size, severity):
    severities = []
    for seed in seeds(30):
        plant = Plant(seed, "static")
        rows = plant.run(4000)
        rows[3000:, 4] += size
        severities += [alert.severity for alert in fired(plant.monitor().update_many(rows), "process")]
    assert severities.count(severity) >= 15


@pytest.mark.parametrize("further", [12, -20])
def test_a_further_change_of_a_faulty_tag_is_raised_again(further):
    def trial(plant):
        rows = plant.run(3000)
        rows[ONSET:, 4] += 5
        rows[2000:, 4] += further
        alerts = plant.monitor().update_many(rows).alerts
        return (
            [alert.status for alert in alerts] == ["firing", "resolved", "firing"]
            and "changed further" in alerts[1].summary
            and 2000 < row_of(alerts[2]) < 2150
            and alerts[2].id != alerts[0].id
            and alerts[2].kind == "process"
            and abs(alerts[2].started_at.timestamp() - 2000) < 20
        )

    assert share(trial) >= 0.7


@pytest.mark.parametrize(
    ("records", "half_life"), [(25_000, 5000), (30_000, 300)], ids=["lagging", "followed"]
)
def test_a_slow_ramp_is_drift_and_the_expected_value_stays_behind(records, half_life):
    def trial(plant):
        rows = plant.run(ONSET + records)
        truth = rows[:, 4].copy()
        rows[ONSET:, 4] += np.linspace(0, 10, records)
        scores = plant.monitor(half_life=half_life).update_many(rows, expected=True)
        first = [(alert.kind, alert.tags[0].name) for alert in fired(scores)][:1]
        absorbed = (scores.expected[:, 4] - truth)[-2000:].mean()
        return first == [("drift", "y1")] and scores.alarm[-1] and absorbed < 3

    assert share(trial, 12) >= 0.55  # measured: 0.83, and 1 where the model lags


@pytest.mark.parametrize("records_a_sigma", [200, 500])
def test_a_young_model_does_not_learn_a_ramp_either(records_a_sigma):
    def trial(plant):
        rows = plant.run(ONSET + 8 * records_a_sigma)
        rows[ONSET:, 4] += np.arange(8 * records_a_sigma) / records_a_sigma
        scores = plant.monitor().update_many(rows)
        return scores.alarm[-1] and scores.alerts[-1].tags[0].name == "y1"

    assert share(trial, 20) >= 0.75


def test_a_creep_does_not_widen_its_own_limits():
    def tolerance(plant, rows):
        (unit := plant.monitor()).update_many(rows)
        return unit.status().tags[4].tolerance

    ratios = []
    for plant in plants(18):
        rows = plant.run(ONSET + 3000)
        usual = tolerance(plant, rows)
        rows[ONSET:, 4] += np.arange(3000) / 700
        ratios.append(tolerance(plant, rows) / usual)
    assert np.quantile(ratios, 0.7) < 1.35


def test_a_drift_is_told_at_its_full_size_and_its_repair_ends_it():
    def trial(plant):
        rows, wear = plant.run(15_000), np.clip(np.arange(15_000) / 1500 - 2, 0, None)
        truth = rows[:, 4].copy()
        rows[:14_000, 4] += wear[:14_000]
        scores = plant.monitor().update_many(rows, expected=True)
        if not scores.alerts:
            return False
        row = row_of(first := scores.alerts[0])
        followed = (scores.expected[:, 4] - truth)[row : row + 500].mean()
        is_told = first.tags[0].departure == pytest.approx(wear[row], rel=0.4)
        return is_told and abs(followed) < wear[row] / 4 and not scores.alarm[-1]

    assert share(trial, 21) >= 0.6


def test_harmless_ageing_raises_nothing():
    def trial(plant):
        rows = plant.run(ONSET + 25_000)
        rows[ONSET:, 4] += np.linspace(0, 1.5, 25_000)
        return not plant.monitor().update_many(rows).alerts

    assert share(trial, 12) >= 0.9


def test_a_significant_change_that_is_not_material_marks_outliers_but_raises_nothing():
    def trial(plant):
        rows = plant.run(4000)
        rows[:, 4] = rows[:, 3] + 1e-4 * plant.random.normal(size=4000)  # two sensors on one pipe
        rows[3000:, 4] += 1e-3
        scores = plant.monitor().update_many(rows)
        return not scores.alerts and scores.outlier[3000:3500].mean() > 0.9

    assert share(trial, 15) >= 0.85


@pytest.mark.parametrize(("tag", "reading"), [(0, 1e6), (0, 70), (4, 1e6), (5, -1e300)])
def test_one_wild_reading_washes_out(tag, reading):
    def trial(plant):
        rows = plant.run(2000)
        clean = plant.monitor().update_many(rows, expected=True)
        rows[ONSET, tag] = reading
        rows[ONSET + 60, 4] += 8
        scores = plant.monitor().update_many(rows, expected=True)
        return (
            not scores.alerts
            and scores.suspect[[ONSET, ONSET + 60]].tolist() == [plant.tags[tag], "y1"]
            and scores.outlier[ONSET + 1 : ONSET + 60].sum() <= 5
            and np.abs(scores.expected - clean.expected)[ONSET + 100 :].mean() < 0.1
        )

    assert share(trial) >= 0.8


def test_a_moved_input_raises_inputs_unless_it_is_a_setpoint():
    def trial(plant):
        inputs = plant.drive(3000)
        inputs[ONSET:, 0] += 10
        rows = plant.respond(inputs)
        allowed, scores = (plant.monitor(setpoints=given).update_many(rows) for given in (["u0"], []))
        return (
            not allowed.alerts
            and outlier_rate(allowed) < 0.03
            and story(scores) == [("inputs", "firing", "u0")]
            and abs(scores.alerts[0].tags[0].expected - 50) < 1
        )

    assert share(trial) >= 0.75


def test_a_fault_soon_after_a_setpoint_move_is_seen():
    def trial(plant):
        inputs = plant.drive(1800)
        inputs[ONSET:, 0] += 8
        rows = plant.respond(inputs)
        rows[1600:, 5] += 8
        return story(plant.monitor(setpoints=["u0"]).update_many(rows)) == [("process", "firing", "y2")]

    assert share(trial) >= 0.8


def test_alerts_name_the_faulty_sensor_and_give_its_lasting_departure():
    errors = []
    for plant in plants(96):
        rows, tag = plant.run(ONSET + 200), plant.seed % 8
        rows[ONSET:, tag] += 5
        for alert in fired(plant.monitor().update_many(rows))[:1]:
            if alert.tags[0].name == plant.tags[tag] and alert.summary.startswith(plant.tags[tag]):
                assert alert.tags[0].value == pytest.approx(rows[row_of(alert), tag])
                errors.append(abs(alert.tags[0].departure - 5))
    assert len(errors) >= 0.85 * 96 and np.median(errors) < 1


@pytest.mark.parametrize("size", [8, 15, 30])
def test_a_fault_that_came_in_a_gap_is_told_once_and_at_its_full_size(size):
    def trial(plant):
        rows, steps = plant.run(3600), np.arange(3600)
        rows[3300:, 7] += size
        times = (steps + 100 * (steps >= 3300)).astype("datetime64[s]")
        alerts = fired(plant.monitor().update_many(rows, times=times))
        return [alert.tags[0].departure for alert in alerts] == [pytest.approx(size, rel=0.25)]

    assert share(trial) >= 0.75


def test_a_sensor_that_turns_noisy_is_said_to_be_noisy():
    def trial(plant):
        rows = plant.run(ONSET + 200)
        rows[ONSET:, 6] += 6 * np.resize([1, -1], 200)
        scores = plant.monitor().update_many(rows)
        return story(scores) == [("process", "firing", "y3")] and "oscillates" in scores.alerts[0].summary

    assert share(trial) >= 0.85


def test_a_shift_that_duplicated_sensors_share_is_one_alert():
    def trial(plant):
        rows = plant.run(ONSET + 200)
        rows[ONSET:, 3] += 5
        rows[:, 4] = rows[:, 3]
        return len(plant.monitor().update_many(rows).alerts) == 1

    assert share(trial, 15) >= 0.85


def test_an_input_may_rest_for_a_hundred_half_lives():
    def trial(plant):
        inputs, end = plant.drive(33_000), 31_000
        inputs[ONSET:end, 0] = inputs[ONSET, 0]
        unit = plant.monitor(half_life=300, setpoints=["u0"])
        scores = unit.update_many(plant.respond(inputs))
        return (
            np.isfinite(scores.score[500:]).all() and not scores.alerts and scores.outlier[end:].mean() < 0.04
        )

    assert share(trial, 12) >= 0.75


def test_a_resting_inputs_gain_is_remembered():
    errors = []
    for seed in seeds(4):
        plant = Plant(seed, "static")
        inputs = plant.drive(20_000)
        inputs[ONSET:, 0] = 0
        unit = plant.monitor(kind="linear", half_life=200, setpoints=["u0"])
        unit.update_many(plant.respond(inputs))
        errors += ([unit.describe().coefficients[y]["u0"] for y in plant.tags[3:]] - plant.gains[0],)
    assert np.abs(errors).mean() < 0.15


def test_coarser_rounding_ends_its_own_alert_and_says_why():
    def trial(plant):
        rows = plant.run(3000)
        rows[:, 3] = 2 * rows[:, 0] + 0.01 * plant.random.normal(size=3000)
        rows[ONSET:, 0] = np.round(rows[ONSET:, 0] * 4) / 4
        scores = plant.monitor().update_many(rows)
        is_firing = (
            np.cumsum([1 if alert.status == "firing" else -1 for alert in scores.alerts] or [0])[-1] > 0
        )
        assert is_firing == scores.alarm[-1]
        return not scores.alarm[ONSET + 300 :].any() and all(
            "fewer digits" in a.summary for a in scores.alerts[-1:]
        )

    assert share(trial) >= 0.7


def test_a_level_that_wanders_is_seldom_in_alarm_but_its_jumps_are_outliers():
    alarms, seen = [], []
    for seed in seeds(30):
        plant = Plant(seed, "static")
        rows = plant.run(3000)
        rows[:, 7] = plant.random.normal(size=3000).cumsum()
        rows[2900:, 7] += 10
        scores = plant.monitor().update_many(rows)
        alarms.append(scores.alarm[:2900].mean())
        seen.append(scores.suspect[2900] == "y4")
    assert np.mean(alarms) < 0.1 and np.mean(seen) > 0.85


@pytest.mark.parametrize("runs_away", [False, True])
def test_a_wandering_output_is_taken_to_have_settled_only_while_it_has_no_fault(runs_away):
    def trial(plant):
        rows, fleet = plant.run(9000), fleet_for(plant)
        rows[:, 7] = smooth(plant.random.normal(size=9000), 0.995)
        rows[2000:, 7] += runs_away * np.arange(7000) / 100
        feed(fleet, rows)
        return bool(fleet._find("unit")[1].learner.sections[0].model.wanders) == runs_away

    assert share(trial) >= 0.5
