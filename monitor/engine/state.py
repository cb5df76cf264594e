"""The numbers that the compiled step keeps for a stream, beside its models and faults."""

import math
from datetime import UTC, timedelta

from monitor.config.models import ModelSettings
from monitor.config.tags import Period
from monitor.detect.faults import Wishes
from monitor.engine.alerts import to_microseconds
from monitor.engine.records import LEADING_PAIRS, NO_TIME, VARIATES
from monitor.kernel.packed import Counts, Matrix, Packed, Vector, pointer_to

NEVER = 2**63 - 1
FINGERPRINTS = 64  # of the latest records
LANDMARKS, LANDMARK_SPACING = 256, 16  # fingerprints of earlier records

# Events: what the step leaves to Python.
NEW_MODE, SAMPLE_FULL, REFIT_DUE, LEVEL_DUE, FAULT_BEGAN, FAULTS_ENDED, REVIEW, TAG_REVIVED, FAILED = (
    1 << i for i in range(9)
)

DROP_REASONS = ("duplicate", "late", "no_outputs", "not_positive", "too_many_modes")
DUPLICATE, LATE, NO_OUTPUTS, NOT_POSITIVE, TOO_MANY_MODES = range(len(DROP_REASONS))


class Rules(Packed):
    """A model's settings as the step reads them, and its tally of what it could not use."""

    inputs: int
    tags: int
    has_limits: int
    setpoints: Counts  # (tags) 1 for each
    has_setpoints: int
    trained: Counts  # times: the start and end of each period
    excluded: Counts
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
    values: Vector  # (tags) of the last scored record
    expected: Vector


class Lapses(Packed):
    """What one mode's models cannot judge for now."""

    unlearned: Counts  # (tags) if it was too scarce in the warm-up to be modelled: 1 + its readings in a row
    relearned: Counts  # (tags) 1 if the next sample is to give it a new level
    is_relearning: int  # after `accept`: nothing is scored until that sample is complete


class Sample(Packed):
    """The readings from which a first or new baseline is learned. Once it has its full size, it is a ring."""

    count: int
    needed: int  # Python is called at so many records,
    until: int  # or at this time
    by_periods: int  # only records in the `train` periods count
    shortened: int  # after `accept`: the records that will do, in place of a warm-up
    interrupted: int  # records have been left out since the last
    began: int  # the first record's time
    values: Matrix
    restarts: Counts


rules_at, progress_at = pointer_to(Rules), pointer_to(Progress)
lapses_at, sample_at = pointer_to(Lapses), pointer_to(Sample)


def new_rules(settings: ModelSettings) -> Rules:
    rules = Rules.of(
        dropped=[0] * len(DROP_REASONS),
        setpoints=[tag in settings.setpoints for tag in settings.tags],
        has_setpoints=bool(settings.setpoints),
        has_limits=any(tag.low is not None or tag.high is not None for tag in settings.tag_settings),
        trained=edges(settings.train),
        excluded=edges(settings.exclude),
    )
    rules.inputs, rules.tags = len(settings.inputs), len(settings.tags)
    if isinstance(settings.half_life, timedelta):
        rules.decay_per_microsecond = timedelta(microseconds=1) / settings.half_life
    else:
        rules.decay_per_record = 1 / settings.half_life
    rules.off_column = -1
    if off := settings.off:
        rules.off_column, rules.hold_off = settings.variables.index(off.tag), off.hold_off
        rules.off_below = -math.inf if off.below is None else off.below
        rules.off_above = math.inf if off.above is None else off.above
    return rules


def edges(periods: tuple[Period, ...]) -> list[int]:
    return [
        to_microseconds(time if time.tzinfo else time.replace(tzinfo=UTC))
        for period in periods
        for time in period
    ]


def new_wishes(settings: ModelSettings) -> Wishes:
    tags = settings.tag_settings
    return Wishes.of(
        tolerance=[tag.tolerance for tag in tags],
        direction=[{"high": 1, "low": -1, "both": 0}[tag.direction] for tag in tags],
        lasting=[(tag.lasting or timedelta()) // timedelta(microseconds=1) for tag in tags],
        low=[-math.inf if tag.low is None else tag.low for tag in tags],
        high=[math.inf if tag.high is None else tag.high for tag in tags],
    )


def new_progress(tags: int) -> Progress:
    progress = Progress.zeros(
        fingerprints=FINGERPRINTS,
        landmarks=LANDMARKS,
        variates=LEADING_PAIRS * len(VARIATES),
        values=tags,
        expected=tags,
    )
    progress.time = progress.time_before_jump = progress.settled_time = NO_TIME
    progress.broken, progress.values[:], progress.expected[:] = 1, math.nan, math.nan
    return progress


def new_sample(records: int, tags: int) -> Sample:
    sample = Sample.zeros(values=(records, tags), restarts=records)
    sample.needed, sample.until = records, NEVER
    return sample
