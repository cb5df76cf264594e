"""A fault in an operator's words: its severity, the suspects in engineering units, and one sentence."""

import math
from typing import NamedTuple

import numpy as np

from monitor.detect import faults as table
from monitor.detect import tuning
from monitor.detect.faults import Faults
from monitor.detect.signals import ANGLE, PLAIN, TOTAL
from monitor.engine.alerts import Kind, Raised, Severity, Suspect
from monitor.engine.outlook import outlook
from monitor.engine.stream import Stream
from monitor.kernel.packed import Counts
from monitor.model.level_fit import gains

MOST_SUSPECTS = 3
EXPLAINED = 0.75  # of the outputs' departures, by one wrong input, before the input is blamed

_ENDINGS = {
    table.GREW: "{tag} has changed further, and is raised again",
    table.SENSOR_FAILED: "the sensor of {tag} has failed, and has a new alert",
    table.ACCEPTED: "the present behaviour was accepted as normal",
    table.ROLLED_BACK: "the baseline was rolled back",
    table.ROUNDED: "a tag now arrives with fewer digits, which explains it",
    table.REMOVED: "the config no longer watches {tag} in this way",
}
_RECOVERIES = {"sensor": "{tag} is reporting again", "limit": "{tag} is within its limits again"}


class Finding(NamedTuple):
    kind: Kind
    severity: Severity
    summary: str
    suspects: tuple[Suspect, ...]
    entry: int  # the first suspect's, in the table of faults


def explain(stream: Stream, entries: Counts) -> Finding:
    slot, tags = int(entries[0]) // len(stream.settings.tags), entries % len(stream.settings.tags)
    if slot == table.DEPARTURE:
        return _departure(stream, tags)
    return (_sensors if slot == table.SENSOR else _limit)(stream, tags.tolist(), int(entries[0]))


def why_ended(raised: Raised, faults: Faults) -> str:
    alert = raised.alert
    if alert.kind == "silence":
        return "records are arriving again"
    recovery = _RECOVERIES.get(alert.kind, "{tag} is back to normal")
    ending = table.REMOVED if raised.entry < 0 else int(faults.endings[raised.entry])
    return _ENDINGS.get(ending, recovery).format(tag=alert.tags[0].name)


def _departure(stream: Stream, tags: Counts) -> Finding:
    faults = stream.faults
    is_noise = faults.channels == tuning.NOISE
    sizes = np.where(is_noise, faults.scatter, np.abs(faults.departure))[tags] / faults.deviation[tags]
    ranked, size = tags[np.argsort(-sizes, kind="stable")].tolist(), float(sizes.max())
    first, kinds = ranked[0], faults.kinds[tags]
    severity: Severity = ("info", "warning", "critical")[int(np.searchsorted(tuning.SEVERITY, size))]
    kind: Kind = (
        "inputs" if kinds[0] == table.INPUTS else "drift" if (kinds == table.DRIFT).all() else "process"
    )
    suspects = [_suspect(stream, tag, None if is_noise[tag] else faults.departure[tag]) for tag in ranked]
    name, others = suspects[0].name, len(ranked) - 1
    company = f", and {others} more tag{'s' * (others > 1)} with it" if others else ""
    severity = "warning" if kind == "inputs" or (kind == "drift" and severity == "info") else severity
    if is_noise[first]:
        scatter = _amount(stream, first, in_units(stream, first, faults.scatter[first]))
        what, advice = f"is noisy or oscillates, by about ±{scatter}", "check the sensor, then its loop"
    elif kind == "inputs":
        what, advice = f"is {_gap(stream, first, 'its usual')}", "correct it, or accept the change"
    elif kind == "drift":
        what, advice = f"has crept to {_gap(stream, first)}", "look for wear, or accept the change"
    elif faults.ages[first] <= 1 and (culprit := _wrong_input(stream, first)):
        suspects.insert(0, culprit)
        name, bias, company = culprit.name, culprit.departure or 0.0, ", since the outputs do not follow it"
        amount = _amount(stream, stream.settings.tags.index(name), abs(bias))
        what, advice = f"seems to read {amount} too {'high' if bias > 0 else 'low'}", "check that sensor"
    else:
        what, advice = f"reads {_gap(stream, first)}", "check the sensor, then the equipment"
    summary = f"{name} {what}{company}: {advice}.{_prospect(stream, first)}"
    return Finding(kind, severity, summary, tuple(suspects[:MOST_SUSPECTS]), first)


def _prospect(stream: Stream, tag: int) -> str:
    if (ahead := outlook(stream, tag)) is None:
        return ""
    way = "rises" if ahead.trend > 0 else "falls"
    trend = f" It {way} by about {_amount(stream, tag, abs(ahead.trend))} a day"
    if ahead.earliest is None or ahead.latest is None:
        return f"{trend}, away from its limit."
    unit, size = ("days", 1) if ahead.latest > 2 else ("hours", 24)
    first, last = math.floor(ahead.earliest * size), math.ceil(ahead.latest * size)
    return f"{trend}, and at that rate reaches its limit of {ahead.limit:.6g} in {first} to {last} {unit}."


