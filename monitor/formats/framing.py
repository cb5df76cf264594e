"""Messages in a schema registry's framing, to JSON: a zero byte, the schema's id in four, and the body."""

from collections.abc import Callable, Iterable, Mapping
from io import BytesIO
from typing import Any

import fastavro
import msgspec

from monitor.formats.values import label

Reader = Callable[[bytes], bytes]
Schemas = Mapping[int, Reader | str]
"""By id, what turns a body into JSON, or why nothing can."""

_HEADER = 5


def schema_id(data: bytes | None) -> int:
    """0 if it is not framed."""
    return int.from_bytes(data[1:_HEADER]) if data and data[0] == 0 and len(data) >= _HEADER else 0


def reader_for(kind: str, schema: str, references: Iterable[str] = ()) -> Reader | str:
    """`references` are the schemas that it names, each after those that it names itself."""
    if kind == "JSON":
        return bytes
    if kind != "AVRO":
        return f"is {kind}, which is not read"
    named: dict[str, Any] = {}
    try:
        for each in (*references, schema):
            parsed = fastavro.parse_schema(msgspec.json.decode(each), named)
        _least_bytes(parsed, named, ())
    except Exception as error:  # fastavro raises whatever a bad schema happens to cause
        return f"cannot be used: {error}"

    def read(body: bytes) -> bytes:
        value = fastavro.schemaless_reader(source := BytesIO(body), parsed)
        if source.tell() < len(body):
            raise ValueError("bytes are left over")
        # A connector that does not look inside a message wraps its JSON as one string, or as bytes.
        text = value.encode() if isinstance(value, str) else value
        return text if isinstance(text, bytes) else msgspec.json.encode(value)

    return read


def _least_bytes(schema: Any, named: dict[str, Any], around: tuple[str, ...]) -> int:
    """Raises ValueError for a schema under which a few bytes could make a value of any size or depth."""
    if isinstance(schema, list):
        return 1 + min(_least_bytes(branch, named, around) for branch in schema)
    if isinstance(schema, str):
        if schema in around:
            raise ValueError(f"{schema} contains itself")
        return _least_bytes(named[schema], named, around) if schema in named else int(schema != "null")
    if schema["type"] == "record":
        return sum(
            _least_bytes(field["type"], named, (*around, schema["name"])) for field in schema["fields"]
        )
    if (inner := schema.get("items", schema.get("values"))) and not _least_bytes(inner, named, around):
        raise ValueError("it has a collection of items that hold nothing")
    return int(schema.get("size", schema["type"] != "null"))


class UnreadableError(Exception):
    """With the reason and detail of a rejection."""


def unframed(data: bytes, schemas: Schemas) -> bytes:
    if not (number := schema_id(data)):
        return data
    reader = schemas.get(number, "is not in the registry")
    if isinstance(reader, str):
        raise UnreadableError("unknown_schema", f"the message's schema, of id {number}, {reader}")
    try:
        return reader(data[_HEADER:])
    except Exception as error:  # likewise for a bad body
        raise UnreadableError("malformed", f"not Avro of schema {number}: {error!r:.200}") from None


def unframed_key(key: bytes | None, schemas: Schemas) -> bytes | None:
    """A key's text, or its fields joined with "/". Any key is legal, so one that cannot be read stays."""
    if not (key and schema_id(key)):
        return key
    try:
        text = unframed(key, schemas)
    except UnreadableError:
        return key
    try:
        value = msgspec.json.decode(text)
    except msgspec.DecodeError, ValueError, RecursionError:
        return text
    return "/".join(filter(None, map(label, value.values() if isinstance(value, dict) else [value]))).encode()
