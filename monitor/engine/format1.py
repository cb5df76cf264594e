"""Snapshots of format 1, which had the one-step model alone, and one `process` alert at the most.

That model is kept as it is. The level model is trained on records drawn from it, so it knows at once what the
old one knew of the plant's steady state, and is modest until it has seen real ones.
"""

import math
from typing import Any

import msgspec
import numpy as np

from monitor.config.models import ModelSettings
from monitor.detect import faults as table
from monitor.detect import tuning
from monitor.detect.evidence import new_evidence
from monitor.detect.peers import new_peers
from monitor.engine.alerts import Alert, Raised, to_microseconds
from monitor.engine.learner import Learner
from monitor.engine.samples import planned
from monitor.engine.sections import Section, Sections
from monitor.engine.state import NEVER, Lapses, Progress, Sample
from monitor.engine.stream import Stream
from monitor.engine.training import Training
from monitor.kernel.packed import Matrix, unpack
from monitor.model import level_fit
from monitor.model.conditions import features_of, trace
from monitor.model.learning import held_rows
from monitor.model.moments import symmetric
from monitor.model.projection import least_floor, project
from monitor.model.state import Model, layout_in

DRAWN = 600  # records
_SENSOR_KINDS = (table.SOUND, table.FROZEN, table.LOST)

_PROGRESS = """
mode:i held:i events:i unreported:i time:i time_before_jump:i since_jump:i settled_time:i elapsed:f
interval:f pace:f late_run:i late_time:i accepted:i fingerprints:C landmarks:C off:i hold_off:i broken:i
records:i scored:i outliers:i state:i score:f peak:f earlier_peak:f variates:V
"""
_WATCH = """
conditions:i alarm_age:i evidence:C onsets:C last:V still:C absent:C usual_still:C usual_absent:C
changed_at:C seen_at:C faults:C distrusted:C unlearned:C
"""
_SAMPLE = """
count:i needed:i values:M restarts:C
"""
_MODEL = """
inputs:i outputs:i ar:i x:i ma:i lags:C sources:C present:C is_setpoint:C history:M newest:i fitted_weight:f
optimism:f centre:V whitener:M directions:M residual_deviation:V input_deviation:V variate_weights:M
eigenvalues:V omegas:V level_centre:V level_directions:M gains:M energy:V shift:V input_shift:V
process_is_sound:i since_gross:i since_glitch:i limits:V alert_limits:V jump:i jump_tag:i jump_time:i
jump_age:i jump_height:f jump_bias:f jump_precision:f jump_evidence:f held_count:i held_first:i
held_doubted:i held_discarded:i strange_run:i random:i held:M held_notes:M held_scales:M weight:f
refit_records:f news:f mean:V covariance:M recent_mean:V scale_weight:f scales:M histogram_memory:f
histograms:M resolution:V coarsening:V wanders:i wandering:C staged_weight:f staged_mean:V
staged_covariance:M staged_scale_weight:f staged_scales:M provisional:i baseline_weight:f baseline_mean:V
baseline_covariance:M drift_directions:M drift_limits:M
"""


class SavedLearner(msgspec.Struct):
    watch: memoryview
    model: memoryview | None
    sample: memoryview | None
    previous: SavedLearner | None


class Saved(msgspec.Struct):
    structure: str
    tuning: str
    progress: memoryview
    mode: str | None
    learners: list[tuple[str | None, SavedLearner]]
    alerts: tuple[Alert, ...]
    assembly: bytes | None


def migrate(name: str, settings: ModelSettings, saved: Saved) -> Stream:
    stream = Stream.new(name, settings)
    stream.progress = Progress.of(
        **stream.progress.fields() | unpack(_PROGRESS, saved.progress) | {"events": 0}
    )
    stream.mode = saved.mode
    stream.learners = {mode: _learner(stream, stored) for mode, stored in saved.learners}
    warm = [(mode == saved.mode, stored.watch) for mode, stored in saved.learners if stored.model]
    if warm:
        _take_habits(stream, unpack(_WATCH, max(warm, key=lambda pair: pair[0])[1]))
    stream.raised = tuple(_raise(stream, alert) for alert in saved.alerts)
    stream.faults.changed = 1
    return stream


