"""Whether a departure is still there. Calm records add up, and those that show it take away."""

import math

from monitor.detect import tuning
from monitor.detect.evidence import Evidence, Reading
from monitor.detect.faults import SOUND, Faults
from monitor.detect.tuning import FAST, JUMP, LONG, NOISE, PEERS_LONG, PEERS_SHORT, SLOW, STEP
from monitor.kernel.algebra import clip
from monitor.kernel.compiler import compiled
from monitor.model.level import level_at

QUIET = 0.6  # of the NOISE limit
ANOTHER_STATE, ODD_STATE = 1.5, 2.0  # standard deviations of the expected value


@compiled
def shown(faults: Faults, evidence: Evidence, reading: Reading, tag: int) -> tuple[float, float]:
    """How plainly this record shows the departure, and how plainly the last few do. Under 1 is calm."""
    channel, size = faults.channels[tag], faults.size[tag]
    limits, floor = evidence.limits[:, tag], reading.floors[tag]
    if channel == NOISE:
        lately = evidence.means[NOISE, tag] / (QUIET * max(limits[NOISE], floor))
        return 2.0 if lately > 1 else 0.0, lately
    slowest, pedestal, shared = min(limits[LONG], limits[SLOW], limits[FAST] / 2), 0.0, 0.0
    partial = reading.terms[PEERS_SHORT, tag]
    if channel in (JUMP, STEP):
        pedestal = faults.pedestal[tag] * math.exp(-faults.ages[tag] * evidence.hurry / tuning.RECENT_SPAN)
    elif channel >= PEERS_SHORT and not math.isnan(partial):
        slowest, shared = min(slowest, limits[PEERS_LONG]), reading.scores[tag] - partial
    release = max(
        tuning.RELEASE * min(abs(size), limits[FAST]), min(max(slowest, floor), tuning.STICKING * abs(size))
    )
    # The model's doubt must not pass for recovery, so it is left out.
    sign = math.copysign(1.0, size)
    now = sign * (reading.errors[tag] / reading.deviations[tag] - pedestal - shared)
    lately = sign * (evidence.means[FAST, tag] - pedestal)
    if faults.swings[tag] or lately < -limits[FAST]:  # far on the other side is no recovery
        now, lately = abs(now), abs(lately)
    if now > release and (faults.ages[tag] < tuning.SIZING or now > abs(size)):
        faults.size[tag] += (sign * min(now, 2 * limits[FAST]) - size) / min(faults.ages[tag] + 1, 256)
    return now / release, lately / release


@compiled
def is_here(faults: Faults, reading: Reading, tag: int, is_input: bool, shows: bool) -> bool:
    """Whether the unit runs as it did when the fault showed. In a stop or another mode, it may only hide."""
    faults.runs[tag] = faults.runs[tag] + 1 if shows else 0
    faults.modes[tag] = faults.mode if faults.runs[tag] >= tuning.CONFIRMED else faults.modes[tag]
    if faults.modes[tag] != faults.mode or is_input:
        return bool(faults.modes[tag] == faults.mode)
    level, output, expected = level_at(reading.levels[tag]), reading.places[tag], reading.expected[tag]
    swing = level.swing[output]
    if not shows or abs(expected - faults.anchor[tag]) > swing / 2:  # a run-down is no state
        faults.anchor[tag], faults.stays[tag] = expected, 0
    faults.stays[tag] += 1
    if faults.stays[tag] > tuning.CONFIRMED:
        faults.lowest[tag] = min(faults.lowest[tag], expected)
        faults.highest[tag] = max(faults.highest[tag], expected)
    low, high = faults.lowest[tag], faults.highest[tag]
    if not low - ODD_STATE * swing < level.middle[output] < high + ODD_STATE * swing:
        return True  # it has shown in no state yet, or in an odd one that may not come again for weeks
    reach = ANOTHER_STATE * swing + 4 * reading.deviations[tag]
    return bool(low - reach < expected < high + reach)


@compiled
def has_recovered(
    faults: Faults, evidence: Evidence, reading: Reading, tag: int, now: float, here: bool
) -> bool:
    # While the residual variates are still off, for no other fault's sake, a lull is no recovery.
    blamed = reading.blamed[tag]
    is_unsettled = blamed >= 0 and (blamed == tag or faults.kinds[blamed] == SOUND)
    calm = min(
        clip(1 - now, 1.0),
        0.0 if is_unsettled and faults.ages[tag] * evidence.hurry**2 < tuning.LULL else 1.0,
    )
    faults.calm[tag] = max(faults.calm[tag] + (calm if here or calm < 0 else tuning.ELSEWHERE * calm), 0.0)
    least, each, most = tuning.CALM
    most = max(most / evidence.hurry, tuning.CALM_MOMENTS * evidence.moments[tag])
    return bool(faults.calm[tag] > min(least / evidence.hurry + each * faults.ages[tag], most))
