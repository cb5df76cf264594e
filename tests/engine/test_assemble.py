import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from monitor.config.models import ModelSettings
from monitor.engine.assemble import MODE_ONLY, Assembler
from monitor.engine.records import Samples
from monitor.errors import SnapshotError
from monitor.formats.pieces import PIECE_CELLS, pieces
from tests.support.messages import SECOND, T0, cells

DAY = 86_400
COLUMNS = {"a": 0, "b": 1, "lab": 2, "mode": MODE_ONLY}


def assembler(**keys):
    keys = {"inputs": ["a"], "outputs": ["b", "lab"], "period": "10s", "mode_field": "mode"} | keys
    return Assembler(0, ModelSettings.model_validate(keys))


def batch(readings, stream="s"):
    """From (seconds since T0, tag, value)."""
    times = np.array([round((T0 + second) * SECOND) for second, _, _ in readings], np.int64)
    columns = np.array([COLUMNS[tag] for _, tag, _ in readings], np.int64)
    values = np.array([0 if tag == "mode" else value for _, tag, value in readings], float)
    modes = [value if tag == "mode" else None for _, tag, value in readings]
    return Samples(0, [stream] * len(readings), times, columns, values, np.arange(len(readings)), modes)


def listed(rows):
    seconds = (rows.times // SECOND - T0).tolist()
    return [(second, *row) for second, row in zip(seconds, cells(rows.values), strict=True)]


def assemble(readings, **keys):
    subject = assembler(**keys)
    rows, dropped = subject.add(batch(readings))
    return listed(rows) + listed(subject.flush()), dropped


def scans(seconds):
    return [(second, tag, second) for second in seconds for tag in ("a", "b")]


def rows_of(seconds):
    return [(second, second, second, None) for second in seconds]


def test_a_row_holds_each_tags_latest_value_at_its_time():
    rows, dropped = assemble(
        [(1, "a", 1), (9, "a", 2), (5, "a", 9), (10, "b", 3), (10.001, "a", 4), (38, "b", 5)]
    )
    assert rows == [(10, 2, 3, None), (20, 4, 3, None), (30, 4, 3, None), (40, 4, 5, None)]
    assert not dropped


def test_a_row_waits_for_stragglers_and_no_longer():
    subject = assembler(wait="15s")
    assert listed(subject.add(batch([(10, "a", 1), (25, "a", 2), (8, "b", 3)]))[0]) == []
    assert listed(subject.add(batch([(26, "a", 4)]))[0]) == [(10, 1, 3, None)]


def test_a_late_lab_value_serves_the_rows_to_come():
    rows, dropped = assemble([*scans([0, 10, 20]), (-3600, "lab", 7), (-7200, "lab", 6), *scans([30])])
    assert [row[3] for row in rows] == [None, 7, 7, 7]
    assert dropped == {"late_sample": 2}


def test_each_tag_is_held_up_to_its_own_age():
    readings = [(0, "b", 1), (0, "lab", 2), *((second, "a", 0) for second in range(0, 60, 10))]
    rows, _ = assemble(readings, max_age={"*": "10s", "l*": "30s"})
    assert [row[2:] for row in rows] == [(1, 2)] * 2 + [(None, 2)] * 2 + [(None, None)] * 2


def test_bad_quality_ends_the_hold():
    rows, _ = assemble([(0, "a", 1), (15, "a", None), (35, "a", 2)])
    assert [row[1] for row in rows] == [1, 1, None, None, 2]


def test_bad_quality_under_the_values_old_stamp_ends_the_hold_too():
    rows, _ = assemble([(0, "lab", 7), *scans([0, 10, 20]), (0, "lab", None), *scans([30])])
    assert [row[3] for row in rows] == [7, None, None, None]


def test_under_a_shared_stamp_the_last_value_wins():
    assert assemble([(0, "a", 1), (0, "a", 2)]) == ([(0, 2, None, None)], {})


def test_a_resent_backlog_changes_nothing():
    first, rest = scans(range(0, 500, 10)), scans(range(500, 600, 10))
    rows, dropped = assemble(first + first + rest)
    assert rows == rows_of(range(0, 600, 10))
    assert dropped.keys() == {"duplicate_sample", "late_sample"}
    assert dropped.total() == len(first)


@pytest.mark.parametrize("gap", [210, DAY, 100 * 365 * DAY])
def test_an_outage_is_left_empty(gap):
    seconds = [*range(-50, 1, 10), *range(gap, gap + 100, 10)]
    rows, dropped = assembler().add(batch(scans(seconds)))
    assert (listed(rows), dropped) == (rows_of(seconds[:-2]), {})


def test_a_quiet_spell_within_max_gap_is_filled():
    rows, _ = assemble(scans([0, 300]), max_gap="5m")
    assert rows == [(second, 0, 0, None) for second in range(0, 300, 10)] + rows_of([300])


def test_samples_far_sparser_than_the_period_keep_coming_out():
    seconds = list(range(0, 20 * 3600, 3600))
    assert listed(assembler().add(batch(scans(seconds)))[0]) == rows_of(seconds[:-2])


@pytest.mark.parametrize("wrong", [[(DAY, "a", -1)], scans([DAY]), scans([DAY, DAY + 10])])
def test_future_stamps_make_nothing_late(wrong):
    rows, dropped = assemble(scans(range(0, 50, 10)) + wrong + scans(range(50, 200, 10)))
    assert (rows, dropped) == (rows_of(range(0, 200, 10)), {"future_sample": len(wrong)})


def test_one_tag_with_a_wrong_clock_does_not_hold_up_the_others():
    seconds = range(0, 1000, 10)
    rows, dropped = assemble([each for at in seconds for each in [*scans([at]), (at + DAY, "lab", 1)]])
    assert rows == rows_of(seconds)
    assert dropped.keys() == {"future_sample"}


def test_a_tag_whose_clock_leads_a_little_is_kept():
    seconds = range(0, 300, 10)
    rows, dropped = assemble(
        scans([-30, -20, -10])
        + [each for at in seconds for each in [*scans([at]), (at + 40, "lab", at + 40)]]
    )
    assert rows[7:33] == [(at, at, at, at) for at in seconds[4:]]
    assert not dropped


@pytest.mark.parametrize("lead_in", [0, 5])
@pytest.mark.parametrize("wrong", [1, 3, 100])
@pytest.mark.parametrize("wait", ["0s", "60s"])
def test_a_clock_that_was_wrong_for_a_while_is_followed_back(lead_in, wrong, wait):
    seconds = [*range(0, 10 * lead_in, 10), *range(DAY, DAY + 10 * wrong, 10), *range(2000, 2200, 10)]
    rows, _ = assemble(scans(seconds), wait=wait)
    assert rows[-17:] == rows_of(range(2030, 2200, 10))


def after_an_outage(rows, old, live):
    """Seconds in order of arrival, when so many old rows come for so many live ones."""
    backlog, present = list(range(100, 100 + rows)), itertools.count(100 + rows)
    seconds = list(range(100))
    while backlog:
        seconds += [*itertools.islice(present, live), *backlog[:old]]
        del backlog[:old]
    return seconds + list(itertools.islice(present, 50))


@pytest.mark.parametrize("old", [1, 2, 4, 10])
def test_a_short_backlog_among_live_samples_loses_nothing(old):
    seconds = after_an_outage(250, old, 1)
    assert assemble(scans(seconds), period="1s") == (rows_of(sorted(seconds)), {})


@pytest.mark.parametrize(("old", "live"), [(1, 1), (4, 1), (10, 1), (40, 10), (10, 10), (200, 50)])
def test_a_long_backlog_holds_up_live_samples_for_five_minutes_at_most(old, live):
    seconds, subject = after_an_outage(5000, old, live), assembler(period="1s")
    seconds = seconds[: seconds.index(5100 + 320)]
    rows, dropped = subject.add(batch(scans(seconds)))
    assert [row for row in listed(rows) if row[0] >= 5100][:300] == rows_of(range(5100, 5400))
    assert len(set(rows.times)) == len(rows.times)
    assert "future_sample" not in dropped


def test_a_backlog_far_faster_than_the_live_samples_costs_the_first_of_them():
    seconds = after_an_outage(2000, 100, 1)
    rows, dropped = assemble(scans(seconds), period="1s")
    assert (rows[:2100], rows[2101:]) == (rows_of(range(2100)), rows_of(range(2101, 2170)))
    assert dropped == {"future_sample": 2}


def test_live_samples_that_still_wait_are_scored_when_the_input_ends():
    rows, dropped = assemble(scans(after_an_outage(5000, 4, 1)[:600]), period="1s")
    assert (rows, dropped) == (rows_of([*range(500), *range(5100, 5200)]), {})


@pytest.mark.parametrize("resend", [range(100, 1200), range(50, 1200), range(100, 700), range(699, 99, -1)])
def test_a_resend_of_an_outage_does_not_take_the_stream_back(resend):
    live = [*range(100), *range(700, 1200)]
    rows, _ = assemble(scans([*live, *resend, *range(1200, 1250)]), period="1s")
    assert rows == rows_of([*live, *range(1200, 1250)])


def test_a_resend_soon_after_an_outage_fills_it_and_repeats_no_row():
    rows, _ = assemble(scans([*range(100), *range(700, 715), *range(100, 800)]), period="1s")
    assert sorted(rows) == rows_of([*range(100), *range(102, 800)])


def test_a_wrong_date_on_every_tenth_record_is_never_followed():
    seconds = [at + DAY * (at % 10 == 5) for at in range(2000)]
    rows, dropped = assemble(scans(seconds), period="1s")
    assert ([row[0] for row in rows], list(dropped)) == (list(range(2000)), ["future_sample"])


def test_the_stream_comes_back_when_a_twin_with_a_wrong_clock_stops():
    both = [each for at in range(100, 600) for each in (at, at + DAY)]
    rows, _ = assemble(scans([*range(100), *both, *range(600, 700)]), period="1s")
    assert rows[-90:] == rows_of(range(610, 700))


def test_a_polled_tag_is_missing_once_it_skips_its_turn_and_an_irregular_one_is_held():
    readings = [(at, "b", 1) for at in range(0, 1000, 10)] + [(at, "a", 2) for at in range(0, 500, 10)]
    readings += [(at * at * 10, "lab", 3) for at in range(7)]
    rows, _ = assemble(sorted(readings), max_age="auto")
    assert [row[1:] for row in rows] == [(2, 1, 3)] * 51 + [(None, 1, 3)] * 49


def test_pieces_bound_the_rows_that_sparse_samples_make():
    model = ModelSettings(inputs=["a"], outputs=["b"], period="1s", max_gap="15m")
    subject, samples = Assembler(0, model), batch([(600 * at, "a", at) for at in range(300)])
    parts = list(pieces(samples, model))
    assert np.concatenate([part.origins for part in parts]).tolist() == list(range(300))
    counts = [len(subject.add(part)[0].times) for part in parts]
    assert max(counts) * 20 < PIECE_CELLS < sum(counts) * 20


def test_rows_carry_the_mode_of_their_time():
    subject = assembler(wait="60s")
    subject.add(batch([(0, "a", 1), (25, "mode", "B"), (5, "mode", "A"), (40, "a", 1)]))
    assert subject.flush().modes == [None, "A", "A", "B", "B"]


def test_streams_are_assembled_apart_and_can_be_forgotten():
    subject = assembler()
    for stream, second in [("x", 0), ("y", DAY), ("z", 0)]:
        subject.add(batch(scans([second]), stream))
    subject.forget("z")
    rows = subject.flush()
    assert (rows.streams, listed(rows)) == (["x", "y"], rows_of([0, DAY]))


def test_state_follows_a_change_of_settings():
    old = assembler()
    old.add(batch([(0, "lab", 7), *scans([0, 10])]))
    for keys, rest in [({"period": "5s"}, [7]), ({"off": {"tag": "pump", "below": 1}}, [7, None])]:
        new = assembler(**keys)
        new.load("s", old.export("s"))
        new.add(batch(scans([20])))
        assert listed(new.flush())[-1] == (20, 20, 20, *rest)
    reordered = assembler(inputs=["lab"], outputs=["new", "a"])
    reordered.load("s", old.export("s"))
    assert listed(reordered.flush())[-1] == (10, 7, None, 10)
    with pytest.raises(SnapshotError):
        old.load("s", old.export("s")[:-3])


steps = st.sampled_from([0, 0, 1, 4, 10, 10, 30, -5, -30, 500, DAY, -DAY])
readings = st.lists(
    st.tuples(steps, st.sampled_from(["a", "a", "b", "mode"]), st.booleans()), min_size=40, max_size=200
)


@given(readings, st.sampled_from(["0s", "25s"]))
def test_batches_and_snapshots_change_nothing(moves, wait):
    now, readings = 0, []
    for number, (step, tag, lasting) in enumerate(moves):
        readings.append((now + step, tag, str(number) if tag == "mode" else number))
        now += step * lasting
    keys = {"wait": wait, "max_age": "1m"}
    whole, subject = assembler(**keys), assembler(**keys)
    expected, expected_drops = whole.add(batch(readings))
    rows, modes, dropped = [], [], Counter()
    for reading in readings:
        more, drops = subject.add(batch([reading]))
        rows, modes, dropped = rows + listed(more), modes + more.modes, dropped + drops
        state, subject = subject.export("s"), assembler(**keys)
        subject.load("s", state)
    assert (rows, modes, dropped) == (listed(expected), expected.modes, expected_drops)
    assert listed(subject.flush()) == listed(whole.flush())


@pytest.mark.parametrize("wait", ["0s", "10s", "13s"])
def test_bursts_of_many_tags_give_what_their_samples_give_one_by_one(wait):
    random, now, parts = np.random.default_rng(0), T0 * SECOND, []
    for _ in range(1500):
        step = random.choice([0, 4, 10, 30, -5, -30, 500, DAY], p=[0.1, 0.3, 0.5, *[0.02] * 5]) * SECOND
        count, spread = random.integers(1, 25), random.choice([1, 3 * SECOND])
        columns = random.choice(30, count, replace=random.random() < 0.2)
        streams = np.repeat(random.choice(["a", "b"]), count)
        modes = np.where(random.random(count) < 0.01, random.choice(["x", "y"]), None)
        parts.append((streams, now + step + random.integers(spread, size=count), columns, modes))
        now += step * (random.random() < 0.7)
    streams, times, columns, modes = map(np.concatenate, zip(*parts, strict=True))
    lists = streams.tolist(), times, columns, random.random(len(times)), np.arange(len(times)), modes.tolist()

    def assembled(size):
        subject, rows, dropped = assembler(outputs=[f"y{n}" for n in range(29)], wait=wait), [], Counter()
        for start in range(0, len(times), size):
            more, drops = subject.add(Samples(0, *(each[start : start + size] for each in lists)))
            rows += zip(more.streams, more.origins.tolist(), more.modes, listed(more), strict=True)
            dropped += drops
        return rows, dropped, subject.export("a"), subject.export("b")

    expected = assembled(5)
    assert len(expected[0]) > 500
    assert assembled(1000) == expected


@given(st.lists(st.tuples(st.integers(0, 15), st.integers(0, 30), st.sampled_from(["a", "b"])), min_size=1))
def test_disorder_within_the_wait_gives_the_rows_of_the_definition(moves):
    times = np.cumsum([step + 1 for step, _, _ in moves]).tolist()
    readings = [(time, tag, time) for time, (_, _, tag) in zip(times, moves, strict=True)]
    arrival = sorted(range(len(moves)), key=lambda at: times[at] + moves[at][1])

    def latest(tag, second):
        return max(
            (at for at, name, _ in readings if name == tag and second - 25 <= at <= second), default=None
        )

    grid = range(-(-times[0] // 10) * 10, times[-1] + 10, 10)
    rows, dropped = assemble([readings[at] for at in arrival], wait="30s", max_age="25s")
    assert (rows, dropped) == ([(at, latest("a", at), latest("b", at), None) for at in grid], {})


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"period": None, "wait": "1s"}, "'wait' needs 'period'"),
        ({"max_gap": "7d"}, "at most 1000 times"),
        ({"max_age": {"labs": "1h"}}, "did you mean 'lab'"),
    ],
)
def test_settings_that_cannot_work_are_refused(keys, words):
    with pytest.raises(ValidationError, match=words):
        assembler(**keys)
