"""On a slow output, the lags explain most of a fault away within a record."""

import numpy as np
import pytest

from tests.support.plants import Plant, fired, row_of

ONSET = 2000
POLE = 0.9
BIAS = 3 / np.sqrt(1 - POLE**2)  # three standard deviations of the noise that the output shows


def slow_plant(seed, pole=POLE, structure="lagged"):
    plant = Plant(seed, structure, inputs=2, outputs=6)
    plant.poles[:], plant.gains = pole, plant.gains / (2 - 2 * pole)
    return plant


@pytest.mark.parametrize("holes", [0, 0.02])
def test_a_jump_that_stays_is_one_alert_until_it_ends(holes):
    delays, end = [], ONSET + 6000
    for seed in range(8):
        plant, bias = slow_plant(seed), BIAS * (-1) ** seed
        rows = plant.run(end + 500)
        rows[ONSET:end, 4] += bias
        rows[ONSET + 1 :][plant.random.random((len(rows) - ONSET - 1, 8)) < holes] = np.nan
        firing, resolved = plant.monitor(half_life=1000).update_many(rows).alerts
        assert (firing.kind, firing.tags[0].name) == ("process", "y2")
        assert firing.started_at.timestamp() == ONSET
        assert firing.tags[0].value - firing.tags[0].expected == pytest.approx(bias, rel=0.45)
        assert end < row_of(resolved) < end + 150
        delays.append(row_of(firing) - ONSET)
    assert np.median(delays) < 50


@pytest.mark.parametrize(
    "shape", [[1], [1, 1, 1], POLE ** np.arange(100)], ids=["spike", "burst", "shock that dies away"]
)
def test_a_jump_that_does_not_stay_raises_nothing(shape):
    alerts = 0
    for seed in range(8):
        plant = slow_plant(seed)
        rows = plant.run(ONSET + 3000)
        for start in range(ONSET, ONSET + 3000, 300):
            rows[start : start + len(shape), 4] += BIAS * np.array(shape)
        alerts += len(fired(plant.monitor().update_many(rows)))
    assert alerts <= 1  # of 80


def test_a_sensor_that_jumps_and_then_dies_does_not_hold_the_alarm():
    plant = slow_plant(0)
    rows = plant.run(ONSET + 600)
    rows[ONSET:, 4] += BIAS
    rows[ONSET + 300 :, 4] = np.nan
    events = [(alert.kind, alert.status) for alert in plant.monitor().update_many(rows).alerts]
    assert events == [("process", "firing"), ("sensor", "firing"), ("process", "resolved")]


def test_an_output_that_answers_its_inputs_slowly_is_not_taken_for_a_wandering_one():
    for seed in range(8):
        plant = slow_plant(seed, 0.97, "settling")
        plant.gains /= 4
        rows = plant.run(ONSET + 300)
        rows[ONSET:, 4] += 6
        assert [alert.tags[0].name for alert in fired(plant.monitor().update_many(rows))] == ["y2"]


@pytest.mark.parametrize("setpoints", [[], ["u0"]])
def test_slow_outputs_may_follow_a_move_far_beyond_their_range(setpoints):
    wrong = 0
    for seed in range(10):
        plant = slow_plant(seed, 0.8)
        inputs = plant.random.normal(size=(3000, 2))
        inputs[1000:, 0] += 8
        scores = plant.monitor(setpoints=setpoints).update_many(plant.respond(inputs))
        wrong += bool(fired(scores, "process", "drift"))
    assert wrong <= 1


@pytest.mark.parametrize(("seed", "kind"), [(0, "process"), (1, "drift"), (2, "drift"), (3, "drift")])
def test_a_ramp_on_a_slow_output_is_drift_unless_a_jump_shows_it_first(seed, kind):
    plant = slow_plant(seed, 0.8)
    rows = plant.run(6000)
    rows[1000:, 2] += np.linspace(0, 10, 5000)
    alert = fired(plant.monitor(half_life=1000).update_many(rows), kind)[0]
    assert alert.tags[0].name == "y0" and alert.tags[0].value > alert.tags[0].expected


def test_errors_in_the_coefficients_are_not_taken_for_a_jump_that_stays():
    wrong = 0
    for seed in range(20):
        plant = Plant(seed, "lagged")
        inputs = plant.drive(9000)
        inputs[1000:, 0] += 8
        rows = plant.respond(inputs)
        rows[1200::250, 3:] += 4.5 * np.resize(np.vstack((np.eye(5), -np.eye(5))), (32, 5))
        wrong += bool(fired(plant.monitor().update_many(rows), "process"))
    assert wrong == 0
