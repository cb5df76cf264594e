"""Messages of any layout to records of (tag, value) readings, as `[input.layout]` directs.

Each path is followed through all of a batch's items at once, which keeps the Python per item small.
"""

from base64 import b64decode
from collections.abc import Iterable
from itertools import chain, repeat
from typing import Any, NamedTuple

import msgspec
import numpy as np

from monitor.config.input import InputSettings
from monitor.config.layout import steps
from monitor.engine.records import Integers
from monitor.formats.documents import parse, parse_quickly, past_limits
from monitor.formats.hints import format_hint
from monitor.formats.intake import Intake, take
from monitor.formats.quality import is_good
from monitor.formats.streams import id_splitter
from monitor.formats.values import BAD_QUALITY, label

Path = tuple[str, ...]
Object = dict[str, Any]


class Readings(NamedTuple):
    """Records, each of one stream and time; and their readings, in the same order."""

    at: Integers  # the message that each record came from
    streams: list[Any]
    stamps: list[Any]
    modes: dict[str, list[Any]]  # by `mode_field`
    record: Integers  # the record that each reading belongs to
    tags: list[str]
    values: list[Any]


class _Items:
    """What `items` leads to, in groups that share a scope: the fields of the objects around them."""

    def __init__(self) -> None:
        self.objects: list[Object] = []
        self.names: list[str | None] = []  # of those that were members of an object
        self.sizes: list[int] = []
        self.scopes: list[Object] = []
        self.messages: list[int] = []

    def add(self, objects: list[Object], names: Iterable[str | None], scope: Object, message: int) -> None:
        self.objects += objects
        self.names += names
        self.sizes.append(len(objects))
        self.scopes.append(scope)
        self.messages.append(message)

    def find(self, paths: list[Path]) -> list[Any]:
        """For each item, what the first of the paths leads to in it, else in its scope."""
        found = _first(self.objects, paths)
        if paths and None in found and (outer := _first(self.scopes, paths)).count(None) < len(outer):
            spread = chain.from_iterable(map(repeat, outer, self.sizes))
            return [around if own is None else own for own, around in zip(found, spread, strict=True)]
        return found


def _follow(objects: list[Object], path: Path) -> list[Any]:
    """What a path leads to in each object."""
    if not path:
        return objects
    found = list(map(dict.get, objects, repeat(path[0])))
    for key in path[1:]:
        found = [each.get(key) if type(each) is dict else None for each in found]
    return found


def _first(objects: list[Object], paths: list[Path], *, scalar: bool = False) -> list[Any]:
    found: list[Any] = [None] * len(objects)
    for path in paths:
        more = _follow(objects, path)
        if scalar and dict in map(type, more):
            more = [None if type(each) is dict else each for each in more]
        if (lacking := more.count(None)) == len(more):
            continue
        if found.count(None) < len(found):
            more = [later if each is None else each for each, later in zip(found, more, strict=True)]
            lacking = more.count(None)
        found = more
        if not lacking:
            break
    return found


