from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.engine.records import State
from monitor.engine.snapshot import FORMAT
from monitor.errors import SnapshotError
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
def test_every_released_format_opens_whole(version):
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


@pytest.mark.parametrize("change", [{"outputs": ["y1", "y0"]}, {"order": {"ar": 3}}, {"kind": "linear"}])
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
