"""Streams in each state that a release can leave. `python -m tests.engine.stories FOLDER` stores them."""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from monitor.engine.snapshot import FORMAT
from tests.support.fleets import feed, fleet_for
from tests.support.plants import Plant

LENGTH = 1500  # records that follow the snapshot


class Story(NamedTuple):
    plant: Plant
    rows: np.ndarray
    stored_at: int
    keys: dict
    modes: list | None = None

    def fleet(self):
        return fleet_for(self.plant, **self.keys)

    def feed(self, fleet, start, stop=None):
        return feed(fleet, self.rows, start, stop, modes=self.modes)


def story(name):
    """Whatever is wrong at the snapshot lasts for 500 more records."""
    at = {"warming": 300, "drift": 24_000}.get(name, 2000)
    plant, keys, modes = Plant(0, "static" if name == "drift" else "lagged", inputs=2, outputs=3), {}, None
    inputs = plant.drive(at + LENGTH)
    inputs[at - 200 : at + 500, 0] += 10 * (name == "inputs")
    rows, wrong = plant.respond(inputs), slice(at - 200, at + 500)
    if name == "process":
        rows[wrong, 3] -= 8
    elif name == "noise":
        rows[wrong, 3] += 8 * plant.random.normal(size=700)
    elif name == "sensor":
        rows[wrong, 3], rows[wrong, 4] = np.nan, rows[at - 200, 4]
    elif name == "drift":
        rows[: at + 500, 3] += np.clip(np.arange(at + 500) / 4000 - 0.5, 0, 5)
    elif name == "power":
        rows[wrong, 3], keys = rows[wrong, 3] * 1.3, {"kind": "power"}
    elif name == "modes":
        grades, keys = np.arange(len(rows)) // 300 % 2, {"mode_field": "grade"}
        rows[:, 2:] += 30 * grades[:, None]
        modes = ["AB"[grade] for grade in grades]
    return Story(plant, rows, at, keys, modes)


NAMES = ("warming", "process", "noise", "inputs", "sensor", "drift", "power", "modes")

if __name__ == "__main__":
    for name in NAMES:
        told = story(name)
        told.feed(fleet := told.fleet(), 0, told.stored_at)
        Path(sys.argv[1], f"format-{FORMAT}-{name}.bin").write_bytes(fleet.snapshot("unit"))
        print(name, [alert.kind for alert in fleet.open_alerts()])
