"""The three checks on a record. Each is the worst of many z-scores, and has a limit of its own.

INSTANT  this record's residual, along each direction
RUNNING  each direction's running mean (a shift) and running mean square (more noise)
LEVEL    how far the inputs are from where they were learned, given the set-points
"""

import math

from monitor.kernel.algebra import blend, dot, fill
from monitor.kernel.compiler import compiled
from monitor.model.state import (
    ENERGY_SPREAD,
    INSTANT,
    LEVEL,
    POWER,
    RUNNING,
    SHIFT_SPREAD,
    Model,
    Scratch,
)

ENERGY_RATE = 0.08
SHIFT_RATE = 0.06
SHIFT_RECORDS = (2 - SHIFT_RATE) / SHIFT_RATE  # as many as a plain mean of the same variance has
EXTRAPOLATION_DOUBT = 2.0  # times the textbook error of the coefficients, since no model is exact
CLIP = 4.0  # on what enters a running mean
CEILING = 1.6  # times the alert limit; a running check that climbed higher would take long to come down
GROSS = 1.5  # times the outlier limit
LEAST_GROSS = 6.0
GLITCH_SPACING = 30  # records; gross readings that come more often are evidence of a fault
# Where an input and an output explain the evidence equally, blame the output.
OUTPUT_PREFERENCE, INPUT_HANDICAP = 0.9, 0.5


@compiled
def reset_running(model: Model) -> None:
    fill(model.energy, 1.0)
    fill(model.shift, 0.0)
    fill(model.input_shift, 0.0)
    model.unease = 0


@compiled
def gross_limit(model: Model) -> float:
    return max(LEAST_GROSS, GROSS * float(model.limits[INSTANT]))


@compiled
def check(model: Model, scratch: Scratch) -> None:
    """Fill in the other `checks`, `gross` and `scale_terms` from the standardised record."""
    residuals, gain, checks = scratch.residuals, model.gains[POWER], scratch.checks
    instant, level = 0.0, checks[LEVEL]
    for j in range(len(gain)):
        instant = max(instant, abs(residuals[j] * gain[j]))
    checks[INSTANT] = instant
    gross = instant > gross_limit(model)
    scratch.gross = gross or level > GROSS * model.limits[LEVEL]
    lone = gross and model.since_gross >= GLITCH_SPACING
    model.since_glitch = 0 if lone else model.since_glitch + 1
    model.since_gross = 0 if gross else model.since_gross + 1
    # A lone gross reading, and its echo in the lags, is an outlier and nothing more.
    ignored = gross and model.since_glitch < len(model.history)
    _advance(model, scratch, 0.0 if ignored else 1.0, CLIP / max(instant, CLIP))


@compiled
def _advance(model: Model, scratch: Scratch, share: float, clip: float) -> None:
    """One factor clips all directions, which keeps the pattern that points at the suspect."""
    energy, shift, input_shift, gains = model.energy, model.shift, model.input_shift, model.gains
    residuals, visible, terms = scratch.residuals, scratch.visible, scratch.scale_terms
    energy_rate, shift_rate = share * ENERGY_RATE, share * SHIFT_RATE
    blend(input_shift, 1 - shift_rate, scratch.white, shift_rate / math.sqrt(scratch.leverage))
    # Errors in the coefficients do not average out while the inputs stay away from their mean.
    doubt, far = EXTRAPOLATION_DOUBT * SHIFT_RECORDS, dot(input_shift, input_shift) / model.fitted_weight
    energy_allowance = 1 / math.sqrt(1 + doubt * scratch.carried / scratch.leverage)
    shift_allowance = 1 / math.sqrt(1 + doubt * (far + scratch.carried / scratch.leverage))
    for j in range(len(energy)):
        # What a missing tag leaves of a direction may be slow, and unlike what was calibrated.
        z = clip * residuals[j] * gains[POWER, j] * visible[j]
        square = z * z + (1 - visible[j] ** 2)
        energy[j] += energy_rate * (square - energy[j])
        shift[j] += shift_rate * (z - shift[j])
        terms[POWER, j] = square
    for j in range(len(energy)):
        terms[ENERGY_SPREAD, j] = max(math.sqrt(energy[j]) - 1, 0.0) * energy_allowance
        terms[SHIFT_SPREAD, j] = abs(shift[j]) * shift_allowance
    running = 0.0
    for j in range(len(energy)):
        noisy = terms[ENERGY_SPREAD, j] * gains[ENERGY_SPREAD, j]
        running = max(running, max(noisy, terms[SHIFT_SPREAD, j] * gains[SHIFT_SPREAD, j]))
    scratch.checks[RUNNING] = running
    ceiling = CEILING * max(model.alert_limits[RUNNING], model.limits[RUNNING])
    if running > ceiling:
        factor = ceiling / running
        for j in range(len(energy)):
            shift[j] *= factor
            energy[j] = min(energy[j], 1 + (energy[j] - 1) * factor * factor)


@compiled
def blame(model: Model, scratch: Scratch, which: int) -> int:
    """The tag that best explains a check."""
    inputs, tags = model.inputs, len(model.present)
    worst, most = 0, -math.inf
    for j in range(tags):
        if which == LEVEL:
            share = abs(scratch.levels[j]) + abs(scratch.levels[inputs + j]) if j < inputs else 0.0
        elif which == INSTANT:
            share = _instant_share(model, scratch, j)
        else:
            # After a dead time, a wrong input moves the residual only along its lasting direction.
            energy = max(model.energy[j], model.energy[tags + j]) if j < inputs else model.energy[j]
            share = max((model.shift[tags + j] / model.gains[POWER, tags + j]) ** 2, energy - 1)
            share = math.sqrt(share) * (OUTPUT_PREFERENCE if j < inputs else 1.0)
        if share > most and not math.isnan(scratch.values[j]):
            worst, most = j, share
    return worst


@compiled
def _instant_share(model: Model, scratch: Scratch, tag: int) -> float:
    """The tag's z-score given everything else. A wrong input is also at odds with its own past."""
    if model.is_setpoint[tag]:
        return abs(float(scratch.residuals[tag])) - INPUT_HANDICAP
    direction = model.whitener[model.present[tag], model.present[tag] :]
    z = abs(dot(direction, scratch.white[model.present[tag] :])) / math.sqrt(dot(direction, direction))
    return z - INPUT_HANDICAP if tag < model.inputs else z
