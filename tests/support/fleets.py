"""A Fleet over a simulated plant's tags, fed from arrays."""

import numpy as np

from monitor.config.settings import Settings
from monitor.engine.fleet import Fleet
from monitor.engine.records import Rows

SECOND = 1_000_000


def fleet_for(plant, **keys):
    model = {"inputs": plant.tags[: plant.inputs], "outputs": plant.tags[plant.inputs :]}
    return Fleet(Settings(models=[model | keys]))


def feed(fleet, rows, start=0, stop=None, *, seconds=None, stream="unit", modes=None, muted=False):
    index = np.arange(len(rows))[start:stop]
    times = (index if seconds is None else np.asarray(seconds)[index]) * SECOND
    batch = Rows(0, [stream] * len(index), times, rows[index], index, modes and modes[start:stop])
    return fleet.process(batch, muted=muted)


def events(alerts):
    return [(alert.kind, alert.status) for alert in alerts]
