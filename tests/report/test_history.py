import threading
import tracemalloc

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from monitor.config.settings import Settings
from monitor.engine.alerts import Alert, to_datetime
from monitor.engine.records import Outcome, Rows, Scores
from monitor.report import history as history_module
from monitor.report import points as column
from monitor.report.history import History
from monitor.report.pool import MOST_POINTS

SETTINGS = Settings(models=[{"inputs": ["u"], "outputs": ["y"]}])
SECOND = 1_000_000


def outcome(streams, seconds, score, alerts=(), tags=2):
    """Each value repeats its record's score, so that a point shows whether it kept one record whole."""
    score = np.asarray(score, float)
    values = np.repeat(score[:, None], tags, axis=1)
    rows = Rows(0, list(streams), np.asarray(seconds) * SECOND, values, np.arange(len(score)))
    flags, states = np.zeros(len(score), bool), np.ones(len(score), int)
    variates = np.repeat(score, 6).reshape(-1, 2, 3)
    limit = np.full(len(score), 5.0)
    return Outcome(Scores(rows, states, score, limit, flags, flags, -states, variates, -values), list(alerts))


def alert(stream, second, status="firing", began=None):
    began = second if began is None else began
    times = to_datetime(second * SECOND), to_datetime(began * SECOND)
    return Alert(f"{stream}-{began}", stream, *times, status, "process", "critical", status)


def test_a_short_history_is_kept_whole():
    history = History(SETTINGS)
    history.add(outcome("abab", [1, 1, 2, 2], [np.nan, 7.0, 3.0, 8.0]))
    np.testing.assert_equal(history.points("a")[:, column.PEAK_SCORE], [np.nan, 3.0])
    assert history.points("b")[:, column.PEAK_TAGS :].tolist() == [[7, -7, 7, -7], [8, -8, 8, -8]]
    assert history.points("c") is None


def test_thinning_keeps_peaks_the_present_and_the_records_around_an_alert():
    records, onset = 400_000, 150_000
    score = np.random.default_rng(0).random(records)
    spikes = np.arange(1000, records, 20_000)
    score[spikes] = 50
    history = History(SETTINGS)
    history.add(outcome(["a"] * records, np.arange(records), score, [alert("a", onset)]))

    points = history.points("a")
    seconds = set((points[:, column.PEAK_TIME] // SECOND).tolist())
    assert len(points) <= MOST_POINTS
    assert {*spikes, *range(onset - 20, onset + 20), *range(records - 100, records)} <= seconds
    assert points[:, column.RECORDS].max() < records / 200


@given(
    st.lists(st.tuples(st.integers(1, 60), st.integers(1, 40), st.integers(0, 59)), min_size=1, max_size=12)
)
def test_every_point_sums_up_its_own_run_while_streams_come_alert_and_go(batches):
    history, random = History(SETTINGS, pool_bytes=400_000), np.random.default_rng(0)
    fed, now = {}, 0
    for streams, steps, chosen in batches:
        names = [f"{'narrow' if steps % 2 else 'wide'}-{i}" for i in range(streams)]
        score = random.random((steps, streams))
        alerts = [alert(names[chosen % streams], now)]
        seconds = np.arange(now, now + steps).repeat(streams)
        history.add(outcome(names * steps, seconds, score.ravel(), alerts, tags=2 if steps % 2 else 5))
        for name, own in zip(names, score.T, strict=True):
            fed.setdefault(name, []).extend(own)
        history.forget(f"wide-{chosen}")
        fed.pop(f"wide-{chosen}", None)
        now += steps

    for name, score in fed.items():
        points = history.points(name)
        runs = np.split(np.array(score), points[:-1, column.RECORDS].cumsum().astype(int))
        assert points[:, column.RECORDS].sum() == len(score)
        assert points[:, column.PEAK_SCORE].tolist() == [run.max() for run in runs]
        assert points[:, -1].tolist() == [-run.max() for run in runs]
        assert points[:, column.FIRST_VARIATES].tolist() == [run[0] for run in runs]
        np.testing.assert_allclose(points[:, column.SCORE_SUM], [run.sum() for run in runs])


def test_a_large_fleet_shares_a_fixed_memory_and_a_stream_that_alerts_gets_more():
    names, pool_bytes = [f"unit-{i}" for i in range(2000)], 8 * 2**20
    History(SETTINGS).add(outcome("a" * 5000, range(5000), np.ones(5000)))  # loads the compiled code
    tracemalloc.start()
    history = History(SETTINGS, pool_bytes)
    for second in range(300):
        history.add(outcome(names, [second] * 2000, np.ones(2000), [alert("unit-7", 50)] * (second == 50)))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < pool_bytes * 1.1
    assert history.points("unit-8")[:, column.RECORDS].sum() == 300
    assert len(history.points("unit-8")) < 30
    assert len(history.points("unit-7")) > 250


def test_a_fleet_too_large_for_all_keeps_the_streams_that_alert():
    names, history = [f"unit-{i}" for i in range(2000)], History(SETTINGS, pool_bytes=2**20)
    for second in range(10):
        history.add(outcome(names, [second] * 2000, np.ones(2000), [alert("unit-7", 4)] * (second == 4)))
    assert history.points("unit-8") is None
    assert len(history.points("unit-7")) == 6


def test_an_episode_keeps_its_firing_summary_and_the_oldest_are_dropped(monkeypatch):
    monkeypatch.setattr(history_module, "MOST_ALERTS", 3)
    history = History(SETTINGS)
    history.add_alerts([alert("a", 1), alert("b", 2), alert("b", 5, "resolved", began=2), alert("b", 6)])
    history.add_alerts([alert("c", 9, "resolved", began=0)])
    assert history.alert_counts() == {"b": 2, "c": 1}
    episodes = [(episode.alert.summary, episode.ended_at) for episode in history.episodes("b")]
    assert episodes == [("firing", to_datetime(5 * SECOND)), ("firing", None)]
    history.forget("b")
    assert history.alert_counts() == {"c": 1}


def test_a_reader_sees_whole_histories_while_another_thread_adds():
    history = History(SETTINGS, pool_bytes=2**20)

    def write():
        for step in range(100):
            names = ["a"] * 2000 + [f"new-{step}"]
            history.add(outcome(names, np.arange(2001) + 2001 * step, np.ones(2001)))

    writer = threading.Thread(target=write)
    writer.start()
    while writer.is_alive():
        if (points := history.points("a")) is not None:
            assert points[:, column.RECORDS].sum() % 2000 == 0
            assert (np.diff(points[:, column.PEAK_TIME]) > 0).all()
    assert history.points("a")[:, column.RECORDS].sum() == 200_000
