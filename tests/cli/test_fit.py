import json
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

from monitor.cli import app
from monitor.engine.records import Rows
from monitor.errors import InputError
from monitor.formats.tables import read_batches
from tests.support.needs import public_data

CASE_3 = 'inputs = ["u"]\noutputs = ["y"]\norder = { ar = 1, x = 0, ma = 0 }\n'


@pytest.fixture
def fit(tmp_path):
    """Runs the command with a model's keys as the config."""

    def run(model, *arguments, width=100):
        config = tmp_path / "config.toml"
        config.write_text(f"[[models]]\n{model}", encoding="utf-8")
        call = ["fit", "-c", str(config), *map(str, arguments)]
        result = CliRunner().invoke(app, call, catch_exceptions=False, env={"COLUMNS": str(width)})
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout) if "--json" in arguments else result

    return run


def keys(inputs, outputs, kind="linear"):
    return f'inputs = {json.dumps(inputs)}\noutputs = {json.dumps(outputs)}\nkind = "{kind}"\n'


def write(path, header, rows):
    path.write_text("\n".join(",".join(map(str, row)) for row in [header, *rows]) + "\n", encoding="utf-8")
    return path


def first_order(gain, start=0.0, seed=0, records=200):
    """Rows of u and y, where y = 0.5 y[-1] + gain u with very little noise."""
    random, y = np.random.default_rng(seed), start
    for u in random.standard_normal(records).tolist():
        y = 0.5 * y + gain * u + 1e-3 * random.standard_normal()
        yield u, y


def test_life_cycle_savings(fit):
    model = keys(["pop15", "pop75"], ["sr", "dpi", "ddpi"])
    found = fit(model, public_data("tables/LifeCycleSavings.csv"), "--json")
    assert found["canonical_correlations"] == pytest.approx([0.8247966, 0.3652762], abs=1e-7)


def test_linnerud(fit):
    model = keys(["Weight", "Waist", "Pulse"], ["Chins", "Situps", "Jumps"])
    found = fit(model, public_data("tables/linnerud.csv"), "--json")
    assert found["canonical_correlations"] == pytest.approx([0.795608, 0.200556, 0.072570], abs=1e-6)
    assert found["pairs"][0]["significance"]["wilks_lambda"] == pytest.approx(0.35039053, abs=1e-8)


def test_cobb_douglas(fit):
    model = keys(["Labor", "Capital"], ["Output"], "power")
    found = fit(model, public_data("tables/cobb_douglas_1928.csv"), "--json")
    assert found["coefficients"]["Output"] == pytest.approx({"Labor": 0.8073, "Capital": 0.2331}, abs=1e-4)
    assert found["intercepts"]["Output"] == pytest.approx(-0.1773, abs=1e-4)


def test_gas_furnace_in_json_and_in_tables(fit):
    model = CASE_3.replace('"u"', '"gas"').replace('"y"', '"co2"')
    found = fit(model, public_data("tables/gas_furnace.csv"), "--json")
    assert found["coefficients"]["co2"] == pytest.approx({"co2[-1]": 0.927485, "gas": -0.356705}, abs=1e-6)
    assert found["intercepts"]["co2"] == pytest.approx(3.870014, abs=1e-6)
    rows = [line.split() for line in fit(model, public_data("tables/gas_furnace.csv")).stdout.splitlines()]
    assert all(
        row in rows for row in (["co2[-1]", "0.927485"], ["gas", "-0.356705"], ["(intercept)", "3.87001"])
    )


def test_lags_never_cross_interleaved_streams(fit, tmp_path):
    pairs = zip(first_order(2), first_order(2, start=100, seed=1), strict=True)
    data = write(
        tmp_path / "two.csv", ["stream", "u", "y"], [r for a, b in pairs for r in (("a", *a), ("b", *b))]
    )
    found = fit(CASE_3, data, "--json")
    assert found["records"] == 398
    assert found["coefficients"]["y"] == pytest.approx({"u": 2, "y[-1]": 0.5}, abs=1e-3)
    assert "2 streams are pooled" in fit(CASE_3, data).stderr