class Mapping:
    def __init__(self, settings: InputSettings, mode_fields: Iterable[str]) -> None:
        self._layout = layout = settings.layout
        self._format = settings.format
        self._items = list(map(steps, layout.items))
        self._time = list(map(steps, layout.time)) or [(settings.time_field,)]
        self._stream = [[steps(path)] for path in layout.stream] or [self._labelled(settings.stream_field)]
        self._modes = {field: self._labelled(field) for field in mode_fields}
        self._tag, self._value, self._values, self._quality = (
            list(map(steps, paths)) for paths in (layout.tag, layout.value, layout.values, layout.quality)
        )
        self.header = (
            set()
            if self._value
            else {settings.stream_field, *(path[-1] for path in self._time + self._quality if path)}
        )
        self._split = id_splitter(settings.tag_pattern) if settings.tag_pattern else None

    def _labelled(self, field: str) -> list[Path]:
        return [(*steps(self._layout.labels), field), (field,)] if self._layout.labels else [(field,)]

    def read(self, at: Integers, intake: Intake) -> Readings:
        items = self._gather(at, intake)
        tags, values, record = self._narrow(items) if self._value else self._wide(items)
        if self._quality and (qualities := items.find(self._quality)).count(None) < len(qualities):
            good = self._layout.good
            bad = np.array([not is_good(quality, good) for quality in qualities])
            for reading in np.flatnonzero(bad[record]).tolist():
                values[reading] = BAD_QUALITY
        readings = Readings(
            np.repeat(np.array(items.messages, np.int64), items.sizes),
            self._streams(items),
            items.find(self._time),
            {field: items.find(paths) for field, paths in self._modes.items()},
            record,
            tags,
            values,
        )
        return self._split_ids(readings)

    def _gather(self, at: Integers, intake: Intake) -> _Items:
        items = _Items()
        documents, _ = parse_quickly(take(intake.bodies, at), msgspec.json.decode)
        for message, document in zip(at.tolist(), documents, strict=True):
            try:
                document = parse(intake.bodies[message]) if document is None else document
                if self._layout.envelope:
                    document = _unwrap(document, self._layout.envelope)
            except ValueError as error:
                intake.fault(message, "malformed", str(error))
                continue
            if not any(self._walk(document, path, {}, message, items) for path in self._items):
                where = " or ".join(map(repr, self._layout.items))
                detail = "not a JSON object" if where == "'.'" else f"no JSON object at {where}"
                intake.fault(message, "malformed", detail + format_hint(intake.bodies[message], self._format))
        return items

    def _walk(self, node: Any, path: Path, scope: Object, message: int, items: _Items) -> bool:
        """Add the items at the end of a path, entering each array on the way. False if it leads nowhere."""
        if type(node) is list:
            if path or self._layout.ignore:
                return any([self._walk(each, path, scope, message, items) for each in node]) or not node  # noqa: C419
            objects = [each for each in node if type(each) is dict]
            items.add(objects, repeat(None, len(objects)), scope, message)
            return bool(objects) or not node
        if type(node) is not dict:
            return False
        for field, kinds in self._layout.ignore.items():
            if node.get(field) in kinds:
                return True
        if not path:
            items.add([node], (None,), scope, message)
        elif path[0] == "*":
            members = [each if type(each) is dict else _nest(self._value[0], each) for each in node.values()]
            items.add(members, node, scope, message)
        else:
            return path[0] in node and self._walk(node[path[0]], path[1:], scope | node, message, items)
        return True

    def _narrow(self, items: _Items) -> tuple[list[str], list[Any], Integers]:
        tags: list[Any] = items.names
        if None in tags:
            found = items.find(self._tag)
            tags = [own if name is None else name for name, own in zip(tags, found, strict=True)]
        if not set(map(type, tags)) <= {str}:
            tags = [label(tag) or "" for tag in tags]
        return tags, _first(items.objects, self._value, scalar=True), np.arange(len(tags))

    def _wide(self, items: _Items) -> tuple[list[str], list[Any], Integers]:
        maps: list[Object] = [{}] * len(items.objects)
        for path in self._values:
            pairs = zip(maps, _follow(items.objects, path), strict=True)
            maps = [(more | own if own else more) if type(more) is dict else own for own, more in pairs]
        record = np.repeat(np.arange(len(maps)), list(map(len, maps)))
        return list(chain.from_iterable(maps)), list(chain.from_iterable(map(dict.values, maps))), record

    def _streams(self, items: _Items) -> list[Any]:
        parts = [items.find(paths) for paths in self._stream]
        if len(parts) == 1:
            return parts[0]
        names, last, name = [], None, None
        for given in zip(*parts, strict=True):
            if given != last:
                labels = [label(part) or "" for part in given if part is not None]
                last, name = given, ("/".join(labels) if all(labels) else "") if labels else None
            names.append(name)
        return names

    def _split_ids(self, readings: Readings) -> Readings:
        """Apply `tag_pattern`. A record whose ids name several streams becomes several records."""
        if self._split is None or not readings.tags:
            return readings
        at, streams, stamps, modes, record, _, values = readings
        halves = list(map(self._split, readings.tags))
        named, tags = [half[0] for half in halves], [half[1] for half in halves]
        if self._value:
            streams = [own or around for own, around in zip(named, streams, strict=True)]
            return readings._replace(streams=streams, tags=tags)
        owners = list(zip(record.tolist(), named, strict=True))
        numbers = {owner: number for number, owner in enumerate(dict.fromkeys(owners))}
        old = [row for row, _ in numbers]
        return Readings(
            at[old],
            [name or streams[row] for row, name in numbers],
            [stamps[row] for row in old],
            {field: [column[row] for row in old] for field, column in modes.items()},
            np.fromiter(map(numbers.__getitem__, owners), np.int64, len(owners)),
            tags,
            values,
        )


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
