"""One call's messages, and the account of what became of each."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from monitor.engine.records import NO_TIME, Batch, Integers
from monitor.formats.documents import MAX_MESSAGE_BYTES, past_limits
from monitor.formats.framing import Schemas, UnreadableError, unframed, unframed_key
from monitor.formats.times import in_range


class Message(Protocol):
    @property
    def value(self) -> bytes | None: ...
    @property
    def key(self) -> bytes | None: ...
    @property
    def timestamp(self) -> int | None: ...  # milliseconds
    @property
    def offset(self) -> int: ...


class Line(NamedTuple):
    """A message from standard input or a file."""

    value: bytes | None
    offset: int
    key: bytes | None = None
    timestamp: int | None = None


class Rejection(NamedTuple):
    origin: int
    reason: str
    detail: str


@dataclass(frozen=True, slots=True)
class Decoded:
    batches: list[Batch] = field(default_factory=list)  # at most one for each model
    rejections: list[Rejection] = field(default_factory=list)  # whole messages, in order
    dropped: Counter[str] = field(default_factory=Counter)  # parts of the other messages, by reason


class Records(NamedTuple):
    """What messages say of their records, besides the values."""

    at: Integers  # the position of each one's message
    streams: list[Any]
    stamps: list[Any]
    modes: list[Any] | None

    def select(self, rows: Integers) -> Records:
        modes = None if self.modes is None else take(self.modes, rows)
        return Records(self.at[rows], take(self.streams, rows), take(self.stamps, rows), modes)


class Intake:
    """Messages are known by position. One with a fault is rejected unless some part of it was used."""

    def __init__(
        self, messages: Sequence[Message], several_partitions: bool = False, schemas: Schemas | None = None
    ) -> None:
        self.messages = messages
        self.several_partitions = several_partitions
        self.bodies = [message.value or b"" for message in messages]
        self.origins = np.array([message.offset for message in messages], np.int64)
        self.used = np.zeros(len(messages), np.bool_)
        self.decoded = Decoded()
        self._schemas = schemas
        self._faults: list[tuple[int, str, str]] = []
        if schemas is not None:
            self._unframe(schemas)
        self._faults += past_limits(self.bodies)
        self.admitted = np.delete(np.arange(len(messages)), [at for at, _, _ in self._faults])

    def _unframe(self, schemas: Schemas) -> None:
        for at, body in enumerate(self.bodies):
            try:
                self.bodies[at] = unframed(body, schemas) if len(body) <= MAX_MESSAGE_BYTES else body
            except UnreadableError as error:
                self.bodies[at] = b""
                self.fault(at, *error.args)

    @cached_property
    def keys(self) -> list[bytes | None]:
        keys = [message.key for message in self.messages]
        if (schemas := self._schemas) is None:
            return keys
        return list(map({key: unframed_key(key, schemas) for key in set(keys)}.get, keys))

    @cached_property
    def sent(self) -> Integers:
        """The Kafka timestamps, which are -1 or None where there is none."""
        stamps = np.array([message.timestamp or -1 for message in self.messages], np.int64)
        return in_range(np.where(stamps < 0, NO_TIME, stamps.clip(max=2**53) * 1000))

    def fault(self, at: int, reason: str, detail: str) -> None:
        self._faults.append((at, reason, detail))

    def use(self, at: Integers) -> Integers:
        """Note that these messages gave something, and return their origins."""
        self.used[at] = True
        return self.origins[at]

    def close(self) -> Decoded:
        rejected: dict[int, Rejection] = {}
        for at, reason, detail in self._faults:
            if self.used[at]:
                self.decoded.dropped[reason] += 1
            elif at not in rejected:
                rejected[at] = Rejection(int(self.origins[at]), reason, detail)
        self.decoded.rejections.extend(rejected[at] for at in sorted(rejected))
        return self.decoded


def take[T](column: list[T], rows: Integers) -> list[T]:
    """The entries at `rows`, which ascend without repeats."""
    return column if len(rows) == len(column) else [column[row] for row in rows.tolist()]
