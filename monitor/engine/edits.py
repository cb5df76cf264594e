"""A stream under a config whose tags have changed. It keeps what it knows of the others, and their faults.

A new tag is like one that the warm-up lacked: it is left out until it has reported for the length of one.
"""

from typing import TypeVar

import msgspec
import numpy as np

from monitor.config.models import ModelSettings
from monitor.detect.evidence import new_evidence
from monitor.engine.learner import Learner
from monitor.engine.state import Sample, new_lapses
from monitor.engine.stream import Stream, stated_types
from monitor.engine.training import Judge
from monitor.kernel.packed import Counts, Packed
from monitor.model import level_fit
from monitor.model.conditions import SPANS, features_of, with_taps
from monitor.model.layout import layout_of
from monitor.model.moments import symmetric
from monitor.model.state import Model, layout_in, new_model

_PENDING = "whitener scatter used gradient queued_features queued_errors reliance"  # not by output
P = TypeVar("P", bound=Packed)


def with_tags(settings: ModelSettings, inputs: tuple[str, ...], outputs: tuple[str, ...]) -> ModelSettings:
    if (inputs, outputs) == (settings.inputs, settings.outputs):
        return settings
    kept = {key: getattr(settings, key) for key in ModelSettings.model_fields}
    kept |= {"inputs": inputs, "outputs": outputs, "by_tag": {}}
    return ModelSettings.model_construct(**kept)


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
    _carry(new.progress, old.progress, {"values expected": places})
    _carry(new.signals, old.signals, {"*": places})
    _carry(new.sensors, old.sensors, {"*": places})
    entries = np.concatenate([np.where(places < 0, -1, slot * count + places) for slot in range(3)])
    faults = _carry(new.faults, old.faults, {"*": places, "kinds serials onsets endings": entries})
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


def _carry(new: P, old: P, places: dict[str, Counts | None]) -> P:
    """Copy the fields. Those that `places` names, or all under "*", go by place along their last axis."""
    by_name = {name: index for names, index in places.items() for name in names.split()}
    for name, value in old.fields().items():
        index = by_name.get(name, by_name.get("*"))
        if not np.ndim(value):
            setattr(new, name, value)
        elif index is not None:
            getattr(new, name)[..., index >= 0] = value[..., index[index >= 0]]
        elif value.shape == getattr(new, name).shape:
            getattr(new, name)[...] = value
    return new


def _carry_square(new: np.ndarray, old: np.ndarray, places: Counts) -> None:
    kept = np.flatnonzero(places >= 0)
    new[:] = 0.0
    new[np.ix_(kept, kept)] = symmetric(old)[np.ix_(places[kept], places[kept])]
    new[:] = np.triu(new)


def _learner(old: Learner, settings: ModelSettings, places: Counts) -> Learner:
    inputs = len(settings.inputs)
    new = Learner(
        _carry(new_lapses(inputs, len(places)), old.lapses, {"*": places, "leaps": places[:inputs]})
    )
    if old.sample:
        values = np.where(places < 0, np.nan, old.sample.values[:, places])
        new.sample = Sample.of(**old.sample.fields() | {"values": values})
    if old.judge:
        new.lapses.unlearned[places < 0] = 1
        new.judge = _judge(old.judge, inputs, places)
    new.model = old.model and _model(old.model, inputs, places)
    new.previous = old.previous and _learner(old.previous, settings, places)
    return new


def _model(old: Model, inputs: int, places: Counts) -> Model:
    """The moments of the tags that stay are a part of the old ones. It needs a refit."""
    before, outputs = layout_in(old), len(places) - inputs
    layout = layout_of(inputs, outputs, old.ar, old.x if inputs else 0, old.ma)
    sources = np.concatenate((places, np.where(places[inputs:] < 0, -1, places[inputs:] + old.outputs)))
    known = {
        pair: c for c, pair in enumerate(zip(before.lags.tolist(), before.sources.tolist(), strict=True))
    }
    columns = np.array(
        [
            known.get(pair, -1)
            for pair in zip(layout.lags.tolist(), sources[layout.sources].tolist(), strict=True)
        ]
    )
    directions = np.concatenate((places, np.where(sources < 0, -1, sources + before.tags)))
    new = new_model(layout)
    shape = {name: getattr(new, name) for name in ("inputs", "outputs", "x")}
    new.scales[:] = new.staged_scales[:] = old.scales.mean(axis=1, keepdims=True)
    by_place: dict[str, Counts | None] = {
        "mean staged_mean baseline_mean": columns,
        "resolution coarsening wandering": places,
        "scales staged_scales": directions,
    }
    _carry(new, old, by_place)
    for name, value in shape.items():
        setattr(new, name, value)
    new.lags[:], new.sources[:], new.present[:] = layout.lags, layout.sources, layout.present
    for name in ("covariance", "staged_covariance", "baseline_covariance"):
        _carry_square(getattr(new, name), getattr(old, name), columns)
    new.held_count = new.held_doubted = new.held_discarded = new.newest = 0
    new.energy[:], new.shift[:], new.input_shift[:], new.variate_weights[:] = 1.0, 0.0, 0.0, 0.0
    return new


def _judge(old: Judge, inputs: int, places: Counts) -> Judge:
    before, known, proof = old
    old_inputs = len(proof.usual)
    outputs = np.where(places[inputs:] < 0, -1, places[inputs:] - old_inputs)
    sources = np.full(old_inputs, -1)
    sources[places[:inputs][places[:inputs] >= 0]] = np.flatnonzero(places[:inputs] >= 0)
    kept, added = np.flatnonzero(sources[before.sources] >= 0), np.flatnonzero(places[:inputs] < 0)
    conditions = with_taps(
        np.concatenate((sources[before.sources[kept]], added.repeat(len(SPANS)))),
        np.pad(before.delays[kept], (0, len(added) * len(SPANS))),
        np.concatenate((before.spans[kept], np.tile(SPANS, len(added)))),
        inputs,
    )
    memory = before.memory[np.linspace(0, len(before.memory) - 1, len(conditions.memory)).astype(int)]
    conditions.memory[:, : len(kept)], conditions.taps[: len(kept)] = memory[:, kept], before.taps[kept]
    conditions.seen = before.seen
    for source, tap in zip(conditions.sources[::-1], conditions.taps[::-1], strict=True):
        conditions.past[:, source] = tap

    columns = np.concatenate((outputs, np.where(outputs < 0, -1, outputs + len(known.typical))))
    chosen = level_fit.new_level(before, len(outputs))
    chosen.least[:] = 1.0
    _carry(chosen, known, {"*": outputs, "in_use learned former": columns, _PENDING: None})
    features = features_of(before, memory)
    conditions, level = level_fit.carried_over(chosen, features, conditions, len(before.taps))

    evidence = new_evidence(inputs, len(outputs))
    evidence.limits[:] = evidence.staged_limits[:] = np.inf
    onsets = np.concatenate(
        [np.where(places < 0, -1, way * proof.means.shape[1] + places) for way in range(3)]
    )
    others: dict[str, Counts | None] = {
        "onsets": onsets,
        "usual variance stops": places[:inputs],
        "rates peers peer_scatter": None,
    }
    _carry(evidence, proof, {"*": places} | others)
    _carry_square(evidence.peer_scatter, proof.peer_scatter, outputs)
    return conditions, level, evidence
