"""Bytes to JSON documents, within limits."""

import json
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np

MAX_MESSAGE_BYTES = 8 * 2**20
MAX_NESTING = 64
MAX_CONTAINERS = 100_000  # objects and arrays, since each can become a row

_N = ord("N")  # far quicker to look for than "NaN"
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_FOREIGN = {
    b"\x1f\x8b": "gzip",
    b"\x00\x00": "Schema Registry framing, as Avro has; set kafka.schema_registry.url",
}


def past_limits(bodies: list[bytes]) -> Iterator[tuple[int, str, str]]:
    """The position, reason and detail of each body that is not to be parsed."""
    sizes = np.fromiter(map(len, bodies), np.int64, len(bodies))
    # A body with few "[" and "{" cannot be deep. They differ in one bit.
    text = np.frombuffer(bytearray().join(bodies), np.uint8)
    text |= 0x20
    openers = np.flatnonzero(np.equal(text, ord("{"), out=text.view(np.bool_)))
    counts = np.diff(openers.searchsorted(sizes.cumsum()), prepend=0)
    for at in np.flatnonzero((sizes == 0) | (sizes > MAX_MESSAGE_BYTES) | (counts > MAX_NESTING)).tolist():
        if not sizes[at]:
            yield at, "empty", "the message has no body"
        elif sizes[at] > MAX_MESSAGE_BYTES:
            yield at, "too_large", f"the message has {sizes[at]} bytes; the limit is {MAX_MESSAGE_BYTES}"
        elif counts[at] > MAX_CONTAINERS:
            yield at, "too_large", f"the message has more than {MAX_CONTAINERS} objects and arrays"
        elif _nesting(bodies[at]) > MAX_NESTING:
            yield at, "too_deep", f"the message nests more than {MAX_NESTING} levels deep"


def _nesting(body: bytes) -> int:
    if b"\\" in body:
        body = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = body.translate(None, _NOT_STRUCTURE)
    brackets = np.frombuffer(b"".join(marks.replace(b'""', b"").split(b'"')[::2]), np.uint8)
    return int(np.where(brackets | 0x20 == ord("{"), 1, -1).cumsum().max(initial=0))


def any_array(bodies: list[bytes]) -> bool:
    if set(map(itemgetter(0), bodies)) == {ord("{")}:
        return False
    return any(body.lstrip(BOM_UTF8 + b" \t\r\n").startswith(b"[") for body in bodies)


def parse(body: bytes) -> Any:
    """JSON, with the NaN and Infinity that many encoders write. Raises ValueError, worded for the user."""
    try:
        # msgspec never looks inside the fields that it skips, so stray bytes there must pass here too.
        return json.loads(body.decode("utf-8-sig", "surrogateescape"))
    except (ValueError, RecursionError) as error:
        kind = _FOREIGN.get(body[:2])
        raise ValueError(f"not JSON: it looks like {kind}" if kind else f"not JSON: {error}") from None


def parse_quickly(bodies: list[bytes], decode: Callable[[bytes], Any]) -> tuple[list[Any], list[int]]:
    """What a msgspec decoder makes of each body; and where it failed, which leaves None."""
    documents: list[Any] = []
    failed: list[int] = []
    try:
        documents.extend(map(decode, bodies))
    except msgspec.DecodeError, ValueError, RecursionError:
        for body in bodies[len(documents) :]:
            try:
                # Makes a bare NaN legal. Inside a string it breaks the syntax, so it never alters a name.
                documents.append(decode(body.replace(b"NaN", b'"NaN"') if _N in body else body))
            except msgspec.DecodeError, ValueError, RecursionError:
                failed.append(len(documents))
                documents.append(None)
    return documents, failed
