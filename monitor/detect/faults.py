"""What is wrong with a stream. Alerts and the `alarm` column derive from this table, and from nothing else.

Each tag has an entry in each of three slots: its departure, its sensor and its fixed limits. Entries that
share a serial number are one fault, with one alert. A departure goes through these states:

    from      to        when
    sound     pending   a channel is beyond its limit. From here the tag is set aside: its level is not learned
    pending   open      it has lasted for the tag's `lasting`. It joins a fault that began with it, or starts one
    open      open      it has grown well beyond what it was, or reversed: a new serial number, so a new alert
    either    sound     enough calm records; its sensor fails; an operator accepts it, or rolls back

A stop, a gap, a change of mode and a restart are no transitions.
"""

import math

from monitor.detect import tuning
from monitor.detect.evidence import ABRUPT, GRADUAL, ROUGH, Evidence, Reading, forget, worst_channel
from monitor.detect.tuning import FAST, JUMP, LONG, NOISE, PEERS_LONG, PEERS_SHORT, SHORT, SLOW
from monitor.kernel.algebra import clip
from monitor.kernel.compiler import compiled, entry_point
from monitor.kernel.packed import Counts, Packed, Vector, pointer_to
from monitor.model.level import Level, estimate_at, shift_one, unlearn, withdraw

DEPARTURE, SENSOR, LIMIT = range(3)  # slots
SOUND, PROCESS, INPUTS, DRIFT, FROZEN, LOST, HIGH, LOW = range(8)  # kinds
RECOVERED, GREW, SENSOR_FAILED, ACCEPTED, ROLLED_BACK, ROUNDED, REMOVED = range(7)  # endings

TRACKING = 24.0  # records over which a fault's departure is followed
SETTLING = 128  # records in which a fault finds its size, and growth is no news unless the severity changes
AVERAGE_SPAN = 600.0
CONFIRMED = 16  # records in a row that show the fault, and so that it shows under these conditions


class Faults(Packed):
    issued: int  # the last serial number
    changed: int  # alerts may be out of step with the table
    departures: int  # tags that are set aside
    alarms: int  # of those, the open ones
    mode: int  # of the record being judged
    pace: float  # its microseconds for each record

    # By slot, then tag.
    kinds: Counts
    serials: Counts  # 0 unless open
    onsets: Counts  # times
    endings: Counts  # why the entry's last fault ended

    # By tag, of its departure. Sizes are in the tag's units unless marked.
    channels: Counts  # that raised it
    ages: Counts
    opened_at: Counts
    modes: Counts  # in which it last showed
    runs: Counts  # records in a row in which it has
    calm: Vector
    departure: Vector  # lately
    average: Vector  # since it was raised
    scatter: Vector  # about the departure
    raised: Vector  # the departure that the operator was told of, once it had settled
    deviation: Vector  # σ at that time
    size: Vector  # σ, signed: what calm is measured against
    pedestal: Vector  # σ: the level that a jump started from
    lowest: Vector  # of the expected values at which it has been confirmed
    highest: Vector


class Wishes(Packed):
    """The engineer's settings, by tag."""

    tolerance: Vector
    direction: Vector  # 1 if only high matters, -1 if only low, else 0
    lasting: Counts  # microseconds
    low: Vector
    high: Vector


faults_at, wishes_at = pointer_to(Faults), pointer_to(Wishes)


def new_faults(tags: int) -> Faults:
    by_tag = "channels ages opened_at modes runs calm departure average scatter raised deviation size pedestal lowest highest"
    by_entry = "kinds serials onsets endings"
    return Faults.zeros(**dict.fromkeys(by_tag.split(), tags), **dict.fromkeys(by_entry.split(), 3 * tags))


@compiled
def judge(faults: Faults, evidence: Evidence, level: Level, reading: Reading, wishes: Wishes) -> None:
    """Move each tag's departure on by one record, and say what may be learned from it."""
    scores, errors, ratios, kinds = reading.scores, reading.errors, reading.ratios, faults.kinds
    shares, lessons, scatters, deviations = (
        reading.shares,
        reading.lessons,
        reading.scatters,
        reading.deviations,
    )
    lasting, tags, troubled = evidence.means[LONG], len(scores), faults.departures > 0
    for j in range(tags):
        shares[j] = not math.isnan(scores[j])
        lessons[j] = errors[j] if shares[j] else math.nan
        scatters[j] = (
            lessons[j] - lasting[j] * deviations[j] / 2
        )  # so that a fault that creeps in does not widen σ
        troubled |= ratios[j] > 1
    for j in range(tags - 1, -1, -1):  # outputs first, since their faults excuse the inputs
        if troubled and shares[j]:
            if kinds[j] == SOUND and ratios[j] > 1:
                _begin(
                    faults,
                    evidence,
                    level,
                    reading,
                    j,
                    worst_channel(evidence, reading, j, wishes.direction[j]),
                )
            if kinds[j] != SOUND:
                _follow(faults, evidence, level, reading, j, wishes)


