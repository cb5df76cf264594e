"""Time and peak memory of `monitor replay`, `fit` and `init`, run as a user runs them, start-up included."""

import gzip
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import duckdb
import msgspec
import numpy as np
from scipy.signal import lfilter

from monitor.formats.tables.table import path_literal

FORMS = ("csv", "csv.gz", "european", "parquet", "jsonl", "long", "streams")
START = np.datetime64("2026-01-01T00:00:00")
BLOCK = 20_000
STREAMS = 1000

# A child's peak memory starts at its parent's, so a small process stands between.
MEASURE = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
seconds, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
peak = used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
print(json.dumps([seconds, used.ru_utime + used.ru_stime, peak]))
"""


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mib: float


def tag_names(tags: int) -> tuple[list[str], list[str]]:
    inputs = max(1, tags // 5)
    return [f"u{i}" for i in range(inputs)], [f"y{i}" for i in range(tags - inputs)]


def plant(rows: int, tags: int) -> Iterator[np.ndarray]:
    """A healthy linear plant with first-order dynamics, a block of rows at a time."""
    random, inputs = np.random.default_rng(0), len(tag_names(tags)[0])
    gains, state = random.normal(size=(inputs, tags - inputs)), np.zeros((1, tags))
    for start in range(0, rows, BLOCK):
        shocks = random.normal(size=(min(BLOCK, rows - start), tags))
        shocks[:, inputs:] += shocks[:, :inputs] @ gains
        values, state = lfilter([1], [1, -0.6], shocks, axis=0, zi=state)
        yield (values + 100).round(4)


def lines(form: str, first: int, values: np.ndarray, names: list[str]) -> list[str]:
    steps = np.arange(first, first + len(values))
    stamps = np.datetime_as_string(START + (steps // STREAMS if form == "streams" else steps)).tolist()
    if form == "jsonl":
        records = zip(stamps, values.tolist(), strict=True)
        messages = ({"time": f"{t}Z", "values": dict(zip(names, row, strict=True))} for t, row in records)
        return [msgspec.json.encode(message).decode() for message in messages]
    rows = zip(stamps, msgspec.json.encode(values.tolist()).decode()[2:-2].split("],["), strict=True)
    if form == "long":
        return [
            f"{t}Z,{tag},{cell}" for t, row in rows for tag, cell in zip(names, row.split(","), strict=True)
        ]
    if form == "european":
        cells = str.maketrans(",.", ";,")
        return [f"{t[8:10]}.{t[5:7]}.{t[:4]} {t[11:]};{row.translate(cells)}" for t, row in rows]
    if form == "streams":
        return [f"unit-{step % STREAMS},{t}Z,{row}" for step, (t, row) in enumerate(rows, first)]
    return [f"{t}Z,{row}" for t, row in rows]


def write_history(folder: Path, rows: int, tags: int = 52, form: str = "csv") -> tuple[Path, Path]:
    """A config, and a data file in one of FORMS."""
    inputs, outputs = tag_names(tags)
    names, config, data = inputs + outputs, folder / "monitor.toml", folder / f"history.{form}"
    period = 'period = "1s"\n' if form == "long" else ""
    config.write_text(f"[[models]]\ninputs = {json.dumps(inputs)}\noutputs = {json.dumps(outputs)}\n{period}")
    if form == "parquet":
        _, table = write_history(folder, rows, tags)
        duckdb.execute(
            f"COPY (FROM read_csv({path_literal(table)})) TO {path_literal(data)} (FORMAT parquet)"
        )
        table.unlink()
        return config, data
    header = {"long": ["time", "tag", "value"], "streams": ["stream", "time", *names]}.get(
        form, ["time", *names]
    )
    with gzip.open(data, "wt", compresslevel=1) if form == "csv.gz" else data.open("w") as file:
        if form != "jsonl":
            file.write((";" if form == "european" else ",").join(header) + "\n")
        for block, values in enumerate(plant(rows, tags)):
            file.write("\n".join(lines(form, block * BLOCK, values, names)) + "\n")
    return config, data


def run(*arguments: str | Path) -> Run:
    command = [sys.executable, "-c", MEASURE, sys.executable, "-m", "monitor", *map(str, arguments)]
    return Run(*json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))


def time_commands(
    rows: int, tags: int = 52, form: str = "csv", commands: tuple[str, ...] = ("replay", "fit", "init")
) -> dict[str, Run]:
    """`replay` runs with --scores."""
    with tempfile.TemporaryDirectory() as name:
        config, data = write_history(Path(name), rows, tags, form)
        calls = {
            "replay": ("-c", config, data, "--scores", Path(name, "scores.csv")),
            "fit": ("-c", config, data, "--json"),
            "init": (data,),
        }
        return {command: run(command, *calls[command]) for command in commands}