def _wrong_input(stream: Stream, output: int) -> Suspect | None:
    """An input whose bias would move the outputs as they have moved, and better than any one output's."""
    learner = stream.learner
    if learner is None or (evidence := learner.evidence) is None:
        return None
    section = learner.sections.holding(output)[0]
    if not (inputs := len(section.inputs)):
        return None
    conditions, deviations = section.conditions, learner.deviations()[section.outputs]
    moved = evidence.errors[:, section.outputs].mean(axis=0) / deviations
    effects = gains(section.level, conditions) / deviations
    biases = -(effects @ moved) / (np.square(effects).sum(axis=1) + 1e-300)
    explained = np.square(biases) * np.square(effects).sum(axis=1)
    # The input must itself have moved by about as much from where it has lately been, which is unlike it.
    taps = np.array(
        [
            conditions.taps[(conditions.sources == i) & (conditions.delays == 0)][[0, -1]]
            for i in range(inputs)
        ]
    )
    seen = (taps[:, 0] - taps[:, 1]) / (biases + 1e-300)
    explained *= (seen > 1 / 3) & (seen < 3) & (np.square(biases) > 4 * evidence.variance[section.inputs])
    best, total = int(explained.argmax()), float(moved @ moved)
    if (
        explained[best] < EXPLAINED * total
        or total - explained[best] > (total - np.square(moved).max()) / 2 - 1
    ):
        return None
    tag = int(section.inputs[best])
    suspect, bias = _suspect(stream, tag, None), in_units(stream, tag, biases[best])
    expected = None if suspect.value is None else _tidy(suspect.value - bias)
    return Suspect(suspect.name, suspect.value, expected, _tidy(bias, 4), suspect.unit)


def _sensors(stream: Stream, tags: list[int], entry: int) -> Finding:
    faults, last, count = stream.faults, stream.sensors.last, len(stream.settings.tags)
    suspects = []
    for tag in tags:
        known = _suspect(stream, tag, None)
        value = _tidy(last[tag]) if faults.kinds[table.SENSOR * count + tag] == table.FROZEN else None
        suspects.append(Suspect(known.name, value, known.expected, unit=known.unit))
    first = suspects[0]
    others = f", and {len(tags) - 1} more failed with it" if len(tags) > 1 else ""
    if math.isnan(last[tags[0]]):
        summary = f"{first.name} has never reported: check its name in the config, then the sensor."
    else:
        code = stream.signals.sent[tags[0]]
        silence = (
            f"sends {code:.6g}, which looks like a fault code"
            if math.isfinite(code)
            else "has stopped reporting"
        )
        trouble = (
            silence if first.value is None else f"is frozen at {_with_unit(f'{first.value:.6g}', first.unit)}"
        )
        summary = f"{first.name} {trouble}{others}: check the sensor and its connection."
    return Finding("sensor", "warning", summary, tuple(suspects), entry)


def _limit(stream: Stream, tags: list[int], entry: int) -> Finding:
    (tag,), is_high = tags, stream.faults.kinds[entry] == table.HIGH
    wishes, known, value = (
        stream.settings.tag_settings[tag],
        _suspect(stream, tag, None),
        stream.signals.sent[tag],
    )
    side, limit = ("above", wishes.high) if is_high else ("below", wishes.low)
    reads, bound = (_with_unit(f"{number:.6g}", wishes.unit) for number in (value, limit))
    suspect = Suspect(known.name, _tidy(value), known.expected, unit=wishes.unit)
    return Finding(
        "limit", "critical", f"{known.name} reads {reads}, {side} its limit of {bound}.", (suspect,), entry
    )


def _suspect(stream: Stream, tag: int, departure: float | None) -> Suspect:
    return Suspect(
        stream.settings.tags[tag],
        _tidy(stream.progress.values[tag]),
        _tidy(stream.progress.expected[tag]),
        None if departure is None else _tidy(in_units(stream, tag, departure), 4),
        stream.settings.tag_settings[tag].unit,
    )


def in_units(stream: Stream, tag: int, difference: float) -> float:
    """A difference in what the models see, as one in the tag's own units."""
    if stream.signals.logarithms and stream.signals.types[tag] == PLAIN:
        return float(stream.progress.expected[tag]) * math.expm1(min(difference, 700.0))
    return float(difference)


def _gap(stream: Stream, tag: int, reference: str = "the expected") -> str:
    """As in "2.3 above the expected 64.9": both to the second digit of the departure."""
    departure, expected = in_units(stream, tag, stream.faults.departure[tag]), stream.progress.expected[tag]
    amount, side = _amount(stream, tag, abs(departure)), "above" if departure > 0 else "below"
    if stream.signals.types[tag] == TOTAL:
        return f"{amount} a record {side} {reference} rise"
    expected = (
        expected % 360 if stream.signals.types[tag] == ANGLE and stream.sensors.lowest[tag] >= 0 else expected
    )
    return f"{amount} {side} {reference} {digits(expected, departure)}"


def _amount(stream: Stream, tag: int, size: float) -> str:
    return _with_unit(digits(size, size), stream.settings.tag_settings[tag].unit)


def _with_unit(number: str, unit: str) -> str:
    return f"{number} {unit}".rstrip()


def digits(number: float, scale: float) -> str:
    """
    >>> digits(56.700465, 0.23), digits(1884.26, 310), digits(0.00012345, 0.00012), digits(3.2e38, 3.2e38)
    ('56.70', '1884', '0.00012', '3.2e+38')
    """
    places = 1 - math.floor(math.log10(abs(scale))) if 0 < abs(scale) < math.inf else 2
    return f"{number:.{max(places, 0)}f}" if -9 < places < 9 and abs(number) < 1e12 else f"{number:.3g}"


def _tidy(number: float, figures: int = 12) -> float | None:
    """Twelve digits hide the rounding that centring and logarithms leave on a reading."""
    return float(f"{number:.{figures}g}") if math.isfinite(number) else None
