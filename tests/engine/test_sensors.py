import numpy as np
import pytest

from monitor import Monitor
from tests.support.plants import Plant, fired, outlier_rate, row_of, seeds, share, story

ONSET = 1000


@pytest.mark.parametrize("tag", [1, 4])
@pytest.mark.parametrize("frozen", [True, False], ids=["frozen", "missing"])
def test_a_dead_sensor_raises_sensor_and_blinds_no_other(tag, frozen):
    def trial(plant):
        rows = plant.run(4500)
        rows[ONSET:4000, tag] = rows[ONSET, tag] if frozen else np.nan
        rows[3000:3300, 6] += 10
        unit = plant.monitor()
        scores = unit.update_many(rows)
        expected = [
            ("sensor", "firing", plant.tags[tag]),
            ("process", "firing", "y3"),
            ("process", "resolved", "y3"),
            ("sensor", "resolved", plant.tags[tag]),
        ]
        return (
            story(scores) == expected
            and row_of(scores.alerts[0]) < ONSET + 50
            and row_of(scores.alerts[3]) == 4000
            and scores.outlier[ONSET + 50 : 3000].mean() < 0.03
            and unit.describe().records > 2000  # it went on learning
        )

    assert share(trial, 20) >= 0.65  # measured: 0.85 for an input, and 1 for an output


def test_sensors_that_fail_together_are_one_alert_and_a_later_one_is_another():
    plant = Plant(0)
    rows = plant.run(1500)
    rows[ONSET:, 3:5] = rows[1200:, 6] = np.nan
    alerts = fired(plant.monitor().update_many(rows), "sensor")
    assert [[tag.name for tag in alert.tags] for alert in alerts] == [["y0", "y1"], ["y3"]]


def test_a_biased_sensor_that_dies_is_not_said_to_be_back_to_normal():
    def trial(plant):
        rows = plant.run(ONSET + 600)
        rows[ONSET:, 4] += 8
        rows[ONSET + 300 :, 4] = np.nan
        scores = plant.monitor().update_many(rows)
        assert not any("normal" in alert.summary for alert in scores.alerts if alert.tags[0].name == "y1")
        told = [("process", "firing", "y1"), ("process", "resolved", "y1"), ("sensor", "firing", "y1")]
        return story(scores) == told and "has failed" in scores.alerts[1].summary

    assert share(trial, 15) >= 0.85


def test_tags_that_rest_by_nature_raise_no_sensor_alert():
    def trial(plant):
        inputs = plant.drive(records := 6000)
        inputs[:, 0] = np.repeat(plant.random.integers(0, 2, records // 10), 10) + 1  # on or off
        inputs[2000:4000, 0] = 2
        rows = plant.respond(inputs)
        rows[:, 4] = 7.5
        rows[:, 5] = np.maximum(plant.drive(records)[:, 0], 0) * (np.arange(records) < 3000)  # rests at zero
        rows[:, 6] = np.repeat(rows[::20, 6], 20)  # an analyser
        rows[:, 7] = np.minimum(rows[:, 7] + 20 * (np.arange(records) > 3000), 53)  # a valve at its stop
        return not fired(plant.monitor().update_many(rows), "sensor")

    assert share(trial, 12) >= 0.9


def test_an_analyser_that_stops_for_many_cycles_is_frozen():
    def trial(plant):
        rows = plant.run(1500)
        rows[:, 6] = np.repeat(rows[::10, 6], 10)
        rows[ONSET:, 6] = rows[ONSET, 6]
        return [alert.tags[0].name for alert in fired(plant.monitor().update_many(rows), "sensor")] == ["y3"]

    assert share(trial, 20) >= 0.85


@pytest.mark.parametrize("arrival", [450, ONSET])
def test_a_tag_that_the_warmup_lacked_is_modelled_once_it_arrives(arrival):
    def trial(plant):
        rows = plant.run(3000)
        rows[:arrival, 5] = np.nan
        rows[2800:, 5] += 6
        scores = plant.monitor().update_many(rows)
        assert (scores.state[500:] == "scored").all()
        lost = [("sensor", "y2")] if arrival > 500 else []
        named = [(a.kind, a.tags[0].name) for a in fired(scores)]
        return named == [*lost, ("process", "y2")] and outlier_rate(scores) < 0.1

    assert share(trial, 15) >= 0.8


@pytest.mark.parametrize("delay", [0, 3])
def test_a_frozen_input_is_reported_and_leaves_no_lasting_alarm(delay):
    def trial(plant):
        plant.gains = 4 * np.sign(plant.gains) + plant.gains
        rows = plant.run(2000)
        rows[:, :2] = np.roll(rows[:, :2], -delay, axis=0)
        rows[ONSET:, 0] = rows[ONSET, 0]
        scores = plant.monitor().update_many(rows)
        return [a.tags[0].name for a in fired(scores, "sensor")] == ["u0"] and not scores.alarm[
            ONSET + 300 :
        ].any()

    assert share(trial, 20, inputs=2, outputs=2) >= 0.75


def test_records_that_lack_a_strong_input_are_tested_at_the_same_rate():
    random = np.random.default_rng(seeds(1)[0])
    rows = random.normal(size=(12_000, 2)) @ [[1, 5], [0, 1]]
    lacking = (random.random(12_000) < 0.2) & (np.arange(12_000) >= 500)
    rows[lacking, 0] = np.nan
    scores = Monitor(inputs=["u"], outputs=["y"], false_alarm_rate=0.1).update_many(rows)
    assert 0.06 < scores.outlier[lacking].mean() < 0.14


def test_under_power_a_machine_at_rest_has_not_stopped_reporting():
    plant = Plant(0)
    rows = plant.run(2000)
    rows[ONSET:1500] = 0
    assert not fired(plant.monitor(kind="power").update_many(rows), "sensor")


@pytest.mark.parametrize("code", [32767, -9999, 3.4e38])
def test_a_fault_code_is_a_sensor_alert_and_is_not_learned(code):
    def trial(plant):
        rows = plant.run(3000)
        rows[100:130, 4] = rows[1500:1800, 4] = code
        rows[2500:, 4] += 6
        scores = plant.monitor().update_many(rows)
        told = [("sensor", "firing", "y1"), ("sensor", "resolved", "y1"), ("process", "firing", "y1")]
        return story(scores) == told and "fault code" in scores.alerts[0].summary

    assert share(trial, 15) >= 0.85
