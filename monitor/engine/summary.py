"""A stream's status and model, read from its state. Safe while another thread steps the stream."""

import math

from monitor.engine.alerts import to_datetime
from monitor.engine.records import NO_TIME, STATE_NAMES, State
from monitor.engine.status import StreamStatus
from monitor.engine.stream import Stream
from monitor.model.describe import describe
from monitor.model.description import Description
from monitor.model.refit import blended, plain_projection
from monitor.model.state import layout_in


def status_of(index: int, stream: Stream) -> StreamStatus:
    progress, learner = stream.progress, stream.learner
    model, sample = (learner.model, learner.sample) if learner else (None, None)
    eigenvalues = [value for value in model.eigenvalues.tolist() if not math.isnan(value)] if model else []
    scored, variates = model is not None and progress.scored > 0, progress.variates.tolist()
    return StreamStatus(
        stream=stream.name,
        model=index,
        mode=stream.mode,
        state="warming" if model is None and progress.state == State.SCORED else STATE_NAMES[progress.state],
        warmup_progress=1.0 if model else min(sample.count / sample.needed, 1.0) if sample else 0.0,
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
        alerts=list(stream.alerts),
    )


def description_of(stream: Stream) -> Description | None:
    learner = stream.learner
    if learner is None or (live := learner.model) is None:
        return None
    model = live.copy()
    projection = plain_projection(model, model.mean, blended(model, model.covariance), model.weight)
    return describe(stream.settings, layout_in(model), model.mean, projection, model.weight)
