import pytest

from monitor.errors import InputError
from tests.support.files import read, save, settings_for


def table(*rows):
    return "a;b\n" + "".join(f"{row}\n" for row in rows)


def test_text_and_sentinels_are_missing_and_counted(tmp_path):
    text = table("Bad;1,5", "I/O Timeout;888,8", ";inf", "TRUE;off", "-9999;Bad")
    result = read(save(tmp_path, text), settings_for(missing_values=[888.8, -9999]))
    assert result.values == [[None, 1.5], [None, None], [None, None], [1, 0], [None, None]]
    assert result.journal.dropped == {
        "text_value": 3,
        "sentinel_value": 2,
        "null_value": 1,
        "infinite_value": 1,
    }
    assert "'Bad' (2), 'I/O Timeout' (1)" in result.warnings[0]


@pytest.mark.parametrize(
    ("early", "late", "first", "last"),
    [
        ("7", "2,5", 7, 2.5),
        ("1.234", "2,5", 1234, 2.5),
        ("1,234", "2,5", 1.234, 2.5),
        ("1,234", "2.5", 1234, 2.5),
        ("1.234", "7", 1.234, 7),
        ("7", "Bad", 7, None),
    ],
)
def test_the_last_line_settles_the_first(tmp_path, small_chunks, early, late, first, last):
    values = read(save(tmp_path, table(*[f"{early};1"] * 100, f"{late};1"))).values
    assert (values[0][0], values[-1][0], len(values)) == (first, last, 101)


def test_text_late_in_a_file_of_plain_numbers(tmp_path, small_chunks):
    cells = [*["1.5"] * 80, "Bad", *["2.5"] * 80, ""]
    result = read(save(tmp_path, table(*(f"1;{cell}" for cell in cells))))
    assert [b for _, b in result.values] == [*[1.5] * 80, None, *[2.5] * 80, None]
    assert result.column("origins") == list(range(2, 164))


def test_a_mark_that_nothing_settles_needs_the_setting(tmp_path):
    path = save(tmp_path, table("12;1", "1,234;2"))
    with pytest.raises(InputError, match=r"line 3: '1,234'.*input\.decimal"):
        read(path)
    assert read(path, settings_for(decimal=",")).values[1][0] == 1.234
    assert read(path, settings_for(decimal=".")).values[1][0] == 1234


def test_mixed_marks_are_read_only_where_each_cell_is_clear(tmp_path, small_chunks):
    rows = [*["1,5;1"] * 100, "2.5;1"]
    assert read(save(tmp_path, table(*rows))).values[-1][0] == 2.5
    with pytest.raises(InputError, match=r"mixes decimal points and commas.*'1\.234' in line 103"):
        read(save(tmp_path, table(*rows, "1.234;1")))


def test_prefixes_give_one_unit_across_files(tmp_path):
    first = save(
        tmp_path, table("986 W;1,5 m³", "1,016 kW;2 m³", "2 MW;3 m³", *["500 mW;4 m³"] * 7, "1 W;4 dm³")
    )
    second = save(tmp_path, table(*["1,5 kW;1 m³"] * 3), "second.csv")
    values = read([first, second]).values
    assert values[:4] + values[10:12] == [[986, 1.5], [1016, 2], [2e6, 3], [0.5, 4], [1, None], [1500, 1]]
    assert read(second).values[0] == [1.5, 1]
    assert read(second, settings_for(units={"a": "W"})).values[0] == [1500, 1]


def test_a_number_in_another_unit_is_missing(tmp_path):
    values = read(save(tmp_path, table(*["1,5 bar;45%"] * 12, "150 kPa;46%"))).values
    assert values[-2:] == [[1.5, 45], [None, 46]]
