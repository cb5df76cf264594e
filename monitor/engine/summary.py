"""A stream's status and model, read from its state. Safe while another thread steps the stream."""

import math

import numpy as np

from monitor.detect.faults import SOUND
from monitor.detect.tuning import SHORT, SLOW
from monitor.engine.alerts import to_datetime
from monitor.engine.explain import in_units
from monitor.engine.outlook import outlook
from monitor.engine.records import NO_TIME, STATE_NAMES, State
from monitor.engine.samples import progress_of
from monitor.engine.sections import settings_of
from monitor.engine.status import StreamStatus, TagStatus
from monitor.engine.stream import Stream
from monitor.model.describe import describe, joined
from monitor.model.description import Description
from monitor.model.refit import blended, plain_projection
from monitor.model.state import layout_in


def status_of(index: int, stream: Stream, tags: bool = True) -> StreamStatus:
    progress, learner = stream.progress, stream.learner
    model = learner.sections[0].model if learner and learner.is_warm else None
    sample = learner.sample if learner else None
    eigenvalues = [value for value in model.eigenvalues.tolist() if not math.isnan(value)] if model else []
    scored, variates = model is not None and progress.scored > 0, progress.variates.tolist()
    return StreamStatus(
        stream=stream.name,
        model=index,
        mode=stream.mode,
        state="warming" if model is None and progress.state == State.SCORED else STATE_NAMES[progress.state],
        warmup_progress=1.0
        if model
        else progress_of(sample, stream.settings, progress.time)
        if sample
        else 0.0,
        held=bool(progress.held),
        records=progress.records,
        scored=progress.scored,
        outliers=progress.outliers,
        last_time=None if progress.time == NO_TIME else to_datetime(progress.time),
        interval=progress.pace / 1e6 or None,
        score=progress.score if scored else None,
        peak_score=max(progress.peak, progress.earlier_peak) if scored else None,
        limit=1.0 if model else None,
        variates=[variates[3 * pair : 3 * pair + 3] for pair in range(len(eigenvalues))] if scored else [],
        correlations=[math.sqrt(value / (1 + value)) for value in eigenvalues],
        omegas=model.omegas.tolist()[: len(eigenvalues)] if model else [],
        alerts=stream.alerts,
        tags=_tags_of(stream) if model and tags else [],
    )


def _tags_of(stream: Stream) -> list[TagStatus]:
    learner, settings, faults = stream.learner, stream.settings, stream.faults
    if learner is None or (evidence := learner.evidence) is None:
        return []
    tags, inputs = len(settings.tags), len(settings.inputs)
    deviations = learner.deviations()
    departures = np.where(faults.kinds[:tags] != SOUND, faults.departure, evidence.means[SHORT] * deviations)
    tolerances = evidence.limits[: SLOW + 1].min(axis=0) * deviations
    swings = np.full(tags, np.nan)
    for section in learner.sections:
        swings[section.outputs] = section.level.swing
    explained = (swings**2 / (swings**2 + deviations**2)).tolist()
    is_judged = (stream.sensors.usual_still > 0) & ~np.isin(settings.tags, settings.setpoints)
    is_judged[inputs:] = True
    is_judged &= learner.lapses.unlearned == 0
    ids = {raised.serial: raised.alert.id for raised in stream.raised if raised.serial}
    serials = faults.serials.reshape(-1, tags).T.tolist()
    values, expected = stream.progress.values.tolist(), stream.progress.expected.tolist()
    return [
        TagStatus(
            name=name,
            value=_known(values[j]),
            expected=_known(expected[j]),
            departure=_known(in_units(stream, j, departures[j])) if is_judged[j] else None,
            tolerance=_known(max(in_units(stream, j, tolerances[j]), wishes.tolerance))
            if is_judged[j]
            else None,
            explained=_known(explained[j]) if is_judged[j] else None,
            alert=next((ids[serial] for serial in serials[j] if serial in ids), None),
            unit=wishes.unit,
            outlook=outlook(stream, j) if faults.departures else None,
        )
        for j, (name, wishes) in enumerate(zip(settings.tags, settings.tag_settings, strict=True))
    ]


def _known(number: float) -> float | None:
    return number if math.isfinite(number) else None


def description_of(stream: Stream) -> Description | None:
    learner = stream.learner
    if learner is None or not learner.is_warm:
        return None
    descriptions = []
    for section in learner.sections:
        model, settings = section.model.copy(), settings_of(stream.settings, section.peers)
        projection = plain_projection(model, model.mean, blended(model, model.covariance), model.weight)
        descriptions.append(describe(settings, layout_in(model), model.mean, projection, model.weight))
    return joined(stream.settings, descriptions)
