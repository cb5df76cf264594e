"""Guesses at what each tag is: an input, a set-point, an angle or a total."""

import re

import numpy as np

from monitor.detect.signals import TYPES, guess_type
from monitor.engine.records import NO_TIME
from monitor.setup.excerpt import Log, present, runs

_SETPOINT_WORDS = {"sp", "setpoint", "setpt", "ref", "reference", "demand", "target"}
_INPUT_WORDS = {
    *("amb", "ambient", "outdoor", "outside", "wind", "humidity", "irradiance", "irradiation", "radiation"),
    *("op", "mv", "xmv", "cmd", "command", "valve", "damper", "pitch", "throttle"),
    *("feed", "inlet", "load", "speed", "rpm"),
    *_SETPOINT_WORDS,
}
_RESPONSE_WORDS = {"vib", "vibration", "bearing", "winding", "pv", "out", "outlet", "discharge"}
_REST = 20  # records without a change
_FEW_LEVELS = 8
_PARTS = 16
_WALK = 5  # times the scatter within parts, that their levels span in 95% of random walks


def _words(tag: str) -> set[str]:
    """
    >>> sorted(_words("FIC101.feedRate_SP"))
    ['feed', 'fic', 'rate', 'sp']
    """
    spaced = re.sub(r"(?i)set[ _]?point", " setpoint ", tag)
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", spaced)}


def is_named_as_input(tag: str) -> bool:
    words = _words(tag)
    return is_named_as_setpoint(tag) or bool(words & _INPUT_WORDS and not words & _RESPONSE_WORDS)


def is_named_as_setpoint(tag: str) -> bool:
    return bool(_words(tag) & _SETPOINT_WORDS)


def is_set_by_hand(logs: list[Log], tag: str) -> bool:
    """Whether it rests, and now and then steps or ramps to another level, where it rests again."""
    series = (present(log.values[tag]) for log in logs)
    verdicts = [_rests_and_steps(values) for values in series if (values != values[:1]).any()]
    return 2 * sum(verdicts) > len(verdicts)


def _rests_and_steps(values: np.ndarray) -> bool:
    starts, lengths = runs(values)
    rests = lengths >= _REST
    levels = values[starts[rests]]
    steps = np.abs(np.diff(levels))
    if lengths[rests].sum() < 0.8 * len(values) or not steps.any():
        return False
    if len(np.unique(levels)) <= _FEW_LEVELS and np.median(lengths) >= _REST:
        return True
    # A coarse sensor moves by its last digit, and one that is seldom read moves on a schedule.
    is_coarse = np.median(steps) < 1.5 * np.diff(np.unique(values)).min()
    is_scheduled = len(starts) > _FEW_LEVELS and np.mean(lengths == np.median(lengths[rests])) > 0.5
    return not is_coarse and not is_scheduled


def moving_together(log: Log, tags: list[str]) -> list[str]:
    """The largest such group, if it has three tags. Data cannot show which of them drives the others."""
    varied = [tag for tag in tags if len(own := present(log.values[tag])) and np.ptp(own) > 0]
    if len(varied) < 3:
        return []
    values = np.array([log.values[tag] for tag in varied])
    close = np.abs(np.corrcoef(np.nan_to_num(values - np.nanmean(values, axis=1, keepdims=True)))) > 0.9
    group = [tag for tag, is_in in zip(varied, close[close.sum(axis=1).argmax()], strict=True) if is_in]
    return group if len(group) >= 3 else []


def type_of(logs: list[Log], tag: str) -> str | None:
    kinds = {guess_type(own) for log in logs if len(own := present(log.values[tag])) > _REST}
    return next((name for name, kind in TYPES.items() if kind in kinds), None)


def counts_something(log: Log, tag: str) -> bool:
    """Whether a tag that only rises meters a flow, rather than rows or time."""
    known = ~np.isnan(log.values[tag])
    rises = np.diff(log.values[tag][known])
    if log.times[0] != NO_TIME and _is_clock(rises, np.diff(log.times[known])):
        return False
    rises = rises[rises > 0]
    return len(rises) > _REST and len(np.unique(np.round(rises / np.median(rises), 2))) > _FEW_LEVELS


def _is_clock(rises: np.ndarray, intervals: np.ndarray) -> bool:
    moving = (intervals > 0) & (rises > 0)  # a meter of running hours pauses
    rates = rises[moving] / intervals[moving]
    return len(rates) > 0 and bool(np.mean(np.isclose(rates, np.median(rates), rtol=0.01, atol=0)) > 0.8)


def wanders(values: np.ndarray) -> bool:
    """Whether its level never settles, as with a season, and moves by far more than it scatters."""
    if len(values := present(values)) < _PARTS * _REST:
        return False
    parts = np.array([np.quantile(part, [0.25, 0.5, 0.75]) for part in np.array_split(values, _PARTS)])
    levels, scatter = parts[:, 1], np.median(parts[:, 2] - parts[:, 0])
    # Von Neumann's ratio is 2 for levels that are independent, and about 0.4 for a random walk.
    return bool(np.mean(np.diff(levels) ** 2) < 0.8 * levels.var() and np.ptp(levels) > _WALK * scatter)


def is_switched(values: np.ndarray) -> bool:
    """Whether it mostly rests at one level, and time and again leaves it for a while, as a standby does."""
    if not len(values := present(values)):
        return False
    distances = np.abs(values - np.median(values))
    usual, far = np.quantile(distances, [0.5, 0.99])
    starts, lengths = runs(away := distances > far / 4)
    return bool(usual < far / 50 and np.count_nonzero(away[starts] & (lengths >= _REST)) > 1)