def test_streams_of_different_models_need_a_choice(fit, tmp_path):
    rows = [(name, *row) for name, gain in (("north", 2), ("south", 3)) for row in first_order(gain)]
    data = write(tmp_path / "two.csv", ["stream", "u", "y"], rows)
    models = f'streams = "north"\n{CASE_3}[[models]]\n{CASE_3}'
    with pytest.raises(InputError, match=r"'north' and 'south' have different models.*--stream"):
        fit(models, data)
    with pytest.raises(InputError, match="no stream 'suoth'; did you mean 'south'"):
        fit(models, data, "--stream", "suoth")
    assert fit(models, data, "--stream", "s*", "--json")["coefficients"]["y"]["u"] == pytest.approx(
        3, abs=1e-3
    )
    north, south = (
        write(tmp_path / f"{part[0][0]}.csv", ["stream", "u", "y"], part) for part in (rows[:200], rows[200:])
    )
    with pytest.raises(InputError, match="--validate has the stream 'south'"):
        fit(models, north, "--validate", south)


def test_per_tag_samples_are_assembled_and_lags_do_not_cross_a_gap(fit, tmp_path):
    runs = {1_700_000_000: first_order(2), 1_700_090_000: first_order(2, start=100, seed=1)}
    rows = [
        (began + 10 * i, tag, value)
        for began, run in runs.items()
        for i, row in enumerate(run)
        for tag, value in zip("uy", row, strict=True)
    ]
    found = fit(
        f'period = "10s"\n{CASE_3}', write(tmp_path / "long.csv", ["time", "tag", "value"], rows), "--json"
    )
    assert found["records"] == 398
    assert found["coefficients"]["y"] == pytest.approx({"u": 2, "y[-1]": 0.5}, abs=1e-3)


def test_validation_is_reported_and_not_learned(fit, tmp_path):
    data = write(tmp_path / "data.csv", "uy", first_order(2))
    other = write(tmp_path / "other.csv", "uy", first_order(3, seed=1))
    found = fit(CASE_3, data, "--validate", other, "--json")
    assert found["coefficients"] == fit(CASE_3, data, "--json")["coefficients"]
    assert found["validation"]["rmse"]["y"] == pytest.approx(1, abs=0.15)
    assert "Validation on 199 other records" in fit(CASE_3, data, "--validate", other).stdout


def test_wide_tables_continue_below_and_names_stay_text(fit, tmp_path):
    tags = [f"tag{i}" for i in range(49)] + ["[bold]a[/bold]", ":smile:", "\x1b[31mred"]
    data = write(tmp_path / "wide.csv", tags, np.random.default_rng(0).standard_normal((200, 52)).tolist())
    printed = fit(keys(tags[:11], tags[11:]), data, width=80).stdout
    assert max(map(len, printed.splitlines())) <= 80
    assert "\x1b" not in printed
    assert all(name in printed for name in ("[bold]a[/bold]", ":smile:", r"\x1b[31mred"))
    table = printed[printed.index("Coefficients") : printed.index("Residual covariance")]
    slopes = [word for line in table.splitlines() if line.startswith("  tag0 ") for word in line.split()[1:]]
    exact = fit(keys(tags[:11], tags[11:]), data, "--json")["coefficients"]
    assert list(map(float, slopes)) == pytest.approx([row["tag0"] for row in exact.values()], rel=1e-5)


