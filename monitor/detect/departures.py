"""The life of a tag's departure from what it should read. All of its transitions are here.

    from      to        when
    sound     pending   A channel is beyond its limit, or the level has crept too far. From here the tag is
                        set aside: its level is not learned
    pending   open      It has lasted for the tag's `lasting`. It joins a fault that began along with it, or
                        starts one
    open      open      It has grown well beyond what it was, or reversed: a new serial number, so a new alert
    open      open      The tag that its fault is named for has long recovered: a new serial number too
    either    sound     Enough calm records; its sensor fails; an operator accepts it, or rolls back

A stop, a gap, a change of mode and a restart are no transitions.
"""

import math

from monitor.detect import tuning
from monitor.detect.evidence import (
    ABRUPT,
    GRADUAL,
    ROUGH,
    Evidence,
    Reading,
    forget,
    worst_channel,
)
from monitor.detect.faults import (
    DRIFT,
    GREW,
    INPUTS,
    PROCESS,
    RECOVERED,
    SOUND,
    Faults,
    Wishes,
    end_departure,
    new_serial,
)
from monitor.detect.recovery import has_recovered, is_here, shown
from monitor.detect.tuning import FAST, JUMP, LONG, NOISE, SHORT, SLOW, STEP
from monitor.kernel.algebra import clip
from monitor.kernel.compiler import compiled
from monitor.kernel.packed import Counts
from monitor.model.level import Level, level_at, shift_one, unlearn, withdraw

SUDDEN = 8.0  # σ in Page's sum, which then dates a step


@compiled
def judge(faults: Faults, evidence: Evidence, reading: Reading, wishes: Wishes) -> None:
    """Move each tag's departure on by one record, and say what may be learned from it."""
    scores, errors, ratios, kinds = reading.scores, reading.errors, reading.ratios, faults.kinds
    shares, lessons, scatters, blamed = reading.shares, reading.lessons, reading.scatters, reading.blamed
    lasting, deviations, troubled = evidence.means[LONG], reading.deviations, faults.departures > 0
    for j in range(len(scores)):
        shares[j] = not math.isnan(scores[j])
        lessons[j] = errors[j] if shares[j] else math.nan
        scatters[j] = lessons[j] - lasting[j] * deviations[j] / 2  # or a creeping fault would widen σ
        troubled |= (ratios[j] > 1) | (blamed[j] == j)
    issued = faults.issued
    for j in range(len(scores) - 1 if troubled else -1, -1, -1):  # outputs first: they excuse the inputs
        if shares[j] and kinds[j] == SOUND and (ratios[j] > 1 or blamed[j] == j):
            _consider(faults, evidence, reading, j, wishes.direction[j])
        if shares[j] and kinds[j] != SOUND:
            _follow(faults, evidence, reading, j, wishes)
    for serial in range(issued + 1, faults.issued + 1):
        _name(faults, serial)


@compiled
def review(
    faults: Faults, evidence: Evidence, level: Level, outputs: Counts, reading: Reading, wishes: Wishes
) -> None:
    """After each refit, take back what should not have been learned."""
    for output in range(len(outputs)):
        j = outputs[output]
        creep, typical = level.creep[output], math.hypot(level.typical[output], level.least[output])
        total = creep / typical + evidence.means[SLOW, j]
        has_crept = abs(total) > max(evidence.creep_limits[j], reading.floors[j]) and abs(creep) > typical
        if faults.kinds[j] != SOUND and faults.channels[j] != NOISE:
            change = unlearn(level, output, faults.departure[j])
            faults.departure[j] -= change
            faults.average[j] -= change
            reading.expected[j] += change
            reading.errors[j] -= change
        elif has_crept and total * wishes.direction[j] >= 0 and reading.sound[j]:
            _give_back(level, reading, j, creep)  # too slow for any channel, and now material
            evidence.means[FAST, j] = evidence.means[SLOW, j] = evidence.recent[j] = total
            _begin(faults, evidence, reading, j, DRIFT, SLOW, level.creeping_since[output], total * typical)
        if abs(creep) < typical / 3:
            level.creeping_since[output] = reading.time


