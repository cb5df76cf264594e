import json
import time
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor import plant
from monitor.config.settings import Settings
from monitor.engine.fleet import Fleet, prepare
from monitor.formats.messages import Line
from monitor.service.daemon import Daemon
from monitor.service.seeds import REPLACING
from monitor.service.shards import capacity, schedule, shard
from monitor.service.shards.commit import Checkpoint
from monitor.service.shards.roster import Commons
from monitor.service.shards.shard import Delivery, Shard
from monitor.service.shards.shelf import foresee
from monitor.service.view import Totals
from tests.support.daemon import plant_messages

LINES = [Line(value, offset) for offset, (_, value) in enumerate(plant_messages(3, 1400))]
IN_FAULT = 3 * (plant.FIRST_FAULT + plant.FAULT_LENGTH // 2)
LINEAR, TYPO = plant.MODEL | {"kind": "linear"}, plant.MODEL | {"streams": "colunm-*"}


class Owner:
    """A shard, and what it has committed."""

    def __init__(self, *models, lines=LINES, **sections):
        prepare()
        self.lines = lines
        self.checkpoint, self.stored = Checkpoint(), {}
        self.alerts, self.rejections, self.scores = [], [], []
        self.take_over(*models, **sections)

    def take_over(self, *models, **sections):
        settings = Settings.model_validate({"models": models or [plant.MODEL], **sections})
        self.shard = Shard(Commons(settings, Totals()), "input")
        self.shard.resume(self.checkpoint)
        self.shard.restore({key: stored for key, stored in self.stored.items() if stored})
        return self

    def read_to(self, position, **how):
        lines = self.lines[self.shard.position : position]
        commit = self.shard.step(
            Delivery(self.shard, lines, self.shard.position + len(lines), at_once=True, **how)
        )
        if commit:
            self.checkpoint, self.commit = commit.checkpoint, commit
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


def test_new_thresholds_keep_the_model_and_a_new_kind_restarts_only_its_streams(caplog):
    owner = Owner().read_to(IN_FAULT).read_to(IN_FAULT + 30)
    (firing,) = owner.alerts
    linear = LINEAR | {"streams": firing.stream}
    owner.take_over(linear, plant.MODEL | {"false_alarm_rate": 0.001})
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
    owner.take_over(plant.MODEL | {"tags": {"feed_t_h": {"high": 0}}})
    assert owner.shard.replaying
    owner.read_to(IN_FAULT + 1)
    assert owner.alerts[0] == firing
    assert (firing.stream, "limit") in [(alert.stream, alert.kind) for alert in owner.alerts[1:]]


def test_a_start_with_a_typo_costs_no_model_and_no_alert(steady):
    owner = Owner().read_to(IN_FAULT - 30).read_to(IN_FAULT)
    before = list(owner.alerts)
    owner.take_over(TYPO).read_to(IN_FAULT + 9).read_to(IN_FAULT + 9, closing=True)
    assert (owner.alerts, len(owner.shard.fleet)) == (before, 0)
    owner.take_over().read_to(len(LINES))
    assert before and sorted(owner.alerts, key=repr) == sorted(steady.alerts, key=repr)
    assert sorted(owner.scores) == sorted(row for row in steady.scores if not 0 <= row[0] - IN_FAULT < 9)


def test_unclaimed_state_outlives_a_rewrite_and_ends_at_the_idle_limit(clock):
    owner = Owner().read_to(IN_FAULT)
    firing = {alert.id for alert in owner.alerts}
    owner.take_over(TYPO, limits={"idle": "200s"}).read_to(IN_FAULT, complete=True)
    assert len(list(filter(None, owner.commit.streams.values()))) == 3
    owner.wait(clock, 150)
    assert all(owner.stored.values())
    owner.wait(clock, 60)
    assert not any(owner.stored.values())
    assert firing and firing == {alert.id for alert in owner.alerts if alert.status == "resolved"}


def test_going_back_to_a_config_brings_its_models_back_and_the_fault_fires_again():
    owner = Owner().read_to(IN_FAULT)
    faulty = owner.alerts[0].stream

    def foreseen(model):
        state = {key: stored for key, stored in owner.stored.items() if stored}
        return {fate.outcome for _, fate in foresee(Fleet(Settings(models=[model])), state)}

    assert list(map(foreseen, [plant.MODEL, LINEAR, TYPO])) == [{"kept"}, {"restarted"}, {"unclaimed"}]
    owner.take_over(LINEAR).read_to(IN_FAULT + 6)
    owner.take_over(LINEAR | {"kind": "power"}).read_to(IN_FAULT + 12)
    assert (owner.shard.fleet.status(faulty).state, owner.shard.fleet.open_alerts()) == ("warming", [])
    assert foreseen(plant.MODEL) == {"adapted"}
    owner.take_over().read_to(IN_FAULT + 42)
    assert {owner.shard.fleet.status(f"column-{n}").records for n in (1, 2, 3)} == {IN_FAULT // 3 + 14}
    assert (owner.alerts[-1].stream, owner.alerts[-1].status) == (faulty, "firing")


def test_a_seed_is_taken_once_for_each_time_that_it_is_saved():
    owner, taken = Owner().read_to(1800), []
    seeds = {"column-1": REPLACING + owner.shard.fleet.snapshot("column-1")}
    for offered in (seeds, seeds, {}, seeds):  # its deletion is seen a turn late
        taken.append(owner.read_to(owner.shard.position + 3, seeds=offered).commit.used_seeds)
    assert taken == [["column-1"], [], [], ["column-1"]]


def test_a_seed_spares_a_stream_that_warms_up_in_a_further_mode():
    model, values = plant.MODEL | {"mode_field": "grade"}, [json.loads(line.value) for line in LINES]
    graded = [each | {"grade": "AB"[at >= 1800]} for at, each in enumerate(values)]
    lines = [Line(json.dumps(each).encode(), at) for at, each in enumerate(graded)]
    seed = Owner(model, lines=lines).read_to(30).shard.fleet.snapshot("column-1")
    owner = Owner(model, lines=lines).read_to(1830).read_to(1833, seeds={"column-1": seed})
    assert owner.shard.fleet.status("column-1").records == 611


def test_streams_are_refused_before_they_outgrow_the_container(tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_text(f"{2 << 30}\n")
    monkeypatch.setattr(capacity, "_CGROUPS", tmp_path)
    assert capacity.memory_allowed() <= 2 << 30
    room, streams = capacity.Capacity(Settings(models=[plant.MODEL])), 0
    while not (refusal := room.refusal("next")):
        room.count("next", 1)
        streams += 1
    assert streams < 12_000 and "limits.memory" in refusal
    owner = Owner(limits={"memory": "100MiB"}).read_to(30)
    assert (len(owner.shard.fleet), {each.reason for each in owner.rejections}) == (1, {"too_many_streams"})


def test_a_turn_ends_when_it_has_made_enough_rows():
    tags = [f"t{number}" for number in range(50)]
    model = {"inputs": tags[:5], "outputs": tags[5:], "period": "1s", "max_gap": "15m", "warmup": 10**5}
    changes = [json.dumps({"time": 1.7e9 + 600 * at, tags[at % 50]: at}).encode() for at in range(150)]
    owner, turns = Owner(model, lines=list(map(Line, changes, range(150), strict=True))), []
    while owner.shard.position < 150:
        turns.append(-len(owner.scores) + len(owner.read_to(150).scores))
    assert max(turns) < 50_000 < 130 * 600 < sum(turns)


@pytest.mark.parametrize("snapshots_due", [True, False])
def test_a_takeover_in_the_repeated_hour_places_no_record_early(monkeypatch, snapshots_due):
    start = int(datetime(2026, 10, 24, 23, tzinfo=UTC).timestamp())
    moments = [datetime.fromtimestamp(start + 60 * at, ZoneInfo("Europe/Berlin")) for at in range(200)]
    records = [{"time": f"{moment:%F %T}", "a": at, "b": at} for at, moment in enumerate(moments)]
    lines = [Line(json.dumps(record).encode(), at) for at, record in enumerate(records)]
    given = ({"inputs": ["a"], "outputs": ["b"]},), {"input": {"timezone": "Europe/Berlin"}}
    monkeypatch.setattr(schedule, "REPLAY_WORK", 0 if snapshots_due else 1e9)
    owner = Owner(*given[0], lines=lines, **given[1]).read_to(130).read_to(140)
    owner.take_over(*given[0], **given[1]).read_to(150)
    assert owner.shard.fleet.status("default").last_time == moments[149].astimezone(UTC)


def test_many_refits_end_a_turn_and_show_that_it_is_no_stall(steady, monkeypatch, clock):
    monkeypatch.setattr(shard, "_MOST_REFITS", 3)
    monkeypatch.setattr(shard, "_SLICE_BYTES", 50_000)
    owner = Owner()
    daemon = Daemon(Settings.model_validate({"models": [plant.MODEL]}))
    owner.shard = Shard(Commons(daemon.settings, daemon.totals), "input")
    clock.now += 1000
    assert daemon.why_unhealthy()
    assert 3 * 500 <= owner.read_to(len(LINES)).checkpoint.position < 3 * 600
    assert daemon.why_unhealthy() is None
    while owner.checkpoint.position < len(LINES):
        owner.read_to(len(LINES))
    assert (owner.alerts, owner.scores) == (steady.alerts, steady.scores)