@compiled
def judge_creep(faults: Faults, evidence: Evidence, level: Level, reading: Reading, wishes: Wishes) -> None:
    """A change too slow for any channel has been learned. Once it is material, unlearn it: it is a departure."""
    inputs = len(evidence.usual)
    for j in range(inputs, len(reading.scores)):
        creep, typical = (
            level.creep[j - inputs],
            math.hypot(level.typical[j - inputs], level.least[j - inputs]),
        )
        total = creep / typical + evidence.means[SLOW, j]
        material = abs(total) > max(evidence.creep_limits[j], reading.floors[j]) and abs(creep) > typical
        if material and total * wishes.direction[j] >= 0 and reading.sound[j]:
            shift_one(level, j - inputs, -creep)
            reading.expected[j] -= creep
            reading.errors[j] += creep
            for c in range(SLOW + 1):
                evidence.means[c, j] = total
            evidence.recent[j] = total
            _begin(faults, evidence, level, reading, j, SLOW)
            faults.kinds[j], faults.onsets[j] = DRIFT, level.creeping_since[j - inputs]
        if abs(creep) < typical / 3:
            level.creeping_since[j - inputs] = reading.time


@compiled
def _begin(
    faults: Faults, evidence: Evidence, level: Level, reading: Reading, tag: int, channel: int
) -> None:
    if channel < 0:
        return
    features = estimate_at(reading.estimate).features
    inputs, tags, means, deviation = (
        len(evidence.usual),
        len(faults.ages),
        evidence.means[:, tag],
        reading.deviations[tag],
    )
    a, b, c = evidence.errors[0, tag], evidence.errors[1, tag], evidence.errors[2, tag]
    sudden = channel in (FAST, JUMP) or abs(evidence.sums[ABRUPT, tag]) > 8
    way = ROUGH if channel == NOISE else ABRUPT if sudden else GRADUAL
    onset = evidence.onsets[way * tags + tag]
    if tag < inputs and (_count(faults, inputs, tags) > 1 or _kin(faults, inputs, tags, onset, reading.time)):
        reading.lessons[tag], reading.shares[tag] = math.nan, 0.0  # an upset moves the inputs too
        return
    if way == ABRUPT:  # the means have not caught up yet
        departure = (
            max(min(a, b), min(max(a, b), c)) + means[FAST] * deviation * (channel not in (FAST, JUMP))
        ) / (1 if channel in (FAST, JUMP) else 2)
    else:
        departure = 0.0 if way == ROUGH else means[SHORT] * deviation
    if tag >= inputs and way != ROUGH and unlearn(level, features, tag - inputs, departure):
        forget(evidence, tag)
        evidence.means[FAST, tag] = reading.lessons[tag] = reading.shares[tag] = 0.0
        return
    slow = way == GRADUAL and (reading.time - onset) * evidence.hurry > tuning.GRADUAL * faults.pace
    faults.kinds[tag] = INPUTS if tag < inputs else DRIFT if slow else PROCESS
    faults.onsets[tag], faults.channels[tag], faults.modes[tag] = onset, channel, faults.mode
    faults.ages[tag] = faults.runs[tag] = faults.calm[tag] = 0
    faults.departure[tag] = faults.average[tag] = departure
    faults.scatter[tag] = max(abs(a - b), abs(b - c)) / 2 if way == ROUGH else deviation
    faults.size[tag], faults.pedestal[tag] = means[channel], evidence.recent[tag] if channel == JUMP else 0.0
    faults.lowest[tag], faults.highest[tag] = math.inf, -math.inf
    faults.departures += 1
    if tag >= inputs:
        withdraw(level, tag - inputs)


