"""The numbers that the compiled step keeps for a stream, beside its model.

Snapshots hold a Progress, Watch and Sample as they are, so a change to their fields needs a new format.
"""

import math
from datetime import timedelta

from monitor.config.models import ModelSettings
from monitor.engine.records import LEADING_PAIRS, NO_TIME, VARIATES
from monitor.kernel.packed import Counts, Matrix, Packed, Vector, pointer_to

FINGERPRINTS = 64  # of the latest records
LANDMARKS, LANDMARK_SPACING = 256, 16  # fingerprints of earlier records

# Conditions: why an alert should be firing.
PROCESS, INPUTS, DRIFT = 1, 2, 4

# Events: what the step leaves to Python.
NEW_MODE, SAMPLE_FULL, REFIT_DUE, ALARM_BEGAN, ALARM_ENDED, REVIEW, TAG_REVIVED, FAILED = (
    1 << i for i in range(8)
)

DROP_REASONS = ("duplicate", "late", "no_outputs", "not_positive", "too_many_modes")
DUPLICATE, LATE, NO_OUTPUTS, NOT_POSITIVE, TOO_MANY_MODES = range(len(DROP_REASONS))


class Rules(Packed):
    """A model's settings as the step reads them, and its tally of what it could not use."""

    inputs: int
    tags: int
    logarithms: int
    decay_per_record: float  # half-lives
    decay_per_microsecond: float
    off_column: int
    off_below: float
    off_above: float
    hold_off: int
    dropped: Counts  # by DROP_REASONS


class Progress(Packed):
    """What belongs to the stream, whatever its mode."""

    mode: int  # a checksum of its name
    held: int
    events: int
    unreported: int  # conditions may differ from the open alerts

    time: int
    time_before_jump: int
    since_jump: int
    settled_time: int  # the latest time that a second record has borne out
    elapsed: float  # settled microseconds that forgetting has yet to apply
    interval: float  # usual microseconds between distinct stamps
    pace: float  # usual microseconds for each record
    late_run: int
    late_time: int
    accepted: int
    fingerprints: Counts
    landmarks: Counts

    off: int
    hold_off: int
    broken: int  # the next record does not follow on from the last

    records: int
    scored: int
    outliers: int
    state: int
    score: float
    peak: float
    earlier_peak: float
    variates: Vector


class Watch(Packed):
    """What belongs to one mode of a stream: its conditions, and the habits of its sensors."""

    conditions: int
    alarm_age: int
    evidence: Counts  # for PROCESS, then INPUTS: records towards firing, or once firing, towards resolving
    onsets: Counts  # times, likewise

    last: Vector  # (tags) value
    still: Counts  # records for which the value has not changed
    absent: Counts  # records for which there has been none
    usual_still: Counts  # the longest of normal running; 0 for a tag that may rest as long as it likes
    usual_absent: Counts
    changed_at: Counts
    seen_at: Counts
    faults: Counts  # 0, FROZEN or LOST
    distrusted: Counts  # the value is treated as missing until it changes
    unlearned: Counts  # if it was too scarce in the warm-up to be modelled: 1 + its readings in a row


class Sample(Packed):
    """The records from which a first or new baseline is learned, in a ring."""

    count: int
    needed: int
    values: Matrix
    restarts: Counts


rules_at, progress_at = pointer_to(Rules), pointer_to(Progress)
watch_at, sample_at = pointer_to(Watch), pointer_to(Sample)


def new_rules(settings: ModelSettings) -> Rules:
    rules = Rules.zeros(dropped=len(DROP_REASONS))
    rules.inputs, rules.tags = len(settings.inputs), len(settings.tags)
    rules.logarithms = settings.kind == "power"
    if isinstance(settings.half_life, timedelta):
        rules.decay_per_microsecond = timedelta(microseconds=1) / settings.half_life
    else:
        rules.decay_per_record = 1 / settings.half_life
    rules.off_column = -1
    if off := settings.off:
        rules.off_column, rules.hold_off = settings.columns.index(off.tag), off.hold_off
        rules.off_below = -math.inf if off.below is None else off.below
        rules.off_above = math.inf if off.above is None else off.above
    return rules


def new_progress() -> Progress:
    progress = Progress.zeros(
        fingerprints=FINGERPRINTS, landmarks=LANDMARKS, variates=LEADING_PAIRS * len(VARIATES)
    )
    progress.time = progress.time_before_jump = progress.settled_time = NO_TIME
    progress.broken = 1
    return progress


def new_watch(tags: int) -> Watch:
    by_tag = "last still absent usual_still usual_absent changed_at seen_at faults distrusted unlearned"
    return Watch.zeros(evidence=2, onsets=2, **dict.fromkeys(by_tag.split(), tags))


def new_sample(records: int, tags: int) -> Sample:
    sample = Sample.zeros(values=(records, tags), restarts=records)
    sample.needed = records
    return sample
