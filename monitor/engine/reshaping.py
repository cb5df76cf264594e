"""A section's models for other tags: what they know of those that stay is kept, and new ones are blank."""

import numpy as np

from monitor.detect.peers import new_peers, refit_peers
from monitor.engine.sections import Section
from monitor.kernel.packed import Counts, Packed
from monitor.model import level_fit
from monitor.model.conditions import SPANS, Conditions, features_of, with_taps
from monitor.model.layout import layout_of
from monitor.model.level import Level
from monitor.model.moments import symmetric
from monitor.model.state import Model, layout_in, new_model

_NOT_BY_OUTPUT = "whitener scatter used gradient queued_features queued_errors reliance features white linear"


def reshaped(old: Section, inputs: Counts, outputs: Counts, formerly: Counts) -> Section:
    """For these tags of a stream. `formerly` gives the place that each of the stream's tags had, or -1."""
    known = {tag: place for place, tag in enumerate(old.tags.tolist())}
    places = np.array([known.get(tag, -1) for tag in formerly[np.concatenate((inputs, outputs))].tolist()])
    peers = new_peers(inputs, outputs)
    among = np.where(places < 0, -1, places - len(old.inputs))[len(inputs) :]
    carry_square(peers.scatter, old.peers.scatter, among)
    peers.records = old.peers.records
    if len(inputs) == len(old.inputs) and np.array_equal(places, np.arange(len(known))):
        peers.weights[:] = old.peers.weights
        return old._replace(peers=peers)
    refit_peers(peers)
    level = _level(old.conditions, old.level, places[: len(inputs)], among)
    return Section(_model(old.model, len(inputs), places), *level, peers)


def carry[P: Packed](new: P, old: P, places: dict[str, Counts | None]) -> P:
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


def carry_square(new: np.ndarray, old: np.ndarray, places: Counts) -> None:
    kept = np.flatnonzero(places >= 0)
    new[:] = 0.0
    new[np.ix_(kept, kept)] = symmetric(old)[np.ix_(places[kept], places[kept])]
    new[:] = np.triu(new)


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
    carry(new, old, by_place)
    for name, value in shape.items():
        setattr(new, name, value)
    new.lags[:], new.sources[:], new.present[:] = layout.lags, layout.sources, layout.present
    for name in ("covariance", "staged_covariance", "baseline_covariance"):
        carry_square(getattr(new, name), getattr(old, name), columns)
    new.held_count = new.held_doubted = new.held_discarded = new.newest = 0
    new.energy[:], new.shift[:], new.input_shift[:], new.variate_weights[:] = 1.0, 0.0, 0.0, 0.0
    return new


def _level(before: Conditions, known: Level, inputs: Counts, outputs: Counts) -> tuple[Conditions, Level]:
    sources = np.full(len(known.reliance), -1)
    sources[inputs[inputs >= 0]] = np.flatnonzero(inputs >= 0)
    kept, added = np.flatnonzero(sources[before.sources] >= 0), np.flatnonzero(inputs < 0)
    conditions = with_taps(
        np.concatenate((sources[before.sources[kept]], added.repeat(len(SPANS)))),
        np.pad(before.delays[kept], (0, len(added) * len(SPANS))),
        np.concatenate((before.spans[kept], np.tile(SPANS, len(added)))),
        len(inputs),
    )
    memory = before.memory[np.linspace(0, len(before.memory) - 1, len(conditions.memory)).astype(int)]
    conditions.memory[:, : len(kept)], conditions.taps[: len(kept)] = memory[:, kept], before.taps[kept]
    conditions.seen, conditions.run, conditions.usual_run = before.seen, before.run, before.usual_run
    for source, tap in zip(conditions.sources[::-1], conditions.taps[::-1], strict=True):
        conditions.past[:, source] = tap

    columns = np.concatenate((outputs, np.where(outputs < 0, -1, outputs + len(known.typical))))
    chosen = level_fit.new_level(before, len(outputs))
    chosen.least[:] = 1.0
    carry(chosen, known, {"*": outputs, "in_use learned former": columns, _NOT_BY_OUTPUT: None})
    features = features_of(before, memory)
    return level_fit.carried_over(chosen, features, conditions, len(before.taps))
