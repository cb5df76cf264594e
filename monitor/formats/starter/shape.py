"""How a file is laid out: the keys of `[input]` that read it, and the names that could be tags."""

import re
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from monitor.config.input import InputSettings
from monitor.config.models import ModelSettings
from monitor.config.settings import Settings, explain
from monitor.errors import InputError
from monitor.formats.documents import parse
from monitor.formats.hints import likely_formats
from monitor.formats.messages import Decoder, Line
from monitor.formats.tables.columns import (
    QUALITY_NAMES,
    TAG_NAMES,
    VALUE_NAMES,
    Roles,
    find_roles,
    holds_stamps,
)
from monitor.formats.tables.journal import quiet
from monitor.formats.tables.jsonlines import read_lines
from monitor.formats.tables.numbers import is_number, unit_of
from monitor.formats.tables.opening import MessageFile, opener
from monitor.formats.tables.stamps import TimeColumns, customary_order, is_stamp, respell, settle_order
from monitor.formats.tables.table import Table, cell_texts, fold

_TIME_NAME = re.compile(r"_?(time|timestamp|datetime|date[ _]time|ts|epoch)([ _](n|u|m)?s)?")
_STREAM_NAME = re.compile(r"stream|(asset|machine|device|equipment|station|turbine)([ _]?(id|name))?")
_MAYBE_STREAM_NAME = re.compile(r"(unit|line|plant|site|engine|pump)([ _]?(id|name|number))?")
_SURVEYED_RUNS = 16  # of about a megabyte


@dataclass(slots=True)
class Shape:
    keys: dict[str, Any]  # of [input]
    remarks: dict[str, str] = field(default_factory=dict)  # by key, what the user should check
    tags: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # name and reason
    per_tag: bool = False  # each line reports some tags only, so rows must be assembled
    timed: bool = True

    def input_settings(self) -> InputSettings:
        try:
            return InputSettings.model_validate(self.keys)
        except ValidationError as error:
            raise InputError(explain(error)) from None

    def settings(self) -> Settings:
        """Settings that read every tag, however many there are."""
        period = timedelta(seconds=1) if self.per_tag else None
        model = ModelSettings.model_construct(inputs=(), outputs=tuple(self.tags), period=period)
        return Settings.model_construct(models=(model,), input=self.input_settings())


def find_shape(path: Path, given: dict[str, Any]) -> Shape:
    shape = Shape(dict(given))
    basics = Shape({key: given[key] for key in ("encoding", "delimiter") if key in given}).input_settings()
    with opener(basics, [given[key] for key in ("time_field", "stream_field") if key in given]) as open_file:
        file = open_file(path)
        if isinstance(file, MessageFile):
            _shape_messages(path, basics.encoding, shape)
        else:
            _shape_table(file, shape)
    return shape


def _shape_table(table: Table, shape: Shape) -> None:
    if "stream_field" in shape.keys and table.find(shape.keys["stream_field"]) is None:
        raise table.lacks(shape.keys["stream_field"], "--stream-field")
    if "time_field" not in shape.keys:
        shape.keys["time_field"] = _time_column(table)
    roles = find_roles(table, shape.input_settings(), ())
    if roles.long and not _is_really_long(table, roles):
        roles = Roles(roles.time, roles.stream, None)
    if roles.stream is None and (stream := _stream_column(table, roles)) is not None:
        shape.keys["stream_field"], roles = table.names[stream], Roles(roles.time, stream, roles.long)
        shape.remarks["stream_field"] = "each of its values gets a model of its own"
    shape.timed = bool(roles.time)
    if roles.time and "date_order" not in shape.keys:
        _order_dates(TimeColumns(table, roles.time), shape)
    if roles.long:
        query = f"SELECT DISTINCT trim(c{roles.long.tag}::VARCHAR) FROM chunk"
        tags = {tag for chunk in table.chunks(quiet()) for tag in cell_texts(*chunk.query(query))}
        shape.tags, shape.per_tag = sorted(tags - {""}), True
        return
    repeats = Counter(table.names)
    for column, name in enumerate(table.names):
        if column in (*roles.time, roles.stream):
            continue
        if repeats[name] > 1:
            shape.left_out[name] = "the name of several columns"
        elif _is_text(table, column) and any(":" in cell for cell in table.first_cells[column]):
            shape.left_out[name] = "times"
        else:
            shape.tags.append(name)


def _is_text(table: Table, column: int) -> bool:
    cells = table.first_cells[column]
    return bool(cells) and not unit_of(table, column) and all(not is_number(cell) for cell in cells)


