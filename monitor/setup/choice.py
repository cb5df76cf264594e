"""Which tags to model, with what period, and how much of the file a warm-up may take."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from glob import escape
from math import log
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from monitor.config.base import suggestion
from monitor.config.models import LEAST_WARMUP, MAX_TAGS, MOST_WARMUP, OffCondition
from monitor.errors import InputError
from monitor.formats.tables.table import fold
from monitor.setup.profile import Profile
from monitor.setup.shape import Shape

_LABEL = re.compile(
    r"fault|anomal|label|attack|change.?point|outlier|failure|(?<![a-z])(class|target|truth)(?![a-z])"
)
_MAX_MODELS = 50
_PERIODS = {
    f"{count}{unit}": count * seconds
    for unit, seconds, counts in (
        ("ms", 0.001, (1, 2, 5, 10, 20, 50, 100, 200, 250, 500)),
        ("s", 1, (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30)),
        ("m", 60, (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30)),
        ("h", 3600, (1, 2, 3, 4, 6, 8, 12, 24)),
    )
    for count in counts
}

LIKELY_LABELS = "likely labels"
COUNTERS = "counters, which only rise"
NO_NUMBERS = "text, or no numbers"


class Warmup(NamedTuple):
    value: int | str  # records, or a duration
    reason: str
    rows: int  # of the file, that it takes


@dataclass(frozen=True, slots=True)
class ModelPlan:
    streams: str
    inputs: list[str]
    outputs: list[str]
    left_out: dict[str, str]  # name and reason
    period: str | None
    records: int  # of a usual stream
    stream_count: int
    warmup: Warmup  # at first, the longest that the file allows
    counters: list[str]  # not yet told from totals
    guessed_inputs: bool = False
    setpoints: list[str] = field(default_factory=list)
    conditions: dict[str, str] = field(default_factory=dict)  # set-points that the trial found, and why
    stepping_outputs: list[str] = field(default_factory=list)
    moving_together: list[str] = field(default_factory=list)
    types: dict[str, str] = field(default_factory=dict)
    off: OffCondition | None = None
    mode_field: str | None = None


def plan_models(path: Path, shape: Shape, profile: Profile, patterns: Sequence[str]) -> list[ModelPlan]:
    """One model for all streams; or, where they have different tags, one for each."""
    has = profile.figures["numbers"] > 0
    groups = {"*": list(profile.streams.values())}
    if len(has) <= _MAX_MODELS and (has != has[0]).any():
        groups = {escape(stream): [code] for stream, code in profile.streams.items()}
    inputs, insisted = _match(patterns, shape.tags)
    plans = [_plan(streams, codes, shape, profile, inputs, insisted) for streams, codes in groups.items()]
    if usable := [plan for plan in plans if plan.outputs]:
        return usable
    if any(plan.inputs for plan in plans):
        raise InputError("--inputs matches every usable tag, but a model needs at least one output")
    reasons = ", ".join(
        sorted(
            {
                reason
                for plan in plans
                for reason in [*plan.left_out.values(), *[COUNTERS for _ in plan.counters]]
            }
        )
    )
    raise InputError(f"{path} has no tag to model; its columns are: {reasons}")


def _match(patterns: Sequence[str], tags: list[str]) -> tuple[set[str], set[str]]:
    """The tags that the patterns match, and those among them that were named outright."""
    matched, named = set(), set()
    for given in patterns:
        for pattern in [given] if fold(given) in map(fold, tags) else given.split(","):
            exact = {tag for tag in tags if tag == pattern} or {t for t in tags if fold(t) == fold(pattern)}
            found = exact or {tag for tag in tags if fnmatchcase(fold(tag), fold(pattern))}
            if not found:
                raise InputError(f"--inputs {pattern!r} matches no tag{suggestion(pattern, tags)}")
            matched |= found
            named |= exact
    return matched, named


def _plan(
    streams: str, codes: list[int], shape: Shape, profile: Profile, inputs: set[str], insisted: set[str]
) -> ModelPlan:
    own = {name: figures[codes] for name, figures in profile.figures.items()}
    total = {name: own[name].sum(axis=0) for name in ("cells", "numbers", "fractions", "rises", "falls")}
    left_out, kept, normal = dict(shape.left_out), list[str](), np.inf
    for column, tag in enumerate(shape.tags):
        reason = _reason(tag, **{name: int(sums[column]) for name, sums in total.items()})
        if reason == LIKELY_LABELS:
            faulty = own["leading_zeros"][:, column] < own["numbers"][:, column]
            normal = min(normal, own["leading_zeros"][faulty, column].min(initial=np.inf))
        if reason == NO_NUMBERS and profile.suspected[:, column].any():
            reason = "constant"
        if reason is None or (tag in insisted and reason != NO_NUMBERS):
            reason = None if len(kept) < MAX_TAGS else f"past the limit of {MAX_TAGS} tags"
        if reason is None:
            kept.append(tag)
        elif reason != NO_NUMBERS or streams == "*" or not profile.figures["numbers"][:, column].any():
            left_out[tag] = reason
    records, period = int(np.median(own["cells"].max(axis=1))), None
    if shape.per_tag:
        step = median(profile.steps or [1])
        period = min(_PERIODS, key=lambda name: abs(log(_PERIODS[name] / step)))
        records = min(records, int(np.ptp(profile.span) / 1e6 / _PERIODS[period]) + 1)
    counters = [tag for tag, reason in left_out.items() if reason == COUNTERS][: MAX_TAGS - len(kept)]
    return ModelPlan(
        streams,
        [tag for tag in kept if tag in inputs],
        [tag for tag in kept if tag not in inputs],
        {tag: reason for tag, reason in left_out.items() if tag not in counters},
        period,
        records,
        len(codes),
        _longest_warmup(records, normal),
        counters,
    )


def _reason(tag: str, cells: int, numbers: int, fractions: int, rises: int, falls: int) -> str | None:
    """Why a tag is better left out."""
    if not numbers:
        return NO_NUMBERS
    if not fractions and _LABEL.search(fold(tag).replace("default", "")):
        return LIKELY_LABELS
    if not rises + falls:
        return "constant"
    if numbers * 2 < cells:
        return "missing in most rows"
    # A counter of whole numbers may also be reset now and then.
    if rises >= 10 and falls * 50 <= (0 if fractions else rises):
        return COUNTERS
    return None


def _longest_warmup(records: int, normal: float) -> Warmup:
    bounds = [(records // 2, "half of this file"), (MOST_WARMUP, "the most allowed")]
    if LEAST_WARMUP <= normal < np.inf:
        bounds.append((int(normal), "until the first labelled fault"))
    rows, reason = min(bounds)
    return Warmup(max(rows, LEAST_WARMUP), reason, rows)