@compiled
def _follow(
    faults: Faults, evidence: Evidence, level: Level, reading: Reading, tag: int, wishes: Wishes
) -> None:
    inputs, error, deviation, expected = (
        len(evidence.usual),
        reading.errors[tag],
        reading.deviations[tag],
        reading.expected[tag],
    )
    age = faults.ages[tag] = faults.ages[tag] + 1
    shown, steady = _shown(faults, evidence, reading, tag)

    # A fault may hide while the unit is stopped, or in another mode. That is no sign that it has gone.
    reach = 1.5 * level.swing[tag - inputs] + 4 * deviation if tag >= inputs else math.inf
    faults.runs[tag] = faults.runs[tag] + 1 if shown > 1 else 0
    if faults.runs[tag] >= CONFIRMED:
        faults.lowest[tag], faults.highest[tag] = (
            min(faults.lowest[tag], expected),
            max(faults.highest[tag], expected),
        )
        faults.modes[tag] = faults.mode
    low, high = faults.lowest[tag], faults.highest[tag]
    here = (low > high or low - reach < expected < high + reach) and faults.modes[tag] == faults.mode
    calm = clip(1 - shown, 1.0)
    faults.calm[tag] = max(faults.calm[tag] + (calm if here or calm < 0 else tuning.ELSEWHERE * calm), 0.0)

    reading.lessons[tag] = reading.scatters[tag] = math.nan
    reading.shares[tag] = tuning.TALLY_WEIGHT if age < tuning.TALLY_RECORDS else 0.0
    if here:
        surprise = clip(
            error - faults.departure[tag], max(4 * faults.scatter[tag], abs(faults.departure[tag]) / 2)
        )
        span = min(age + 3, TRACKING / evidence.hurry)
        faults.departure[tag] += surprise / span
        faults.scatter[tag] += (abs(surprise) + deviation / 20 - faults.scatter[tag]) / span
        faults.average[tag] += (faults.departure[tag] - faults.average[tag]) / min(age, AVERAGE_SPAN)
        # If the model was only too sure of itself, the tag varies more than σ says, and the fault can end.
        if age > SETTLING and faults.channels[tag] != NOISE:
            reading.scatters[tag] = error - faults.average[tag]

    least, each, most = tuning.CALM
    if (
        faults.calm[tag]
        > min(
            least / evidence.hurry + each * age,
            max(most / evidence.hurry, tuning.CALM_MOMENTS * evidence.moments[tag]),
        )
        and steady < 1
    ):
        end_departure(faults, tag, RECOVERED)
        forget(evidence, tag)
    elif not faults.serials[tag]:
        if reading.time - faults.onsets[tag] >= wishes.lasting[tag] and (age == 1 or steady > 1):
            _open(faults, reading, tag, inputs)
    elif tag >= inputs:
        _watch_growth(faults, evidence, reading, tag, wishes.direction[tag])


@compiled
def _shown(faults: Faults, evidence: Evidence, reading: Reading, tag: int) -> tuple[float, float]:
    """How plainly this record shows the fault, and how plainly the last few do. Under 1 is calm."""
    channel, limits, size, floor = (
        faults.channels[tag],
        evidence.limits[:, tag],
        faults.size[tag],
        reading.floors[tag],
    )
    if channel == NOISE:
        shown = evidence.means[NOISE, tag] / (0.6 * max(limits[NOISE], floor))
        return 2.0 if shown > 1 else 0.0, shown
    # The model's doubt must not pass for recovery, so it is left out.
    sign, score = math.copysign(1.0, size), reading.errors[tag] / reading.deviations[tag]
    slowest, offset = min(limits[LONG], limits[SLOW], limits[FAST] / 2), 0.0
    if channel == JUMP:
        offset = faults.pedestal[tag] * math.exp(-faults.ages[tag] * evidence.hurry / tuning.RECENT_SPAN)
    elif channel in (PEERS_SHORT, PEERS_LONG) and not math.isnan(reading.terms[PEERS_SHORT, tag]):
        slowest, offset = (
            min(slowest, limits[PEERS_LONG]),
            reading.scores[tag] - reading.terms[PEERS_SHORT, tag],
        )
    release = max(tuning.RELEASE[0] * min(abs(size), limits[FAST]), tuning.RELEASE[1] * max(slowest, floor))
    # A young model of a tag that wanders knows less and less of it, the longer it is kept from learning.
    staleness = (
        tuning.STALENESS * evidence.wander[tag] ** 2 * min(faults.ages[tag] / evidence.records[tag], 3.0)
    )
    release = max(release, min(release * (1 + staleness), tuning.MOST_RELEASE))
    shown = sign * (score - offset)
    if shown > release:
        faults.size[tag] += (sign * min(shown, 2 * limits[FAST]) - size) / min(faults.ages[tag] + 1, 256)
    return shown / release, sign * (evidence.means[FAST, tag] - offset * (channel == JUMP)) / release


