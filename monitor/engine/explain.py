"""A condition in an operator's words: the suspects in engineering units, and one sentence."""

import math

import numpy as np

from monitor.config.models import ModelSettings
from monitor.engine.alerts import Kind, Suspect
from monitor.engine.sensors import FROZEN
from monitor.engine.state import Watch
from monitor.model.diagnosis import diagnose, diagnose_inputs
from monitor.model.drift import drift
from monitor.model.learning import held_rows
from monitor.model.state import Model

MOST_SUSPECTS = 3
RUNNER_UP = 0.7  # of the first suspect's evidence

_SUMMARIES = {
    "process": "{tag} reads {value} where {expected} is expected: check the sensor, then the equipment.",
    "inputs": "{tag} is at {value}, far from its usual {expected}: correct it, or accept the change.",
    "drift": "{tag} has crept to {value} from its baseline {expected}: look for wear, or accept the change.",
}


def explain(kind: Kind, settings: ModelSettings, model: Model) -> tuple[str, tuple[Suspect, ...]]:
    if kind == "drift":
        names, values = settings.outputs, model.recent_mean[-model.outputs :]
        creep, shift = drift(model)
        evidence, expected = creep**2, values - shift
    else:
        evidence, expected = (diagnose if kind == "process" else diagnose_inputs)(model)
        names, values = settings.tags, held_rows(model)[-1, model.present]
        # A missing value cannot be the cause, and what was learned in its place is no reading.
        absent = np.isnan(model.history[model.newest, : len(evidence)])
        evidence = np.where(absent, -np.inf, evidence)
    ranked = np.argsort(-evidence, kind="stable")[:MOST_SUSPECTS].tolist()
    suspects = tuple(
        Suspect(names[j], _in_units(settings, values[j]), _in_units(settings, expected[j]))
        for j in ranked
        if j == ranked[0] or evidence[j] >= RUNNER_UP * evidence[ranked[0]] > 0
    )
    value, usual = _apart(suspects[0].value, suspects[0].expected)
    return _SUMMARIES[kind].format(tag=suspects[0].name, value=value, expected=usual), suspects


def explain_sensors(
    settings: ModelSettings, watch: Watch, model: Model, tags: list[int]
) -> tuple[str, tuple[Suspect, ...]]:
    expected = held_rows(model)[-1, model.present] if model.held_count else model.centre[model.present]
    suspects = tuple(
        Suspect(
            settings.tags[j],
            _in_units(settings, watch.last[j]) if watch.faults[j] == FROZEN else None,
            None if watch.unlearned[j] else _in_units(settings, expected[j]),
        )
        for j in tags
    )
    first = suspects[0]
    trouble = "has stopped reporting" if first.value is None else f"is frozen at {first.value:.6g}"
    if watch.unlearned[tags[0]] and math.isnan(watch.last[tags[0]]):
        return f"{first.name} has never reported: check its name in the config, then the sensor.", suspects
    others = f", and {len(tags) - 1} more failed with it" if len(tags) > 1 else ""
    return f"{first.name} {trouble}{others}: check the sensor and its connection.", suspects


def _in_units(settings: ModelSettings, number: float) -> float | None:
    if not math.isfinite(number):
        return None
    # Twelve digits hide the rounding that centring and logarithms leave on a reading.
    return float(f"{math.exp(min(number, 700.0)) if settings.kind == 'power' else number:.12g}")


def _apart(value: float | None, expected: float | None) -> tuple[str, str]:
    """Both numbers, with enough digits to show how they differ."""
    if value is None or expected is None or value == expected:
        return f"{value}", f"{expected}"
    size = max(abs(value), abs(expected))
    digits = min(
        max(4, 2 + math.ceil(math.log10(size / abs(value - expected))), math.ceil(math.log10(size))), 12
    )
    return f"{value:.{digits}g}", f"{expected:.{digits}g}"
