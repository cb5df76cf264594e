"""A JSON Lines file's format, its time and stream fields, and its tags."""

from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from monitor.formats.documents import parse
from monitor.formats.hints import likely_formats
from monitor.formats.messages import Decoder, Line
from monitor.formats.tables.columns import (
    QUALITY_NAMES,
    TAG_NAMES,
    VALUE_NAMES,
)
from monitor.formats.tables.journal import quiet
from monitor.formats.tables.jsonlines import read_lines
from monitor.formats.tables.stamps import is_stamp
from monitor.formats.tables.table import fold
from monitor.setup.shape import MAYBE_STREAM_NAME, STREAM_NAME, TIME_NAME, Shape

_SURVEYED_RUNS = 32  # of half a megabyte


def shape_messages(path: Path, encoding: str, shape: Shape) -> None:
    with closing(read_lines(path, encoding, quiet())) as runs:
        lines = [line for run in islice(runs, _SURVEYED_RUNS) for line in run]
    if presets := [preset for line in lines[:20] for preset in likely_formats(line.value or b"")]:
        shape.keys["format"] = presets[0]
    form, example = shape.keys.get("format", "json"), _first_object(lines)
    if form == "telegraf":
        labels = _first_object_in(example.get("metrics", example)).get("tags", {})
        named = (name for name in labels if STREAM_NAME.fullmatch(name) or MAYBE_STREAM_NAME.fullmatch(name))
        shape.keys.setdefault("stream_field", next(named, "name"))
        shape.remarks["stream_field"] = (
            'CHECK: the Telegraf tag that names the unit, or "name" for the measurement'
        )
    elif form in ("json", "connect"):
        _name_fields(_first_object_in(example.get("payload", example)), shape)
    shape.per_tag = True  # until the survey is done, since some formats need a period
    surveyed = Decoder(shape.settings()).survey(lines)
    order = {name: place for place, name in enumerate([*example, *_first_object_in(example.get("values"))])}
    tags = {tag for tags in surveyed.values() for tag in tags if tag}
    shape.tags = sorted(tags, key=lambda tag: (order.get(tag, len(order)), tag))
    shape.per_tag = bool(shape.input_settings().layout.value)
    if shape.tags and not shape.per_tag:
        refused = Decoder(shape.settings()).decode(lines[:5000]).rejections
        shape.per_tag = any(rejection.reason == "needs_period" for rejection in refused)


def _name_fields(example: dict[str, Any], shape: Shape) -> None:
    def named(names: tuple[str, ...]) -> str | None:
        return next((key for name in names for key in example if fold(key) == name), None)

    times = [key for key in example if TIME_NAME.fullmatch(fold(key))]
    times += [key for key, value in example.items() if isinstance(value, str) and is_stamp(value)]
    shape.keys.setdefault("time_field", next(iter(times), "time"))
    shape.timed = shape.keys["time_field"] in example
    if streams := [key for key in example if STREAM_NAME.fullmatch(fold(key))]:
        shape.keys.setdefault("stream_field", streams[0])
    given = shape.keys.get("layout", {})
    if (tag := given.get("tag") or named(TAG_NAMES)) and (value := given.get("value") or named(VALUE_NAMES)):
        shape.keys["layout"] = {"tag": tag, "value": value}
        if quality := named(QUALITY_NAMES):
            shape.keys["layout"] |= {"quality": quality, "good": given.get("good", ["good", "ok", True, 192])}
            shape.remarks["layout"] = "CHECK: 'good' must list every quality that means good"


def _first_object(lines: list[Line]) -> dict[str, Any]:
    for line in lines[:20]:
        with suppress(ValueError):
            if found := _first_object_in(parse(line.value or b"")):
                return found
    return {}


def _first_object_in(document: Any) -> dict[str, Any]:
    document = document[0] if isinstance(document, list) and document else document
    return document if isinstance(document, dict) else {}
