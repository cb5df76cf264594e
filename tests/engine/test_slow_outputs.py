"""On a slow output, the lags explain most of a fault away within a record. The level does not."""

import numpy as np
import pytest

from tests.support.plants import Plant, fired, row_of, seeds, story

ONSET = 3000
POLE = 0.9
SHOWN = 1 / np.sqrt(1 - POLE**2)  # the standard deviation of the noise that the output shows


def slow_plants(count, pole=POLE, structure="lagged"):
    for seed in seeds(count):
        plant = Plant(seed, structure, inputs=2, outputs=6)
        plant.poles[:], plant.gains = pole, plant.gains / (2 - 2 * pole)
        yield plant


@pytest.mark.parametrize("holes", [0, 0.02])
def test_a_bias_is_one_alert_until_it_ends(holes):
    delays, end = [], ONSET + 6000
    for plant in slow_plants(20):
        rows = plant.run(end + 500)
        rows[ONSET:end, 4] += 4 * SHOWN * (-1) ** plant.seed
        rows[ONSET + 1 :][plant.random.random((len(rows) - ONSET - 1, 8)) < holes] = np.nan
        scores = plant.monitor(half_life=1000).update_many(rows)
        if story(scores) == [("process", "firing", "y2"), ("process", "resolved", "y2")]:
            delays += [row_of(scores.alerts[0]) - ONSET] * (end < row_of(scores.alerts[1]) < end + 400)
    assert len(delays) >= 15 and np.median(delays) < 100


@pytest.mark.parametrize("shape", [[1], [1, 1, 1]], ids=["spike", "burst"])
def test_a_jump_that_does_not_stay_raises_nothing(shape):
    alerts = 0
    for plant in slow_plants(8):
        rows = plant.run(ONSET + 3000)
        for start in range(ONSET, ONSET + 3000, 300):
            rows[start : start + len(shape), 4] += 3 * SHOWN * np.array(shape)
        alerts += len(fired(plant.monitor().update_many(rows)))
    assert alerts <= 2  # of 80


def test_an_output_that_answers_its_inputs_slowly_is_predicted_from_them():
    right = 0
    for plant in slow_plants(20, 0.97, "settling"):
        plant.gains /= 4
        rows = plant.run(ONSET + 300)
        rows[ONSET:, 4] += 6
        right += story(plant.monitor().update_many(rows)) == [("process", "firing", "y2")]
    assert right >= 16


@pytest.mark.parametrize("setpoints", [[], ["u0"]])
def test_slow_outputs_may_follow_a_move_far_beyond_their_range(setpoints):
    wrong = 0
    for plant in slow_plants(20, 0.8):
        inputs = plant.random.normal(size=(3000, 2))
        inputs[1000:, 0] += 8
        scores = plant.monitor(setpoints=setpoints).update_many(plant.respond(inputs))
        wrong += bool(fired(scores, "process", "drift"))
    assert wrong <= 4
