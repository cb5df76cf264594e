"""Standard input, as batches of lines."""

import os
import select
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Protocol

BATCH_BYTES = 2 * 1024 * 1024
_IDLE_WAIT, _GATHER, _REFILL = 0.1, 0.05, 0.005  # seconds: for a first line, for a batch, for a pipe's writer


class Feed(Protocol):
    ended: bool
    backlog: bool  # more was waiting after the last read

    def read(self) -> list[bytes]:
        """Blocks, but only briefly."""


class LineFeed:
    def __init__(self, descriptor: int, longest: int) -> None:
        """A line of more than `longest` bytes is cut just past that, which is enough to have it refused."""
        self.ended = self.backlog = False
        self._descriptor, self._longest = descriptor, longest
        self._receive: Callable[[int], bytes] = partial(os.read, descriptor)
        self._relay: socket.socket | None = None
        self._unfinished = b""

    def read(self) -> list[bytes]:
        pieces, size, deadline = [self._unfinished], 0, time.monotonic() + _GATHER
        self.backlog = self._is_ready(_IDLE_WAIT)
        while self.backlog and size < BATCH_BYTES and (not size or time.monotonic() < deadline):
            pieces.append(piece := self._receive(BATCH_BYTES))
            size += len(piece)
            self.ended = not piece
            self.backlog = not self.ended and self._is_ready(_REFILL)
        lines = b"".join(pieces).split(b"\n")
        self._unfinished = b"" if self.ended else lines.pop()[: self._longest + 1]
        return [line for line in lines if line and not line.isspace()]

    def _is_ready(self, seconds: float) -> bool:
        try:
            return bool(select.select([self._relay or self._descriptor], [], [], seconds)[0])
        except OSError:  # Windows can wait for sockets alone
            if self._relay:
                raise
        self._relay = _through_socket(self._descriptor)
        self._receive = self._relay.recv
        return self._is_ready(seconds)


def _through_socket(descriptor: int) -> socket.socket:
    near, far = socket.socketpair()
    own = os.dup(descriptor)  # Windows locks a descriptor while a read waits, which would hold up the exit

    def copy() -> None:
        with far, suppress(OSError):
            while piece := os.read(own, BATCH_BYTES):
                far.sendall(piece)

    threading.Thread(target=copy, name="standard input", daemon=True).start()
    return near
