"""A config whose tags have changed."""

import numpy as np
import pytest

from monitor import Monitor
from tests.support.plants import fired, share

INPUTS, OUTPUTS = ["u0", "u1", "u2"], ["y0", "y1", "y2", "y3"]
EDITS = {
    "reordered": (INPUTS[::-1], OUTPUTS[::-1]),
    "output dropped": (INPUTS, OUTPUTS[1:]),
    "output added": (INPUTS, ["y4", *OUTPUTS]),
    "input dropped": (INPUTS[:2], OUTPUTS),
    "input added": ([*INPUTS, "y4"], OUTPUTS),
}


def columns(plant, rows, inputs, outputs):
    return rows[:, [plant.tags.index(tag) for tag in inputs + outputs]]


def edited(plant, rows, inputs, outputs):
    before, after = Monitor(inputs=INPUTS, outputs=OUTPUTS), Monitor(inputs=inputs, outputs=outputs)
    alerts = before.update_many(columns(plant, rows[:2000], INPUTS, OUTPUTS)).alerts
    after.load(before.save())
    return alerts, after.update_many(columns(plant, rows[2000:], inputs, outputs), expected=True)


@pytest.mark.parametrize("edit", EDITS)
def test_the_other_tags_keep_their_models_and_their_alerts(edit):
    def trial(plant):
        plant.gains[2] /= 10  # an input is dropped because it matters little
        rows = plant.run(4200)
        rows[1800:2500, 4] += 12
        rows[4000:, 5] += 12
        alerts, scores = edited(plant, rows, *EDITS[edit])
        assert (scores.state == "scored").all()
        told = [(a.status, a.tags[0].name) for a in scores.alerts]
        return (
            told == [("resolved", "y1"), ("firing", "y2")]
            and scores.alerts[0].id == alerts[-1].id
            and scores.alarm[:500].all()
            and scores.outlier[700:2000].mean() < 0.05
        )

    assert share(trial, 12) >= 0.75


def test_reordering_changes_no_expected_value():
    def trial(plant):
        rows = plant.run(2200)
        same, reordered = (edited(plant, rows, *tags)[1] for tags in ((INPUTS, OUTPUTS), EDITS["reordered"]))
        return np.abs(same.expected[10:, 3:] - reordered.expected[10:, :2:-1]).mean() < 0.2

    assert share(trial, 10) >= 0.8


def test_an_added_tag_is_watched_after_a_warmup_of_its_own():
    def trial(plant):
        rows = plant.run(3200)
        rows[3000:, 7] += 8
        return [a.tags[0].name for a in fired(edited(plant, rows, *EDITS["output added"])[1])] == ["y4"]

    assert share(trial, 12) >= 0.8


def test_dropping_a_faulty_tag_ends_its_alert_and_says_why():
    def trial(plant):
        rows = plant.run(2100)
        rows[1800:, 3] += 12
        alerts = edited(plant, rows, *EDITS["output dropped"])[1].alerts
        return [(a.status, "no longer watches y0" in a.summary) for a in alerts] == [("resolved", True)]

    assert share(trial, 6) > 0.8
