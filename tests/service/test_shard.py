import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor import plant
from monitor.config.settings import Settings
from monitor.engine.fleet import prepare
from monitor.formats.messages import Line
from monitor.service import schedule
from monitor.service.commit import Checkpoint
from monitor.service.shard import Commons, Delivery, Shard
from monitor.service.view import Totals
from tests.support.daemon import plant_messages

LINES = [Line(value, offset) for offset, (_, value) in enumerate(plant_messages(3, 1400))]
IN_FAULT = 3 * (plant.FIRST_FAULT + plant.FAULT_LENGTH // 2)


class Owner:
    """A shard, and what it has committed."""

    def __init__(self, *models, **sections):
        prepare()
        self.checkpoint, self.stored = Checkpoint(), {}
        self.alerts, self.rejections, self.scores = [], [], []
        self.take_over(*models, **sections)

    def take_over(self, *models, **sections):
        settings = Settings.model_validate({"models": models or [plant.MODEL], **sections})
        self.shard = Shard(Commons(settings, Totals()), "input")
        self.shard.resume(self.checkpoint)
        for stream, stored in self.stored.items():
            if stored:
                self.shard.restore(stream, stored)

    def read_to(self, position, **how):
        lines = LINES[self.shard.position : position]
        commit = self.shard.step(
            Delivery(self.shard, lines, self.shard.position + len(lines), at_once=True, **how)
        )
        if commit:
            self.checkpoint = commit.checkpoint
            self.stored |= commit.streams
            self.alerts += commit.alerts
            self.rejections += commit.rejections
            for scores in (outcome.scores for outcome in commit.outcomes):
                self.scores += zip(scores.rows.origins.tolist(), map(repr, scores.score), strict=True)
        return self

    def wait(self, clock, seconds, *, listening=True):
        for _ in range(seconds):
            clock.now += 1
            self.read_to(0, listening=listening)
        return [(alert.stream, alert.status) for alert in self.alerts if alert.kind == "silence"]


@pytest.fixture
def clock(monkeypatch):
    class Clock:
        now = time.time()

    monkeypatch.setattr(time, "monotonic", lambda: Clock.now)
    monkeypatch.setattr(time, "time", lambda: Clock.now)
    return Clock


@pytest.fixture(scope="module")
def steady():
    return Owner().read_to(len(LINES))


@settings(max_examples=12)
@given(st.lists(st.tuples(st.integers(1, 900), st.booleans(), st.booleans()), min_size=5))
def test_takeovers_at_any_moment_change_nothing(steady, turns):
    troubled = Owner()
    with pytest.MonkeyPatch.context() as patch:
        for size, snapshots_due, crash in turns:
            patch.setattr(schedule, "REPLAY_WORK", 0 if snapshots_due else 1e9)
            troubled.read_to(troubled.shard.position + size)
            if crash:
                troubled.take_over()
    troubled.read_to(len(LINES))
    assert steady.alerts
    assert sorted(troubled.alerts, key=repr) == sorted(steady.alerts, key=repr)
    assert sorted(troubled.scores) == sorted(steady.scores)


def test_new_thresholds_keep_the_model_and_new_tags_restart_only_their_streams(caplog):
    owner = Owner().read_to(IN_FAULT).read_to(IN_FAULT + 30)
    (firing,) = owner.alerts
    fewer_tags = plant.MODEL | {"streams": firing.stream, "outputs": plant.OUTPUTS[:3]}
    owner.take_over(fewer_tags, plant.MODEL | {"false_alarm_rate": 0.001})
    owner.read_to(IN_FAULT + 60)
    assert [(alert.id, alert.status) for alert in owner.alerts[1:]] == [(firing.id, "resolved")]
    assert [owner.shard.fleet.status(f"column-{n}").state for n in (1, 2, 3)] == [
        "warming",
        "scored",
        "scored",
    ]
    assert firing.stream in caplog.text


def test_streams_past_the_limit_are_refused_and_a_replay_does_not_let_them_in():
    owner = Owner(limits={"streams": 2}).read_to(30).read_to(60)
    assert [(r.origin, r.reason) for r in owner.rejections] == [
        (n, "too_many_streams") for n in range(2, 60, 3)
    ]
    owner.take_over()
    assert owner.read_to(60).shard.fleet.names() == ["column-1", "column-2"]


def test_silence_needs_a_minute_of_listening(clock):
    owner = Owner().read_to(60)
    assert owner.wait(clock, 600, listening=False) == []
    assert owner.wait(clock, 50) == []
    assert owner.read_to(62).wait(clock, 20) == [("column-3", "firing")]
    assert owner.read_to(63).wait(clock, 1) == [("column-3", "firing"), ("column-3", "resolved")]


def test_a_gateway_that_uploads_in_batches_is_given_longer(clock):
    owner = Owner().read_to(60)
    owner.wait(clock, 50)
    assert owner.read_to(120).wait(clock, 140) == []
    assert len(owner.wait(clock, 20)) == 3


def test_an_idle_stream_is_retired_but_not_for_our_own_absence(clock):
    owner = Owner(limits={"idle": "200s"}).read_to(60)
    clock.now += 10_000
    owner.take_over(limits={"idle": "200s"})
    owner.wait(clock, 150)
    owner.read_to(61).wait(clock, 100)
    assert [stream for stream, stored in owner.stored.items() if stored] == ["column-1"]
    assert [alert.status for alert in owner.alerts if alert.stream == "column-2"] == ["firing", "resolved"]


def test_what_a_new_config_makes_of_replayed_records_is_published_afterwards():
    owner = Owner().read_to(IN_FAULT - 30).read_to(IN_FAULT)
    (firing,) = owner.alerts
    owner.take_over(plant.MODEL | {"off": {"tag": "feed_t_h", "above": 0}})
    assert owner.shard.replaying
    owner.read_to(IN_FAULT + 3)
    assert [(alert.id, alert.status) for alert in owner.alerts] == [
        (firing.id, "firing"),
        (firing.id, "resolved"),
    ]
