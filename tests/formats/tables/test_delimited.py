import gzip

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from monitor.errors import InputError
from tests.support.files import read, save, settings_for

HEADER = "time,a,b\n"
BODY = "".join(f"2026-03-01 08:{minute:02}:00,{1000 + minute}.5,-0.{minute:02}\n" for minute in range(12))
CLEAN = HEADER + BODY
RECORDS = [("default", f"2026-03-01T08:{m:02}:00", [1000.5 + m, -m / 100]) for m in range(12)]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")

RESPELLINGS = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs with one trailing": HEADER.replace(",", "\t") + BODY.replace(",", "\t").replace("\n", "\t\n"),
    "decimal commas": EUROPEAN,
    "decimal commas under a title": "Report, week 9\n\n" + EUROPEAN + "End of report\n",
    "thousands points": EUROPEAN.replace(";10", ";1.0"),
    "thousands spaces": EUROPEAN.replace(";10", ";1\u00a00"),
    "quoted thousands commas": CLEAN.replace(",10", ',"1,0').replace(".5,", '.5",'),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r", 3).replace("\n", "\r\n", 3),
    "no last line end": CLEAN.strip(),
    "titles": "sep=,\nSite,North\nExported,2026-03-02\n\n" + CLEAN,
    "units": HEADER + "UTC,t/h,bar\n" + BODY,
    "groups": ",Flows,\n" + CLEAN,
    "empty rows": HEADER + "\n,,\n  \n" + BODY.replace("\n", "\n\n") + ",,\n",
    "header spelling": " Time , A,B \n" + BODY,
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "spaces after commas": CLEAN.replace(",", ", "),
    "a unit in each cell": CLEAN.replace(".5,", ".5 t/h,"),
    "minus signs": CLEAN.replace(",-", ",\u2212"),
    "header repeated": CLEAN.replace("2026-03-01 08:06", "\ufeff" + HEADER + "2026-03-01 08:06"),
    "notes over several lines": "time,a,b,note\n" + BODY.replace("\n", ',"one, ""two""\n\nthree"\n'),
    "an inch mark": "time,a,b,note\n" + BODY.replace("\n", ',6" valve\n'),
    "empty last cells omitted": "time,a,b,note\n" + BODY,
    "newest first": HEADER + "".join(reversed(BODY.splitlines(keepends=True))),
    "whole lines quoted": "".join(
        '"' + line.replace(",", ',""', 1).replace(",-", '"",-').replace(",b", '"",b') + '"\n'
        for line in CLEAN.splitlines()
    ),
    "a count": CLEAN + "12,,\n",
    "a total": CLEAN + "Total,12072,-0.66\n",
}


@pytest.mark.parametrize("name", RESPELLINGS)
def test_a_respelled_file_gives_the_clean_records(tmp_path, small_chunks, name):
    assert read(save(tmp_path, RESPELLINGS[name])).records == RECORDS


@pytest.mark.parametrize(
    ("text", "tags", "values"),
    [
        ("a;b\n1,5;2,5\n3,5;4,5\n", "ab", [[1.5, 2.5], [3.5, 4.5]]),
        ("Title\na,b\n1,5\n3,5\n", "ab", [[1, 5], [3, 5]]),
        ("a\n1,5\n3,5\n", "a", [[1.5], [3.5]]),
        ("id,a\nns=2;s=B1,5\nns=2;s=B2,6\n", "a", [[5], [6]]),
        ("101,102\n1,2\n", ["102"], [[2]]),
    ],
)
def test_commas_between_digits_are_told_apart(tmp_path, text, tags, values):
    assert read(save(tmp_path, text), settings_for(list(tags))).values == values


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"\x00\x93\x02,\x00\xff", "binary data"),
        (b"2026-03-01 09:00:00,\xb0,1", "input.encoding"),
        (b'2026-03-01 09:00:00,"1,2', "quote"),
        (b"2026-03-01 09:00:00,1,22026-03-01 09:01:00,1,2", "header's 3 cells"),
        (b"logger restarted", "1 of the header's 3 cells"),
        (b"yesterday,1,2", "'yesterday'"),
        (b",1,2", "the time ''"),
    ],
)
@pytest.mark.parametrize("number", [3, 11])
def test_a_bad_line_is_reported_by_number_and_the_rest_is_read(tmp_path, small_chunks, line, cause, number):
    lines = CLEAN.encode().splitlines()
    lines.insert(number - 1, line)
    result = read(save(tmp_path, b"\n".join(lines) + b"\n"))
    assert result.records == RECORDS
    assert result.column("origins") == [n for n in range(2, 15) if n != number]
    [warning] = result.warnings
    assert f"line {number} was left out" in warning and cause in warning


def test_a_half_written_last_line_is_no_record(tmp_path):
    result = read(save(tmp_path, CLEAN + "2026-03-01 08:12:00,10"))
    assert result.records == RECORDS
    assert result.journal.rejected == {"unreadable": 1}


@given(st.lists(st.text('",\n\0 ;a', max_size=8), min_size=3, max_size=3))
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_no_line_goes_missing_unreported(tmp_path, junk):
    lines = CLEAN.splitlines()
    for at, text in zip((9, 5, 3), junk, strict=True):
        lines.insert(at, "x" + text)
    result = read(save(tmp_path, text := "\n".join(lines) + "\n"))
    reported = {int(w.split(" line ")[1].split()[0]) for w in result.warnings if "left out:" in w}
    good = {n for n, line in enumerate(text.split("\n"), 1) if line.startswith("2026")}
    lost = good - set(result.column("origins")) - reported
    assert all(record in RECORDS for record in result.records)
    assert not lost or sum('"' in text for text in junk) > 1  # two quotes may enclose lines in one cell


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "shift_jis"])
def test_encoding_is_a_setting_and_is_never_guessed(tmp_path, encoding):
    path = save(tmp_path, CLEAN.replace("a,b", "a,T °C").encode(encoding))
    assert read(path, settings_for(["a", "T °C"], encoding=encoding)).records == RECORDS
    with pytest.raises(InputError, match=r"input\.encoding"):
        read(path, settings_for(["a", "T °C"]))


def test_names_and_paths_stay_text(tmp_path):
    tag = 'x\'); DROP TABLE t; -- {0} "*"'
    text = CLEAN.replace("a,b", 'line,"' + tag.replace('"', '""') + '"')
    assert read(save(tmp_path, text, "it's [a]*.csv"), settings_for(["line", tag])).records == RECORDS


def test_a_delimiter_that_the_sniffer_does_not_know_can_be_set(tmp_path):
    assert read(save(tmp_path, CLEAN.replace(",", "~")), settings_for(delimiter="~")).records == RECORDS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        (HEADER, "no rows of data"),
        ("1,2\n3,4\n", "no row of column names"),
        (b"PK\x03\x04rest", "Excel"),
        (gzip.compress(CLEAN.encode())[:-20], "incomplete gzip"),
        ("time,a,b,a\n" + BODY, "columns 2 and 4 are each named 'a'"),
        pytest.param("a,b\n" + "1" * 10_000_000, "line 2 is longer", id="long line"),
        pytest.param("a,b" + "," * 30_000 + "\n1,2\n", "the limit is 20000", id="wide"),
    ],
)
def test_a_refusal_names_its_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(save(tmp_path, content))
