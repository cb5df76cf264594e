import json
import tomllib

import duckdb
import pytest

from monitor.errors import InputError
from monitor.formats.tables import delimited
from monitor.formats.tables.table import literal
from tests.support.files import as_csv, command, plant_table, save
from tests.support.needs import public_data

HEADER, *ROWS = TABLE = plant_table(120, fault=(0, 0))
TAGS = HEADER[1:4]


def init(path, *options):
    text = command("init", path, *options).stdout
    config = tomllib.loads(text)
    return text, config["input"], config["models"]


def replayed(folder, text, path):
    return json.loads(command("replay", "-c", save(folder, text, "monitor.toml"), path, "--json").stdout)


def json_lines(messages):
    return "".join(json.dumps(message) + "\n" for message in messages)


def test_what_is_left_out_is_named_with_its_reason(tmp_path):
    header = ["", "Logged at", *TAGS, "fault", "limit", "hours", "shift", "lab", "pump"]
    rows = [[i, *row, 7, i % 70, "early", "" if i % 9 else i % 5, i // 10 % 2] for i, row in enumerate(ROWS)]
    rows[50][3] = -9999
    text, keys, [model] = init(save(tmp_path, as_csv([header, *rows])))
    assert keys == {"time_field": "Logged at", "missing_values": [-9999]}
    assert model == {"inputs": [], "outputs": [*TAGS, "pump"], "warmup": 60}
    reasons = {section.split()[0].strip(":,"): section for section in text.split("# Left out, ")[1:]}
    expected = {"counters": ["column1", "hours"], "likely": ["fault"], "constant": ["limit"]}
    expected |= {"text": ["shift"], "missing": ["lab"]}
    assert {
        reason: section.split("\n\n")[0].split('"')[1::2] for reason, section in reasons.items()
    } == expected


def test_the_whole_file_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "CHUNK_CHARACTERS", 500)
    rows = [[*row[:2], 5 + (i == 118), "Bad" if i < 40 else row[2]] for i, row in enumerate(ROWS)]
    [model] = init(save(tmp_path, as_csv([["time", "u", "rests", "late"], *rows])))[2]
    assert model["outputs"] == ["u", "rests", "late"]


def test_the_warm_up_ends_before_a_labelled_fault(tmp_path):
    assert init(save(tmp_path, as_csv(plant_table(400, fault=(90, 400)))))[2][0]["warmup"] == 90


def test_inputs_are_named_by_pattern(tmp_path):
    odd = 'z "#1"\\ [°C]'
    path = save(tmp_path, as_csv([["time", "Feed.OP", "Steam.OP", odd, "fault"], *ROWS]))
    [model] = init(path, "--inputs", "*.op")[2]
    assert (model["inputs"], model["outputs"]) == (["Feed.OP", "Steam.OP"], [odd])
    assert init(path, "--inputs", odd, "--inputs", "f*,Feed.OP")[2][0]["inputs"] == ["Feed.OP", odd]
    with pytest.raises(InputError, match=r"did you mean 'Feed\.OP'"):
        init(path, "--inputs", "Fed.OP")
    with pytest.raises(InputError, match="at least one output"):
        init(path, "--inputs", "*")


def test_a_guessed_date_order_is_said_aloud(tmp_path):
    rows = [[f"0{1 + i // 60}/02/2026 0{1 + i // 60}:{i % 60:02}", *row[1:]] for i, row in enumerate(ROWS)]
    result = command("init", save(tmp_path, as_csv([HEADER, *rows])))
    assert 'date_order = "day-first"' in result.stdout
    assert "input.date_order" in result.stderr


@pytest.mark.parametrize(
    ("names", "cells"),
    [(["logged"], ["2026-03-14 13:{:02} CST"]), (["Year", "Hour", "Minute"], ["2026", "13", "{}"])],
)
def test_times_that_cannot_be_read_are_not_passed_over_in_silence(tmp_path, names, cells):
    rows = [[*(cell.format(i % 60) for cell in cells), *row[1:4]] for i, row in enumerate(ROWS)]
    result = command("init", save(tmp_path, as_csv([[*names, *TAGS], *rows])))
    assert f"in {names[0]!r} is no date and time" in result.stderr
    assert tomllib.loads(result.stdout)["models"][0]["outputs"] == TAGS


def test_a_file_that_does_not_split_says_so(tmp_path):
    with pytest.raises(InputError, match=r"one column of text.*--delimiter"):
        init(save(tmp_path, "".join("  ".join(map(str, row)) + "\n" for row in TABLE)))


def values(row):
    return dict(zip(TAGS, row[1:4], strict=True))


def per_tag(row):
    return values(row).items()


LAYOUTS = {
    "no time": (as_csv(row[1:] for row in TABLE), 1),
    "clocks only": (as_csv([HEADER, *([row[0][11:19], *row[1:]] for row in ROWS)]), 1),
    "units in turn": (as_csv([["area", *HEADER], *([area, *row] for row in ROWS for area in "AB")]), 2),
    "long": (
        as_csv([("ts", "tag", "value"), *((row[0], *pair) for row in ROWS for pair in per_tag(row))]),
        1,
    ),
    "messages": (json_lines({"stream": s, "time": r[0], "values": values(r)} for r in ROWS for s in "AB"), 2),
    "flat messages": (json_lines({"device": "A", "timestamp": r[0], **values(r)} for r in ROWS), 1),
    "a message a tag": (json_lines({"time": r[0], tag: v} for r in ROWS for tag, v in per_tag(r)), 1),
    "narrow": (json_lines({"time": r[0], "tag": tag, "value": v} for r in ROWS for tag, v in per_tag(r)), 1),
    "kepware": (
        json_lines({"values": [{"id": i, "v": v, "t": r[0]} for i, v in per_tag(r)]} for r in ROWS),
        1,
    ),
    "telegraf": (
        json_lines(
            {"name": "m", "tags": {"unit": unit}, "fields": values(row), "timestamp": row[0]}
            for row in ROWS
            for unit in "AB"
        ),
        2,
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_config_works_as_it_stands(tmp_path, name):
    content, streams = LAYOUTS[name]
    text, _, [model] = init(path := save(tmp_path, content))
    summary = replayed(tmp_path, text, path)
    assert model["outputs"] == TAGS
    assert (summary["streams"], summary["states"]["scored"]) == (streams, 60 * streams)


def test_parquet(tmp_path):
    table, path = save(tmp_path, as_csv(TABLE)), tmp_path / "data.parquet"
    duckdb.execute(f"COPY (FROM read_csv({literal(str(table))})) TO {literal(str(path))}")
    assert init(path)[1:] == init(table)[1:]


def test_streams_with_different_tags_get_a_model_each(tmp_path):
    units = {"A[1]": "uy", "B": "yz"}
    messages = (
        {"stream": unit, "time": row[0], **{tag: values(row)[tag] for tag in tags}}
        for row in ROWS
        for unit, tags in units.items()
    )
    text, _, models = init(path := save(tmp_path, json_lines(messages)))
    assert [model["outputs"] for model in models] == [["u", "y"], ["y", "z"]]
    assert replayed(tmp_path, text, path)["states"]["scored"] == 120


def test_a_file_with_nothing_to_model_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"no tag to model.*constant"):
        init(save(tmp_path, "a,b\n1,x\n1,y\n"))


@pytest.mark.parametrize(
    ("name", "records", "tags", "lines_left_out"),
    [
        ("exports/refinery.csv", 3169, 94, {}),
        ("exports/deltav.csv", 1499, 21, {}),
        ("exports/solar_20170602.csv", 1412, 7, {}),
        ("exports/solar_20170622.csv", 1435, 7, {"unreadable": 1}),
        ("skab/valve1/0.csv", 1147, 8, {}),
        ("tep/train.csv.gz", 500, 52, {}),
    ],
)
def test_real_exports(tmp_path, name, records, tags, lines_left_out):
    path = public_data(name)
    text, _, [model] = init(path, *(["--encoding", "latin-1"] if "solar" in name else []))
    summary = replayed(tmp_path, text, path)
    assert (summary["records"], len(model["inputs"] + model["outputs"])) == (records, tags)
    assert summary["lines_left_out"] == lines_left_out
    assert 0 < summary["states"]["warming"] <= records / 2
