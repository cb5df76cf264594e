from types import SimpleNamespace

import numpy as np
import pytest

from monitor.engine.alerts import Alert, Suspect, to_datetime
from monitor.engine.records import Rows, State
from monitor.formats.events import Event
from monitor.replay.backtest import AlertLog

DAY = 86_400_000_000


def judged(alerts, events):
    """One stream that is watched from day 10 to day 70. An alert is its kind, tag, and first and last day."""
    log, rows = AlertLog(), Rows(0, ["a", "a"], np.array([0, 10 * DAY]), None, None)
    log.add_records(SimpleNamespace(rows=rows, state=np.array([State.WARMING, State.SCORED])))
    for number, (kind, tag, *days) in enumerate(alerts):
        for status, day in zip(("firing", "resolved"), days, strict=False):
            time, tags = to_datetime(day * DAY), (Suspect(tag, None, None),)
            log.add_alerts([Alert(str(number), "a", time, time, status, kind, "warning", "", tags)])
    fleet = SimpleNamespace(
        names=lambda: ["a"], status=lambda _, tags: SimpleNamespace(last_time=to_datetime(70 * DAY))
    )
    known = events and [Event(stream, first * DAY, last * DAY, tags) for stream, first, last, tags in events]
    return log.judge(fleet, known)


def test_time_in_alert_counts_overlaps_once_and_leaves_out_the_warm_up():
    alerts = [("process", "x", 12, 20), ("drift", "y", 15, 18), ("sensor", "z", 30, 50), ("inputs", "u", 63)]
    backtest = judged(alerts, None)
    assert backtest.overall.time_in_alert == pytest.approx((8 + 7) / 60)
    assert (backtest.overall.alerts_a_month, backtest.overall.found, backtest.events) == (2, None, None)


def test_an_alert_that_was_on_already_finds_nothing():
    backtest = judged([("process", "x", 11)], [(None, day, day + 1, ()) for day in range(20, 60, 10)])
    assert (backtest.overall.found, backtest.overall.missed, backtest.overall.false_alerts) == (0, 4, 1)
    assert all(event.already_in_alert for event in backtest.events)


def test_an_event_with_tags_needs_an_alert_that_names_one():
    alerts = [
        ("process", "x", 21, 22),
        ("process", "y", 23, 24),
        ("sensor", "z", 41, 42),
        ("sensor", "z", 51),
    ]
    events = [
        ("a", 20, 30, ("y",)),
        ("a", 40, 45, ("z",)),
        ("a", 50, 55, ()),
        ("a", 1, 9, ()),
        ("b", 20, 30, ()),
    ]
    backtest = judged(alerts, events)
    assert [event.result for event in backtest.events] == [
        "unwatched",
        "found",
        "found",
        "missed",
        "unwatched",
    ]
    assert (backtest.events[1].delay_seconds, backtest.events[1].lead_seconds) == (3 * 86_400, 7 * 86_400)
    assert backtest.false_alert_ids == ["0"]
