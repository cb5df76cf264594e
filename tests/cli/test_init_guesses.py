"""What `init` makes of a plant's behaviour, and what its trial reports."""

import json
import re
import tomllib
from datetime import datetime, timedelta

import numpy as np
import pytest
from scipy.signal import lfilter

from monitor.setup import excerpt
from tests.support.files import as_csv, command, save

ROWS = 4000
T = np.arange(ROWS)


def plant(seed=0):
    """`a` drives the three others, whose noise is 0.1."""
    random = np.random.default_rng(seed)
    a = lfilter([0.44], [1, -0.9], random.normal(size=ROWS))
    return {"a": 50 + a} | {tag: 20 + a + 0.1 * random.normal(size=ROWS) for tag in "xyz"}


def stamps(minutes=1, rows=ROWS):
    return [(datetime(2026, 1, 5) + timedelta(minutes=minutes * i)).isoformat() for i in range(rows)]


def written(folder, tags, minutes=1):
    columns = [np.round(values, 4).tolist() for values in tags.values()]
    return save(
        folder, as_csv([["time", *tags], *zip(stamps(minutes, len(columns[0])), *columns, strict=True)])
    )


def init(path, *options):
    text = command("init", path, *options).stdout
    return text, tomllib.loads(text)["models"][0]


def fired(folder, text, path):
    command("replay", "-c", save(folder, text, "monitor.toml"), path, "--alerts", folder / "alerts.jsonl")
    alerts = map(json.loads, (folder / "alerts.jsonl").read_text().splitlines())
    return [alert["tags"][0]["name"] for alert in alerts if alert["status"] == "firing"]


@pytest.mark.parametrize("options", [(), ("--inputs", "a")])
def test_a_pump_that_cycles_is_judged_only_while_it_runs(tmp_path, options):
    tags, on = plant(), T % 300 < 200
    tags["a"] *= on
    tags["x"] = 15 + (tags["x"] - 15) * lfilter([0.15], [1, -0.85], on * 1.0)
    tags["y"] = 3 + (tags["y"] - 3) * on + 40 * on * np.exp(-(T % 300) / 4)
    tags["z"] += 2 * (T > 3350)
    text, model = init(path := written(tmp_path, tags), *options)
    assert (model["inputs"], model["off"]["tag"]) == (["a"], "a")
    assert 20 < model["off"]["hold_off"] <= 50
    assert fired(tmp_path, text, path) == ["z"]


@pytest.mark.parametrize(("on", "collapsing"), [(T % 300 < 200, ""), (T % 300 < 20, "xyz")])
def test_no_off_where_outputs_go_on_or_little_would_be_left(tmp_path, on, collapsing):
    tags = {tag: values * on if tag in "a" + collapsing else values for tag, values in plant().items()}
    assert "off" not in init(written(tmp_path, tags), "--inputs", "a")[1]


@pytest.mark.parametrize("layout", ["wide", "long", "messages"])
def test_duty_and_standby_are_modes(tmp_path, layout):
    tags, second = plant(), T // 700 % 2 * 1.0
    tags |= {"duty": second, "x": tags["x"] * second, "y": tags["y"] * (1 - second)}
    tags["x"] += 2 * (T > 3700)
    rows = [{tag: round(values[i], 4) for tag, values in tags.items()} for i in T]
    path = written(tmp_path, tags)
    if layout == "long":
        cells = ((time, *pair) for time, row in zip(stamps(), rows, strict=True) for pair in row.items())
        path = save(tmp_path, as_csv([("time", "tag", "value"), *cells]))
    elif layout == "messages":
        lines = (json.dumps({"time": time, "values": row}) for time, row in zip(stamps(), rows, strict=True))
        path = save(tmp_path, "\n".join(lines))
    text, model = init(path, "--inputs", "a,duty")
    assert (model["mode_field"], "off" in model) == ("duty", False)
    assert fired(tmp_path, text, path) == ["x"]


