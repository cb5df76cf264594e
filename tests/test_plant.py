import json
from itertools import islice

import numpy as np

from monitor.config.models import ModelSettings
from monitor.plant import FAULTS, MODEL, NO_FAULT, TAGS, Plant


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