def _time_column(table: Table) -> str:
    """By preference a column of dates with clocks, then one named like a time, then one of dates."""

    def merit(column: int) -> tuple[bool, bool, bool]:
        cells, named = table.first_cells[column], bool(_TIME_NAME.fullmatch(fold(table.names[column])))
        dated = holds_stamps(table, column)
        usable = dated or (bool(cells) and not _is_text(table, column))
        return dated and ":" in cells[0], named and usable, dated and (named or _is_text(table, column))

    best = max(range(len(table.names)), key=merit)
    return table.names[best] if any(merit(best)) else "time" if table.find("time") is None else ""


def _is_really_long(table: Table, roles: Roles) -> bool:
    assert roles.long
    others = (cells for i, cells in enumerate(table.first_cells) if i not in (*roles.time, *roles.long))
    if any(is_number(cell) and re.search(r"[.,]\d*[1-9]", cell) for cells in others for cell in cells):
        return False  # further measurements, so the table is wide
    tags, values = _count_different(table, [(roles.long.tag,), (roles.long.value,)])[1:]
    return bool(roles.time) and (_is_text(table, roles.long.tag) or tags * 2 <= values)


def _stream_column(table: Table, roles: Roles) -> int | None:
    """One that is named like a stream, or one that tells apart the rows that share a time."""
    key = (*roles.time, *(roles.long[:1] if roles.long else ()))
    free = [i for i in range(len(table.names)) if i not in (*roles.time, *(roles.long or ()))]
    if named := [i for i in free if _STREAM_NAME.fullmatch(fold(table.names[i]))]:
        return named[0]
    for column in free if roles.time else ():
        if _is_text(table, column) or _MAYBE_STREAM_NAME.fullmatch(fold(table.names[column])):
            rows, without, within, values = _count_different(table, [key, (*key, column), (column,)])
            if without < 0.75 * rows and within > 0.99 * rows and values < rows:
                return column
    return None


def _count_different(table: Table, keys: list[tuple[int, ...]]) -> list[int]:
    """In the first chunk, the number of rows, and of different values for each group of columns."""
    counts = [f"count(DISTINCT row({', '.join(f'c{i}' for i in key)})) AS n{k}" for k, key in enumerate(keys)]
    with closing(table.chunks(quiet())) as chunks:
        for chunk in chunks:
            return [
                int(count[0]) for count in chunk.query(f"SELECT count(*), {', '.join(counts)} FROM chunk")
            ]
    return [0] * (1 + len(keys))


def _order_dates(source: TimeColumns, shape: Shape) -> None:
    """Written down even where this file settles it, since the next export may not."""
    first = source.table.first_cells[source.columns[0]][:1]
    if not first or not re.match(r"\d\d?[-/. ]+\d\d?[-/. ]", first[0]):
        return
    order = settle_order(source.stamps()) or customary_order(first[0])
    if order is None:
        dates = [
            both
            for date in {stamp.split()[0] for stamp in source.stamps() if stamp.strip()}
            if all(both := respell(date))
        ]
        spans = [_span([both[reading] or "" for both in dates]) for reading in (0, 1)]
        order = "day-first" if spans[0] < spans[1] else "month-first"
        shape.remarks["date_order"] = (
            f'CHECK: the file does not show whether {first[0].split()[0]} is "day-first" or "month-first"'
        )
    shape.keys["date_order"] = order


def _span(dates: list[str]) -> timedelta:
    return datetime.fromisoformat(max(dates)) - datetime.fromisoformat(min(dates)) if dates else timedelta(0)


def _shape_messages(path: Path, encoding: str, shape: Shape) -> None:
    with closing(read_lines(path, encoding, quiet())) as runs:
        lines = [line for run in islice(runs, _SURVEYED_RUNS) for line in run]
    if presets := [preset for line in lines[:20] for preset in likely_formats(line.value or b"")]:
        shape.keys["format"] = presets[0]
    form, example = shape.keys.get("format", "json"), _first_object(lines)
    if form == "telegraf":
        labels = _first_object_in(example.get("metrics", example)).get("tags", {})
        named = (
            name for name in labels if _STREAM_NAME.fullmatch(name) or _MAYBE_STREAM_NAME.fullmatch(name)
        )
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

    times = [key for key in example if _TIME_NAME.fullmatch(fold(key))]
    times += [key for key, value in example.items() if isinstance(value, str) and is_stamp(value)]
    shape.keys.setdefault("time_field", next(iter(times), "time"))
    shape.timed = shape.keys["time_field"] in example
    if streams := [key for key in example if _STREAM_NAME.fullmatch(fold(key))]:
        shape.keys.setdefault("stream_field", streams[0])
    if (tag := named(TAG_NAMES)) and (value := named(VALUE_NAMES)):
        shape.keys["layout"] = {"tag": tag, "value": value}
        if quality := named(QUALITY_NAMES):
            shape.keys["layout"] |= {"quality": quality, "good": ["good", "ok", True, 192]}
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
