"""Messages of any layout to records of (tag, value) readings, as `[input.layout]` directs."""

from base64 import b64decode
from collections.abc import Iterable
from itertools import chain, groupby, repeat
from operator import itemgetter, or_
from types import NoneType
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.config.input import InputSettings
from monitor.config.layout import steps
from monitor.engine.records import Integers
from monitor.formats.documents import parse, parse_quickly, past_limits
from monitor.formats.hints import format_hint
from monitor.formats.intake import Intake, take
from monitor.formats.items import Column, Items, Object, Path, only_objects
from monitor.formats.quality import is_good
from monitor.formats.streams import id_splitter
from monitor.formats.values import BAD_QUALITY, label

_KEY = "@key"
_STATUS_TYPES = (19, "StatusCode")  # OPC UA's built-in type, by number or by name
# Kinds whose values a set tells apart: to it, True, 1 and 1.0 are the same.
_TOLD_APART: list[set[type]] = [set(), {bool}, {int}, {float}]


class TagReadings(NamedTuple):
    """Records, each of one stream and time; and their readings, in the same order."""

    at: Integers  # the message that each record came from
    streams: list[Any]
    stamps: list[Any]
    modes: dict[str, list[Any]]  # by `mode_field`
    record: Integers  # the record that each reading belongs to
    tags: list[str]
    values: list[Any]


