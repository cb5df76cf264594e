import json
from datetime import datetime, timedelta

import pytest

from monitor.errors import InputError
from tests.support.files import as_csv, command, plant_table, save

LASTING = plant_table(1500, fault=(600, 1500))


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return save(tmp_path, '[[models]]\ninputs = ["u"]\noutputs = ["y", "z"]\nwarmup = 200\n', "monitor.toml")


def test_a_standing_alarm_is_not_taken_for_finding_later_events(config, tmp_path):
    log = "start,end,tags,note\n2026-03-01 10:00,2026-03-01 11:00,y,leak\n"
    log += "2026-03-01 20:00,2026-03-01 21:00,yy,trip\n"
    result = command(
        "replay", "-c", config, save(tmp_path, as_csv(LASTING)), "--events", save(tmp_path, log, "e")
    )
    assert "New alerts found 1 of 2 events, with 0 false alerts." in result.stdout
    assert (
        "missed  2026-03-01T20:00:00Z to 2026-03-01T21:00:00Z  default  yy  trip  (already in alert)"
        in result.stdout
    )
    assert "in alert   6" in result.stdout  # percent: nearly 900 of 1,300 rows
    assert "'yy', which no model has; did you mean 'y'?" in result.stderr


@pytest.mark.parametrize(("stamped", "after", "rows"), [(True, "2h", 120), (False, "2m", 120)])
def test_an_alert_is_accepted_when_it_has_stood_for_so_long(config, tmp_path, stamped, after, rows):
    data = save(tmp_path, as_csv([row[not stamped :] for row in LASTING]))
    done = command("replay", "-c", config, data, "--accept-after", after, "--alerts", "a.jsonl", "--json")
    fired, ended = map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines())
    stood = datetime.fromisoformat(ended["time"]) - datetime.fromisoformat(fired["time"])
    assert stood == (rows - 1) * timedelta(seconds=60 if stamped else 1)  # its last record before that
    assert "accepted" in ended["summary"]
    summary = json.loads(done.stdout)
    assert (summary["still_firing"], summary["records"]) == (0, 1500)
    assert summary["backtest"]["overall"]["time_in_alert"] == pytest.approx(120 / 1300, abs=0.01)


def test_a_younger_alert_is_not_accepted_with_an_older_one(config, tmp_path):
    table = [[*row[:3], row[3] + 5, row[4]] if i > 900 else row for i, row in enumerate(LASTING)]
    command(
        "replay", "-c", config, save(tmp_path, as_csv(table)), "--accept-after", "7h", "--alerts", "a.jsonl"
    )
    events = list(map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines()))
    for tag in "yz":
        fired, ended = (datetime.fromisoformat(e["time"]) for e in events if e["tags"][0]["name"] == tag)
        assert ended - fired == timedelta(hours=7, minutes=-1)


def test_each_file_can_be_a_stream(config, tmp_path):
    files = [
        save(tmp_path, as_csv(table), name)
        for name, table in [("p.1.csv", LASTING), ("p.2.csv", LASTING[:500])]
    ]
    summary = json.loads(command("replay", "-c", config, *files, "--stream-per-file", "--json").stdout)
    assert [(each["stream"], each["alerts"]) for each in summary["backtest"]["streams"]] == [
        ("p.1", 1),
        ("p.2", 0),
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--stream-per-file"], "names its own streams"),
        (["data.csv", "--stream-per-file"], "two streams named 'data'"),
        (["--stream-per-file", "--stream", "a"], "leave out --stream"),
        (["--accept-after", "7"], "needs a duration"),
        (["--events", "absent.csv"], "cannot read absent.csv"),
        (["--events", "e.csv", "--scores", "e.csv"], "is an input"),
    ],
)
def test_options_that_cannot_work_are_refused(config, tmp_path, arguments, message):
    save(tmp_path, "start,end\n", "e.csv")
    with pytest.raises(InputError, match=message):
        command("replay", "-c", config, save(tmp_path, "stream,u,y,z\na,1,2,3\nb,1,2,3\n"), *arguments)