@compiled
def _count(faults: Faults, first: int, stop: int) -> int:
    count = 0
    for j in range(first, stop):
        count += faults.serials[j] != 0
    return count


@compiled
def _kin(faults: Faults, first: int, stop: int, onset: int, time: int) -> int:
    """The serial number of an open fault among these tags that began along with `onset`, or 0."""
    serials, kin, latest = faults.serials, 0, 0
    for j in range(first, stop):
        if serials[j] and (not kin or faults.opened_at[j] > latest):
            members = 0
            for other in range(first, stop):
                members += serials[other] == serials[j]
            # A slow departure's onset is known only roughly, and an upset takes a while to reach every tag.
            window = tuning.TOGETHER * faults.pace * members + (time - onset) / 4
            if (
                faults.onsets[j] - window <= onset <= faults.opened_at[j] + window
                or time <= faults.opened_at[j] + window
            ):
                kin, latest = serials[j], faults.opened_at[j]
    return kin


@compiled
def _open(faults: Faults, reading: Reading, tag: int, inputs: int) -> None:
    first, stop = (0, inputs) if tag < inputs else (inputs, len(faults.ages))
    serial = _kin(faults, first, stop, faults.onsets[tag], reading.time)
    faults.serials[tag], faults.opened_at[tag] = serial or new_serial(faults), reading.time
    faults.raised[tag], faults.deviation[tag] = faults.departure[tag], reading.deviations[tag]
    faults.alarms += 1


@compiled
def _watch_growth(faults: Faults, evidence: Evidence, reading: Reading, tag: int, direction: float) -> None:
    departure, raised, serial, tags = (
        faults.departure[tag],
        faults.raised[tag],
        faults.serials[tag],
        len(faults.ages),
    )
    material = max(evidence.limits[FAST, tag], reading.floors[tag]) * reading.deviations[tag]
    moved = abs(departure - raised) > max(tuning.GROWTH * abs(raised), material, 3 * faults.scatter[tag])
    if not (
        moved
        and abs(departure) > (abs(raised) if departure * raised > 0 else material)
        and departure * direction >= 0
    ):
        return
    worst, leads = 0.0, True
    for j in range(tags):
        if faults.serials[j] == serial:
            worst = max(worst, abs(faults.raised[j]) / faults.deviation[j])
            leads &= abs(faults.departure[j]) / faults.deviation[j] <= abs(departure) / faults.deviation[tag]
    settled = faults.ages[tag] * evidence.hurry > SETTLING
    graver = worst < tuning.SEVERITY[1] and abs(departure) / faults.deviation[tag] > 1.5 * tuning.SEVERITY[1]
    if departure * faults.size[tag] < 0 or faults.channels[tag] == NOISE:
        faults.size[tag], faults.channels[tag] = departure / reading.deviations[tag], FAST
    faults.raised[tag] = faults.average[tag] = departure
    if not (settled or graver):
        return
    if abs(evidence.sums[ABRUPT, tag]) > 8 and settled:  # a further change, with an onset of its own
        faults.kinds[tag], faults.onsets[tag] = PROCESS, evidence.onsets[ABRUPT * tags + tag]
    fresh = new_serial(faults)
    for j in range(tags):
        if faults.serials[j] == serial and (leads or j == tag):
            faults.serials[j], faults.endings[j], faults.raised[j] = fresh, GREW, faults.departure[j]
            faults.opened_at[j], faults.ages[j] = reading.time, min(faults.ages[j], SETTLING // 2)


@compiled
def new_serial(faults: Faults) -> int:
    faults.issued += 1
    faults.changed = 1
    return faults.issued


@compiled
def end(faults: Faults, entry: int, ending: int) -> None:
    faults.changed |= faults.serials[entry] != 0
    faults.kinds[entry], faults.serials[entry], faults.endings[entry] = SOUND, 0, ending


@compiled
def end_departure(faults: Faults, tag: int, ending: int) -> None:
    if faults.kinds[tag] != SOUND:
        faults.departures -= 1
        faults.alarms -= faults.serials[tag] != 0
        end(faults, tag, ending)


@entry_point
def end_by_hand(address: int, tag: int, ending: int) -> None:
    end_departure(faults_at(address), tag, ending)
