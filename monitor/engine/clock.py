"""Whether a record is the stream's next, from its stamp: not resent, not late, and with no gap before it.

A record that shares a stamp with the one before is kept unless its values are the same too. A stamp that
jumps ahead is undone if the next few come back. Late records that keep coming in order, and are not ones
seen before, mean that the clock was set back, and the stream follows it.
"""

from monitor.engine.records import NO_TIME
from monitor.engine.state import DUPLICATE, FINGERPRINTS, LANDMARK_SPACING, LANDMARKS, LATE, Progress
from monitor.kernel.compiler import compiled
from monitor.kernel.packed import Counts

ACCEPTED = -1
SECOND = 1_000_000
GAP = 5.0  # usual intervals
JUMP_RECORDS = 5  # for which a jump can be undone
RESET_RECORDS = LANDMARK_SPACING + 2  # a resent stretch this long includes a landmark


@compiled
def admit(progress: Progress, time: int, bits: Counts) -> int:
    """Move the clock and return ACCEPTED, or say why not. `bits` are the record's values."""
    fingerprint = time
    for word in bits:
        fingerprint = (fingerprint ^ int(word) ^ (fingerprint >> 29)) * 0x2545F4914F6CDD1D
    if time <= progress.time:
        if _among(progress.fingerprints, fingerprint) or (
            time < progress.time and _among(progress.landmarks, fingerprint)
        ):
            progress.late_run = 0
            return DUPLICATE
        if time < progress.time and not _follow_back(progress, time):
            return LATE
    if progress.time != NO_TIME:
        _advance(progress, time)
    progress.time, progress.late_run = time, 0
    progress.fingerprints[progress.accepted % FINGERPRINTS] = fingerprint
    if progress.accepted % LANDMARK_SPACING == 0:
        progress.landmarks[progress.accepted // LANDMARK_SPACING % LANDMARKS] = fingerprint
    progress.accepted += 1
    return ACCEPTED


@compiled
def _among(fingerprints: Counts, fingerprint: int) -> bool:
    found = 0
    for known in fingerprints:
        found += known == fingerprint
    return found > 0


@compiled
def _follow_back(progress: Progress, time: int) -> bool:
    progress.late_run = progress.late_run + 1 if time >= progress.late_time else 1
    progress.late_time = time
    # Only a record nearer the jump's start than its end says that the jump was wrong.
    before = progress.time_before_jump
    undone = (
        progress.since_jump < JUMP_RECORDS
        and before <= time
        and (before == NO_TIME or time - before < progress.time - time)
    )
    if not undone and progress.late_run < RESET_RECORDS:
        return False
    if progress.accepted <= JUMP_RECORDS:
        progress.interval = progress.pace = 0.0
    progress.time = progress.settled_time = time
    progress.since_jump, progress.broken = JUMP_RECORDS, 1
    return True


@compiled
def _advance(progress: Progress, time: int) -> None:
    step = float(time - progress.time)
    if progress.settled_time != NO_TIME:
        progress.elapsed += progress.time - progress.settled_time
    progress.settled_time = progress.time
    progress.since_jump += 1
    if progress.interval == 0:
        progress.interval = step
        if step > 0 and progress.accepted == 1:
            progress.time_before_jump, progress.since_jump = progress.time, 0
    elif step > 0:
        if step > GAP * progress.interval:
            progress.time_before_jump, progress.since_jump, progress.broken = progress.time, 0, 1
            step = GAP * progress.interval
        progress.interval += (step - progress.interval) / 16
    progress.pace += (step - progress.pace) / min(progress.accepted, 512)