def _learner(stream: Stream, stored: SavedLearner) -> Learner:
    settings, watch = stream.settings, unpack(_WATCH, stored.watch)
    learner = Learner(Lapses.zeros(len(settings.tags)))
    learner.lapses.unlearned[:] = watch["unlearned"]
    learner.previous = _learner(stream, stored.previous) if stored.previous else None
    if stored.sample:
        learner.sample = sample = Sample.of(**unpack(_SAMPLE, stored.sample), until=NEVER)
        sample.values[:], sample.began = _readings(stream, sample.values), stream.progress.time
        if stored.model is None:
            sample.shortened = sample.needed * (stored.previous is not None)
            learner.sample = planned(sample, settings)
    if stored.model:
        old = unpack(_MODEL, stored.model)
        model = Model.of(**old)
        inputs, outputs, fresh = model.inputs, model.outputs, np.ones(len(settings.tags), np.bool_)
        learner.evidence = evidence = new_evidence(inputs, outputs)
        training = Training(settings, stream.progress, evidence, _drawn(model), fresh)
        peers = new_peers(np.arange(inputs), inputs + np.arange(outputs))
        conditions, level = training.level(peers, None)
        training.finish()
        learner.sections = Sections([Section(model, conditions, level, peers)])
        np.maximum(level.least, tuning.ROUNDING * model.resolution[inputs:], out=level.least)
        level.creep[:] = ((model.mean - model.baseline_mean) @ old["drift_directions"])[outputs : 2 * outputs]
        level.creep[old["wandering"][inputs:] != 0] = 0.0
        if model.held_count:
            recent = held_rows(model)[:, model.present]
            taps = trace(conditions, recent[:, :inputs], np.ones(len(recent), bool))
            errors = (
                recent[-16:]
                - np.hstack(
                    (
                        np.tile(evidence.usual, (len(taps), 1)),
                        features_of(conditions, taps) @ level.in_use[:, :outputs],
                    )
                )[-16:]
            )
            # Three errors that have the mean and the spread of the latest.
            evidence.errors[:] = errors.mean(axis=0) + errors.std(axis=0) * np.c_[-1:2]
    return learner


def _readings(stream: Stream, values: Any) -> Any:
    return np.exp(values) if stream.signals.logarithms else values


def _drawn(model: Model) -> Matrix:
    """Records with the model's dynamics, and exactly its mean and covariance."""
    layout, covariance = layout_in(model), symmetric(model.covariance)
    lagged = np.flatnonzero((layout.lags > 0) & (layout.sources < layout.tags))
    order, tags = np.concatenate((lagged, layout.present)), layout.tags
    floor = least_floor(model.mean, covariance.diagonal())
    projection = project(covariance[np.ix_(order, order)], len(lagged), floor[order])
    count = max(DRAWN, 2 * tags)
    rows = np.random.default_rng(0).normal(size=(count + layout.depth, tags)) @ projection.residual_factor
    coefficients, back = projection.coefficients, layout.sources[lagged] - tags * layout.lags[lagged]
    bound, flat = 6 * np.sqrt(covariance.diagonal() + floor)[layout.present], rows.ravel()
    for r in range(layout.depth, len(rows) if len(lagged) else 0):
        rows[r] = np.minimum(np.maximum(rows[r] + coefficients @ flat[r * tags + back], -bound), bound)
    rows = rows[layout.depth :] - rows[layout.depth :].mean(axis=0)
    floor = floor[layout.present]
    wanted = project(covariance[np.ix_(layout.present, layout.present)], 0, floor)
    drawn: Matrix = (
        rows @ project(rows.T @ rows / count, 0, floor).whitener @ wanted.factor + model.mean[layout.present]
    )
    return drawn


