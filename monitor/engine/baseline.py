"""Taking a change as normal: `accept`, and rounding that has grown coarser."""

import numpy as np

from monitor.config.models import ModelSettings
from monitor.detect import faults as table
from monitor.detect.faults import Faults
from monitor.detect.tuning import NOISE, ROUNDING, SHORT, SLOW
from monitor.engine.learner import Learner
from monitor.engine.samples import planned
from monitor.engine.state import Progress
from monitor.engine.training import usual_deviations
from monitor.kernel.packed import Mask, Matrix
from monitor.model import level_fit
from monitor.model.learning import PATIENCE
from monitor.model.level import ABSOLUTE
from monitor.model.refit import accept_baseline, shift_tags
from monitor.model.screening import resolutions

LEAST_NEW_BASELINE = 100  # records
MISFIT = 1.5  # times σ: a fault that scatters more about its departure is more than an offset
COARSER = 3.0  # times the known resolution


def accept(
    learner: Learner, faults: Faults, settings: ModelSettings, progress: Progress, chosen: Mask
) -> None:
    """Move the `chosen` tags' levels to where they are. Where an offset is not all, learn them afresh.

    That takes enough records since the fault began, and needs all faults to be accepted.
    """
    assert learner.model is not None and learner.judge is not None
    (_, level, evidence), inputs, tags = learner.judge, len(settings.inputs), len(chosen)
    faulty = faults.kinds[:tags] != table.SOUND
    deviations = usual_deviations(level, evidence)
    # The average is the better measure, unless the departure has moved on from it.
    departures = np.where(
        np.abs(faults.departure - faults.average) > deviations, faults.departure, faults.average
    )
    nearly = np.abs(evidence.means[SHORT]) > evidence.limits[SLOW]
    offsets = np.where(faulty, departures, nearly * evidence.means[SHORT] * deviations) * chosen
    misfit = (
        chosen
        & faulty
        & ((faults.channels == NOISE) | (ABSOLUTE * faults.scatter > MISFIT * faults.deviation))
    )

    evidence.usual[:] += offsets[:inputs]
    level_fit.shift(level, offsets[inputs:])
    level_fit.widen(level, (misfit * ABSOLUTE * faults.scatter)[inputs:])
    shift_tags(learner.model, np.where(np.arange(tags) < inputs, 0.0, offsets))
    level.creep[chosen[inputs:]] = 0.0
    calm(learner, faults, chosen, table.ACCEPTED)
    accept_baseline(learner.model)
    learner.refit_model(settings, progress)

    is_new = bool(misfit.any() or (chosen & faulty)[:inputs].any())
    if is_new and chosen.all() and (sample := learner.sample):
        learner.model, learner.lapses.relearned[:] = None, misfit | (nearly & misfit.any())
        sample.shortened = max(
            min(settings.warmup_records, max(LEAST_NEW_BASELINE, 4 * tags)),
            min(sample.count, len(sample.values)),
        )
        learner.sample = planned(sample, settings)
    elif not faults.departures:
        learner.sample, learner.model.objections, learner.model.unease = None, PATIENCE * is_new, int(is_new)


def calm(learner: Learner, faults: Faults | None, chosen: Mask, ending: int) -> None:
    """End these tags' departures, and drop the evidence for them."""
    if learner.judge:
        evidence = learner.judge[2]
        evidence.means[:, chosen] = evidence.sums[:, chosen] = evidence.recent[chosen] = 0.0
    if faults:
        for tag in np.flatnonzero(chosen).tolist():
            table.end_by_hand(faults.address, tag, ending)


def allow_for_coarser_rounding(
    learner: Learner, faults: Faults, settings: ModelSettings, progress: Progress, values: Matrix
) -> None:
    """If a tag has begun to arrive with fewer digits, raise the noise floors, and end what that explains."""
    assert learner.model is not None and learner.judge is not None
    model, (conditions, level, _), inputs = learner.model, learner.judge, len(settings.inputs)
    ordered, steps = np.sort(values, axis=0), resolutions(values)
    coarser = (steps > COARSER * model.resolution) & (steps**2 / 12 > 2 * model.coarsening)
    steps *= coarser & ((ordered[1:] > ordered[:-1]).sum(axis=0) >= 2)
    floors = ROUNDING * np.hypot(
        steps[inputs:], np.linalg.norm(steps[:inputs, None] * level_fit.gains(level, conditions), axis=0)
    )
    explained = (faults.kinds[: len(steps)] != table.SOUND) & (faults.channels == NOISE)
    explained[:inputs] = False
    explained[inputs:] &= faults.scatter[inputs:] < MISFIT * floors
    if explained.any():
        np.maximum(level.least, floors, out=level.least)
        np.maximum(model.coarsening, steps**2 / 12, out=model.coarsening)
        learner.refit_model(settings, progress)
        calm(learner, faults, explained, table.ROUNDED)
