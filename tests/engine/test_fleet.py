import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.engine.records import Rows, State
from monitor.errors import CommandRefusedError
from tests.support.fleets import SECOND, events, feed, fleet_for
from tests.support.plants import Plant, row_of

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
            plant.monitor().update_many(changed, expected=True).expected[row], expected[row]
        )
    assert (rows - expected)[500:, 3:].std(axis=0) == pytest.approx(1, abs=0.1)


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
    fleet._find("broken")[1].learner.model.whitener[:] = np.nan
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


def changed_for_good():
    """At record 1000 the gains change; at 2500 a sensor fails as well."""
    plant, other = Plant(0), Plant(1)
    rows = np.vstack((plant.run(1000), other.run(2000)))
    rows[2500:, 6] += 5
    return plant, rows


@pytest.mark.parametrize("when", [1030, 1200, 1800])
def test_accept_takes_the_present_as_normal(when):
    plant, rows = changed_for_good()
    fleet = fleet_for(plant)
    (firing,) = feed(fleet, rows, 0, when).alerts
    assert events(fleet.command("unit", "accept")) == [RESOLVED]
    after = feed(fleet, rows, when, 2500)
    assert not after.alerts and after.scores.outlier.mean() < 0.025
    assert (after.scores.state == State.WARMING).sum() == max(row_of(firing) + 101 - when, 0)
    assert events(feed(fleet, rows, 2500).alerts) == [FIRING]


def test_rollback_returns_to_the_baseline_before_also_after_a_restart():
    plant, rows = changed_for_good()
    fleet = fleet_for(plant)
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
    assert events(feed(restarted, rows, 2000, 2100).alerts) == [FIRING]


def test_accept_ends_a_drift_alert():
    plant = Plant(1, "static")
    rows, fleet = plant.run(32_000), fleet_for(plant)
    rows[3000:, 4] += np.minimum(np.arange(29_000) / 5000, 4.5)
    assert events(feed(fleet, rows, 0, 28_000).alerts) == [("drift", "firing")]
    assert events(fleet.command("unit", "accept")) == [("drift", "resolved")]
    assert not feed(fleet, rows, 28_000).alerts


def test_hold_stops_learning_but_not_scoring():
    plant = Plant(0)
    rows, fleet = plant.run(3000), fleet_for(plant)
    feed(fleet, rows, 0, 1000)
    fleet.command("unit", "hold")
    before = fleet.describe("unit")
    assert (feed(fleet, rows, 1000, 2000).scores.state == State.SCORED).all()
    assert fleet.describe("unit").coefficients == before.coefficients and fleet.status("unit").held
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


def test_expected_values_are_those_of_the_described_model():
    plant = Plant(0)
    rows, unit = plant.run(520), plant.monitor(order={"ar": 3, "x": 2})
    unit.update_many(rows[:500])
    model, expected = unit.describe(), unit.update_many(rows[500:], expected=True).expected
    for name, coefficient in model.coefficients["y0"].items():
        tag, _, lag = name.rstrip("]").partition("[")
        expected[:, 3] -= coefficient * np.roll(rows[:, plant.tags.index(tag)], -int(lag or 0))[500:]
    np.testing.assert_allclose(expected[:, 3], model.intercepts["y0"])
