import gc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.engine.records import State
from monitor.engine.snapshot import FORMAT, Saved
from monitor.errors import SnapshotError
from monitor.kernel.packed import Packed, Vector
from tests.engine.stories import NAMES, story
from tests.support.fleets import events, feed, fleet_for
from tests.support.plants import Plant

FIXTURES = Path(__file__).parent / "snapshots"


def alarmed():
    """A stream at record 1000 of 1500, with a fault from 900 to 1100. The fixtures hold this state."""
    plant = Plant(0, inputs=1, outputs=2)
    rows, fleet = plant.run(1500), fleet_for(plant)
    rows[900:1100, 2] += 6
    feed(fleet, rows, 0, 700)
    fleet.command("unit", "accept")
    feed(fleet, rows, 700, 1000)
    return plant, rows, fleet


@pytest.fixture(scope="module")
def stored():
    plant, rows, fleet = alarmed()
    return plant, rows, fleet.snapshot("unit")


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_an_alert_and_the_rollback_baseline_open_from_every_format(version):
    plant, rows, live = alarmed()
    fleet = fleet_for(plant)
    assert fleet.restore("unit", (FIXTURES / f"format-{version}.bin").read_bytes()) == ([], [])
    (firing,) = fleet.open_alerts()
    assert fleet.describe("unit").coefficients["y1"] == pytest.approx(
        live.describe("unit").coefficients["y1"], abs=0.05
    )
    outcome = feed(fleet, rows, 1000)
    assert [(alert.id, alert.status) for alert in outcome.alerts] == [(firing.id, "resolved")]
    assert outcome.scores.outlier[:100].all() and outcome.scores.outlier[200:].mean() < 0.05
    assert fleet.command("unit", "rollback") == []


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
@pytest.mark.parametrize("name", NAMES)
def test_a_stream_in_any_state_goes_on_from_every_format(name, version):
    told = story(name)
    fleet = told.fleet()
    assert fleet.restore("unit", (FIXTURES / f"format-{version}-{name}.bin").read_bytes()) == ([], [])
    standing = {alert.id for alert in fleet.open_alerts()}
    assert bool(standing) == (name not in ("warming", "modes"))
    meanwhile = told.feed(fleet, told.stored_at, told.stored_at + 500)
    assert (meanwhile.scores.state == State.WARMING).sum() == 200 * (name == "warming")
    assert not meanwhile.alerts
    told.rows[-100:, 2] += 10
    *ended, fresh = told.feed(fleet, told.stored_at + 500).alerts
    assert {(alert.id, alert.status) for alert in ended} == {(id_, "resolved") for id_ in standing}
    assert (fresh.kind, fresh.status, fresh.tags[0].name) == ("process", "firing", "y0")


def test_fields_are_read_by_name():
    class Earlier(Packed):
        gone: float
        values: Vector
        count: int

    class Later(Packed):
        count: int
        added: float
        values: Vector

    later = Later.load(Earlier.schema, Earlier.of(gone=1.5, values=[2.0, 3.0], count=7).block.data)
    assert (later.count, later.added, later.values.tolist()) == (7, 0.0, [2.0, 3.0])


@settings(max_examples=300)
@given(st.data())
def test_a_damaged_snapshot_is_refused(stored, data):
    plant, _, snapshot = stored
    start = data.draw(st.integers(0, 16) | st.integers(0, len(snapshot) - 1))
    damaged = (
        snapshot[:start]
        + data.draw(st.binary(max_size=8))
        + snapshot[start + data.draw(st.sampled_from([1, 8, 10**6])) :]
    )
    if damaged != snapshot:
        fleet = fleet_for(plant)
        with pytest.raises(SnapshotError):
            fleet.restore("unit", damaged)
        assert "unit" not in fleet


def test_a_newer_snapshot_is_refused(stored):
    plant, _, snapshot = stored
    with pytest.raises(SnapshotError, match="newer version"):
        fleet_for(plant).restore("unit", snapshot[:6] + (FORMAT + 1).to_bytes(2, "little") + snapshot[8:])


def test_changed_thresholds_keep_the_model_and_take_effect(stored):
    plant, rows, snapshot = stored
    fleet = fleet_for(plant, false_alarm_rate=0.2, half_life="1d", setpoints=["u0"], warmup=900)
    assert fleet.restore("unit", snapshot) == ([], [])
    outcome = feed(fleet, rows, 1000)
    assert events(outcome.alerts) == [("process", "resolved")]
    assert 0.1 < outcome.scores.outlier[200:].mean() < 0.3


@pytest.mark.parametrize("change", [{"outputs": ["a", "b"]}, {"order": {"ar": 3}}, {"kind": "linear"}])
def test_a_changed_structure_restarts_the_stream_and_resolves_its_alerts(stored, change):
    plant, rows, snapshot = stored
    fleet = fleet_for(plant, **change)
    alerts, (notice,) = fleet.restore("unit", snapshot)
    assert events(alerts) == [("process", "resolved")] and "'unit'" in notice
    assert (feed(fleet, rows, 1000).scores.state == State.WARMING).all()


def test_a_seeds_alerts_fire_anew(stored):
    plant, rows, snapshot = stored
    fleet = fleet_for(plant)
    fleet.restore("unit", snapshot, seed=True)
    assert events(feed(fleet, rows, 1000).alerts) == [("process", "firing"), ("process", "resolved")]


def test_a_shortened_warmup_uses_the_records_so_far():
    plant = Plant(0)
    rows, first, second = plant.run(400), fleet_for(plant), fleet_for(plant, warmup=200)
    feed(first, rows, 0, 300)
    second.restore("unit", first.snapshot("unit"))
    assert (feed(second, rows, 300).scores.state[1:] == State.SCORED).all()


def test_a_model_of_500_tags_survives():
    plant = Plant(0, inputs=100, outputs=400)
    rows, first, second = plant.run(520), fleet_for(plant), fleet_for(plant)
    feed(first, rows, 0, 510)
    second.restore("unit", first.snapshot("unit"))
    scores = feed(second, rows, 510).scores.score
    assert np.isfinite(scores).all() and (scores == feed(first, rows, 510).scores.score).all()


def test_restoring_leaves_no_copy_of_the_snapshot_to_the_collector(stored):
    plant, _, snapshot = stored
    fleet = fleet_for(plant)
    gc.collect()
    gc.disable()
    try:
        fleet.restore("unit", snapshot)
        assert not any(isinstance(each, Saved) for each in gc.get_objects())
    finally:
        gc.enable()
