"""A stream under a config whose tags have changed. It keeps what it knows of the others, and their faults.

A new tag is like one that the warm-up lacked: it is left out until it has reported for the length of one.
"""

import msgspec
import numpy as np

from monitor.config.models import ModelSettings
from monitor.detect.evidence import Evidence, new_evidence
from monitor.engine.learner import Learner
from monitor.engine.reshaping import carry, reshaped
from monitor.engine.sections import Sections
from monitor.engine.state import Lapses, Sample
from monitor.engine.stream import Stream, stated_types
from monitor.kernel.packed import Counts


def describe_edit(inputs: tuple[str, ...], outputs: tuple[str, ...], settings: ModelSettings) -> str:
    pairs = (inputs, settings.inputs), (outputs, settings.outputs)
    added = [tag for old, new in pairs for tag in new if tag not in old]
    dropped = [tag for old, new in pairs for tag in old if tag not in new]
    changes = [
        f"{verb} {', '.join(tags)}" for verb, tags in (("learns", added), ("forgets", dropped)) if tags
    ]
    return f"it {' and '.join(changes)}, and keeps the rest" if changes else "its tags are in another order"


def edited(old: Stream, settings: ModelSettings) -> Stream:
    places = _places(old, settings)
    if len(places) == len(old.settings.tags) and (places == np.arange(len(places))).all():
        old.settings = settings
        return old
    new, count = Stream.new(old.name, settings), len(old.settings.tags)
    carry(new.progress, old.progress, {"values expected": places})
    carry(new.signals, old.signals, {"*": places})
    carry(new.sensors, old.sensors, {"*": places})
    entries = np.concatenate([np.where(places < 0, -1, slot * count + places) for slot in range(3)])
    faults = carry(new.faults, old.faults, {"*": places, "kinds serials onsets endings": entries})
    faults.leads[:] = (faults.leads[:, None] == places).argmax(axis=1)
    faults.departures = int(np.count_nonzero(faults.kinds[: len(places)]))
    faults.alarms, faults.changed = int(np.count_nonzero(faults.serials[: len(places)])), 1
    new.sensors.seen_at[places < 0], new.progress.broken, new.mode = old.progress.time, 1, old.mode
    for raised in old.raised:
        kept = [
            *np.flatnonzero(entries == raised.entry),
            *np.flatnonzero(faults.serials == raised.serial),
            -1,
        ]
        new.raised += (msgspec.structs.replace(raised, entry=int(kept[0])),)
    new.learners = {mode: _learner(learner, settings, places) for mode, learner in old.learners.items()}
    return new


def _places(old: Stream, settings: ModelSettings) -> Counts:
    """Where each tag stood, or -1. One that has changed its role or its type is new."""
    known = {(tag, tag in old.settings.inputs): j for j, tag in enumerate(old.settings.tags)}
    places = np.array([known.get((tag, tag in settings.inputs), -1) for tag in settings.tags])
    for j, stated in enumerate(stated_types(settings)):
        if stated and old.sensors.known and old.signals.types[places[j]] != stated:
            places[j] = -1
    return places


def _learner(old: Learner, settings: ModelSettings, places: Counts) -> Learner:
    inputs, new = len(settings.inputs), Learner(carry(Lapses.zeros(len(places)), old.lapses, {"*": places}))
    if old.sample:
        values = np.where(places < 0, np.nan, old.sample.values[:, places])
        new.sample = Sample.of(**old.sample.fields() | {"values": values})
    if old.evidence:
        new.lapses.unlearned[places < 0] = 1
        new.evidence, new.sections = (
            _evidence(old.evidence, inputs, places),
            _sections(old.sections, inputs, places),
        )
    new.previous = old.previous and _learner(old.previous, settings, places)
    return new


def _sections(old: Sections, inputs: int, places: Counts) -> Sections:
    """New tags join the last section. In a wide stream they find their own, once they are learned."""
    kept = [section for section in old if np.isin(section.outputs, places).any()] or [old[0]]
    sections = []
    for section in kept:
        tags = np.flatnonzero(np.isin(places, section.tags) | ((places < 0) & (section is kept[-1])))
        sections.append(reshaped(section, tags[tags < inputs], tags[tags >= inputs], places))
    return Sections(sections)


def _evidence(old: Evidence, inputs: int, places: Counts) -> Evidence:
    new = new_evidence(inputs, len(places) - inputs)
    new.limits[:] = new.staged_limits[:] = np.inf
    onsets = np.concatenate([np.where(places < 0, -1, way * len(old.records) + places) for way in range(3)])
    return carry(
        new,
        old,
        {"*": places, "onsets": onsets, "usual variance reach": places[:inputs], "rates": None},
    )
