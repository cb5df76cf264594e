import numpy as np
import pytest

from monitor import Monitor
from tests.support.plants import STRUCTURES, Plant, fired, outlier_rate, row_of

ONSET = 1000


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("tag", [1, 4])
@pytest.mark.parametrize("frozen", [True, False], ids=["frozen", "missing"])
def test_a_dead_sensor_raises_sensor_and_blinds_no_other(structure, tag, frozen):
    plant = Plant(2, structure)
    rows = plant.run(4500)
    rows[ONSET:4000, tag] = rows[ONSET, tag] if frozen else np.nan
    rows[3000:3300, 6] += 5
    unit = plant.monitor()
    scores = unit.update_many(rows)
    assert [(a.kind, a.status, a.tags[0].name) for a in scores.alerts] == [
        ("sensor", "firing", plant.tags[tag]),
        ("process", "firing", "y3"),
        ("process", "resolved", "y3"),
        ("sensor", "resolved", plant.tags[tag]),
    ]
    assert row_of(scores.alerts[0]) < ONSET + 50 and row_of(scores.alerts[3]) == 4000
    assert scores.outlier[ONSET + 50 : 3000].mean() < 0.025 and not scores.alarm[:3000].any()
    assert unit.describe().records > 2000  # it went on learning


def test_sensors_that_fail_together_are_one_alert_and_a_later_one_is_another():
    plant = Plant(0)
    rows = plant.run(1500)
    rows[ONSET:, 3:5] = rows[1200:, 6] = np.nan
    alerts = plant.monitor().update_many(rows).alerts
    assert [[tag.name for tag in alert.tags] for alert in alerts] == [["y0", "y1"], ["y3"]]


@pytest.mark.parametrize("seed", range(4))
def test_tags_that_rest_by_nature_raise_no_sensor_alert(seed):
    plant, records = Plant(seed, "static"), 6000
    inputs = plant.drive(records)
    inputs[:, 0] = np.repeat(plant.random.integers(0, 2, records // 10), 10) + 1  # on or off
    inputs[2000:4000, 0] = 2
    rows = plant.respond(inputs)
    rows[:, 4] = 7.5
    rows[:, 5] = np.maximum(plant.drive(records)[:, 0], 0) * (np.arange(records) < 3000)  # rests at zero
    rows[:, 6] = np.repeat(rows[::20, 6], 20)  # an analyser
    assert not fired(plant.monitor().update_many(rows), "sensor")


def test_an_analyser_that_stops_for_many_cycles_is_frozen():
    plant = Plant(0, "static")
    rows = plant.run(1500)
    rows[:, 6] = np.repeat(rows[::10, 6], 10)
    rows[ONSET:, 6] = rows[ONSET, 6]
    assert [alert.tags[0].name for alert in fired(plant.monitor().update_many(rows), "sensor")] == ["y3"]


@pytest.mark.parametrize("arrival", [450, ONSET])
def test_a_tag_that_the_warmup_lacked_is_modelled_once_it_arrives(arrival):
    plant = Plant(0)
    rows = plant.run(3000)
    rows[:arrival, 5] = np.nan
    rows[2800:, 5] += 5
    scores = plant.monitor().update_many(rows)
    lost = [("sensor", "y2")] if arrival > 500 else []
    assert [(a.kind, a.tags[0].name) for a in fired(scores)] == [*lost, ("process", "y2")]
    assert (scores.state[500:] == "scored").all() and outlier_rate(scores) < 0.1


def test_a_frozen_input_is_reported_though_its_one_output_objects_first():
    plant = Plant(0, "static", inputs=1, outputs=1)
    plant.gains[:] = 20
    rows = plant.run(1200)
    rows[ONSET:, 0] = rows[ONSET, 0]
    assert [alert.tags[0].name for alert in fired(plant.monitor().update_many(rows), "sensor")] == ["u0"]


def test_records_that_lack_a_strong_input_are_tested_at_the_same_rate():
    random = np.random.default_rng(0)
    rows = random.normal(size=(8000, 2)) @ [[1, 5], [0, 1]]
    lacking = (random.random(8000) < 0.2) & (np.arange(8000) >= 500)
    rows[lacking, 0] = np.nan
    scores = Monitor(inputs=["u"], outputs=["y"], false_alarm_rate=0.1).update_many(rows)
    assert 0.07 < scores.outlier[lacking].mean() < 0.13


@pytest.mark.parametrize("seed", range(6))
def test_a_frozen_input_that_acts_after_a_dead_time_leaves_no_lasting_alarm(seed):
    plant = Plant(seed, inputs=2, outputs=2)
    plant.gains = 4 * np.sign(plant.gains) + plant.gains
    rows = plant.run(2000)
    rows[:, :2] = np.roll(rows[:, :2], -3, axis=0)
    rows[ONSET:, 0] = rows[ONSET, 0]
    scores = plant.monitor().update_many(rows)
    assert [alert.tags[0].name for alert in fired(scores, "sensor")] == ["u0"]
    assert not scores.alarm[ONSET + 300 :].any()
