import csv
import json
import re
import subprocess
import sys

import pytest

from monitor import Monitor
from monitor.config.settings import load_settings
from monitor.errors import InputError
from monitor.service.local.statefile import locked
from tests.support.files import as_csv, command, plant_table, save

MODEL = '[[models]]\ninputs = ["u"]\noutputs = ["y", "z"]\nwarmup = 200\n'
HEADER, *ROWS = TABLE = plant_table(900)
MESSAGES = "".join(json.dumps(dict(zip(HEADER, row, strict=True))) + "\n" for row in ROWS)


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return save(tmp_path, MODEL, "monitor.toml")


@pytest.fixture
def data(tmp_path):
    return save(tmp_path, as_csv(TABLE))


def results(config, *arguments):
    """The summary, the scores and the alerts."""
    scores, alerts = config.with_name("scores.csv"), config.with_name("alerts.jsonl")
    summary = command("replay", "-c", config, *arguments, "--scores", scores, "--alerts", alerts, "--json")
    rows = list(csv.DictReader(scores.read_text().splitlines()))
    return json.loads(summary.stdout), rows, list(map(json.loads, alerts.read_text().splitlines()))


def test_a_fault_is_scored_alerted_and_measured(config, data):
    summary, rows, alerts = results(config, data, "--labels", "fault", "--expected")
    assert [row["time"] for row in rows] == [row[0] for row in ROWS]
    assert [(alert["kind"], alert["status"]) for alert in alerts] == [
        ("process", "firing"),
        ("process", "resolved"),
    ]
    assert float(rows[500]["expected_y"]) == pytest.approx(ROWS[500][2], abs=0.5)
    assert summary["states"] == {"warming": 200, "scored": 700, "off": 0, "skipped": 0}
    assert summary["first_alerts"] == [{"alert": alerts[0], "resolved_at": alerts[1]["time"]}]
    flags = [int(row["outlier"]) for row in rows]
    measured = summary["labels"]["outlier"]
    assert measured["detection_rate"] == sum(flags[600:640]) / 40 > 0.9
    assert measured["false_alarm_rate"] == (sum(flags) - sum(flags[600:640])) / 660
    assert measured["median_delay_rows"] == 0
    fired = [row["time"] for row in rows].index(alerts[0]["time"])
    assert summary["labels"]["alarm"]["median_delay_rows"] == fired - 600
    assert summary["backtest"]["overall"]["median_delay_seconds"] == 60 * (fired - 600)


def test_scores_are_those_of_the_python_class(config, data):
    scores = Monitor(inputs=["u"], outputs=["y", "z"], warmup=200).update_many([row[1:4] for row in ROWS])
    assert [float(row["score"]) for row in results(config, data)[1][200:]] == pytest.approx(
        scores.score[200:]
    )


def test_the_summary_is_for_people(config, data):
    text = command("replay", "-c", config, data, "--labels", "fault").stdout
    assert text.startswith("900 records of 1 stream, 2026-03-01T00:00:00Z to 2026-03-01T14:59:00Z")
    assert "1 process" in text and "40 faulty rows in 1 fault, 660 normal" in text


def test_files_continue_one_stream_whatever_their_format(config, data, tmp_path):
    first = save(tmp_path, as_csv(TABLE[:301], ";").replace(".", ","), "first.csv")
    rest = save(tmp_path, "".join(MESSAGES.splitlines(keepends=True)[300:]), "rest.jsonl")
    assert results(config, first, rest, "--labels", "fault") == results(config, data, "--labels", "fault")


def test_a_long_table_and_a_gateway_s_messages_give_the_wide_table_s_results(config, data, tmp_path):
    wide = results(config, data, "--labels", "fault")
    config.write_text(MODEL + 'period = "1m"\n')
    long = [("time", "tag", "value"), *((row[0], HEADER[i], row[i]) for i in range(1, 5) for row in ROWS)]
    assert results(config, save(tmp_path, as_csv(long)), "--labels", "fault") == wide
    beside = [
        ("time", "tag", "value", "fault"),
        *((r[0], HEADER[i], r[i], r[4]) for r in ROWS for i in (1, 2, 3)),
    ]
    assert results(config, save(tmp_path, as_csv(beside)), "--labels", "fault") == wide
    config.write_text(MODEL + 'period = "1m"\n[input]\nformat = "kepware"\n')
    items = ([{"id": HEADER[i], "v": row[i], "q": True, "t": row[0]} for i in range(1, 5)] for row in ROWS)
    gateway = save(tmp_path, "".join(json.dumps({"values": values}) + "\n" for values in items))
    assert results(config, gateway, "--labels", "fault") == wide


def test_alerts_are_those_of_the_daemon(config, tmp_path):
    config.write_text(MODEL + '[http]\nlisten = "127.0.0.1:0"\n')
    alerts = results(config, save(tmp_path, MESSAGES))[2]
    call = [sys.executable, "-m", "monitor", "run", "-c", config]
    daemon = subprocess.run(call, input=MESSAGES, capture_output=True, text=True, check=True, timeout=300)
    assert list(map(json.loads, daemon.stdout.splitlines())) == alerts != []


def test_state_is_saved_only_on_request(config, data, tmp_path):
    command("replay", "-c", config, data)
    assert sorted(tmp_path.iterdir()) == [data, config]
    command("replay", "-c", config, data, "--save-state", "--stream", "boiler")
    with locked(load_settings(config).state.directory) as file:
        assert list(file.load().seeds) == ["boiler"]


def test_a_report_is_written(config, data, tmp_path):
    command("replay", "-c", config, data, "--report", "report.html")
    assert (tmp_path / "report.html").read_text().lower().startswith("<!doctype html")


def test_no_input_is_overwritten(config, data, tmp_path):
    (tmp_path / "link.csv").symlink_to(data)
    for option, target in (("--scores", "link.csv"), ("--alerts", "./data.csv"), ("--report", config)):
        with pytest.raises(InputError, match="is an input"):
            command("replay", "-c", config, data, option, target)
    with pytest.raises(InputError, match="two outputs"):
        command("replay", "-c", config, data, "--scores", "out", "--alerts", "out")
    assert (data.read_text(), config.read_text()) == (as_csv(TABLE), MODEL)


def test_a_failure_midway_keeps_the_earlier_output(config, data, tmp_path):
    config.write_text(MODEL + "[limits]\nstreams = 2\n")
    crowd = save(tmp_path, "stream,u,y,z\nb,1,2,3\nc,1,2,3\n", "crowd.csv")
    earlier = save(tmp_path, "earlier", "scores.csv")
    with pytest.raises(InputError, match=r"limits\.streams"):
        command("replay", "-c", config, data, crowd, "--scores", earlier)
    assert earlier.read_text() == "earlier"
    assert sorted(tmp_path.iterdir()) == [crowd, data, config, earlier]


def test_an_output_that_cannot_be_written_is_refused(config, data):
    with pytest.raises(InputError, match="cannot write"):
        command("replay", "-c", config, data, "--scores", "absent/scores.csv")


def test_the_summary_gives_times_in_the_plant_s_zone(config, data):
    config.write_text(f'[input]\ntimezone = "Asia/Kolkata"\n{MODEL}')
    times = re.findall(r"\d{4}-\d\d-\d\dT[\d:]+(Z|\+[\d:]+)", command("replay", "-c", config, data).stdout)
    assert times == ["+05:30"] * 4
