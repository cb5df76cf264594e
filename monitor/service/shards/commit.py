"""What is stored, and what one commit holds.

A commit is atomic. Snapshots are rare, so a stream's snapshot may be older than the checkpoint: recovery
reads the input again from `replay_from` to `position`, with outputs muted. Whatever that reading could not
reproduce (a new stream, a seed, a command, an alert that changes) puts a snapshot into its own commit.
"""

import struct
import zlib
from collections import Counter
from dataclasses import dataclass, field

import msgspec

from monitor.engine.alerts import Alert
from monitor.engine.records import Outcome
from monitor.errors import SnapshotError
from monitor.formats.messages import Message, Rejection
from monitor.service.view import AuditRecord

VERSION = 1
_SEAL = struct.Struct(">4sHI")  # mark, version, checksum
_MARK = b"CMON"


class Checkpoint(msgspec.Struct, frozen=True):
    position: int = 0  # the next input offset
    replay_from: int = 0  # no record before this one is missing from its stream's snapshot
    next_command: int = 0
    topic_id: str = ""  # of the input that the offsets belong to, if the brokers give one


class Stored(msgspec.Struct, frozen=True, array_like=True):
    covers: int  # the snapshot holds the stream's records before this offset
    seen_at: float  # the wall clock at its last record
    pause: float  # its longest recent wait between arrivals, in seconds
    snapshot: bytes
    reading: bytes = b""  # what the decoder remembers of the stream


@dataclass(slots=True)
class Commit:
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    messages: list[Message] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)
    outcomes: list[Outcome] = field(default_factory=list)
    scores: list[tuple[str, bytes]] = field(default_factory=list)  # by stream, if there is a scores topic
    alerts: list[Alert] = field(default_factory=list)  # those of `outcomes`, and all others
    streams: dict[str, Stored | None] = field(default_factory=dict)  # None deletes
    directory: dict[str, bytes | None] = field(default_factory=dict)  # see `homes`
    used_seeds: list[str] = field(default_factory=list)
    answers: dict[str, AuditRecord | None] = field(default_factory=dict)  # by command; None if not ours
    complete: bool = False  # `streams` holds every stream
    urgent: bool = False

    def is_awaited(self) -> bool:
        """Whether anyone could tell that it was put off."""
        outputs = self.alerts or self.scores or self.answers
        return bool(outputs or self.streams or self.directory or self.complete or self.urgent)


def seal(value: object) -> bytes:
    body = msgspec.msgpack.encode(value)
    return _SEAL.pack(_MARK, VERSION, zlib.crc32(body)) + body


def unseal[T](sealed: bytes, kind: type[T]) -> T:
    """
    >>> unseal(seal(Checkpoint(7, 3)), Checkpoint)
    Checkpoint(position=7, replay_from=3, next_command=0, topic_id='')
    """
    if len(sealed) < _SEAL.size or not sealed.startswith(_MARK):
        raise SnapshotError("it is damaged, or is not this program's state")
    _, version, checksum = _SEAL.unpack_from(sealed)
    if version != VERSION:
        raise SnapshotError(f"it has format {version}, from a newer version; this one reads format {VERSION}")
    body = memoryview(sealed)[_SEAL.size :]
    if zlib.crc32(body) != checksum:
        raise SnapshotError("it is damaged: its checksum does not match")
    try:
        return msgspec.msgpack.decode(body, type=kind)
    except msgspec.DecodeError as error:
        raise SnapshotError(f"it is damaged: {error}") from error