@compiled
def _give_back(level: Level, reading: Reading, tag: int, creep: float) -> None:
    shift_one(level, reading.places[tag], -creep)
    reading.expected[tag] -= creep
    reading.errors[tag] += creep


@compiled
def _consider(faults: Faults, evidence: Evidence, reading: Reading, tag: int, direction: float) -> None:
    channel, is_input = worst_channel(evidence, reading, tag, direction), tag < len(evidence.usual)
    if channel < 0:
        return
    if is_input and _has_faulty_output(faults, len(evidence.usual)):
        reading.shares[tag] = 0.0  # an upset moves the inputs too, and that is one event
        return
    if channel == NOISE:
        way, departure = ROUGH, 0.0
    elif channel in (FAST, JUMP, STEP):
        way, departure = ABRUPT, _latest(evidence, tag)  # the means have not caught up yet
    elif abs(evidence.sums[ABRUPT, tag]) > SUDDEN:
        way, departure = ABRUPT, (_latest(evidence, tag) + _mean_error(evidence, reading, tag, FAST)) / 2
    else:
        way, departure = GRADUAL, _mean_error(evidence, reading, tag, SHORT)
    if not is_input:
        level, output = level_at(reading.levels[tag]), reading.places[tag]
        if unlearn(level, output, departure):
            forget(evidence, tag)
            evidence.means[FAST, tag] = reading.lessons[tag] = reading.shares[tag] = 0.0
            return
        withdraw(level, output)
        if way == GRADUAL and level.creep[output] * departure > 0:
            # What the level has followed of it is given back, unless the tag is known to wander.
            followed = level.creep[output] * (tuning.CREEP[0] / evidence.creep_limits[tag]) ** 2
            _give_back(level, reading, tag, followed)
            departure += followed
    onset = evidence.onsets[way * len(faults.ages) + tag]
    is_slow = way == GRADUAL and (reading.time - onset) * evidence.hurry > tuning.GRADUAL * faults.pace
    kind = INPUTS if is_input else DRIFT if is_slow else PROCESS
    _begin(faults, evidence, reading, tag, kind, channel, onset, departure)


@compiled
def _latest(evidence: Evidence, tag: int) -> float:
    """The median of the last three errors."""
    a, b, c = evidence.errors[0, tag], evidence.errors[1, tag], evidence.errors[2, tag]
    return float(max(min(a, b), min(max(a, b), c)))


@compiled
def _mean_error(evidence: Evidence, reading: Reading, tag: int, channel: int) -> float:
    """In the tag's units. As far as doubt has shrunk the channel's mean, the latest errors stand in."""
    deviation, error = reading.deviations[tag], reading.errors[tag]
    trust = min((reading.scores[tag] * deviation / error) ** 2, 1.0) if error else 1.0
    return float(trust * evidence.means[channel, tag] * deviation + (1 - trust) * _latest(evidence, tag))


@compiled
def _has_faulty_output(faults: Faults, inputs: int) -> bool:
    found = False
    for j in range(inputs, len(faults.ages)):
        found |= faults.kinds[j] == PROCESS
    return found


@compiled
def _begin(
    faults: Faults,
    evidence: Evidence,
    reading: Reading,
    tag: int,
    kind: int,
    channel: int,
    onset: int,
    departure: float,
) -> None:
    errors = evidence.errors[:, tag]
    roughness = max(abs(errors[0] - errors[1]), abs(errors[1] - errors[2])) / 2
    faults.kinds[tag], faults.onsets[tag], faults.channels[tag] = kind, onset, channel
    faults.ages[tag] = faults.runs[tag] = faults.stays[tag] = faults.calm[tag] = faults.swings[tag] = 0
    faults.departure[tag] = faults.average[tag] = departure
    faults.deviation[tag] = reading.deviations[tag]
    faults.scatter[tag] = max(roughness * (channel == NOISE), reading.deviations[tag])
    faults.size[tag], faults.pedestal[tag] = evidence.means[channel, tag], evidence.recent[tag]
    faults.lowest[tag], faults.highest[tag], faults.modes[tag] = math.inf, -math.inf, faults.mode
    faults.steady_at[tag] = reading.time
    faults.departures += 1


