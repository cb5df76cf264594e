import json
from itertools import islice

import numpy as np

from monitor import Monitor
from monitor.config.models import ModelSettings
from monitor.plant import FAULTS, MODEL, NO_FAULT, TAGS, Plant
from tests.support.plants import row_of, seeds


def test_readings_follow_from_the_seed_however_they_are_taken():
    whole = Plant(seed=3).advance(900)
    plant = Plant(seed=3)
    pieces = [plant.advance(steps) for steps in (1, 660, 239)]
    assert np.array_equal(whole.values, np.concatenate([piece.values for piece in pieces]))
    assert np.array_equal(whole.times, np.concatenate([piece.times for piece in pieces]))
    assert not np.array_equal(whole.values, Plant(seed=4).advance(900).values)


def test_messages_and_rows_hold_the_same_records():
    streams, _, values = Plant().advance(300).rows()
    keys, messages = zip(*islice(Plant().messages(), 1200), strict=True)
    records = [json.loads(message) for message in messages]
    assert list(keys) == [record["stream"] for record in records] == streams
    assert [[record["values"][tag] for tag in TAGS] for record in records] == values.tolist()
    assert records[4]["time"] == "2026-03-01T08:00:01Z"
    assert ModelSettings(**MODEL).tags == TAGS


def test_faults_spare_the_warm_up_and_leave_most_of_the_time_normal():
    faulty, healthy = Plant().advance(5000), Plant(faults=False).advance(5000)
    active = faulty.faults != NO_FAULT
    assert not active[: MODEL["warmup"] + 100].any()
    assert active.any(axis=1).mean() < 0.3
    assert (healthy.faults == NO_FAULT).all()
    for index, fault in enumerate(FAULTS):
        change = (faulty.values - healthy.values)[faulty.faults == index]
        for tag, shift in fault.shifts.items():
            assert abs((change[:, TAGS.index(tag)] / shift).max() - 1) < 0.02


def test_on_any_seed_the_demo_alerts_on_its_faults_and_seldom_otherwise():
    faults = found = false = 0
    for seed in seeds(10):
        readings = Plant(seed=seed).advance(4000)
        for unit, active in enumerate((readings.faults != NO_FAULT).T):
            alerts = Monitor(**MODEL).update_many(readings.values[:, unit]).alerts
            fired = np.array([row_of(alert) for alert in alerts if alert.status == "firing"], int)
            starts = np.flatnonzero(np.diff(active, prepend=False) & active)
            starts = starts[starts < 3800]
            own = (fired[:, None] >= starts) & (fired[:, None] < starts + 150)
            faults, found = faults + len(starts), found + own.any(axis=0).sum()
            false += (~own.any(axis=1) & (fired < 3800)).sum()
    assert found >= 0.9 * faults and false <= 0.1 * faults
