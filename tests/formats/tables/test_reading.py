import gzip
import json

import duckdb
import numpy as np
import pytest

from monitor.config.settings import Settings
from monitor.engine.assemble import MODE_ONLY
from monitor.engine.records import NO_TIME
from monitor.errors import InputError
from monitor.formats.tables.table import connect, literal
from tests.support.files import read, save, settings_for

PERIOD = {"period": "1s"}
RECORDS = [(f"unit-{i % 2}", f"2026-03-01T08:00:{i:02}", [i / 4, 100 + i]) for i in range(40)]
WIDE = "stream,time,a,b\n" + "".join(f"{s},{t},{a},{b}\n" for s, t, (a, b) in RECORDS)


def parquet(folder, select, name="data.parquet"):
    table = save(folder, WIDE, "source.csv")
    query = f"SELECT {select} FROM read_csv({literal(str(table))})"
    duckdb.execute(f"COPY ({query}) TO {literal(str(folder / name))} (FORMAT parquet)")
    return folder / name


@pytest.mark.parametrize(
    "select",
    [
        "*",
        "stream, (time || '+00')::TIMESTAMPTZ AS time, a::FLOAT AS a, b::DECIMAL(9, 2) AS b",
        "stream, epoch_ns(time) AS Time, replace(a::VARCHAR, '.', ',') AS A, b, [1] AS line",
        "stream, time::TIMESTAMP_NS AS time, {a: a, b: b} AS values",
    ],
)
def test_parquet_gives_the_same_records(tmp_path, small_chunks, select):
    result = read(parquet(tmp_path, select))
    assert result.records == RECORDS
    assert result.column("origins") == list(range(1, 41))


def test_a_parquet_path_is_no_pattern(tmp_path):
    parquet(tmp_path, "stream, time, 0 AS a, 0 AS b", "it's ab.parquet")
    assert read(parquet(tmp_path, "*", "it's [a]*.parquet")).records == RECORDS


def test_sentinels_hold_in_single_precision(tmp_path):
    path = parquet(tmp_path, "a, if(a = 0, 888.8, b)::FLOAT AS b")
    assert read(path, settings_for(missing_values=[888.8])).values[:2] == [[0, None], [0.25, 101]]


def test_a_damaged_parquet_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="as Parquet"):
        read(save(tmp_path, parquet(tmp_path, "*").read_bytes()[:-30]))


def test_duckdb_never_fetches_an_extension():
    names = ("autoinstall_known_extensions", "autoload_known_extensions")
    with connect() as database:
        assert [database.execute(f"SELECT current_setting('{name}')").fetchone() for name in names] == [
            (False,)
        ] * 2


def test_json_lines_with_a_bad_line(tmp_path):
    lines = [json.dumps({"stream": s, "time": t, "values": {"a": a, "b": b}}) for s, t, (a, b) in RECORDS]
    lines[3:3] = ["", '{"stream": "unit-']
    result = read(save(tmp_path, gzip.compress("\r\n".join(lines).encode("utf-8-sig")), "messages.gz"))
    assert result.records == RECORDS
    [warning] = result.warnings
    assert "line 5 was left out: not JSON" in warning


def test_json_spread_over_lines_is_refused(tmp_path):
    with pytest.raises(InputError, match="one message a line"):
        read(save(tmp_path, json.dumps([{"a": 1, "b": 2}] * 2, indent=1), "data.json"))


@pytest.mark.parametrize("text", ["a,b\n1,2\n", '{"a": 1, "b": 2}\n'])
def test_without_time_and_stream(tmp_path, text):
    path = save(tmp_path, text, "data")
    result = read([path, path])
    assert (result.column("streams"), result.column("times")) == (["default"] * 2, [NO_TIME] * 2)
    assert read(path, stream="B1").column("streams") == ["B1"]


def test_unused_times_are_pointed_out(tmp_path):
    [warning] = read(save(tmp_path, WIDE.replace("time", "Stamp"))).warnings
    assert "'Stamp'" in warning and "input.time_field" in warning


@pytest.mark.parametrize(
    "text",
    [
        "time,feed,steam\n1,2,3\n",
        "time,tag,value\n1,feed,2\n1,steam,3\n",
        '{"time": 1, "feed": 2, "steam": 3}\n',
    ],
)
def test_a_tag_that_the_data_lacks_is_an_error_with_a_suggestion(tmp_path, text):
    with pytest.raises(InputError, match="'staem'; did you mean 'steam'"):
        read(save(tmp_path, text), settings_for(["feed", "staem"], PERIOD))


def test_a_dead_sensor_is_no_error(tmp_path):
    assert read(save(tmp_path, '{"a": 1, "b": null}\n')).warnings == ["no number was found for 'b'"]


def test_each_stream_goes_to_its_model_and_needs_only_its_own_tags(tmp_path):
    tags = {"unit-0": "b", "unit-1": "a", "absent": "c"}
    models = [{"streams": stream, "inputs": [], "outputs": [tag]} for stream, tag in tags.items()]
    settings = Settings.model_validate({"models": models})
    result = read(save(tmp_path, WIDE + "other,2026-03-01T09:00:00,1,2\n"), settings)
    assert [(batch.model, batch.values[1, 0]) for batch in result.batches] == [(0, 102), (1, 0.75)]
    assert result.journal.rejected == {"unknown_stream": 1}
    with pytest.raises(InputError, match="--stream"):
        read(save(tmp_path, "a,b\n1,2\n"), settings)