def test_too_few_rows_exit_2_without_a_traceback(tmp_path):
    (tmp_path / "config.toml").write_text(f"[[models]]\n{CASE_3}")
    data = write(tmp_path / "data.csv", "uy", first_order(2, records=2))
    call = [sys.executable, "-m", "monitor", "fit", "-c", tmp_path / "config.toml", data]
    result = subprocess.run(call, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith("error: ")


@pytest.mark.parametrize("rule", ["off", "exclude", "train"])
def test_only_normal_rows_are_fitted(fit, tmp_path, rule):
    """The gain is 2, but for 100 rows, of which the first 90 are stopped."""
    row, u = np.arange(300), np.random.default_rng(0).normal(size=300)
    y, pump = np.where(row // 100 == 1, -7, 2) * u + 1e-3 * np.sin(row), np.where(row == 100, "0", "9")
    pump[101:190] = ""
    times = np.datetime64("2026-03-01T00:00:00") + 3600 * row
    path = write(tmp_path / "data.csv", ["time", "u", "y", "pump"], zip(times, u, y, pump, strict=True))
    rules = {
        "off": 'off = { tag = "stopped", above = 0, hold_off = 10 }\ncalculated.stopped = "pump < 1"',
        "exclude": f'exclude = [["{times[100]}", "{times[200]}"]]',
        "train": f'train = [["{times[0]}", "{times[100]}"], ["{times[200]}", "2027-01-01"]]',
    }
    found = fit(keys(["u"], ["y"]) + rules[rule], path, "--validate", path, "--json")
    assert (found["records"], found["validation"]["records"]) == (200, 300 if rule == "train" else 200)
    assert found["r_squared"]["y"] > 0.9999
    with pytest.raises(InputError, match="no row is left to fit: all are outside train"):
        fit(keys(["u"], ["y"]) + 'train = [["2020-01-01", "2021-01-01"]]', path)


def test_angles_are_unwrapped_and_totals_taken_as_increments(fit, tmp_path):
    u, noise = np.random.default_rng(0).normal(size=(2, 300))
    columns = u, (355 + 8 * u + 0.01 * noise) % 360, np.cumsum(10 + u + 0.01 * noise[::-1])
    path = write(tmp_path / "data.csv", ["u", "heading", "meter"], zip(*columns, strict=True))
    found = fit(keys(["u"], ["heading", "meter"]), path, "--validate", path, "--json")
    assert min(*found["r_squared"].values(), *found["validation"]["r_squared"].values()) > 0.999


def figures_in(document):
    if isinstance(document, dict | list):
        members = document.values() if isinstance(document, dict) else document
        return [figure for member in members for figure in figures_in(member)]
    return [] if isinstance(document, str | None) else [document]


def test_the_size_of_the_blocks_in_memory_changes_nothing(fit, tmp_path, monkeypatch):
    """Interleaved streams with gaps, holes, stops, a total and a fault code."""
    random, rows = np.random.default_rng(0), []
    for number, stream in enumerate("abc"):
        meter = 0.0
        for second, (u, y) in enumerate(first_order(2, seed=number, records=3000)):
            meter += 10 + u + random.normal(0, 0.1)
            reading = (
                -9999
                if second % 100 in (7, 8)
                else ""
                if random.random() < 0.02
                else y + random.normal(0, 0.1)
            )
            pump = {0: 9, 80: 0}.get(second % 100, "")
            rows.append((1_800_000_000 + second + second // 700 * 10**5, stream, u, reading, meter, pump))
    path = write(tmp_path / "data.csv", ["time", "stream", "u", "y", "meter", "pump"], sorted(rows))
    model = """inputs = ["u"]
        outputs = ["y", "meter"]
        order = { ar = 2, x = 1 }
        off = { tag = "pump", below = 1, hold_off = 10 }
        """
    whole = fit(model, path, "--validate", path, "--json")
    assert 5000 < whole["records"] < 6300
    assert min(whole["validation"]["r_squared"].values()) > 0.98
    monkeypatch.setattr("monitor.formats.pooling.BLOCK_CELLS", 900)
    monkeypatch.setattr("monitor.formats.tables.read_batches", in_short_batches)
    parts = fit(model, path, "--validate", path, "--json")
    assert figures_in(parts) == pytest.approx(figures_in(whole), rel=1e-6, abs=1e-8)


def in_short_batches(*arguments, **keys):
    for rows in read_batches(*arguments, **keys):
        for start in range(0, len(rows.streams), 251):
            columns = rows.streams, rows.times, rows.values, rows.origins
            yield Rows(rows.model, *(column[start : start + 251] for column in columns))
