import sqlite3
import threading
import time
from collections import deque

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.config.settings import Settings
from monitor.engine.alerts import Alert, to_datetime
from monitor.engine.records import Rows, Scores, State
from monitor.history import rows as column
from monitor.history.evidence import NEAR
from monitor.history.history import IN_MEMORY, History

SECOND = 1_000_000
TAGS = ("u", "y")


def new_history(location=IN_MEMORY, tags=TAGS, size_mb=4):
    return History(
        Settings(models=[{"inputs": [], "outputs": tags}], history={"size_mb": size_mb}), str(location)
    )


def scores(streams, seconds, values, state=State.SCORED):
    """Half of each value is expected."""
    count, values = len(seconds), np.asarray(values, float).reshape(len(seconds), -1)
    streams = [streams] * count if isinstance(streams, str) else streams
    rows = Rows(0, streams, np.asarray(seconds) * SECOND, values, np.arange(count))
    flags, ones = np.zeros(count, bool), np.ones(count)
    states = np.broadcast_to(state, count)
    return Scores(rows, states, ones / 2, ones, flags, flags, -states, np.zeros((count, 2, 3)), values / 2)


def wave(seconds):
    return np.column_stack([np.sin(seconds / 3), seconds])


def alert(second, status="firing", onset=None, stream="a"):
    times = (to_datetime(each * SECOND) for each in (second, onset or second))
    return Alert(f"{stream}{onset or second}", stream, *times, status, "process", "critical", status)


def run(history, start, stop, alerts=(), step=20_000):
    for first in range(start, stop, step):
        seconds = np.arange(first, min(first + step, stop))
        history.add(scores("a", seconds, wave(seconds)))
        history.add_events(a for a in alerts if first <= a.time.timestamp() <= seconds[-1])
        history.flush()
    return history


