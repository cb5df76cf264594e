from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.engine.records import Rows, State
from monitor.errors import CommandRefusedError
from tests.support.fleets import SECOND, events, feed, fleet_for
from tests.support.plants import Plant, share

FIRING, RESOLVED = ("process", "firing"), ("process", "resolved")


def eventful(seed):
    plant = Plant(seed)
    rows = plant.run(1500)
    rows[800:1000, 4] += 6
    rows[1200:1300, 5] = np.nan
    return plant, np.where(plant.random.random(rows.shape) < 0.01, np.nan, rows)


@given(st.integers(0, 1000), st.lists(st.integers(0, 1500), max_size=6), st.booleans(), st.integers(0, 1))
def test_batch_boundaries_and_snapshots_change_nothing(seed, cuts, restart, ma):
    (plant, rows), keys = eventful(seed), {"order": {"ar": 1, "x": 1, "ma": ma}}
    whole, fleet, parts = feed(fleet_for(plant, **keys), rows), fleet_for(plant, **keys), []
    for start, stop in zip([0, *sorted(cuts)], [*sorted(cuts), 1500], strict=True):
        parts.append(feed(fleet, rows, start, stop))
        if restart and "unit" in fleet:
            snapshot, fleet = fleet.snapshot("unit"), fleet_for(plant, **keys)
            assert fleet.restore("unit", snapshot) == ([], [])
    for column in ("score", "variates", "expected", "alarm", "suspect"):
        pieces = np.concatenate([getattr(part.scores, column) for part in parts])
        np.testing.assert_array_equal(pieces, getattr(whole.scores, column))
    assert [alert for part in parts for alert in part.alerts] == whole.alerts != []


@given(
    st.integers(0, 1000),
    st.integers(0, 7),
    st.sampled_from([1e-6, 0.37, -3.0, 1e7]),
    st.sampled_from([0, 273.15]),
)
def test_rescaling_a_tag_changes_no_score(seed, tag, factor, offset):
    plant = Plant(seed)
    rows = plant.run(1500)
    rows[1000:1100, 4] += 6
    before = plant.monitor().update_many(rows)
    rows[:, tag] = (rows[:, tag] + offset) * factor
    after = plant.monitor().update_many(rows)
    np.testing.assert_allclose(after.score, before.score, rtol=1e-6)
    np.testing.assert_allclose(np.abs(after.variates), np.abs(before.variates), atol=1e-6)


def test_a_record_is_scored_before_it_is_learned():
    plant = Plant(0)
    rows = plant.run(1500)
    expected = plant.monitor().update_many(rows, expected=True).expected
    for row in (500, 547, 900, 1499):
        changed = rows[: row + 1].copy()
        changed[row, 3:] += 3
        np.testing.assert_allclose(
            plant.monitor().update_many(changed, expected=True).expected[row, 3:], expected[row, 3:]
        )
    shown = 1 / np.sqrt(1 - plant.poles**2)
    assert (rows - expected)[500:, 3:].std(axis=0) == pytest.approx(shown, rel=0.15)


