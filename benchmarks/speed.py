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


def ours(tags, records, change=lambda values: values, **keys):
    """Rates of `update_many` and `update`. `change` applies after the warm-up."""
    inputs, outputs = file_speed.tag_names(tags)
    values = np.concatenate(list(file_speed.plant(WARM + records, tags)))
    later = change(values[WARM:])
    dicts = [dict(zip(inputs + outputs, row, strict=True)) for row in later[: records // 5].tolist()]
    many, single = (Monitor(inputs=inputs, outputs=outputs, **keys) for _ in range(2))
    for unit in (many, single):
        unit.update_many(values[:WARM])
    return rate(many.update_many, later), rate(one_by_one(single.update), dicts)


def peers(tags, records):
    from pysad.models import LODA
    from river.covariance import EmpiricalPrecision

    values = np.concatenate(list(file_speed.plant(WARM + records, tags)))
    dicts = [dict(enumerate(row)) for row in values.tolist()]
    for step, given in ((LODA().fit_score_partial, values), (EmpiricalPrecision().update, dicts)):
        one_by_one(step)(given[:WARM])
        yield rate(one_by_one(step), given[WARM:])


def library():
    def holed(values):
        return np.where(np.random.default_rng(0).random(values.shape) < 0.05, np.nan, values)

    def biased(values):
        return values + 10 * (np.arange(values.shape[1]) == values.shape[1] - 1)

    for tags, records in ((52, 200_000), (5, 500_000), (200, 40_000), (500, 15_000)):
        (many, single), (loda, river) = ours(tags, records), peers(tags, records // 20)
        yield f"{tags} tags: update_many, records per CPU second", many
        yield f"{tags} tags: update", single
        yield f"{tags} tags: pysad LODA", loda
        yield f"{tags} tags: river EmpiricalPrecision", river
        yield f"{tags} tags: update_many / LODA", many / loda
        yield f"{tags} tags: update_many / river", many / river
        yield f"{tags} tags: update / LODA", single / loda
    yield "52 tags, 5% missing: update_many", ours(52, 100_000, holed)[0]
    yield "52 tags, in alarm: update_many", ours(52, 100_000, biased)[0]
    yield "52 tags, order 2, 2, 1: update_many", ours(52, 50_000, order={"ar": 2, "x": 2, "ma": 1})[0]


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
