"""The fast path: our own JSON straight into a matrix, through structs made for one model's tags."""

from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from monitor.config.input import InputSettings
from monitor.config.models import ModelSettings
from monitor.engine.records import Floats, Integers
from monitor.formats.documents import parse, parse_quickly
from monitor.formats.intake import Intake, Records, take
from monitor.formats.values import ABSENT, marked, to_floats

_MAX_FIELDS = 4000


def fits_structs(model: ModelSettings, settings: InputSettings) -> bool:
    """Whether the names can be those of a struct's fields. The mapping reads any others."""
    names = [*model.columns, "values", settings.stream_field, settings.time_field, model.mode_field or ""]
    return len(set(names)) == len(names) and all(map(_nameable, names))


def _nameable(name: str) -> bool:
    return name.isprintable() and '"' not in name and "\\" not in name


def _struct(fields: dict[str, tuple[str, Any, Any]], order: Iterable[str] = ()) -> Any:
    """A struct whose `fields` map a JSON key to attribute, type and default.

    msgspec looks for each key from where it found the last, so fields in the sender's order, unused
    ones included, make the search linear instead of quadratic.
    """
    keys = dict.fromkeys([*[key for key in order if _nameable(key)][:_MAX_FIELDS], *fields])
    specs = [fields.get(key, (f"unused{place}", msgspec.Raw, None)) for place, key in enumerate(keys)]
    rename = {spec[0]: key for spec, key in zip(specs, keys, strict=True)}
    return msgspec.defstruct("Record", specs, rename=rename, gc=False)


def _picker(struct: Any, tags: tuple[str, ...]) -> Callable[[tuple[Any, ...]], Any]:
    """Takes the tags' values, in order, out of all a struct's values."""
    place = {key: place for place, key in enumerate(struct.__struct_encode_fields__)}
    places = [place[tag] for tag in tags]
    span = range(places[0], places[0] + len(tags))
    return itemgetter(slice(span.start, span.stop)) if places == list(span) else itemgetter(*places)


def _object(body: bytes) -> dict[str, Any]:
    try:
        document = parse(body)
    except ValueError:
        return {}
    return document if isinstance(document, dict) else {}


class StreamPeek:
    """Reads only the stream's name, to choose among several models."""

    def __init__(self, settings: InputSettings) -> None:
        self._field = settings.stream_field
        self._decode = msgspec.json.Decoder(_struct({self._field: ("stream", Any, None)})).decode

    def read(self, bodies: list[bytes]) -> list[Any]:
        heads, failed = parse_quickly(bodies, self._decode)
        streams = [head and head.stream for head in heads]
        for row in failed:
            streams[row] = _object(bodies[row]).get(self._field)
        return streams


class PlainReader:
    def __init__(self, model: ModelSettings, settings: InputSettings) -> None:
        self._model, self._settings = model, settings
        self._all_absent = (ABSENT,) * len(model.columns)
        self._shape({}, {})
        self._ordered = False

    def _shape(self, top: dict[str, Any], nested: dict[str, Any]) -> None:
        """Make the structs, with fields in the order of an example's."""
        tags = self._model.columns
        fields: dict[str, Any] = {tag: (f"tag{column}", Any, ABSENT) for column, tag in enumerate(tags)}
        if self._model.mode_field:
            fields[self._model.mode_field] = ("mode", Any, None)
        self._nested = _struct(fields, nested)
        head = {
            self._settings.stream_field: ("stream", Any, None),
            self._settings.time_field: ("time", Any, None),
            "values": ("values", self._nested | None, None),
        }
        self._record = _struct(head | fields, top)
        self._decode = msgspec.json.Decoder(self._record).decode
        self._pick_top, self._pick_nested = _picker(self._record, tags), _picker(self._nested, tags)
        self._ordered = True

    def read(self, at: Integers, intake: Intake) -> tuple[Records, Floats]:
        """The messages that are JSON objects, with ABSENT for each tag that one lacks."""
        bodies = take(intake.bodies, at)
        if not self._ordered:
            top = _object(max(bodies, key=len))
            nested = top["values"] if isinstance(top.get("values"), dict) else {}
            if not set(self._model.columns).isdisjoint([*top, *nested]):
                self._shape(top, nested)
        records, failed = parse_quickly(bodies, self._decode)
        if failed:
            for row in failed:
                records[row] = self._read_slowly(bodies[row])
            rows = np.flatnonzero([record is not None for record in records])
            at, records = at[rows], take(records, rows)
        modes = None
        if self._model.mode_field:
            modes = [each.values.mode if each.mode is None and each.values else each.mode for each in records]
        streams, stamps = [record.stream for record in records], [record.time for record in records]
        return Records(at, streams, stamps, modes), self._values(records)

    def _values(self, records: list[Any]) -> Floats:
        top, nested, width = self._pick_top, self._pick_nested, len(self._all_absent)
        rows = [
            top(astuple(each)) if each.values is None else nested(astuple(each.values)) for each in records
        ]
        values = to_floats(rows, width)
        absent = marked(values, ABSENT)
        lacking = np.flatnonzero(absent.any(axis=1))  # what `values` lacks may stand beside it
        beside = [top(astuple(record)) for record in take(records, lacking)]
        if beside.count(self._all_absent) < len(beside) and any(record.values for record in records):
            values[lacking] = np.where(absent[lacking], to_floats(beside, width), values[lacking])
        return values

    def _read_slowly(self, body: bytes) -> Any:
        """Read what msgspec would not, such as Infinity or a byte order mark."""
        if not (document := _object(body)):
            return None
        values = document.get("values")
        document["values"] = _build(self._nested, values) if isinstance(values, dict) else None
        return _build(self._record, document)


def _build(struct: Any, members: dict[str, Any]) -> Any:
    return struct(
        *map(members.get, struct.__struct_encode_fields__, struct.__struct_defaults__, strict=False)
    )