@compiled
def _follow(faults: Faults, evidence: Evidence, reading: Reading, tag: int, wishes: Wishes) -> None:
    inputs = len(evidence.usual)
    age = faults.ages[tag] = faults.ages[tag] + 1
    now, lately = shown(faults, evidence, reading, tag)
    here = is_here(faults, reading, tag, tag < inputs, now > 1)
    reading.lessons[tag] = reading.scatters[tag] = math.nan
    reading.shares[tag] = 0.0
    if here:
        _measure(faults, evidence, reading, tag)
    if has_recovered(faults, evidence, reading, tag, now, here) and lately < 1:
        end_departure(faults, tag, RECOVERED)
        _forgive(faults, evidence, tag)
        forget(evidence, tag)
    elif not faults.serials[tag]:
        if reading.time - faults.onsets[tag] >= wishes.lasting[tag] and (age == 1 or lately > 1):
            _open(faults, reading, tag, inputs)
    elif tag >= inputs and _has_grown(faults, evidence, reading, tag, wishes.direction[tag]):
        _raise_again(faults, evidence, reading, tag)
    else:
        faults.unled[tag] = (faults.unled[tag] + 1) * (
            faults.serials[faults.leads[tag]] != faults.serials[tag]
        )
        if faults.unled[tag] * evidence.hurry > tuning.HAND_OVER and lately > 1:
            _reissue(faults, faults.serials[tag])


@compiled
def _forgive(faults: Faults, evidence: Evidence, tag: int) -> None:
    """Nothing is learned from a fault, so what keeps coming and going would otherwise alert for ever."""
    size = abs(faults.raised[tag]) / faults.deviation[tag]
    if tag < len(evidence.usual):
        reached, reach = evidence.usual[tag] + tuning.REACH * faults.raised[tag], evidence.reach[:, tag]
        reach[0], reach[1] = min(reach[0], reached), max(reach[1], reached)
    elif size < tuning.MARGINAL * evidence.limits[FAST, tag]:
        for c in range(len(evidence.cubes)):
            evidence.cubes[c, tag] *= tuning.FORGIVENESS**3


@compiled
def _measure(faults: Faults, evidence: Evidence, reading: Reading, tag: int) -> None:
    age, error, departure = faults.ages[tag], reading.errors[tag], faults.departure[tag]
    surprise = clip(error - departure, max(4 * faults.scatter[tag], abs(departure) / 2))
    span = min(age + 3, tuning.TRACKING / evidence.hurry)
    faults.departure[tag] += surprise / span
    faults.scatter[tag] += (abs(surprise) + reading.deviations[tag] / 20 - faults.scatter[tag]) / span
    faults.average[tag] += (faults.departure[tag] - faults.average[tag]) / min(age, tuning.AVERAGE_SPAN)
    if abs(faults.departure[tag] - faults.average[tag]) <= faults.scatter[tag]:
        faults.steady_at[tag] = reading.time
    # σ goes on being learned about the departure, up to a point: the model may only have been too sure.
    if age > tuning.SETTLING and faults.channels[tag] != NOISE and not faults.swings[tag]:
        reading.scatters[tag] = clip(error - faults.average[tag], 2 * faults.deviation[tag])


@compiled
def _open(faults: Faults, reading: Reading, tag: int, inputs: int) -> None:
    first, stop = (0, inputs) if tag < inputs else (inputs, len(faults.ages))
    kin = _kin(faults, first, stop, tag, reading.time)
    faults.serials[tag] = new_serial(faults) if kin < 0 else faults.serials[kin]
    faults.leads[tag], faults.unled[tag] = tag if kin < 0 else faults.leads[kin], 0
    faults.opened_at[tag], faults.raised[tag] = reading.time, faults.departure[tag]
    faults.alarms += 1


