"""Whatever shape an export has, the config from `init` reads back the samples that went into it."""

import tomllib
from datetime import datetime, timedelta
from itertools import zip_longest

import numpy as np
import openpyxl
import pytest

from monitor.config.settings import Settings
from monitor.engine.alerts import to_datetime
from monitor.engine.records import Rows
from monitor.errors import InputError
from monitor.formats.tables import delimited
from tests.support.files import as_csv, command, read, save

LEVELS = {"flow": 40, "power": 1000, "temp": 120}
TAGS = list(LEVELS)
TIMES = [datetime(2026, 5, 20, 23, 30) + timedelta(minutes=i) for i in range(60)]


def measure(seed=0, stagger=0, skip=0.0):
    """(time, tag, value), oldest first."""
    random = np.random.default_rng(seed)
    return [
        (time + timedelta(seconds=stagger * k), tag, round(level * (1 + 0.03 * random.normal()), 2))
        for time in TIMES
        for k, (tag, level) in enumerate(LEVELS.items())
        if random.random() >= skip
    ]


EVEN, OTHER, STAGGERED, UNEVEN = measure(), measure(1), measure(stagger=7), measure(skip=0.2)
UNITS = {"north": EVEN, "south": OTHER}


def by_tag(samples):
    return sorted(samples, key=lambda sample: sample[1])


def wide(samples, empty=""):
    values = {(time, tag): value for time, tag, value in samples}
    return [
        [time, *(values.get((time, tag), empty) for tag in TAGS)] for time in sorted({s[0] for s in samples})
    ]


def long(header, row, samples=EVEN, delimiter=","):
    return as_csv([header.split(delimiter), *(row(*sample) for sample in samples)], delimiter)


def paired(header, cells):
    columns = [[cells(t, v) for t, tag, v in UNEVEN if tag == own] for own in TAGS]
    rows = zip_longest(*columns, fillvalue=[""] * len(columns[0][0]))
    return header + "\n" + as_csv([cell for group in row for cell in group] for row in rows)


def epoch(time):
    return int((time - datetime(1970, 1, 1)).total_seconds())


def comma(value):
    return str(value).replace(".", ",")


def scaled(tag, value):
    unit = {"flow": "t/h", "power": "W", "temp": "°C"}[tag]
    return f"{value / 1000:.5f} k{unit}" if value >= 1000 else f"{value} {unit}"


def influx(unit, first):
    notes = "#group,false,false,true,false,false,true,true,true\n#datatype,string,long,dateTime:RFC3339,"
    notes += "dateTime:RFC3339,double,string,string,string\n#default,mean,,,,,,,\n"
    return notes + long(
        ",result,table,_start,_time,_value,_field,_measurement,host",
        lambda t, tag, v: ["", "", first + TAGS.index(tag), TIMES[0], t, v, tag, "plant", unit],
        by_tag(UNITS[unit]),
    )


def in_units(row):
    return [row(unit, *sample) for unit, samples in UNITS.items() for sample in samples]


