"""Taking a change as normal: `accept`, and rounding that has grown coarser."""

import numpy as np

from monitor.config.models import ModelSettings
from monitor.detect import faults as table
from monitor.detect.faults import Faults
from monitor.detect.tuning import NOISE, ROUNDING, SHORT, SLOW
from monitor.engine.learner import Learner
from monitor.engine.samples import planned
from monitor.engine.state import Progress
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
    assert learner.evidence is not None
    evidence, inputs, tags = learner.evidence, len(settings.inputs), len(chosen)
    faulty = faults.kinds[:tags] != table.SOUND
    deviations = learner.deviations()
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
    calm(learner, faults, chosen, table.ACCEPTED)
    for section in learner.sections:
        model, level, outputs = section.model, section.level, section.outputs
        level_fit.shift(level, offsets[outputs])
        level_fit.widen(level, (misfit * ABSOLUTE * faults.scatter)[outputs])
        level.creep[chosen[outputs]] = 0.0
        shift_tags(model, np.pad(offsets[outputs], (model.inputs, 0)))
        accept_baseline(model)
        learner.refit_model(section, settings, progress)

    is_new = bool(misfit.any() or (chosen & faulty)[:inputs].any())
    if is_new and chosen.all() and (sample := learner.sample):
        learner.lapses.is_relearning, learner.lapses.relearned[:] = True, misfit | (nearly & misfit.any())
        sample.shortened = max(
            min(settings.warmup_records, max(LEAST_NEW_BASELINE, 4 * tags)),
            min(sample.count, len(sample.values)),
        )
        learner.sample = planned(sample, settings)
    elif not faults.departures:
        learner.sample = None
        for section in learner.sections:
            section.model.objections, section.model.unease = PATIENCE * is_new, int(is_new)


def calm(learner: Learner, faults: Faults | None, chosen: Mask, ending: int) -> None:
    """End these tags' departures, and drop the evidence for them."""
    if evidence := learner.evidence:
        for running in (evidence.means, evidence.sums, evidence.recent, evidence.trail):
            running[..., chosen] = 0.0
    if faults:
        for tag in np.flatnonzero(chosen).tolist():
            table.end_by_hand(faults.address, tag, ending)


def allow_for_coarser_rounding(
    learner: Learner, faults: Faults, settings: ModelSettings, progress: Progress, values: Matrix
) -> None:
    """If a tag has begun to arrive with fewer digits, raise the noise floors, and end what that explains."""
    is_noisy = (faults.kinds[: values.shape[1]] != table.SOUND) & (faults.channels == NOISE)
    for section in (section for section in learner.sections if is_noisy[section.outputs].any()):
        (model, conditions, level, _), inputs = section, len(section.inputs)
        ordered, steps = np.sort(values[:, section.tags], axis=0), resolutions(values[:, section.tags])
        coarser = (steps > COARSER * model.resolution) & (steps**2 / 12 > 2 * model.coarsening)
        steps *= coarser & ((ordered[1:] > ordered[:-1]).sum(axis=0) >= 2)
        passed_on = np.linalg.norm(steps[:inputs, None] * level_fit.gains(level, conditions), axis=0)
        floors, explained = ROUNDING * np.hypot(steps[inputs:], passed_on), np.zeros_like(is_noisy)
        explained[section.outputs] = faults.scatter[section.outputs] < MISFIT * floors
        if (explained := explained & is_noisy).any():
            np.maximum(level.least, floors, out=level.least)
            np.maximum(model.coarsening, steps**2 / 12, out=model.coarsening)
            learner.refit_model(section, settings, progress)
            calm(learner, faults, explained, table.ROUNDED)
