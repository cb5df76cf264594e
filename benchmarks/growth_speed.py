"""How each job's CPU time grows from a usual size to ten times that, on a plant with holes, drift and faults.

python -m benchmarks.growth_speed [CASE...]
"""

import json
import sys
import tempfile
import time
from contextlib import closing
from io import BytesIO
from pathlib import Path

import duckdb
import fastavro
import numpy as np
import openpyxl
from scipy.signal import lfilter

from benchmarks.file_speed import START, tag_names
from monitor.config.settings import Settings
from monitor.engine.fleet import Fleet, prepare
from monitor.engine.records import Rows
from monitor.formats.framing import reader_for
from monitor.formats.messages import Decoder, Line
from monitor.formats.tables import Journal, read_batches
from monitor.formats.tables.table import path_literal
from monitor.history.history import History
from monitor.replay.job import Options, Outputs, replay
from monitor.service.web.pages.stream_view import StreamView
from monitor.setup import starter_config
from tests.engine import stories

DAY = 1440  # rows, a minute apart


def readings(rows, tags):
    """Inputs follow the day and the season. One value in a hundred is missing, and each week has a fault."""
    random, inputs, minutes = np.random.default_rng(tags), len(tag_names(tags)[0]), np.arange(rows)[:, None]
    turns = 2 * np.pi * minutes / DAY
    causes = lfilter([0.3], [1, -0.95], random.standard_t(6, (rows, inputs)), axis=0)
    causes += np.sin(turns + random.uniform(0, 6, inputs)) + np.sin(turns / 365)
    effects = lfilter([0.3], [1, -0.7], causes @ random.normal(size=(inputs, tags - inputs)), axis=0)
    effects += random.normal(0, 0.2, effects.shape)
    effects += (
        3 * (minutes % (7 * DAY) > 6.8 * DAY) * (minutes // (7 * DAY) % tags == np.arange(inputs, tags))
    )
    values = (50 + np.hstack((causes, effects))).round(3)
    return np.where(random.random(values.shape) < 0.01, np.nan, values)


def stamps(rows):
    return (START + np.arange(rows) * np.timedelta64(1, "m")).astype("datetime64[us]")


def settings_for(tags, history=None, **keys):
    inputs, outputs = tag_names(tags)
    return Settings(models=[{"inputs": inputs, "outputs": outputs} | keys], history=history or {})


def batches(values, size=10_000):
    times = stamps(len(values)).astype(np.int64)
    for rows in np.array_split(np.arange(len(values)), -(-len(values) // size)):
        yield Rows(0, ["unit"] * len(rows), times[rows], values[rows], rows)


def export(folder, rows, tags):
    columns = dict(zip(settings_for(tags).models[0].tags, readings(rows, tags).T.copy(), strict=True))
    with duckdb.connect() as database:
        database.register("readings", {"time": stamps(rows), **columns})
        database.execute(f"COPY readings TO {path_literal(path := folder / 'export.csv')}")
    return path


# Each case prepares its input, and returns the work to be timed.


def warmup(_, rows):
    fleet, values = Fleet(settings_for(8, warmup=rows)), readings(rows, 8)

    def work():
        for batch in batches(values):
            fleet.process(batch)
        assert fleet.status("unit").warmup_progress == 1

    return work


def calculated(_, count):
    """Each formula builds on the one before, and the last is modelled."""
    formulas = {f"c{n}": f"0.5 * c{n - 1} + sqrt(abs(y{n % 7} - u0))" for n in range(1, count)} | {"c0": "y0"}
    values = readings(50_000, 8)

    def work():
        outputs = [*tag_names(8)[1], f"c{count - 1}"]
        fleet = Fleet(settings_for(8, outputs=outputs, calculated=formulas))
        for batch in batches(values):
            fleet.process(batch)

    return work


def avro(_, tags):
    settings = settings_for(tags)
    names, lines = settings.models[0].tags, []
    fields = [{"name": "time", "type": "long"}, *({"name": tag, "type": ["null", "double"]} for tag in names)]
    schema = {"type": "record", "name": "Reading", "fields": fields}
    parsed = fastavro.parse_schema(schema)
    for number, row in enumerate(readings(2000, tags).tolist()):
        record = {tag: None if value != value else value for tag, value in zip(names, row, strict=True)}
        fastavro.schemaless_writer(body := BytesIO(), parsed, record | {"time": 1_800_000_000 + 60 * number})
        lines.append(Line(b"\0\0\0\0\1" + body.getvalue(), number))
    decoder = Decoder(settings, {1: reader_for("AVRO", json.dumps(schema))})

    def work():
        for start in range(0, len(lines), 500):
            assert not decoder.decode(lines[start : start + 500]).rejections

    return work


def workbook(folder, rows):
    settings, book = settings_for(10), openpyxl.Workbook(write_only=True)
    (sheet := book.create_sheet()).append(["time", *settings.models[0].tags])
    for stamp, row in zip(stamps(rows).tolist(), readings(rows, 10).tolist(), strict=True):
        sheet.append([stamp, *(None if value != value else value for value in row)])
    book.save(path := folder / "export.xlsx")

    def work():
        assert sum(len(batch.times) for batch in read_batches(settings, [path], Journal())) == rows

    return work


def init_long(folder, rows):
    path = export(folder, rows, 20)
    return lambda: starter_config(path, {}, (), Journal())


def init_wide(folder, tags):
    path = export(folder, 5000, tags)
    return lambda: starter_config(path, {}, (), Journal())


def report(folder, days):
    path, outputs = export(folder, days * DAY, 12), Outputs(report=folder / "report.html")
    return lambda: replay(settings_for(12), [path], outputs, Journal(), Options())


def chart(folder, size_mb):
    """The whole of a stream that has had twice the records that the store holds."""
    settings = settings_for(12, {"size_mb": size_mb})
    fleet, history = Fleet(settings), History(settings, str(folder / "history.sqlite"))
    scores = fleet.process(next(batches(readings(20 * DAY, 12), 20 * DAY))).scores
    span, rounds = 20 * DAY * 60 * 10**6, 2 * size_mb * 2**20 // (scores.expected.nbytes * 3)
    scores.rows.times[:] -= (rounds + 1) * span
    for _ in range(rounds + 1):  # the same scores, later each time
        scores.rows.times[:] += span
        history.add(scores)
        history.flush()

    def work():
        with closing(history):
            assert StreamView(fleet, history, "unit").window(["y0", "y1"], -np.inf, np.inf)["runs"]

    return work


def migration(_, streams):
    """Streams of 5 tags, as release 0.1 stored them."""
    fleet = stories.story("process").fleet()
    snapshot = Path(stories.__file__).with_name("snapshots").joinpath("format-1-process.bin").read_bytes()
    return lambda: [fleet.restore(f"unit-{number}", snapshot) for number in range(streams)]


CASES = {
    "warmup": (warmup, 1_000_000, "a warm-up of {:,} rows of 8 tags"),
    "calculated": (calculated, 200, "50,000 rows with {} formulas"),
    "avro": (avro, 520, "2,000 Avro messages of {} tags"),
    "workbook": (workbook, 50_000, "a workbook of {:,} rows of 10 tags"),
    "init_long": (init_long, 1_000_000, "init, {:,} rows of 20 tags"),
    "init_wide": (init_wide, 200, "init, 5,000 rows of {} tags"),
    "report": (report, 365, "replay --report, {} days of 12 tags by the minute"),
    "chart": (chart, 1024, "a chart of all time from a full history of {:,} MiB"),
    "migration": (migration, 10_000, "migrating {:,} snapshots"),
}
"""The case, its large size, and its label."""


def seconds(case, size):
    with tempfile.TemporaryDirectory() as folder:
        work, began = case(Path(folder), size), time.process_time()
        work()
        return time.process_time() - began


def measure(name):
    prepare()
    case, large, label = CASES[name]
    seconds(case, max(large // 100, 5))  # so that neither size pays for loading code
    for size in (large // 10, large):
        yield f"{label.format(size)}, CPU ms", 1000 * seconds(case, size)


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        for label, figure in measure(name):
            print(f"{label:66}{figure:12,.0f}", flush=True)