def test_a_mode_column(tmp_path):
    path = save(tmp_path, "a,b,grade\n1,2, A\n1,2,\n1,2,2.0\n")
    assert read(path, settings_for(model={"mode_field": "grade"})).column("modes") == ["A", None, "2"]


def samples(result):
    return list(
        zip(result.column("streams"), result.times, result.column("columns"), result.values, strict=True)
    )


def test_long_tables_come_out_in_time_order(tmp_path, small_chunks):
    def export(column, tag):
        by_stream = sorted(RECORDS, key=lambda record: record[0])
        rows = "".join(f"{t},Plant.{s}.{tag},{values[column]}\n" for s, t, values in by_stream)
        return save(tmp_path, "Time,TagName,Value\n2026-03-01,Plant.unit-0.other,Bad\n" + rows, f"{tag}.csv")

    settings = settings_for(model=PERIOD, tag_pattern="Plant.{stream}.{tag}")
    expected = [(s, t, column, value) for s, t, values in RECORDS for column, value in enumerate(values)]
    assert samples(read([export(0, "a"), export(1, "B")], settings)) == expected
    assert samples(read(save(tmp_path, WIDE), settings)) == expected


@pytest.mark.parametrize("damaged", ["**a**", "a\tmore", "\x1b[32ma", ""])
def test_a_row_with_a_damaged_tag_is_counted_and_named(tmp_path, damaged):
    others = "".join(f"{time},other-{tag},1\n" for time in (1, 2) for tag in range(9))
    path = save(tmp_path, f"time,tag,value\n1,a,5\n{others}2,{damaged},6\n3,a,7\n")
    result = read(path, settings_for(["a"], PERIOD))
    assert (result.values, result.journal.dropped) == ([5, 7], {"other_tags": 19})
    assert f"were not used: {damaged!r} (1), " in result.warnings[0]


@pytest.mark.parametrize(
    ("stray", "words"),
    [("unit\xa01", "'unit 1' and 'unit\\xa01' look alike"), ("Unit 1", "look alike"), ("", "name no stream")],
)
def test_a_stream_that_a_damaged_name_splits_is_named(tmp_path, stray, words):
    path = save(tmp_path, f"time,stream,a,b\n1,unit 1,5,6\n2,{stray},5,6\n3,unit 2,5,6\n")
    (warning,) = read(path).warnings
    assert words in warning


def test_a_long_table_needs_a_period(tmp_path):
    with pytest.raises(InputError, match="needs a 'period'"):
        read(save(tmp_path, "time,tag,value\n1,a,2\n1,b,3\n"))


def test_under_a_period_an_empty_cell_is_no_sample_and_text_is_a_bad_one(tmp_path):
    result = read(save(tmp_path, "time,a,b\n1,5,6\n2,,Bad\n"), settings_for(model=PERIOD))
    assert (result.column("columns"), result.values) == ([0, 1, 1], [5, 6, None])


def test_a_mode_reported_as_a_tag(tmp_path):
    path = save(tmp_path, "time,tag,value\n1,grade,A\n1,a,2\n")
    result = read(path, settings_for(["a"], PERIOD | {"mode_field": "grade"}))
    assert (result.column("columns"), result.column("modes")) == ([MODE_ONLY, 0], ["A", None])


def qualities(folder, first, second, **keys):
    path = save(folder, f"time,tag,value,quality\n1,a,5,{first}\n2,a,6,{second}\n")
    return read(path, settings_for(["a"], PERIOD, **keys)).values


@pytest.mark.parametrize(("bad", "good"), [("Bad", "Good"), (0, 192), (2150694912, 0), ("false", "true")])
def test_bad_quality_is_missing(tmp_path, bad, good):
    assert qualities(tmp_path, bad, good) == [None, 6]


def test_an_unknown_quality_needs_the_setting(tmp_path):
    with pytest.raises(InputError, match=r"line 3.*'1' good or bad"):
        qualities(tmp_path, 0, 1)
    assert qualities(tmp_path, 0, 1, layout={"good": [1]}) == [None, 6]


@pytest.mark.parametrize("row", ["{time},{n},0", "{time},a,{n}\n{time},b,0"])
def test_newest_first_through_the_repeated_hour(tmp_path, small_chunks, row):
    clocks = [f"2026-10-25 {hour:02}:{minute}0" for hour in (1, 2, 2, 3) for minute in range(6)]
    rows = [row.format(time=time, n=n) for n, time in enumerate(clocks)][::-1]
    path = save(tmp_path, "\n".join(["time,tag,value" if "\n" in row else "time,a,b", *rows]))
    result = read(path, settings_for(model={"period": "10m"}, timezone="Europe/Berlin"))
    assert [value for _, _, column, value in samples(result) if column == 0] == list(range(24))
    assert np.diff(result.column("times")[::2]).tolist() == [600_000_000] * 23


@pytest.mark.parametrize("name", ["👩\u200d🔧 Line", "می\u200cخواهم", "炉\u30001"])
def test_a_stream_name_may_hold_joiners_and_any_space(tmp_path, name):
    assert read(save(tmp_path, f"stream,a,b\n{name},1,2\nx\u202ey,1,2\n")).column("streams") == [name]
