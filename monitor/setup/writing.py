"""The config as commented TOML."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from monitor.engine.alerts import to_datetime
from monitor.setup.choice import LIKELY_LABELS, ModelPlan
from monitor.setup.profile import Profile
from monitor.setup.shape import Shape
from monitor.setup.trial import NOISY, Rehearsal

_WIDTH = 100
_CULPRITS = 8
_NEXT = """
# To go live, fill these in. `monitor check` then tries them, and `monitor run` starts.
# [kafka]
# bootstrap_servers = "127.0.0.1:9092"
# topics = ["plant.measurements"]
#
# [[routes]]
# kind = "apprise"  # chat, pagers and e-mail
# urls = ["https://hooks.slack.com/services/..."]"""


def write_config(
    path: Path, shape: Shape, profile: Profile, plans: list[ModelPlan], trials: Sequence[Rehearsal | str] = ()
) -> str:
    count = len(profile.streams)
    about = f"{plans[0].records:,} records" + (f" in each of {count:,} streams, roughly" if count > 1 else "")
    if profile.span:
        zone = ZoneInfo(shape.keys.get("timezone", "UTC"))
        first, last = (to_datetime(time).astimezone(zone) for time in profile.span)
        about += f", from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M %Z}"
    lines = [
        f"# For {_toml(path.name)}: {about}.",
        "# Save this as monitor.toml, and try it: monitor replay -c monitor.toml DATA --report report.html",
        *_input(shape, profile),
        *(line for plan, trial in zip_longest(plans, trials) for line in _model(plan, trial)),
        _NEXT,
    ]
    return "\n".join(lines) + "\n"


def _input(shape: Shape, profile: Profile) -> Iterator[str]:
    yield "\n[input]"
    remarks = dict(shape.remarks)
    if not shape.timed:
        remarks.setdefault("time_field", "the file has no times, so its rows count as one second apart")
    elif profile.steps_back and not shape.per_tag:
        remarks["time_field"] = (
            f"CHECK: time steps back at {profile.steps_back:,} of the rows; "
            "set stream_field if they mix several units, or timezone if the clocks went back"
        )
    for key, value in shape.keys.items():
        yield _setting(key, value, remarks.get(key))
    if shape.timed and "timezone" not in shape.keys:
        yield '# timezone = "Europe/Berlin"  # of times without an offset; UTC unless set'
    if sentinels := profile.sentinels():
        yield _setting("missing_values", sentinels, "these occur, and look like marks for a failed reading")
    else:
        yield "# missing_values = [-9999]  # numbers that mark a failed reading"


def _model(plan: ModelPlan, trial: Rehearsal | str | None) -> Iterator[str]:
    yield "\n[[models]]"
    if plan.streams != "*":
        yield _setting("streams", plan.streams)
    yield "# Inputs drive the process: feeds, valves, setpoints, the weather. Outputs respond to them."
    if not plan.inputs:
        yield "# Move the inputs here, or run init again with patterns: --inputs 'feed*' --inputs '*.OP'"
    elif plan.guessed_inputs:
        yield "# CHECK: these are guessed from names and behaviour. Correct them, or run init with --inputs."
    yield from _array("inputs", plan.inputs)
    yield from _array("outputs", plan.outputs)
    if plan.moving_together:
        yield "# CHECK: these move together. If one drives the rest, smaller faults show with it as an input:"
        yield from _wrapped("#   ", plan.moving_together)
    if plan.stepping_outputs:
        yield "# CHECK: these rest and then step. If operators set them, make them inputs and setpoints:"
        yield from _wrapped("#   ", plan.stepping_outputs)
    for reason in dict.fromkeys(plan.conditions.values()):
        yield f"# CHECK: {reason}."
        yield "# They kept a trial in alert, so they are setpoints. To watch one, make it an output:"
        yield from _wrapped("#   ", (tag for tag, why in plan.conditions.items() if why == reason))
    if plan.setpoints:
        yield "# CHECK: these inputs seem to move in normal running, so their moves raise nothing."
        yield from _array("setpoints", plan.setpoints)
    elif plan.inputs:
        yield "# setpoints = []  # the inputs that operators move on purpose"
    if plan.off:
        remark = (
            "CHECK: outputs collapse while this rests. Nothing is judged then, or for hold_off records after"
        )
        yield _setting("off", plan.off.model_dump(exclude_none=True), remark)
    if plan.mode_field:
        remark = "CHECK: outputs stop and start with this, so each of its values gets a model"
        yield _setting("mode_field", plan.mode_field, remark)
    if plan.period:
        yield _setting("period", plan.period, "rows are assembled on this grid: the usual step of a tag")
    yield _setting("warmup", plan.warmup.value, plan.warmup.reason)
    if isinstance(plan.warmup.value, str):
        yield "# It must be normal running. To spare the daemon the wait, use replay --save-state."
    for tag, kind in plan.types.items():
        remark = (
            "it wraps round at 360" if kind == "angle" else "it counts up, so its increments are modelled"
        )
        yield _setting(f"tags.{_toml(tag)}.type", kind, f"CHECK: {remark}")
    if isinstance(trial, Rehearsal):
        yield from _trial(trial)
    elif trial:
        yield f"\n# This model was not tried on the file, since {trial}."
    for reason in dict.fromkeys(plan.left_out.values()):
        yield f"\n# Left out, {reason}{' (for replay --labels)' * (reason == LIKELY_LABELS)}:"
        yield from _wrapped("#   ", (tag for tag, why in plan.left_out.items() if why == reason))


