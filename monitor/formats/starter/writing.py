"""The config as commented TOML."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from monitor.engine.alerts import to_datetime
from monitor.formats.starter.choice import LIKELY_LABELS, ModelPlan
from monitor.formats.starter.profile import Profile
from monitor.formats.starter.shape import Shape

_WIDTH = 100


def write_config(path: Path, shape: Shape, profile: Profile, plans: list[ModelPlan]) -> str:
    count = len(profile.streams)
    about = f"{plans[0].records:,} records" + (f" in each of {count:,} streams, roughly" if count > 1 else "")
    if profile.span:
        about += ", from {:%Y-%m-%d %H:%M} to {:%Y-%m-%d %H:%M} UTC".format(*map(to_datetime, profile.span))
    lines = [
        f"# For {_toml(path.name)}: {about}.",
        "# Save this as monitor.toml, and try it: monitor replay -c monitor.toml DATA --report report.html",
        *_input(shape, profile),
        *(line for plan in plans for line in _model(plan)),
    ]
    return "\n".join(lines) + "\n"


def _input(shape: Shape, profile: Profile) -> Iterator[str]:
    yield "\n[input]"
    remarks = dict(shape.remarks)
    if not shape.timed:
        remarks["time_field"] = "the file has no times, so its rows count as one second apart"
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


def _model(plan: ModelPlan) -> Iterator[str]:
    yield "\n[[models]]"
    if plan.streams != "*":
        yield _setting("streams", plan.streams)
    yield "# Inputs drive the process: feeds, valves, setpoints, the weather. Outputs respond to them."
    if not plan.inputs:
        yield "# Move the inputs here, or run init again with patterns: --inputs 'feed*' --inputs '*.OP'"
    yield from _array("inputs", plan.inputs)
    yield from _array("outputs", plan.outputs)
    if plan.inputs:
        yield "# setpoints = []  # the inputs that operators move on purpose"
    if plan.period:
        yield _setting("period", plan.period, "rows are assembled on this grid: the usual step of a tag")
    yield _setting("warmup", plan.warmup, f"normal records to learn before scoring: {plan.warmup_reason}")
    for reason in dict.fromkeys(plan.left_out.values()):
        yield f"\n# Left out, {reason}{' (for replay --labels)' * (reason == LIKELY_LABELS)}:"
        yield from _wrapped("#   ", (tag for tag, why in plan.left_out.items() if why == reason))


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