class Mapping:
    def __init__(self, settings: InputSettings, mode_fields: set[str], tags: Iterable[str]) -> None:
        """`tags` are those of all models."""
        self._format, self._layout = settings.format, settings.layout
        layout = settings.layout
        self._items, self._tag, self._value, self._values, self._quality = (
            list(map(steps, paths))
            for paths in (layout.items, layout.tag, layout.value, layout.values, layout.quality)
        )
        self._time = list(map(steps, layout.time)) or [(settings.time_field,)]
        self._stream = [list(map(steps, part)) for part in layout.stream] or [
            self._labelled(settings.stream_field)
        ]
        self._modes = {field: self._labelled(field) for field in mode_fields}
        typed = self._value if layout.good == "opcua" else []
        self._types: list[Path] = [(*path[:-1], key) for path in typed for key in ("Type", "UaType")]
        self._split = id_splitter(settings.tag_pattern) if settings.tag_pattern else None
        sought = list(chain(self._tag, self._time, self._quality, *self._stream, *self._modes.values()))
        self._scoped = {path[0] for path in sought if path}
        self._whole = self._items == [()] and not (layout.envelope or layout.ignore or _KEY in self._scoped)
        self.header = set() if self._value else {path[-1] for path in sought + self._values if path}
        """The fields that may stand among a message's tags without being tags."""
        self.never_tags = set() if self._split else self.header.difference(tags, mode_fields)
        self._read_from_items = {path[0] for path in sought + self._value + self._values if path}

    def _labelled(self, field: str) -> list[Path]:
        return [(*steps(self._layout.labels), field), (field,)] if self._layout.labels else [(field,)]

    def read(self, at: Integers, intake: Intake) -> TagReadings:
        items = self._gather(at, intake)
        items.read_ahead(self._read_from_items)
        tags, values, record = self._narrow(items) if self._value else self._wide(items)
        # A member with no status of its own is good, whatever the status of the set that it is in.
        qualities = items.first(self._quality) if self._layout.by_member else items.find(self._quality)
        if not qualities.is_empty and (bad := self._bad(qualities)) is not None:
            for reading in np.flatnonzero(bad[record]).tolist():
                values[reading] = BAD_QUALITY
        if not (types := items.first(self._types)).is_empty:
            # A Variant has no room for a status, so a bad one is sent in place of the value.
            for reading in [at for at, kind in enumerate(types.cells) if kind in _STATUS_TYPES]:
                values[reading] = BAD_QUALITY
        readings = TagReadings(
            np.repeat(np.array(items.messages, np.int64), items.sizes),
            self._streams(items),
            items.find(self._time).cells,
            {field: items.find(paths).cells for field, paths in self._modes.items()},
            record,
            tags,
            values,
        )
        if unnamed := self._unnamed(items, readings):
            intake.decoded.dropped["absent_stream"] += unnamed
        return self._split_ids(readings)

    def _bad(self, qualities: Column) -> NDArray[np.bool_] | None:
        """Which are not good; None if all are."""
        cells, good = qualities.cells, self._layout.good
        if qualities.kinds - {str, NoneType} not in _TOLD_APART:
            return ~np.fromiter(map(is_good, cells, repeat(good)), np.bool_)
        bad = {quality for quality in set(cells) if not is_good(quality, good)}
        return np.fromiter(map(bad.__contains__, cells), np.bool_) if bad else None

    def _streams(self, items: Items) -> list[Any]:
        if items.scopes.keys and all(items.first(paths).is_empty for paths in self._stream):
            return items.spread(_joined([items.scopes.first(paths).cells for paths in self._stream]))
        return _joined([items.find(paths).cells for paths in self._stream])

    def _unnamed(self, items: Items, readings: TagReadings) -> int:
        """How many records lack what tells their unit from the others of their source."""
        if not (self._layout.labels or len(self._stream) > 1):
            return 0
        paths = self._stream[-1]
        if not items.scopes.first(paths).has_holes or not (last := items.find(paths)).has_holes:
            return 0
        lacking = {at for at, part in enumerate(last.cells) if part is None}
        if not self._layout.labels:
            lacking = {at for at in lacking if readings.streams[at] is not None}
        if lacking and self._split:
            named = zip(readings.record.tolist(), map(self._split, readings.tags), strict=True)
            lacking -= {at for at, (stream, _) in named if stream}
        return len(lacking)

    def _gather(self, at: Integers, intake: Intake) -> Items:
        items = Items()
        documents, _ = parse_quickly(take(intake.bodies, at), msgspec.json.decode)
        if self._whole and set(map(type, documents)) == {dict}:
            items.add_whole(documents, at.tolist())
            return items
        for message, document in zip(at.tolist(), documents, strict=True):
            try:
                document = parse(intake.bodies[message]) if document is None else document
                if self._layout.envelope:
                    document = _unwrap(document, self._layout.envelope)
            except ValueError as error:
                intake.fault(message, "malformed", str(error))
                continue
            key = intake.keys[message] if _KEY in self._scoped else None
            scope = {_KEY: key.decode(errors="replace")} if key else {}
            for path in self._items:
                if self._walk(document, path, scope, message, items):
                    break
            else:
                where = " or ".join(map(repr, self._layout.items))
                detail = "not a JSON object" if where == "'.'" else f"no JSON object at {where}"
                intake.fault(message, "malformed", detail + format_hint(intake.bodies[message], self._format))
        return items

    def _walk(self, node: Any, path: Path, scope: Object, message: int, items: Items) -> bool:
        """Add the items at the end of a path, entering each array on the way. False if it leads nowhere."""
        objects = node if type(node) is list else [node]
        if set(map(type, objects)) != {dict}:
            objects = [each for each in objects if type(each) is dict]
        found = len(objects)
        for field, kinds in self._layout.ignore.items():
            objects = [each for each in objects if field not in each or each[field] not in kinds]
        reached = len(objects) < found or node == []
        if not path:
            items.add(objects, None, scope, message)
        elif path[0] == "*":
            for holder in objects:
                members = list(holder.values())
                if set(map(type, members)) != {dict}:
                    members = [
                        each if type(each) is dict else scope | _nest(self._value[0], each)
                        for each in members
                    ]
                items.add(members, holder, scope, message)
        else:
            for holder in objects:
                if path[0] in holder:
                    inner = scope | {key: holder[key] for key in holder.keys() & self._scoped}
                    reached |= self._walk(holder[path[0]], path[1:], inner, message, items)
            return reached
        return reached or bool(objects)

    def _narrow(self, items: Items) -> tuple[list[str], list[Any], Integers]:
        tags: list[Any] = items.names
        if items.named < len(tags):
            found = items.find(self._tag)
            tags, kinds = Column.of(tags).filled_from(found) if items.named else found
            if not kinds <= {str}:
                tags = [label(tag) or "" for tag in tags]
        return tags, items.first(self._value, scalar=True).cells.copy(), np.arange(len(tags))

    def _wide(self, items: Items) -> tuple[list[str], list[Any], Integers]:
        maps: list[Object] = []
        for path in self._values:
            if (path or not items.keys <= self.never_tags) and (column := items.follow(path)):
                more = only_objects(column)
                maps = list(map(or_, more, maps, strict=True)) if maps else more
        record = np.repeat(np.arange(len(maps)), np.fromiter(map(len, maps), np.intp, len(maps)))
        return list(chain.from_iterable(maps)), list(chain.from_iterable(map(dict.values, maps))), record

    def _split_ids(self, readings: TagReadings) -> TagReadings:
        """Apply `tag_pattern`. A record whose ids name several streams becomes several records."""
        if self._split is None or not readings.tags:
            return readings
        at, streams, stamps, modes, record, _, values = readings
        halves = list(map(self._split, readings.tags))
        named, tags = (list(map(itemgetter(half), halves)) for half in (0, 1))
        if self._value:
            if not all(named):
                named = [own or around for own, around in zip(named, streams, strict=True)]
            return readings._replace(streams=named, tags=tags)
        owners = list(zip(record.tolist(), named, strict=True))
        numbers = {owner: number for number, owner in enumerate(dict.fromkeys(owners))}
        old = [row for row, _ in numbers]
        return TagReadings(
            at[old],
            [name or streams[row] for row, name in numbers],
            [stamps[row] for row in old],
            {field: [column[row] for row in old] for field, column in modes.items()},
            np.fromiter(map(numbers.__getitem__, owners), np.int64, len(owners)),
            tags,
            values,
        )


def _joined(parts: list[list[Any]]) -> list[Any]:
    if len(parts) == 1:
        return parts[0]
    names: list[str | None] = []
    for given, run in groupby(zip(*parts, strict=True)):
        labels = [label(part) for part in given if part is not None]
        name = "" if None in labels else "/".join(filter(None, labels)) or None
        names += [name] * len(list(run))
    return names


def _nest(path: Path, value: Any) -> Any:
    """An item for a member that is a bare value."""
    for key in reversed(path):
        value = {key: value}
    return value


def _unwrap(document: Any, envelope: str) -> Any:
    """What an envelope holds: JSON, or JSON as a string or in base64. A message without one is kept."""
    if not isinstance(document, dict) or envelope not in document:
        return document
    if not isinstance(payload := document[envelope], str):
        return payload
    try:
        body = (
            payload.encode() if payload.lstrip().startswith(("{", "[")) else b64decode(payload, validate=True)
        )
    except ValueError:
        raise ValueError(f"{envelope!r} is text, but neither JSON nor base64") from None
    for _, _, detail in past_limits([body]):
        raise ValueError(f"in {envelope!r}, {detail}")
    return parse(body)
