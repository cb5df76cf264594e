from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from monitor.engine.records import NO_TIME
from monitor.formats.times import BAD_TIME, TimeReader
from tests.support.messages import SECOND, T0, decode

MOMENT = T0 * SECOND + 120_000
AUTUMN = 1_792_890_000  # 2026-10-25T01:00:00Z, when Berlin's clocks go back
STAMPS = {
    T0 + 0.12: MOMENT,
    T0 * 1000 + 120: MOMENT,
    MOMENT: MOMENT,
    MOMENT * 1000: MOMENT,
    str(T0 * 1000 + 120): MOMENT,
    "1701011200000": 1_701_011_200 * SECOND,  # also reads as a date in 1701
    0: 0,
    "2026-09-21T14:13:20.1200009Z": MOMENT,
    "2026-09-21t14:13:20.12z": MOMENT,
    "2026-09-21T09:13:20.12-0500": MOMENT,
    "2026-09-21T19:43:20.12+05:30": MOMENT,
    " 2026-09-21 16:13:20,12 ": MOMENT,
    "2026-01-21 01:00": 1_768_953_600 * SECOND,
    None: NO_TIME,
    "2026-03-29 02:30": BAD_TIME,
    "1601-01-01T00:00:00Z": BAD_TIME,
    "9999-12-31T23:59:59Z": BAD_TIME,
    "0001-01-01T00:00:00": BAD_TIME,
    "2026-02-30T00:00:00Z": BAD_TIME,
    "21/09/2026": BAD_TIME,
    "": BAD_TIME,
    True: BAD_TIME,
    9e10: BAD_TIME,
    10**400: BAD_TIME,
    float("inf"): BAD_TIME,
    float("nan"): BAD_TIME,
}


def test_stamps_read_the_same_alone_and_mixed():
    reader = TimeReader("Europe/Berlin")
    assert [reader.parse([stamp], ["a"])[0] for stamp in STAMPS] == list(STAMPS.values())
    assert reader.parse(list(STAMPS), ["a"] * len(STAMPS)).tolist() == list(STAMPS.values())


def test_without_a_zone_a_stamp_is_utc():
    assert TimeReader("UTC").parse(["2026-09-21 14:13:20.12"], ["a"]).tolist() == [MOMENT]


def wall_clock(second):
    return datetime.fromtimestamp(second, ZoneInfo("Europe/Berlin")).strftime("%Y-%m-%d %H:%M:%S")


@pytest.mark.parametrize(("step", "copies"), [(10, 1), (60, 3), (900, 1), (1800, 2), (3600, 1)])
@pytest.mark.parametrize("batch", [1, 7, 10_000])
def test_the_repeated_hour_follows_each_streams_order(step, copies, batch):
    seconds = range(AUTUMN - 7200, AUTUMN + 7200, max(step, 60 if batch == 1 else 0))
    records = [(second, stream) for second in seconds for stream in "ab" for _ in range(copies)]
    reader, times = TimeReader("Europe/Berlin"), []
    for start in range(0, len(records), batch):
        part = records[start : start + batch]
        times += reader.parse([wall_clock(at) for at, _ in part], [name for _, name in part]).tolist()
    assert times == [second * SECOND for second, _ in records]


def test_a_straggler_across_the_change_keeps_its_hour():
    seconds = [AUTUMN + offset for offset in (-120, -180, 30, -60, 90, 2400)]
    times = TimeReader("Europe/Berlin").parse(list(map(wall_clock, seconds)), ["a"] * len(seconds))
    assert np.array_equal(times, np.array(seconds) * SECOND)


@pytest.mark.parametrize("second", [AUTUMN - 1800, AUTUMN + 1800])
def test_after_a_restart_the_kafka_timestamp_settles_the_repeated_hour(second):
    record = {"time": wall_clock(second), "Flow": 1}
    decoded = decode(record, given={"timezone": "Europe/Berlin"}, timestamp=(second + 20) * 1000)
    assert decoded.batches[0].times.tolist() == [second * SECOND]