def _trial(trial: Rehearsal) -> Iterator[str]:
    streams = f" of {trial.streams} streams" * (trial.streams > 1)
    yield (
        f"\n# Tried on {trial.records:,} records{streams} after the warm-up: "
        f"{trial.alerts:,} alert{'s' * (trial.alerts != 1)}, and in alert for {trial.in_alert:.1%} of them."
    )
    if trial.in_alert > NOISY:
        yield "# CHECK: that is much of the time. If the plant was sound, these tags need another input, a"
        yield "# tolerance, or to be setpoints. If it changed for good, try replay --accept-after."
        for tag, share in list(trial.culprits.items())[:_CULPRITS]:
            yield f"#   {_toml(tag)}: in alert for {share:.0%}"
    if not trial.sights:
        return
    yield "# The share of each output's variance that is predicted, and the smallest lasting change caught:"
    width = max(len(_toml(tag)) for tag in trial.sights)
    for tag, sight in trial.sights.items():
        explained = "-" if sight.explained is None else f"{sight.explained:.0%}"
        tolerance = "-" if sight.tolerance is None else f"{float(f'{sight.tolerance:.2g}'):g}"
        verdict = "  CHECK: cannot be watched within the range that it has here" * sight.is_blind
        yield f"#   {_toml(tag):{width}}  {explained:>4}  {tolerance:>8}{verdict}"


def _setting(key: str, value: Any, remark: str | None = None) -> str:
    line = f"{key} = {_toml(value)}"
    if not remark:
        return line
    return f"{line}  # {remark}" if len(line + remark) < _WIDTH - 4 else f"# {remark}\n{line}"


def _array(key: str, tags: list[str]) -> list[str]:
    line = _setting(key, tags)
    return [line] if len(line) <= _WIDTH else [f"{key} = [", *_wrapped("    ", tags), "]"]


def _wrapped(indent: str, names: Iterable[str]) -> Iterator[str]:
    line = indent
    for item in (f"{_toml(name)}, " for name in names):
        if line != indent and len(line + item) > _WIDTH:
            yield line.rstrip()
            line = indent
        line += item
    yield line.rstrip()


def _toml(value: Any) -> str:
    r"""JSON's strings, numbers and arrays are TOML's, but for one control character.

    >>> print(_toml({"tag": 'a"\x7f', "good": [True, 192]}))
    { tag = "a\"\u007f", good = [true, 192] }
    """
    if isinstance(value, dict):
        return (
            "{ "
            + ", ".join(
                f"{key if key.isascii() and key.isidentifier() else _toml(key)} = {_toml(inner)}"
                for key, inner in value.items()
            )
            + " }"
        )
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
