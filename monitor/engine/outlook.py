"""When a creeping tag will reach its fixed limit, if it goes on as it has since its onset."""

import math
from datetime import timedelta

from monitor.detect.faults import DRIFT
from monitor.detect.signals import PLAIN
from monitor.engine.status import Outlook
from monitor.engine.stream import Stream

DAY = timedelta(days=1) / timedelta(microseconds=1)
FASTEST, SLOWEST = (
    1.3,
    0.4,
)  # times the trend, which is high: a creep starts before it is noticed
PEAKS = 3.0  # standard deviations above its mean, that a tag reaches in ordinary running


def outlook(stream: Stream, tag: int) -> Outlook | None:
    """None unless the tag is drifting and has a limit."""
    wishes, faults, learner = stream.settings.tag_settings[tag], stream.faults, stream.learner
    if faults.kinds[tag] != DRIFT or (wishes.low, wishes.high) == (None, None):
        return None
    if learner is None or not learner.sections or stream.signals.types[tag] != PLAIN:
        return None
    section, output = learner.sections.holding(tag)
    level, logarithms = section.level, stream.signals.logarithms
    began = min(int(faults.onsets[tag]), int(level.creeping_since[output]))
    days = max(stream.progress.time - began, 1) / DAY
    trend = float(faults.departure[tag] + level.creep[output]) / days
    mean, limit = (
        float(level.middle[output] + faults.departure[tag]),
        wishes.high if trend > 0 else wishes.low,
    )
    in_units = trend * math.exp(mean) if logarithms else trend
    if limit is None or not trend or (logarithms and limit <= 0):
        return Outlook(in_units, None, None, None)
    room = math.copysign(1, trend) * ((math.log(limit) if logarithms else limit) - mean)
    peaks = PEAKS * math.hypot(level.swing[output], level.typical[output])
    earliest, latest = max(room - peaks, 0) / FASTEST, max(room, 0) / SLOWEST
    return Outlook(in_units, limit, earliest / abs(trend), latest / abs(trend))