def _take_habits(stream: Stream, watch: dict[str, Any]) -> None:
    sensors, faults = stream.sensors, stream.faults
    for name in ("still", "absent", "usual_still", "usual_absent", "changed_at", "seen_at"):
        getattr(sensors, name)[:] = watch[name]
    sensors.known, sensors.last[:] = 1, _readings(stream, watch["last"])
    # The range is not known, and a frozen tag must not pass for one that rests at its end.
    margin = 1e-6 * np.abs(sensors.last)
    sensors.lowest[:], sensors.highest[:] = (
        np.nan_to_num(sensors.last - margin, nan=math.inf),
        np.nan_to_num(sensors.last + margin, nan=-math.inf),
    )
    faults.kinds.reshape(3, -1)[table.SENSOR] = np.take(_SENSOR_KINDS, watch["faults"])


def _raise(stream: Stream, alert: Alert) -> Raised:
    """Enter the fault that an open alert stands for."""
    faults, tags, learner = stream.faults, stream.settings.tags, stream.learner
    if alert.kind == "silence":
        return Raised(alert, 0, 0)
    faults.issued += 1
    named = [tags.index(suspect.name) for suspect in alert.tags]
    if alert.kind == "sensor":
        entries = table.SENSOR * len(tags) + np.array(named)
        faults.serials[entries] = faults.issued * (faults.kinds[entries] != table.SOUND)
        return Raised(alert, faults.issued, int(entries[0]))
    tag = named[0]
    if learner and learner.is_warm:
        tag = _enter_departure(stream, learner, alert, tag)
    return Raised(alert, faults.issued, tag)


def _enter_departure(stream: Stream, learner: Learner, alert: Alert, tag: int) -> int:
    assert learner.evidence is not None
    faults, evidence, inputs = stream.faults, learner.evidence, len(stream.settings.inputs)
    level, deviations = learner.sections[0].level, learner.deviations() + 1e-300
    departures, scatters = evidence.errors[1].copy(), evidence.errors[2] - evidence.errors[1]
    if alert.kind == "drift":
        creep = level.creep * (np.arange(len(level.creep)) == tag - inputs)
        level_fit.shift(level, -creep)
        level.creep[:] -= creep
        departures[inputs:] += creep
    elif (
        alert.kind == "process"
    ):  # the old suspect may be an input, or not the output that the level model sees depart
        sizes = np.where(
            faults.kinds[: len(deviations)] == table.SOUND, np.hypot(departures, scatters) / deviations, 0.0
        )
        tag = tag if tag >= inputs and sizes[tag] > sizes.max() / 2 else inputs + int(sizes[inputs:].argmax())
    is_noise = alert.kind == "process" and scatters[tag] > max(2 * abs(departures[tag]), 2 * deviations[tag])
    is_new = faults.kinds[tag] == table.SOUND
    faults.kinds[tag] = {"process": table.PROCESS, "inputs": table.INPUTS}.get(alert.kind, table.DRIFT)
    faults.serials[tag], faults.onsets[tag] = faults.issued, to_microseconds(alert.started_at)
    faults.channels[tag], faults.modes[tag] = tuning.NOISE if is_noise else tuning.FAST, stream.progress.mode
    faults.opened_at[tag], faults.ages[tag] = stream.progress.time, tuning.SETTLING // 2
    faults.departure[tag] = faults.average[tag] = departures[tag]
    faults.size[tag], faults.scatter[tag], faults.deviation[tag] = (
        departures[tag] / deviations[tag],
        scatters[tag],
        deviations[tag],
    )
    faults.raised[tag] = math.copysign(
        max(abs(departures[tag]), tuning.SEVERITY[1] * deviations[tag]), departures[tag]
    )
    faults.steady_at[tag], faults.leads[tag] = stream.progress.time, tag
    faults.lowest[tag], faults.highest[tag] = -math.inf, math.inf
    evidence.means[tuning.NOISE if is_noise else tuning.FAST, tag] = (
        scatters[tag] / deviations[tag] if is_noise else faults.size[tag]
    )
    faults.departures += int(is_new)
    faults.alarms += int(is_new)
    return tag
