"""Records wait a few blocks before they are learned, so that a fault can throw away a fault's onset.

Ordinary outliers are learned like any other record: leaving them out would shrink the limits, which would
make more outliers. Only gross readings are kept from the covariance, and even they count towards limits.
"""

import math

import numpy as np

from monitor.kernel.algebra import blend, fill, scale
from monitor.kernel.compiler import compiled
from monitor.kernel.packed import Matrix
from monitor.model.checks import gross_limit
from monitor.model.innovation import write_completed
from monitor.model.limits import count
from monitor.model.moments import add_block
from monitor.model.state import (
    BLOCK,
    CHECKS,
    ENERGY_SPREAD,
    HELD_BLOCKS,
    INSTANT,
    LEVEL,
    POWER,
    RUNNING,
    SCALES,
    SHIFT_SPREAD,
    Model,
    Scratch,
    next_random,
)

WEIGHT, DECAY = CHECKS, CHECKS + 1  # places in `held_notes`
STRANGE_LEVERAGE = 5.0
STRANGE_RUN = 5  # records for which inputs must stay far out before they are believed
UNEASY, SUSPICIOUS, CERTAIN = 0.85, 20, 64  # of a check's limit; and two degrees of `unease`
PATIENCE = 800  # records, or fewer slow ones; a change that lasts longer and is no fault is learned
LONG_BEFORE = 200  # records
SCALE_MEMORY = 3000.0


def held_rows(model: Model) -> Matrix:
    """The joint vectors of the latest records, oldest first."""
    return model.held[(model.held_first * BLOCK + np.arange(model.held_count)) % len(model.held)]


@compiled
def discard_held(model: Model) -> None:
    model.held_doubted = model.held_discarded = model.held_count


@compiled
def doubt_held(model: Model) -> None:
    """If no alarm follows they were normal after all, and limits that left them out would be too tight."""
    model.held_doubted = model.held_count


@compiled
def weigh_objections(model: Model, scratch: Scratch, fault_age: int, haste: int) -> None:
    """Keep a change from the model until it has had time to prove a fault, and for as long as it is one."""
    checks, limits = scratch.checks, model.alert_limits
    ratio = max(
        checks[RUNNING] / limits[RUNNING], checks[LEVEL] / limits[LEVEL], checks[INSTANT] / gross_limit(model)
    )
    calming = 1 if model.objections else 8
    model.unease = min(
        max(model.unease + (8 if ratio > 1 else 2 if ratio > UNEASY else -calming), 0), CERTAIN
    )
    model.objections = (
        model.objections + haste if model.unease == CERTAIN or (model.objections and model.unease) else 0
    )
    # A fault that was there long before the objection is not what it is about.
    is_about_fault = model.is_about_fault or fault_age < model.objections + LONG_BEFORE
    model.is_about_fault = is_about_fault and fault_age >= 0 and model.objections > 0
    model.objections = min(model.objections, PATIENCE) if model.is_about_fault else model.objections
    if 0 < model.objections <= PATIENCE:
        discard_held(model)
    elif not model.objections and model.unease >= SUSPICIOUS:
        doubt_held(model)


@compiled
def add_scale_terms(model: Model, scratch: Scratch, block: int) -> None:
    sums, terms, gain = model.held_scales[block * SCALES :], scratch.scale_terms, model.gains[POWER]
    for j in range(len(gain)):
        sums[POWER, j] += terms[POWER, j] / (gain[j] * gain[j])
        sums[ENERGY_SPREAD, j] += 2 * terms[ENERGY_SPREAD, j] ** 2  # only the upper side is measured
        sums[SHIFT_SPREAD, j] += terms[SHIFT_SPREAD, j] ** 2


@compiled
def hold(model: Model, scratch: Scratch, decay: float) -> None:
    """Queue the scored record. `decay` is the forgetting since the record before, in half-lives."""
    place = (model.held_first * BLOCK + model.held_count) % (HELD_BLOCKS * BLOCK)
    if place % BLOCK == 0:
        for row in range(SCALES):
            fill(model.held_scales[place // BLOCK * SCALES + row], 0.0)
    if scratch.leverage < STRANGE_LEVERAGE:
        add_scale_terms(model, scratch, place // BLOCK)
    else:  # the allowance for leverage has flattened the residuals, so they say nothing of the scales
        for row in range(SCALES):
            unit = model.optimism if row == POWER else 1.0
            blend(model.held_scales[place // BLOCK * SCALES + row], 1.0, model.scales[row], unit)
    write_completed(model, scratch, model.held[place])
    model.strange_run = model.strange_run + 1 if scratch.leverage > STRANGE_LEVERAGE else 0
    doubtful = (scratch.gross and model.objections <= PATIENCE) or 0 < model.strange_run <= len(
        model.history
    ) + STRANGE_RUN
    notes = model.held_notes[place]
    for which in range(CHECKS):
        notes[which] = scratch.checks[which]
    notes[WEIGHT], notes[DECAY] = 0.0 if doubtful else 1.0, decay
    # Inputs in a new region teach more, and bring the refit forward.
    usual = len(model.input_shift) / model.fitted_weight
    model.news += notes[WEIGHT] * min(max(scratch.leverage - 1 - 4 * usual, 0.0), 1 / (HELD_BLOCKS * BLOCK))
    model.held_count += 1
    if model.held_count == HELD_BLOCKS * BLOCK:
        if model.held_doubted == 0:
            _learn_oldest(model, scratch)
        if model.held_discarded == 0:
            _count_oldest(model)
        model.held_doubted = max(model.held_doubted - BLOCK, 0)
        model.held_discarded = max(model.held_discarded - BLOCK, 0)
        model.held_first = (model.held_first + 1) % HELD_BLOCKS
        model.held_count -= BLOCK


@compiled
def _learn_oldest(model: Model, scratch: Scratch) -> None:
    block = model.held_first
    rows, notes = model.held[block * BLOCK :], model.held_notes[block * BLOCK :]
    weights, decay = scratch.block_weights, 0.0
    for r in range(BLOCK - 1, -1, -1):
        weights[r] = notes[r, WEIGHT] * math.exp(-math.log(2) * decay)
        decay += notes[r, DECAY]
    # However long a gap or short the half-life, a fit needs more records than it has columns.
    least = min(model.weight, 3.0 * len(model.mean) + 30)
    add_block(model, scratch, rows, weights, max(model.weight * math.exp(-math.log(2) * decay), least))

    # The fit improves as records come, so the scales forget the early ones faster than it does.
    model.scale_weight = min(model.scale_weight + BLOCK / 2, SCALE_MEMORY)
    for row in range(SCALES):
        gain = 1 / model.scale_weight / (model.optimism if row == POWER else 1.0)
        blend(
            model.scales[row],
            1 - BLOCK / model.scale_weight,
            model.held_scales[block * SCALES + row],
            gain,
        )

    # Streams that started together must not all refit at the same moment.
    model.random += int(4 * notes[0, INSTANT]) & 7
    model.news += BLOCK / model.refit_records * 2 * next_random(model)


@compiled
def _count_oldest(model: Model) -> None:
    notes = model.held_notes[model.held_first * BLOCK :]
    for which in range(CHECKS):
        histogram = model.histograms[which]
        scale(histogram, 1 - BLOCK / model.histogram_memory)
        for r in range(BLOCK):
            count(histogram, notes[r, which], 1.0)