def seconds_of(records):
    return (records[:, column.TIME] // SECOND).astype(int).tolist()


def assert_summarises(runs, seconds, values):
    """Each run holds just what its records do, and together they hold each record once."""
    assert runs[:, column.RECORDS].sum() == len(seconds)
    for run, statistics in zip(runs, column.statistics(runs).swapaxes(0, 1), strict=True):
        own = values[(seconds * SECOND >= run[column.FIRST]) & (seconds * SECOND <= run[column.LAST])]
        own = np.hstack([own, own / 2, own / 2])  # values, expected values and departures
        low, high = np.fmin.reduce(own, initial=np.inf), np.fmax.reduce(own, initial=-np.inf)
        np.testing.assert_allclose(statistics[:, 1:], [(~np.isnan(own)).sum(0), np.nansum(own, 0), low, high])


def test_a_year_keeps_every_record_near_its_alert_and_of_late_and_summarises_the_rest(tmp_path):
    year, events = 525_600, [alert(99_900, onset=98_000), alert(102_000, "resolved", onset=98_000)]
    history = run(new_history(tmp_path / "h"), 0, year, events)
    assert (tmp_path / "h").stat().st_size < 6 * 2**20

    near = history.read("a", TAGS, 90_000 * SECOND, 110_000 * SECOND).records
    assert seconds_of(near) == [
        s + 1 for at in (98_000, 99_900, 102_000) for s in range(at - NEAR, at + NEAR)
    ]
    assert near[:, column.FIRST_VALUE :][:, :2].tolist() == wave(np.array(seconds_of(near))).tolist()
    assert seconds_of(history.read("a", TAGS, (year - 5000) * SECOND).records) == list(
        range(year - 5000, year)
    )
    assert_summarises(history.read("a", TAGS).summarised(30), np.arange(year), wave(np.arange(year)))


@given(st.lists(st.integers(1, 3000), min_size=1, max_size=12), st.integers(1, 9), st.integers(0, 99))
def test_summaries_are_exact_however_streams_come_and_room_runs_out(sizes, streams, seed):
    history, random = new_history(), np.random.default_rng(seed)
    history._store.size = 900_000
    owners, seconds = random.integers(streams, size=sum(sizes)), np.arange(sum(sizes))
    seconds += 5000 * (random.random(len(seconds)) < 0.002).cumsum()
    values = np.where(random.random((len(seconds), 2)) < 0.1, np.nan, wave(seconds))
    for rows in np.split(np.arange(len(seconds)), np.cumsum(sizes)[:-1]):
        history.add(scores(list(map(str, owners[rows])), seconds[rows], values[rows]))
        history.flush()
    for stream in range(streams):
        own = owners == stream
        assert_summarises(history.read(str(stream), TAGS).summarised(15), seconds[own], values[own])


def test_a_crowd_of_streams_stays_within_the_size_and_keeps_its_latest_records(tmp_path):
    history, names = new_history(tmp_path / "h"), [f"s{i}" for i in range(1000)]
    for step in range(0, 200, 4):
        seconds = np.repeat(np.arange(step, step + 4), len(names))
        history.add(scores(names * 4, seconds, wave(seconds)))
        history.flush()
    assert (tmp_path / "h").stat().st_size <= 4.2 * 2**20
    for name in names[::111]:
        assert seconds_of(history.read(name, TAGS).records)[-4:] == [196, 197, 198, 199]


def test_no_summary_spans_a_gap():
    history = run(run(new_history(), 0, 60_010), 90_000, 150_000)
    runs = history.read("a", TAGS).summarised(100)
    assert not ((runs[:, column.FIRST] < 70_000 * SECOND) & (runs[:, column.LAST] > 70_000 * SECOND)).any()


def test_resent_records_are_kept_once_and_other_skipped_ones_stay():
    history = run(new_history(), 0, 10)
    history.add(scores("a", [8, 9, 10], np.ones((3, 2)), State.SKIPPED))
    assert seconds_of(history.read("a", TAGS).records) == list(range(11))


def test_history_outlasts_a_restart_and_a_change_of_tags(tmp_path):
    run(new_history(tmp_path / "h"), 0, 50_000, [alert(300)]).close()
    history = new_history(tmp_path / "h", tags=("new", "y"))
    history.add(scores("a", [50_000], [[7, 50_000]]))
    past = history.read("a", ("y", "new"))
    counts, sums, _, _ = column.statistics(past.summarised(10)).sum(axis=1)
    assert (counts[1:3].tolist(), sums[1:3].tolist()) == ([50_001, 1], [sum(range(50_001)), 7])
    assert history.episodes("a") == [(alert(300), None)]


def test_what_is_older_than_the_retention_or_retired_goes(tmp_path):
    history = run(new_history(tmp_path / "h"), 0, 20_000, [alert(300)])
    history.expire(time.time() + 399 * 86_400)
    assert history.alert_counts() == {"a": 1}
    history.expire(time.time() + 401 * 86_400)
    assert (history.episodes("a"), *map(len, history.read("a", TAGS))) == ([], 0, 0)
    assert (tmp_path / "h").stat().st_size < 300_000
    run(history, 20_000, 21_000, [alert(20_300)]).forget("a")
    assert (history.episodes("a"), *map(len, history.read("a", TAGS))) == ([], 0, 0)


def test_parcels_carry_an_alert_and_its_evidence_and_may_come_twice():
    giver, taker = new_history(), new_history()
    giver.outbox = deque()
    run(giver, 0, 3000, [alert(1000), alert(1100, "resolved", onset=1000)], step=70)
    taker.add_events([*giver.outbox, *giver.outbox])
    assert seconds_of(taker.read("a", TAGS).records) == list(range(1001 - NEAR, 1101 + NEAR))
    assert taker.episodes("a") == giver.episodes("a") != []


def test_a_full_disk_costs_only_what_was_waiting(tmp_path, caplog):
    history = run(new_history(tmp_path / "h"), 0, 100)
    history._store.database.execute("PRAGMA max_page_count = 1")
    run(history, 100, 10_000)
    assert "cannot write history" in caplog.text
    history._store.database.execute("PRAGMA max_page_count = 100000")
    run(history, 10_000, 10_100)
    assert seconds_of(history.read("a", TAGS).records) == [*range(100), *range(10_000, 10_100)]


def test_a_file_in_use_is_refused(tmp_path):
    first = new_history(tmp_path / "h")
    with pytest.raises(sqlite3.OperationalError, match="locked"):
        new_history(tmp_path / "h")
    first.close()
    new_history(tmp_path / "h")


def test_reading_while_another_thread_adds_sees_whole_beginnings():
    history = new_history()
    writer = threading.Thread(target=run, args=(history, 0, 6000, (), 20))
    writer.start()
    while writer.is_alive():
        seconds = seconds_of(history.read("a", TAGS).records)
        assert seconds == list(range(len(seconds)))
    assert len(history.read("a", TAGS).records) == 6000
