import numpy as np
import pytest

from monitor.engine.records import State
from tests.support.fleets import events, feed, fleet_for
from tests.support.plants import STRUCTURES, Plant, share

DAY = 86_400


@pytest.mark.parametrize("structure", STRUCTURES)
def test_lags_restart_after_a_gap(structure):
    plant = Plant(1, structure)
    kept = np.flatnonzero(np.arange(9000) % 300 < 200)
    outcome = feed(fleet_for(plant), plant.run(9000)[kept], seconds=kept)
    resumed = np.flatnonzero(np.diff(kept) > 1)[3:] + 1
    assert (outcome.scores.state[500:] == State.SCORED).all()
    assert outcome.scores.outlier[resumed].sum() <= 2 and not outcome.alerts


@pytest.mark.parametrize(("step", "half_life"), [(1, 600), (2, 300)])
def test_a_duration_half_life_follows_record_time(step, half_life):
    plant = Plant(0)
    rows, fleet = plant.run(6000), fleet_for(plant, half_life="10m")
    feed(fleet, rows, seconds=np.arange(6000) * step)
    assert fleet.describe("unit").records == pytest.approx(half_life / np.log(2), rel=0.03)


@pytest.mark.parametrize("resent", [1, 10, 700])
def test_resent_records_are_skipped_and_change_nothing(resent):
    plant = Plant(0)
    rows, order = plant.run(1500), np.r_[:1000, 1000 - resent : 1500]
    once, twice = feed(fleet_for(plant), rows), feed(fleet_for(plant), rows[order], seconds=order)
    skipped = twice.scores.state == State.SKIPPED
    assert skipped.sum() == resent == twice.dropped.total()
    np.testing.assert_array_equal(twice.scores.score[~skipped], once.scores.score)


def test_rows_that_share_a_stamp_are_all_kept():
    plant = Plant(0)
    rows = plant.run(1500)
    coarse = feed(fleet_for(plant), rows, seconds=np.arange(1500) // 60 * 60)
    np.testing.assert_array_equal(coarse.scores.score, feed(fleet_for(plant), rows).scores.score)


@pytest.mark.parametrize("wrong", [0, 1, 2, 1000])
def test_one_stamp_in_the_future_makes_nothing_late_and_forgets_nothing(wrong):
    plant, seconds = Plant(0), np.arange(1500)
    seconds[wrong] += DAY
    fleet = fleet_for(plant, half_life="1h")
    assert not feed(fleet, plant.run(1500), seconds=seconds).dropped
    assert fleet.describe("unit").records > 1200


def test_a_late_record_is_skipped_but_a_clock_set_back_is_followed():
    plant, seconds = Plant(0), np.arange(1500) + DAY
    seconds[700] -= 50
    seconds[1000:] -= 3600
    outcome = feed(fleet_for(plant), plant.run(1500), seconds=seconds)
    skipped = np.flatnonzero(outcome.scores.state == State.SKIPPED)
    assert skipped[0] == 700 and skipped[1] >= 1000 and skipped[-1] < 1020
    assert outcome.dropped == {"late": len(skipped)}


def test_an_off_unit_is_neither_scored_nor_learned():
    plant = Plant(0)
    rows = plant.run(3000)
    rows[900:1000, 4] += 10
    rows[1000:2000] = 0
    rows[2000:2025, 3:] -= 30  # warming through
    fleet = fleet_for(plant, off={"tag": "u0", "below": 1, "hold_off": 25})
    outcome = feed(fleet, rows)
    assert np.flatnonzero(outcome.scores.state == State.OFF).tolist() == list(range(1000, 2025))
    assert events(outcome.alerts) == [("process", "firing"), ("process", "resolved")]
    assert outcome.scores.alarm[1000:2025].all() and outcome.scores.outlier[2025:].mean() < 0.03
    assert fleet.describe("unit").records < 2000


def test_each_mode_has_a_model_of_its_own():
    plant, grades = Plant(0), np.arange(6000) // 300 % 2
    rows = np.where(grades[:, None], Plant(1).run(6000), plant.run(6000))
    rows[5800:, 5] += 5
    fleet = fleet_for(plant, mode_field="grade")
    outcome = feed(fleet, rows, modes=["AB"[grade] for grade in grades])
    assert (outcome.scores.state == State.WARMING).sum() == 1000
    assert events(outcome.alerts) == [("process", "firing")] and outcome.scores.outlier[:5800].mean() < 0.02
    assert fleet.status("unit").mode == "B"


def test_a_change_of_mode_does_not_end_an_alert():
    def trial(plant):
        rows, grades = plant.run(6000), np.arange(6000) // 300 % 2
        rows[:, 3:] += 30 * grades[:, None]
        rows[3100:, 5] += 8 * (1 - grades[3100:])
        outcome = feed(fleet_for(plant, mode_field="grade"), rows, modes=["AB"[grade] for grade in grades])
        return events(outcome.alerts) == [("process", "firing")]

    assert share(trial, 12) >= 0.8


def test_modes_beyond_the_limit_are_skipped():
    plant = Plant(0)
    outcome = feed(
        fleet_for(plant, mode_field="grade"), plant.run(41), modes=[str(i % 40) for i in range(41)]
    )
    assert outcome.dropped == {"too_many_modes": 8} and outcome.scores.state[-1] == State.WARMING