NUMBERED = [(t, str(101 + TAGS.index(tag)), v) for t, tag, v in EVEN]
SHAPES = {
    "long, in German": (
        long(
            "Zeit;Messstelle;Messwert;Einheit",
            lambda t, tag, v: [f"{t:%d.%m.%Y %H:%M:%S}", tag, comma(v), tag[0]],
            delimiter=";",
        ),
        EVEN,
    ),
    "long, named anyhow, each tag at its own times": (
        long("x,y,z", lambda t, tag, v: [v, t, tag], by_tag(STAGGERED)),
        STAGGERED,
    ),
    "long, newest first": (long("when,what,amount", lambda *sample: sample, UNEVEN[::-1]), UNEVEN),
    "long, with row numbers and descriptions": (
        long(
            ",Description,Punkt,at,PV", lambda t, tag, v: [EVEN.index((t, tag, v)), f"The {tag}", tag, t, v]
        ),
        EVEN,
    ),
    "long, between a title and footers": (
        "Site: A,Area: B,From: Monday,To: Friday,By: C\n\nTag,Low,High\nflow,1,2\n\n"
        + long("Stamp,Source,Result", lambda *sample: sample)
        + "\nRows,180\nEnd of report\n",
        EVEN,
    ),
    "long, with validity and a second time": (
        long("Var,TimeString,VarValue,Validity,Time_ms", lambda t, tag, v: [tag, t, v, 1, epoch(t) / 7])
        + f"flow,{TIMES[-1]:%Y-%m-%d %H:%M:30},0,2,{epoch(TIMES[-1]) / 7}\n$COUNT$,181,,,\n",
        EVEN,
    ),
    "long, with flags": (
        long(
            "Path,Timestamp,Value,Questionable,Substituted", lambda t, tag, v: [tag, t, v, False, v % 1 < 0.1]
        )
        + f"flow,{TIMES[-1]:%Y-%m-%d %H:%M:30},0,True,False\n",
        EVEN,
    ),
    "long, with date, clock and milliseconds apart": (
        long(
            "Date,Time,Millitm,Tagname,Value,Status",
            lambda t, tag, v: [f"{t:%m/%d/%Y}", t.time(), int(v * 100) % 999, tag, v, ""],
        ),
        EVEN,
    ),
    "long, with numbered tags and a column for each type": (
        long(
            "tagid,intvalue,floatvalue,dataintegrity,t_stamp",
            lambda t, tag, v: [tag, *((round(v), "") if tag == "102" else ("", v)), 192, epoch(t) * 1000],
            NUMBERED,
        ),
        [(t, tag, round(v) if tag == "102" else v) for t, tag, v in NUMBERED],
    ),
    "long, with numbered tags named anyhow": (
        long("k,clock,x", lambda t, tag, v: [tag, epoch(t), v], NUMBERED),
        NUMBERED,
    ),
    "long, with units": (
        long("Time,Metric,Value", lambda t, tag, v: [t, tag, scaled(tag, v)], by_tag(EVEN)),
        EVEN,
    ),
    "long, with averages": (long("Time,Tag,Min,Avg,Max", lambda t, tag, v: [t, tag, v - 1, v, v + 1]), EVEN),
    "long, annotated": (influx("north", 0), EVEN),
    "long, annotated, two units": (influx("north", 0) + "\n" + influx("south", 3), UNITS),
    "long, two units named anyhow": (as_csv([["a", "b", "c", "d"], *in_units(lambda *cells: cells)]), UNITS),
    "long, two units at their own times": (
        as_csv(
            [
                ["a", "b", "c", "d"],
                *(("north", *s) for s in EVEN),
                *(("south", t + timedelta(seconds=9), *s) for t, *s in OTHER),
            ]
        ),
        {"north": EVEN, "south": [(t + timedelta(seconds=9), *s) for t, *s in OTHER]},
    ),
    "wide, one unit after another": (
        as_csv([["area", "time", *TAGS], *([unit, *row] for unit in UNITS for row in wide(UNITS[unit]))]),
        UNITS,
    ),
    "wide, two units, newest first": (
        as_csv(
            [
                ["time", *TAGS, "name"],
                *sorted(([*row, unit] for unit in UNITS for row in wide(UNITS[unit])), reverse=True),
            ]
        ),
        UNITS,
    ),
    "wide, one tag and a grade": (
        as_csv([["time", "grade", "flow"], *([t, "AB"[t.minute // 10 % 2], v] for t, v, *_ in wide(EVEN))]),
        [sample for sample in EVEN if sample[1] == "flow"],
    ),
    "wide, with a second time": (
        as_csv([["time", *TAGS, "stored"], *([*row, row[0]] for row in wide(EVEN))]),
        EVEN,
    ),
    "one value a row": (as_csv([["time", *TAGS], *wide(STAGGERED)]), STAGGERED),
    "one value a row, tag after tag": (
        as_csv([["time", *TAGS], *(wide([sample])[0] for sample in by_tag(EVEN))]),
        EVEN,
    ),
    "one value a row, among nulls": (as_csv([["time", *TAGS], *wide(STAGGERED, "null")]), STAGGERED),
    "prefixes": (
        as_csv([["time", *TAGS], *([t, *map(scaled, TAGS, row, strict=True)] for t, *row in wide(EVEN))]),
        EVEN,
    ),
    "multiples": (
        as_csv(
            [
                ["time", *TAGS],
                *([t, *(f"{v / 1000:.5f} K" if v > 1000 else v for v in row)] for t, *row in wide(EVEN)),
            ]
        ),
        EVEN,
    ),
    "quoted lines": (
        "".join(f'"{line}"\n' for line in as_csv([["time", *TAGS], *wide(EVEN)]).split("\n")[:-1]),
        EVEN,
    ),
    "a time for each tag": (
        paired(",".join(f"{tag} Time,{tag} ValueY" for tag in TAGS), lambda *cells: cells),
        UNEVEN,
    ),
    "times of one name": (
        paired(",".join(f"Time,{tag}" for tag in TAGS), lambda t, v: [epoch(t), v]),
        UNEVEN,
    ),
    "times as day numbers": (
        paired(",".join(f"{tag} Time,{tag}" for tag in TAGS), lambda t, v: [25569 + epoch(t) / 86400, v]),
        UNEVEN,
    ),
    "times on the right": (paired(",".join(f"{tag},{tag}_at" for tag in TAGS), lambda t, v: [v, t]), UNEVEN),
    "tags above times and qualities": (
        paired(
            ",".join(f"{tag},," for tag in TAGS) + "\n" + ",".join(["Time,Value,Quality"] * 3),
            lambda t, v: [t, v, "Good"],
        )
        + f"{TIMES[-1]:%Y-%m-%d %H:%M:30},0,Bad,,,,,,\n",
        UNEVEN,
    ),
    "tags above times": (paired(",".join(f"{tag}," for tag in TAGS), lambda *cells: cells), UNEVEN),
}

COVER = [["Exported", TIMES[0]], ["Rows", 60]]
TABLE = [["time", *TAGS], *wide(EVEN)]
BOOKS = {
    "a cover and titles": (
        {"About": COVER, "Data": [[], [None, "Report"], *([None, *row] for row in TABLE)], "Empty": []},
        EVEN,
    ),
    "date and clock apart": (
        {"Data": [["day", "at", *TAGS], *([t.date(), t.time(), *row] for t, *row in TABLE[1:])]},
        EVEN,
    ),
    "a sheet a day, the later first": ({"21": [TABLE[0], *TABLE[31:]], "20": TABLE[:31]}, EVEN),
    "a sheet a unit": ({unit: [TABLE[0], *wide(samples)] for unit, samples in UNITS.items()}, UNITS),
    "a sheet a tag": (
        {own: [["Time", "Value"], *([t, v] for t, tag, v in STAGGERED if tag == own)] for own in TAGS},
        STAGGERED,
    ),
    "tags shared out": (
        {
            "In": [row[:2] for row in TABLE],
            "Out": [["Stamp", *TAGS[1:]], *([t, *rest] for t, _, *rest in TABLE[1:])],
        },
        EVEN,
    ),
    "long": ({"Data": [["a", "b", "c"], *EVEN]}, EVEN),
}


def save_book(folder, sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(folder / "book.xlsx")
    return folder / "book.xlsx"


def read_back(path, *options):
    """By stream, each number with its time and tag. Each stream's times must come in order."""
    settings = Settings.model_validate(tomllib.loads(command("init", path, *options).stdout))
    found = {}
    for batch in read(path, settings).batches:
        tags = settings.models[batch.model].columns
        for i, (stream, time) in enumerate(zip(batch.streams, batch.times.tolist(), strict=True)):
            pairs = (
                zip(tags, batch.values[i], strict=True)
                if isinstance(batch, Rows)
                else [(tags[batch.columns[i]], batch.values[i])]
            )
            found.setdefault(stream, []).extend(
                (to_datetime(time).replace(tzinfo=None), tag, v) for tag, v in pairs if v == v
            )
    assert all(own == sorted(own, key=lambda sample: sample[0]) for own in found.values())
    return {stream: sorted(own) for stream, own in found.items()}


def streams(samples):
    return samples if isinstance(samples, dict) else {"default": samples}


@pytest.mark.parametrize("name", SHAPES)
def test_a_file_of_any_shape(tmp_path, name):
    content, samples = SHAPES[name]
    assert read_back(save(tmp_path, content)) == streams(samples)


@pytest.mark.parametrize("name", BOOKS)
def test_a_workbook_of_any_shape(tmp_path, name):
    sheets, samples = BOOKS[name]
    assert read_back(save_book(tmp_path, sheets)) == streams(samples)


def test_the_shape_is_seen_beyond_the_first_chunk(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "CHUNK_CHARACTERS", 1000)
    assert read_back(save(tmp_path, long("a,b,c", lambda *sample: sample, by_tag(EVEN)))) == streams(EVEN)


def test_usual_names_need_no_layout(tmp_path):
    path = save(tmp_path, long("time,tag,value", lambda *sample: sample))
    assert tomllib.loads(command("init", path).stdout)["input"] == {"time_field": "time"}


def test_empty_cells_of_a_sparse_table_end_no_hold(tmp_path):
    path = save(tmp_path, SHAPES["one value a row, among nulls"][0])
    assert tomllib.loads(command("init", path).stdout)["input"]["blanks"] == ["null"]


def test_a_sheet_is_chosen_and_its_bad_row_is_named(tmp_path):
    path = save_book(tmp_path, {"Old": TABLE, "New": [["Title"], *TABLE[:5], ["soon", 1, 2, 3], *TABLE[5:]]})
    assert "sheet 'New' row 7 was left out" in command("init", path, "--sheet", "New").stderr
    with pytest.raises(InputError, match="did you mean 'New'"):
        command("init", path, "--sheet", "Neww")


AMBIGUOUS = {
    "name tags or units": (
        long("t,k,lo,mid,hi", lambda t, tag, v: [t, tag, v - 1, v, v + 1]),
        ["--value-field", "mid"],
    ),
    "mean that a value is good": (
        long("t,tag,value,status", lambda t, tag, v: [t, tag, v, "Normal" if t.minute % 9 else "High"]),
        ["--good", "Normal", "--good", "High"],
    ),
    "two columns at most": (
        as_csv([list("abcde"), *(row for x in "XY" for row in in_units(lambda *cells, x=x: [x, *cells]))]),
        None,
    ),
    "no column of times": (long("tag,value", lambda t, tag, v: [tag, v]), None),
    "among its column names": (as_csv(EVEN), None),
    "come in blocks": (
        "".join(f"Time,{own}\n" + as_csv([t, v] for t, tag, v in EVEN if tag == own) for own in TAGS),
        None,
    ),
    "time steps back": (as_csv([TABLE[0], *sorted(TABLE[1:], key=lambda row: row[1])]), None),
}


@pytest.mark.parametrize("cause", AMBIGUOUS)
def test_an_ambiguous_layout_stops_with_its_cause(tmp_path, cause):
    content, answer = AMBIGUOUS[cause]
    with pytest.raises(InputError, match=cause):
        read_back(path := save(tmp_path, content))
    if answer:
        assert read_back(path, *answer) == streams(EVEN)