def test_roles_come_from_names_and_behaviour(tmp_path):
    tags, random = plant(), np.random.default_rng(1)
    tags |= {
        "T_Ambient": plant(1)["a"],
        "valve_vibration": plant(2)["a"],
        "hand": np.array([3.0, 7.5, 4.2, 9.0])[np.searchsorted([500, 1900, 2300], T)],
        "coarse": np.round(np.sin(T / 900) + 0.004 * random.normal(size=ROWS), 1),
        "lab": random.normal(size=40).repeat(100),
        "leak": 1.0 * (abs(T - 3000) < 5),
        "heading": (350 + 20 * (plant(3)["a"] - 50)) % 360,
        "meter": tags["a"].cumsum(),
        "hours": T / 60,
    }
    text, model = init(path := written(tmp_path, tags))
    assert (model["inputs"], model["setpoints"]) == (["T_Ambient", "hand"], ["hand"])
    assert model["tags"] == {"heading": {"type": "angle"}, "meter": {"type": "total"}}
    assert "hours" not in model["outputs"]
    text, model = init(path, "--inputs", "a")
    assert model["inputs"] == ["a"]
    assert re.search(r'rest and then step.*\n#   "hand",\n', text)


def test_the_warm_up_spans_cycles_and_range_within_half_the_file(tmp_path):
    daily = {tag: values + 4 * np.sin(T * np.pi / 24) for tag, values in plant().items()}
    text, model = init(written(tmp_path, daily, minutes=30), "--inputs", "a")
    assert (model["warmup"], "a cycle of about 24h" in text) == ("14d", True)
    for high_from, warmup in [(1200, "20h"), (3000, "33h")]:
        late = {tag: values + 20 * (abs(T - high_from - 100) < 100) for tag, values in plant().items()}
        assert init(written(tmp_path, late), "--inputs", "a")[1]["warmup"] == warmup


def test_the_trial_says_what_would_be_caught(tmp_path):
    tags = plant() | {"loose": plant(1)["a"]}
    text, _ = init(written(tmp_path, tags), "--inputs", "a")
    table = {tag: (int(a), float(b)) for tag, a, b in re.findall(r'#   "(\w+)" +(\d+)% +([\d.]+)', text)}
    assert table["x"][0] > 95 > 20 > table["loose"][0]
    assert 0.1 < table["x"][1] < 0.5 < 1 < table["loose"][1]
    assert "much of the time" not in text
    tags["x"] += 2 * table["x"][1] * (T > 2400)
    result = command("init", path := written(tmp_path, tags), "--inputs", "a")
    assert fired(tmp_path, result.stdout, path) == ["x"]
    assert re.search(r'much of the time.*\n.*\n#   "x": in alert for \d\d%', result.stdout)
    assert "in alert for" in result.stderr


def test_a_long_file_is_tried_on_its_start(tmp_path, monkeypatch):
    monkeypatch.setattr(excerpt, "_MOST_ROWS", 1800)
    text, model = init(written(tmp_path, plant()))
    assert model["warmup"] == "14h"
    assert re.search(r"Tried on (959|960) records", text)
    assert re.search(r'move together.*\n#   "a", "x", "y", "z"', text)


@pytest.mark.parametrize("condition", ["season", "standby"])
def test_a_condition_that_alarms_becomes_an_input_and_a_fault_beside_it_stays(tmp_path, condition):
    days = np.arange(20_000) / 288
    noise = np.random.default_rng(0).normal(size=(4, len(days)))
    tags = dict(zip("wxyz", 0.1 * np.sin(2 * np.pi * days) + 0.05 * noise, strict=True))
    season = 0.5 * np.sin(days / 3) + np.maximum(days - 36, 0)
    standby = 0.05 * noise[0] + 40.0 * ((days > 36) & (days % 7 < 3))
    tags["w"] = tags["w"] + season if condition == "season" else standby
    tags["x"] += 5 * (days > 68)
    result = command("init", path := written(tmp_path, tags, minutes=5))
    [model] = tomllib.loads(result.stdout)["models"]
    assert (model["inputs"], model["setpoints"]) == (["w"], ["w"])
    assert "'w'" in result.stderr and "in alert for" not in result.stderr
    assert fired(tmp_path, result.stdout, path) == ["x"]
    assert "w" in init(path, "--inputs", "y")[1]["outputs"]


@pytest.mark.parametrize("fault", [20.0 * (T > 2500), np.maximum(T - 2100, 0) / 50], ids=["step", "wear"])
def test_a_steady_tag_that_departs_stays_an_output_though_nothing_predicts_it(tmp_path, fault):
    text, model = init(written(tmp_path, plant() | {"loose": plant(1)["a"] + fault}))
    assert "loose" in model["outputs"]
    assert re.search(r'"loose": in alert for \d\d%', text)