@compiled
def _kin(faults: Faults, first: int, stop: int, tag: int, time: int) -> int:
    """Among these tags, one whose fault is still named for `tag`, or began along with it; else -1."""
    serials, onset, kin, latest = faults.serials, faults.onsets[tag], -1, 0
    for j in range(first, stop):
        if serials[j] and faults.leads[j] == tag:
            return j
        is_alike = (faults.kinds[j], faults.kinds[tag]) != (DRIFT, PROCESS)  # a creep sets off no step
        if serials[j] and is_alike and (kin < 0 or faults.opened_at[j] > latest):
            members = 0
            for other in range(first, stop):
                members += serials[other] == serials[j]
            window = tuning.TOGETHER * faults.pace * members
            slack = window + (time - onset) / 4  # a slow departure's onset is known only roughly
            if (
                faults.onsets[j] - slack <= onset <= faults.opened_at[j] + slack
                or time <= faults.opened_at[j] + window
            ):
                kin, latest = j, faults.opened_at[j]
    return kin


@compiled
def _name(faults: Faults, serial: int) -> None:
    """A new fault goes by its largest departure."""
    serials, lead, most = faults.serials, 0, -1.0
    for j in range(len(faults.ages)):
        size = faults.scatter[j] if faults.channels[j] == NOISE else abs(faults.departure[j])
        if serials[j] == serial and size / faults.deviation[j] > most:
            lead, most = j, size / faults.deviation[j]
    for j in range(len(faults.ages)):
        if serials[j] == serial:
            faults.leads[j], faults.unled[j] = lead, 0


@compiled
def _reissue(faults: Faults, serial: int) -> None:
    fresh = new_serial(faults)
    for j in range(len(faults.ages)):
        if faults.serials[j] == serial:
            faults.serials[j], faults.raised[j] = fresh, faults.departure[j]


@compiled
def _has_grown(faults: Faults, evidence: Evidence, reading: Reading, tag: int, direction: float) -> bool:
    departure, raised = faults.departure[tag], faults.raised[tag]
    material = max(evidence.limits[FAST, tag], reading.floors[tag]) * reading.deviations[tag]
    if faults.swings[tag]:  # it has been on both sides, so only its size is news
        raised = math.copysign(raised, departure)
    has_moved = abs(departure - raised) > max(tuning.GROWTH * abs(raised), material, 3 * faults.scatter[tag])
    is_worse = abs(departure) > (abs(raised) if departure * raised > 0 else material)
    return bool(has_moved and is_worse and departure * direction >= 0)


@compiled
def _raise_again(faults: Faults, evidence: Evidence, reading: Reading, tag: int) -> None:
    """The largest of an upset's tags takes the others along. Any other has a fault of its own."""
    departure, serial, tags = faults.departure[tag], faults.serials[tag], len(faults.ages)
    size, told, leads = abs(departure) / faults.deviation[tag], 0.0, True
    for j in range(tags):
        if faults.serials[j] == serial:
            told = max(told, abs(faults.raised[j]) / faults.deviation[j])
            leads &= abs(faults.departure[j]) / faults.deviation[j] <= size
    is_sudden = abs(departure - faults.average[tag]) > 0.6 * abs(departure - faults.raised[tag])
    is_sudden &= (reading.time - faults.steady_at[tag]) * evidence.hurry < 4 * tuning.TRACKING * faults.pace
    faults.swings[tag] |= departure * faults.raised[tag] < 0
    if faults.channels[tag] == NOISE:
        faults.size[tag], faults.channels[tag] = departure / reading.deviations[tag], FAST
        faults.swings[tag] = 1
    faults.raised[tag] = math.copysign(max(abs(departure), abs(faults.raised[tag])), departure)
    faults.average[tag] = departure
    has_settled = faults.ages[tag] * evidence.hurry > tuning.SETTLING
    if not has_settled and not told < tuning.SEVERITY[1] < size / 1.5:
        return
    if has_settled:  # a further step has an onset of its own
        faults.kinds[tag] = PROCESS if is_sudden else DRIFT
        faults.onsets[tag] = faults.steady_at[tag] if is_sudden else faults.onsets[tag]
    fresh = new_serial(faults)
    for j in range(tags):
        if faults.serials[j] == serial and (leads or j == tag):
            faults.serials[j], faults.endings[j] = fresh, GREW
            faults.raised[j] = faults.raised[j] if j == tag else faults.departure[j]
            faults.opened_at[j], faults.ages[j] = reading.time, min(faults.ages[j], tuning.SETTLING // 2)
