"""What is wrong with a stream. Alerts and the `alarm` column derive from this table, and from nothing else.

Each tag has an entry in each of three slots: its departure, its sensor and its fixed limits. Entries that
share a serial number are one fault, with one alert. `departures` and `sensors` move them.
"""

from monitor.kernel.compiler import compiled, entry_point
from monitor.kernel.packed import Counts, Packed, Vector, pointer_to

DEPARTURE, SENSOR, LIMIT = range(3)  # slots
SOUND, PROCESS, INPUTS, DRIFT, FROZEN, LOST, HIGH, LOW = range(8)  # kinds
RECOVERED, GREW, SENSOR_FAILED, ACCEPTED, ROLLED_BACK, ROUNDED, REMOVED = range(7)  # endings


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
    leads: Counts  # the tag that its fault is named for
    unled: Counts  # records for which it has outlasted that one
    steady_at: Counts  # when it was last near its average
    modes: Counts  # in which it last showed
    runs: Counts  # records in a row in which it has
    stays: Counts  # and in which the expected value has stayed near the anchor, too
    anchor: Vector
    swings: Counts  # 1 once it has been on both sides of the expected value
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
    return Faults.zeros(tags, **dict.fromkeys(("kinds", "serials", "onsets", "endings"), 3 * tags))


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
