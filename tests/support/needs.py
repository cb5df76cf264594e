"""What a test does when something it needs is not on the machine."""

import atexit
import os
import shutil
import socket
from contextlib import suppress
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PUBLIC_DATA = Path(os.environ.get("PUBLIC_DATA", ROOT.parent / "shared" / "data"))


def unavailable(reason):
    """Skip, except in CI, which installs every service."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def program(*names):
    for name in names:
        if path := shutil.which(name):
            return path
    return unavailable(f"{names[0]} is not installed")


def public_data(name):
    path = PUBLIC_DATA / name
    if not path.exists():
        pytest.skip(f"{name} is not in the folder that PUBLIC_DATA names")
    return path


def free_port():
    """One that neither a parallel test nor an outgoing connection takes, however long it stays unused."""
    return next(_ports)


def _unshared_ports():
    """Below the range that the system hands out. Whoever holds a block's first port has the rest."""
    for first in range(20_000, 32_000, 100):
        with suppress(OSError):
            atexit.register(socket.create_server(("127.0.0.1", first)).close)
            yield from filter(_is_free, range(first + 1, first + 100))


def _is_free(port):
    with suppress(OSError), socket.create_server(("127.0.0.1", port)):
        return True
    return False


_ports = _unshared_ports()