def test_interleaved_streams_learn_alone():
    runs = [eventful(seed) for seed in range(20)]
    plant, index = runs[0][0], np.arange(1500 * 20)
    mixed = np.stack([rows for _, rows in runs], axis=1).reshape(-1, 8)
    outcome = fleet_for(plant).process(
        Rows(0, [str(i % 20) for i in index], index // 20 * SECOND, mixed, index)
    )
    for stream in (0, 19):
        alone = feed(fleet_for(plant), runs[stream][1], stream=str(stream))
        np.testing.assert_array_equal(outcome.scores.score[stream::20], alone.scores.score)
        assert [alert for alert in outcome.alerts if alert.stream == str(stream)] == alone.alerts


def test_nothing_fires_while_muted_and_a_lasting_cause_fires_afterwards():
    plant, rows = eventful(0)
    fleet = fleet_for(plant)
    assert not feed(fleet, rows, 0, 900, muted=True).alerts
    assert events(feed(fleet, rows, 900, 901).alerts) == [FIRING]


def test_a_numerical_failure_restarts_that_stream_alone():
    plant = Plant(0)
    rows, fleet = plant.run(1600), fleet_for(plant)
    for stream in ("sound", "broken"):
        feed(fleet, rows, 0, 1000, stream=stream)
    fleet._find("broken")[1].learner.sections[0].model.whitener[:] = np.nan
    broken, sound = (feed(fleet, rows, 1000, stream=stream) for stream in ("broken", "sound"))
    assert "'broken'" in broken.notices[0] and broken.scores.state[[1, -1]].tolist() == [
        State.WARMING,
        State.SCORED,
    ]
    assert (sound.scores.state == State.SCORED).all()


def test_silence_fires_once_and_the_next_record_resolves_it():
    plant = Plant(0)
    rows, fleet = plant.run(20), fleet_for(plant)
    feed(fleet, rows, 0, 10)
    (silence,) = fleet.mark_silent("unit", 99 * SECOND)
    assert fleet.mark_silent("unit", 100 * SECOND) == [] and fleet.open_alerts() == [silence]
    assert [(alert.id, alert.status) for alert in feed(fleet, rows, 10).alerts] == [(silence.id, "resolved")]


def changed_for_good(plant):
    """At record 1000 the gains change; at 2500 a sensor fails as well."""
    rows = plant.run(1000)
    plant.gains = -3 * plant.gains
    rows = np.vstack((rows, plant.run(2000)))
    rows[2500:, 6] += 8
    return rows


@pytest.mark.parametrize("when", [1040, 1200, 1800])
def test_accept_learns_a_changed_plant_afresh(when):
    def trial(plant):
        rows, fleet = changed_for_good(plant), fleet_for(plant)
        feed(fleet, rows, 0, when)
        assert fleet.command("unit", "accept") and not fleet.open_alerts()
        after = feed(fleet, rows, when, 2500)
        warming = (after.scores.state == State.WARMING).sum()
        is_calm = not after.alerts and after.scores.outlier.mean() < 0.04 and warming <= max(1130 - when, 0)
        return is_calm and events(feed(fleet, rows, 2500).alerts) == [FIRING]

    assert share(trial, 15) >= 0.7


@pytest.mark.parametrize("kind", ["process", "inputs"])
def test_accept_of_an_offset_keeps_the_experience(kind):
    def trial(plant):
        inputs = plant.drive(6000)
        inputs[3000:, 0] += 10 * (kind == "inputs")
        rows, fleet = plant.respond(inputs), fleet_for(plant)
        rows[3000:, 4] += 8 * (kind == "process")
        feed(fleet, rows, 0, 3500)
        ended, after = fleet.command("unit", "accept"), feed(fleet, rows, 3500)
        assert (after.scores.state == State.SCORED).all()
        assert fleet._find("unit")[1].learner.sections[0].level.experience > 5000
        return (
            events(ended) == [(kind, "resolved")] and not after.alerts and after.scores.outlier.mean() < 0.03
        )

    assert share(trial, 15) >= 0.75


def test_rollback_returns_to_the_baseline_before_also_after_a_restart():
    plant = Plant(0)
    rows, fleet = changed_for_good(plant), fleet_for(plant)
    feed(fleet, rows, 0, 1500)
    before = fleet.describe("unit")
    with pytest.raises(CommandRefusedError, match="no earlier baseline"):
        fleet.command("unit", "rollback")
    fleet.command("unit", "accept")
    feed(fleet, rows, 1500, 2000)
    restarted = fleet_for(plant)
    restarted.restore("unit", fleet.snapshot("unit"))
    restarted.command("unit", "rollback")
    assert restarted.describe("unit") == before
    assert events(feed(restarted, rows, 2000, 2100).alerts)[0] == FIRING


def test_accept_ends_a_drift_alert():
    def trial(plant):
        rows, fleet = plant.run(20_000), fleet_for(plant, half_life=2000)
        rows[2000:, 4] += np.minimum(np.arange(18_000) / 2000, 6)
        feed(fleet, rows, 0, 16_000)
        ended = events(fleet.command("unit", "accept"))
        return ended == [("drift", "resolved")] and not feed(fleet, rows, 16_000).alerts

    assert share(trial, 10) >= 0.7


@pytest.mark.parametrize("error", [np.linalg.LinAlgError, IndexError, KeyboardInterrupt])
def test_an_accept_that_fails_says_so_and_changes_nothing(monkeypatch, error):
    plant = Plant(0)
    rows, fleet = changed_for_good(plant), fleet_for(plant)
    feed(fleet, rows, 0, 1500)
    before = fleet.snapshot("unit")
    monkeypatch.setattr("monitor.engine.learner.warm_up", Mock(side_effect=error))
    with pytest.raises(CommandRefusedError if error is np.linalg.LinAlgError else error):
        fleet.command("unit", "accept")
    assert fleet.snapshot("unit") == before


@pytest.mark.parametrize("error", [IndexError, ValueError, KeyboardInterrupt])
def test_a_bug_or_an_interrupt_is_raised_and_costs_no_model(monkeypatch, error):
    plant = Plant(0)
    rows, fleet = plant.run(3000), fleet_for(plant)
    feed(fleet, rows, 0, 900)
    with monkeypatch.context() as patch, pytest.raises(error):
        # It falls just after the level model was replaced.
        patch.setattr("monitor.detect.calibration.is_due", Mock(side_effect=[False] + [error] * 9))
        feed(fleet, rows, 900, 2000)
    (group,), stream = fleet.groups, fleet._find("unit")[1]
    assert group._addresses[0].tolist() == [part.address if part else 0 for part in stream.parts()]
    assert (feed(fleet, rows, 2000).scores.state == State.SCORED).all()


def test_hold_stops_learning_but_not_scoring():
    plant = Plant(0)
    rows, fleet = plant.run(3000), fleet_for(plant)
    feed(fleet, rows, 0, 1000)
    fleet.command("unit", "hold")
    before = fleet.describe("unit")
    assert (feed(fleet, rows, 1000, 2000).scores.state == State.SCORED).all()
    assert fleet.describe("unit").coefficients == before.coefficients and fleet.status("unit").held
    assert fleet._find("unit")[1].learner.sections[0].level.experience <= 1000
    fleet.command("unit", "resume")
    feed(fleet, rows, 2000)
    assert fleet.describe("unit").records > before.records + 500


def test_a_stream_in_its_warmup_has_nothing_to_accept():
    plant = Plant(0)
    fleet = fleet_for(plant)
    feed(fleet, plant.run(125))
    with pytest.raises(CommandRefusedError, match="warming up"):
        fleet.command("unit", "accept")
    assert fleet.status("unit").warmup_progress == 0.25 and fleet.describe("unit") is None


def test_the_status_gives_each_tags_departure_and_what_would_alert():
    plant = Plant(0, "static")
    rows, fleet = plant.run(3000), fleet_for(plant, setpoints=["u0"])
    rows[2500:, 4] += 8
    scores = feed(fleet, rows).scores
    tags = fleet.status("unit").tags
    assert [tag.expected for tag in tags] == scores.expected[-1].tolist() and tags[0].tolerance is None
    assert tags[4].departure == pytest.approx(8, abs=1) and tags[4].alert == fleet.open_alerts()[0].id
    assert all(1 < tag.tolerance < 2.5 for tag in tags[3:])
    variance = np.square(plant.gains).sum(axis=0)
    assert [tag.explained for tag in tags[3:]] == pytest.approx(variance / (variance + 1), abs=0.1)
