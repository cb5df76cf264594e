"""When a sample is complete: after so many records, a duration, or the `train` periods."""

from datetime import timedelta

import numpy as np

from monitor.config.models import LEAST_WARMUP, MOST_WARMUP, ModelSettings
from monitor.engine.state import NEVER, Sample, edges, new_sample
from monitor.kernel.packed import Counts, Matrix

FIRST_ROOM = 512  # records; a long warm-up gets more as it needs them


def first_sample(settings: ModelSettings) -> Sample:
    sample = new_sample(min(FIRST_ROOM, settings.warmup_records), len(settings.tags))
    sample.by_periods = bool(settings.train)
    return planned(sample, settings)


def planned(sample: Sample, settings: ModelSettings) -> Sample:
    """A warm-up's sample with room for more, and set to call when there is next something to do."""
    sample.by_periods &= bool(settings.train)
    sample.until = NEVER
    if sample.by_periods:
        sample.until = max(edges(settings.train))
    elif isinstance(settings.warmup, timedelta) and sample.count >= LEAST_WARMUP:
        sample.until = sample.began + settings.warmup // timedelta(microseconds=1)
    goal = _goal(sample, settings)
    if len(sample.values) <= sample.count < goal or len(sample.values) > goal:
        sample = resized(sample, min(max(2 * sample.count, FIRST_ROOM), goal))
    has_no_end = sample.until == NEVER and isinstance(settings.warmup, timedelta)
    sample.needed = LEAST_WARMUP if has_no_end else len(sample.values)
    return sample


def is_complete(sample: Sample, settings: ModelSettings, time: int) -> bool:
    return sample.count >= (LEAST_WARMUP if time >= sample.until else _goal(sample, settings))


def progress_of(sample: Sample, settings: ModelSettings, time: int) -> float:
    if sample.until == NEVER or not sample.count:
        return min(sample.count / _goal(sample, settings), 0.99)
    return min(max((time - sample.began) / max(sample.until - sample.began, 1), 0.0), 0.99)


def _goal(sample: Sample, settings: ModelSettings) -> int:
    if sample.shortened:
        return sample.shortened
    return (
        MOST_WARMUP
        if sample.by_periods or isinstance(settings.warmup, timedelta)
        else settings.warmup_records
    )


def contents(sample: Sample) -> tuple[Matrix, Counts]:
    """Readings and restarts, oldest first."""
    order = np.arange(max(sample.count - len(sample.values), 0), sample.count) % len(sample.values)
    return sample.values[order], sample.restarts[order]


def resized(old: Sample, records: int) -> Sample:
    """With the latest of its records."""
    values, restarts = (column[-records:] for column in contents(old))
    room = records - len(values)
    padded = {"values": np.pad(values, ((0, room), (0, 0))), "restarts": np.pad(restarts, (0, room))}
    return Sample.of(**old.fields() | padded | {"count": len(values), "needed": records})
