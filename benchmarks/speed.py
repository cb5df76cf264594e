"""Every interface's speed, beside its peers. docs/performance.md says what it needs.

python -m benchmarks.speed [PART...] [--peer-python PYTHON]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from benchmarks import daemon_speed, decode_speed, file_speed, growth_speed, page_speed
from monitor import Monitor

WARM = 1000  # records before any clock starts


def rate(work, records):
    """Records for each CPU second."""
    began = time.process_time()
    work(records)
    return len(records) / (time.process_time() - began)


def one_by_one(step):
    def work(records):
        for record in records:
            step(record)

    return work


def one_unit(records, tags):
    return *file_speed.tag_names(tags), np.concatenate(list(file_speed.plant(records, tags)))


def ten_tag_units(records, tags):
    """Each has two inputs and eight outputs, with first-order dynamics, and nothing to do with the others."""
    random, units = np.random.default_rng(0), tags // 10
    causes, effects = random.normal(size=(records, units, 2)), random.normal(size=(records, units, 8))
    effects += np.einsum("rui,uio->ruo", causes, random.normal(size=(units, 2, 8)))
    shocks = np.hstack((causes.reshape(records, -1), effects.reshape(records, -1)))
    return *file_speed.tag_names(tags), (lfilter([1], [1, -0.6], shocks, axis=0) + 100).round(4)


def ours(plant, change=lambda values: values, **keys):
    """Rates of `update_many` and `update`. `change` applies after the warm-up."""
    inputs, outputs, values = plant
    later, unit = change(values[WARM:]), Monitor(inputs=inputs, outputs=outputs, **keys)
    last = len(later) // 10
    unit.update_many(values[:WARM])
    dicts = [dict(zip(inputs + outputs, row, strict=True)) for row in later[-last:].tolist()]
    return rate(unit.update_many, later[:-last]), rate(one_by_one(unit.update), dicts)


def peers(values):
    from pysad.models import LODA
    from river.covariance import EmpiricalPrecision

    dicts = [dict(enumerate(row)) for row in values[: 10 + 200_000 // values.shape[1]].tolist()]
    for step, given in ((LODA().fit_score_partial, values[:10_000]), (EmpiricalPrecision().update, dicts)):
        one_by_one(step)(given[:10])
        yield rate(one_by_one(step), given[10:])


def library():
    def holed(values):
        return np.where(np.random.default_rng(0).random(values.shape) < 0.05, np.nan, values)

    def biased(values):
        return values + 10 * (np.arange(values.shape[1]) == values.shape[1] - 1)

    sizes = [(ten_tag_units, tags, 500_000 if tags == 10 else 50_000) for tags in (10, 50, 200, 500, 1000)]
    for build, tags, records in (*sizes, (one_unit, 52, 200_000)):
        plant, name = build(WARM + records, tags), f"{tags} tags, {build.__name__}"
        (many, single), (loda, river) = ours(plant), peers(plant[2])
        yield f"{name}: update_many, records per CPU second", many
        yield f"{name}: update", single
        yield f"{name}: pysad LODA", loda
        yield f"{name}: river EmpiricalPrecision", river
    plant = one_unit(WARM + 100_000, 52)
    yield "52 tags, 5% missing: update_many", ours(plant, holed)[0]
    yield "52 tags, in alarm: update_many", ours(plant, biased)[0]
    yield "52 tags, order 2, 2, 1: update_many", ours(plant, order={"ar": 2, "x": 2, "ma": 1})[0]


def start():
    def seconds(*arguments, **options):
        began = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "monitor", *arguments], check=True, capture_output=True, **options
        )
        return time.perf_counter() - began

    yield "--help, s", min(seconds("--help") for _ in range(3))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "c.toml").write_text(
            '[http]\nlisten = "127.0.0.1:0"\n[[models]]\ninputs = []\noutputs = ["y"]'
        )
        options = {"input": b'{"y": 1}\n', "cwd": folder, "env": os.environ | {"NUMBA_CACHE_DIR": folder}}
        yield "run one record and exit: first compile, s", seconds("run", "-c", "c.toml", **options)
        yield "run one record and exit: compiled, s", seconds("run", "-c", "c.toml", **options)


def decode():
    for name in decode_speed.CASES:
        yield f"{name}: rows of 52 tags per CPU second", decode_speed.measure(name)[0]


def timed(rows, tags, form, commands=("replay", "fit", "init")):
    for command, run in file_speed.time_commands(rows, tags, form, commands).items():
        yield f"{command}, {form}, {rows:,} × {tags}: s", run.seconds
        yield f"{command}, {form}, {rows:,} × {tags}: peak MiB", run.peak_mib


def files():
    yield from timed(250_000, 52, "csv", ("replay", "fit"))
    yield from timed(1_000_000, 52, "csv", ("replay", "fit"))


def forms():
    for form in ("parquet", "jsonl", "european"):
        yield from timed(250_000, 52, form)
    for size in ((50_000, 52, "long"), (2000, 52, "csv"), (1_000_000, 5, "csv"), (10_000, 500, "csv")):
        yield from timed(*size)


def pages():
    for case in page_speed.CASES:
        yield from ((f"{case}: {name}", figure) for name, figure in page_speed.measure(case).items())


def growth():
    for name in growth_speed.CASES:
        yield from growth_speed.measure(name)


PARTS = {part.__name__: part for part in (library, start, decode, files, forms, pages, growth)}


def measure(parts, peer_python):
    """Each part's name and figures. The daemon's parts share a broker."""
    yield from ((part, PARTS[part]()) for part in parts if part in PARTS)
    if on_kafka := [part for part in parts if part not in PARTS]:
        for part, figures in daemon_speed.measure(on_kafka, peer_python):
            yield part, figures.items()


if __name__ == "__main__":
    known = [*PARTS, *daemon_speed.MEASURES]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=known, help=" ".join(known))
    parser.add_argument("--peer-python", default=sys.executable, help="a Python with quixstreams and river")
    options = parser.parse_args()
    if unknown := set(options.parts).difference(known):
        parser.error(f"no such part: {', '.join(unknown)}")
    for part, figures in measure(options.parts, options.peer_python):
        print(part)
        for label, figure in figures:
            print(f"  {label:66}{figure:12,.{2 if figure < 100 else 0}f}", flush=True)
