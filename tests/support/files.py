"""Files as people save them, and what the readers and commands make of them."""

from dataclasses import dataclass

import numpy as np
from typer.testing import CliRunner

from monitor.cli import app
from monitor.config.settings import Settings
from monitor.engine.records import Rows
from monitor.formats.tables import Journal, read_batches


def settings_for(tags=("a", "b"), model=None, **keys):
    return Settings.model_validate(
        {"input": keys, "models": [{"inputs": [], "outputs": tags, **(model or {})}]}
    )


def save(folder, content, name="data.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@dataclass
class Read:
    batches: list
    warnings: list
    journal: Journal

    def column(self, name):
        return [entry for batch in self.batches for entry in list(getattr(batch, name))]

    @property
    def values(self):
        """With None for a missing value, so that lists compare."""
        values = np.concatenate([batch.values for batch in self.batches])
        return np.where(np.isnan(values), None, values).tolist()

    @property
    def times(self):
        return [time.isoformat() for time in np.array(self.column("times"), "datetime64[us]").tolist()]

    @property
    def records(self):
        assert all(isinstance(batch, Rows) for batch in self.batches)
        return list(zip(self.column("streams"), self.times, self.values, strict=True))


def read(paths, settings=None, **options):
    warnings = []
    journal = Journal(warnings.append)
    paths = paths if isinstance(paths, list) else [paths]
    return Read(list(read_batches(settings or settings_for(), paths, journal, **options)), warnings, journal)


def command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def plant_table(records=700, fault=(600, 640), seed=0):
    """A header and rows: `y` and `z` follow `u`, except that `y` jumps during the labelled fault."""
    random = np.random.default_rng(seed)
    u, faulty = random.normal(size=records), np.zeros(records, int)
    faulty[slice(*fault)] = 1
    y, z = 2 * u + 0.1 * random.normal(size=records) + 5 * faulty, 0.1 * random.normal(size=records) - u
    times = np.datetime_as_string(np.datetime64("2026-03-01T00:00:00") + 60 * np.arange(records))
    columns = [[f"{time}Z" for time in times], *(tag.round(4).tolist() for tag in (u, y, z)), faulty.tolist()]
    return [["time", "u", "y", "z", "fault"], *map(list, zip(*columns, strict=True))]


def as_csv(rows, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)
