"""A config's trial on an excerpt of its file: what it would catch, and how much it would alarm."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median

import numpy as np

from monitor.config.models import ModelSettings
from monitor.config.settings import Settings
from monitor.engine.alerts import Alert, to_microseconds
from monitor.engine.fleet import Fleet
from monitor.engine.records import Integers, Rows, State
from monitor.setup.excerpt import Log, pooled, present

MOST_TAGS = 250  # a trial of more would keep the engineer waiting
LEAST_ROWS = 200
NOISY = 0.1  # of the time in alert


@dataclass(frozen=True, slots=True)
class Sight:
    """How well an output is watched."""

    explained: float | None
    tolerance: float | None
    is_blind: bool  # no change within the tag's range in the file would be caught


@dataclass(frozen=True, slots=True)
class Rehearsal:
    streams: int
    records: int  # after the warm-up
    alerts: int
    in_alert: float
    culprits: dict[str, float]  # the share of records for which an alert named the tag first, most first
    sights: dict[str, Sight]


def run_trial(model: ModelSettings, logs: list[Log]) -> Rehearsal | None:
    """None if the warm-up never ends."""
    model = model.model_copy(update={"streams": "*"})
    fleet, alerts, records, alarmed, blamed = Fleet(Settings(models=(model,))), 0, 0, 0, Counter[str]()
    for name, log in ((str(number), log) for number, log in enumerate(logs)):
        values, count = np.transpose([log.values[tag] for tag in model.columns]), len(log.times)
        field = model.mode_field
        modes = [None if np.isnan(v) else str(v) for v in log.values[field].tolist()] if field else None
        outcome = fleet.process(Rows(0, [name] * count, log.times, values, np.arange(count), modes))
        watched = np.maximum.accumulate(outcome.scores.state == State.SCORED)
        records, alarmed = records + int(watched.sum()), alarmed + int(outcome.scores.alarm[watched].sum())
        faults = [alert for alert in outcome.alerts if alert.kind != "sensor"]
        alerts += len({alert.id for alert in faults})
        blamed += _records_in_alert(faults, outcome.scores.rows.times[watched])
    if not records:
        return None
    statuses = [tag for name in fleet.names() for tag in fleet.status(name).tags]
    sights = {}
    for output in model.outputs if statuses else ():  # the trial may end in a mode that is warming up
        own = [tag for tag in statuses if tag.name == output]
        tolerance, values = _median(tag.tolerance for tag in own), present(pooled(logs, output))
        is_blind = tolerance is None or not len(values) or bool(tolerance > np.ptp(values) > 0)
        sights[output] = Sight(
            _median(tag.explained for tag in own), tolerance, is_blind and not blamed[output]
        )
    culprits = {tag: count / records for tag, count in blamed.most_common() if count > records / 100}
    return Rehearsal(len(logs), records, alerts, alarmed / records, culprits, sights)


def _records_in_alert(alerts: list[Alert], times: Integers) -> Counter[str]:
    ends = {alert.id: to_microseconds(alert.time) for alert in alerts if alert.status == "resolved"}
    standing: dict[str, np.ndarray] = {}
    for alert in alerts:
        if alert.status == "firing" and alert.tags:
            during = (times >= to_microseconds(alert.time)) & (times < ends.get(alert.id, np.inf))
            standing[alert.tags[0].name] = standing.get(alert.tags[0].name, during) | during
    return Counter({tag: int(during.sum()) for tag, during in standing.items()})


def _median(numbers: Iterable[float | None]) -> float | None:
    known = [number for number in numbers if number is not None]
    return median(known) if known else None
