import pytest

from monitor.errors import InputError
from tests.support.files import read, save, settings_for


def dated(folder, *stamps, name="data.csv"):
    return save(folder, "time;a;b\n" + "".join(f"{stamp};1;2\n" for stamp in stamps), name)


@pytest.mark.parametrize(
    "stamp",
    [
        "2026-03-14T14:05:00+01:00",
        "1773493500000",
        "14/03/2026 13:05",
        "3/14/2026 1:05:00 PM",
        "3/14/26 1:05\u202fp.m.",
        "14.03.2026 13:05:00,000",
        "2026/03/14 13:05",
        "2026-03-14 01:05 PM",
        "14-Mar-26 13:05:00",
        "March 14, 2026 13:05 UTC",
        "2026-03-14 14:05:00 CET",
        "14-Mar-26 9:05:00 AM EDT",
        "Sat 14 Mar 2026 13:05:00 GMT",
        "Mar 14, 2026 @ 13:05:00.000",
        "14-MAR-26 01.05.00.000000000 PM",
        "14.3.2026 13.05.00",
        "20260314130500",
        "46095.545138889",
    ],
)
def test_spellings_of_one_time(tmp_path, stamp):
    assert read(dated(tmp_path, stamp)).times == ["2026-03-14T13:05:00"]


@pytest.mark.parametrize("stamp", ["2026-02-28 24:00", "28.02.2026 24:00:00"])
def test_a_day_may_end_at_24(tmp_path, stamp):
    assert read(dated(tmp_path, stamp)).times == ["2026-03-01T00:00:00"]


def test_twelve_o_clock(tmp_path):
    times = read(dated(tmp_path, "3/14/2026 12:05 AM", "3/14/2026 12:05 PM")).times
    assert times == ["2026-03-14T00:05:00", "2026-03-14T12:05:00"]


@pytest.mark.parametrize(
    ("last", "first"),
    [
        ("13/02/2026 00:00", "2026-02-01"),
        ("02/13/2026 00:00", "2026-01-02"),
        ("02/02/2026 00:00", "2026-02-01"),  # through midnight
        ("01/03/2026 00:00", "2026-01-02"),
    ],
)
def test_the_last_line_settles_the_order(tmp_path, small_chunks, last, first):
    early = [f"01/02/2026 23:{minute:02}" for minute in range(60)]
    assert read(dated(tmp_path, *early, last)).times[0] == f"{first}T23:00:00"


def test_another_file_may_settle_the_order(tmp_path):
    paths = [dated(tmp_path, "01/02/2026"), dated(tmp_path, "20/02/2026", name="later.csv")]
    assert read(paths).times[0] == "2026-02-01T00:00:00"


def test_an_order_that_nothing_settles_needs_the_setting(tmp_path):
    path = dated(tmp_path, "01/02/2026", "01/03/2026")
    with pytest.raises(InputError, match=r"line \d: '01/0./2026'.*input\.date_order"):
        read(path)
    assert read(path, settings_for(date_order="day-first")).times[0] == "2026-02-01T00:00:00"
    assert read(dated(tmp_path, "01.02.2026")).times == ["2026-02-01T00:00:00"]


def test_a_file_with_both_orders_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"line 4: '02/14/2026' is not day-first"):
        read(dated(tmp_path, "01/02/2026", "13/02/2026", "02/14/2026"))


def test_local_times_pass_through_the_repeated_hour(tmp_path):
    clocks = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"]
    path = dated(tmp_path, *(f"25.10.2026 {clock}" for clock in clocks))
    times = read(path, settings_for(timezone="Europe/Berlin")).times
    assert [time[11:16] for time in times] == ["23:30", "00:00", "00:30", "01:00", "01:30", "02:00"]


@pytest.mark.parametrize("field", ["time", "Date"])
def test_date_and_clock_in_two_columns(tmp_path, field):
    path = save(tmp_path, "Date,Time,a,b\n14/03/2026,1:05 PM,1,2\n")
    assert read(path, settings_for(time_field=field)).times == ["2026-03-14T13:05:00"]


@pytest.mark.parametrize("field", ["", "column1"])
def test_a_time_column_without_a_name(tmp_path, field):
    path = save(tmp_path, ",a,b\n2026-03-14 13:05,1,2\n")
    assert read(path, settings_for(time_field=field)).times == ["2026-03-14T13:05:00"]
