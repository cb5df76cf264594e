"""A running stream takes the baseline that a replay learned."""

import numpy as np

from monitor.detect.faults import ACCEPTED
from monitor.detect.signals import ANGLE, TOTAL, TURN
from monitor.engine.baseline import calm
from monitor.engine.stream import MOST_MODES, Stream
from monitor.errors import CommandRefusedError


def replace_learners(running: Stream, seed: Stream) -> None:
    """For each mode that the seed has learned. The stream keeps its clock, counts and sensors' state."""
    learned = {mode: learner for mode, learner in seed.learners.items() if learner.is_warm}
    if not learned:
        raise CommandRefusedError("the replay did not finish its warm-up")
    if len(running.learners | learned) > MOST_MODES:
        raise CommandRefusedError(f"the stream would have more than {MOST_MODES} modes")
    # Both baselines must go on reading the tags in one way, or `rollback` could not return.
    own, new = running.signals, seed.signals
    apart = ((own.types == ANGLE) | (new.types == ANGLE)) & (np.abs(own.centres - new.centres) > TURN / 4)
    if (unlike := np.flatnonzero(apart | ((own.types == TOTAL) != (new.types == TOTAL)))).size:
        tag = running.settings.tags[unlike[0]]
        raise CommandRefusedError(f"the two disagree on the type of {tag!r}, or on where that angle points")
    everything = np.ones(len(running.settings.tags), np.bool_)
    for mode, learner in learned.items():
        learner.sample = learner.previous = None
        calm(learner, running.faults if mode == running.mode else None, everything, ACCEPTED)
        if (old := running.learners.get(mode)) and old.is_warm:
            learner.previous, old.previous, old.sample = old, None, None
    running.learners = running.learners | learned
    running.progress.broken = 1
