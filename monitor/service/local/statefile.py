"""The state directory's one state file: a whole state, then the commits that followed it.

The whole state is written to a new file and renamed into place. A commit is appended, with its input lines,
since standard input cannot be read again. Only an append can be cut short, and then it never happened.
"""

import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import filelock
import msgspec

from monitor.engine.alerts import Alert
from monitor.errors import InputError, MonitorError, SnapshotError
from monitor.service.shards.commit import Checkpoint, Stored, seal, unseal
from monitor.service.view import AuditRecord

LEAST_JOURNAL = 32 * 1024 * 1024  # bytes of commits that are worth a rewrite
_HEADER = struct.Struct(">QI")  # the frame's length, and the length's checksum


class Frame(msgspec.Struct, omit_defaults=True):
    checkpoint: Checkpoint
    lines: list[bytes] = []  # those just before the checkpoint's position
    streams: dict[str, Stored | None] = {}
    seeds: dict[str, bytes | None] = {}
    alerts: list[Alert] = []  # still to be published, if this is the last frame; so is `audit`
    audit: list[AuditRecord] = []


class StateFile:
    def __init__(self, directory: Path) -> None:
        self.path = directory / "monitor.state"
        self._whole = self._size = 0

    @property
    def is_long(self) -> bool:
        return self._size > LEAST_JOURNAL + 4 * self._whole

    def load(self) -> Frame:
        """All frames as one, with the lines that a replay needs."""
        state = Frame(Checkpoint())
        try:
            with self.path.open("rb") as file:
                for frame in self._frames(file):
                    state.streams |= frame.streams
                    state.seeds |= frame.seeds
                    state.lines += frame.lines
                    state.checkpoint, state.alerts, state.audit = frame.checkpoint, frame.alerts, frame.audit
        except FileNotFoundError:
            pass
        except (SnapshotError, OSError) as error:
            raise SnapshotError(
                f"cannot read the state in {self.path}: {error}. It is left as it is. Put back a copy or run "
                "the version that wrote it, or move it away to have every stream learn afresh"
            ) from error
        del state.lines[: len(state.lines) - (state.checkpoint.position - state.checkpoint.replay_from)]
        return state

    def _frames(self, file: BinaryIO) -> Iterator[Frame]:
        while len(header := file.read(_HEADER.size)) == _HEADER.size:
            length, _ = _HEADER.unpack(header)
            if header != _header(length):
                raise SnapshotError("it is damaged, or is not this program's state")
            if len(sealed := file.read(length)) < length:
                break
            yield unseal(sealed, Frame)
            self._size = file.tell()
            self._whole = self._whole or self._size
        if not self._size:
            raise SnapshotError("it is damaged: its end is missing")

    def replace(self, frame: Frame) -> None:
        draft = self.path.with_suffix(".new")
        try:
            with draft.open("wb") as file:
                size = _write(file, frame, sync=True)
            draft.replace(self.path)
        finally:
            with suppress(OSError):
                draft.unlink()
        self._whole = self._size = size
        with suppress(PermissionError):  # Windows opens no folder
            folder = os.open(self.path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def append(self, frame: Frame, *, sync: bool = True) -> None:
        if not self._size:
            self.replace(frame)
            return
        with self.path.open("ab") as file:
            file.truncate(self._size)
            self._size += _write(file, frame, sync=sync)


def _header(length: int) -> bytes:
    return _HEADER.pack(length, zlib.crc32(length.to_bytes(8)))


def _write(file: BinaryIO, frame: Frame, *, sync: bool) -> int:
    sealed = seal(frame)
    size = file.write(_header(len(sealed))) + file.write(sealed)
    file.flush()
    if sync:
        os.fsync(file.fileno())
    return size


@contextmanager
def locked(directory: Path) -> Iterator[StateFile]:
    """The kernel drops the lock when the process ends, however it ends."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        if not os.access(directory, os.W_OK):
            raise InputError(f"state.directory: cannot write to {directory}")
        held = filelock.FileLock(directory / "monitor.lock").acquire(blocking=False)
    except filelock.Timeout:
        raise MonitorError(
            f"the state directory {directory} is locked by another monitor that is running; "
            "stop it, or give each its own state.directory"
        ) from None
    except OSError as error:
        raise InputError(f"state.directory: cannot use {directory}: {error.strerror}") from error
    with held:
        yield StateFile(directory)
