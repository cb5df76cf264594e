"""Runs `monitor` without the calls that Windows lacks, and with its code page on standard output."""

import asyncio
import ctypes
import os
import select
import stat
import sys

import psutil  # noqa: F401 (it has a half of its own for Windows, so its Linux half may load)

from monitor.cli import main

real_library, real_open, real_select = ctypes.CDLL.__init__, os.open, select.select


def library(self, name, *arguments, **options):
    if sys._getframe(1).f_globals["__name__"].startswith("monitor"):
        raise TypeError(name) if name is None else FileNotFoundError(name)
    real_library(self, name, *arguments, **options)


def open_no_folder(path, *arguments, **options):
    if sys._getframe(1).f_globals["__name__"].startswith("monitor") and os.path.isdir(path):  # noqa: PTH112
        raise PermissionError(13, "Permission denied")
    return real_open(path, *arguments, **options)


def select_sockets(readers, *arguments):
    for reader in readers:
        if not stat.S_ISSOCK(os.fstat(reader if isinstance(reader, int) else reader.fileno()).st_mode):
            raise OSError(10038, "An operation was attempted on something that is not a socket")
    return real_select(readers, *arguments)


def no_signal_handler(*_):
    raise NotImplementedError


if __name__ == "__main__":
    sys.modules.update(dict.fromkeys(("fcntl", "resource", "termios", "pwd", "grp")))
    ctypes.CDLL.__init__, os.open, select.select = library, open_no_folder, select_sockets
    asyncio.SelectorEventLoop.add_signal_handler = no_signal_handler
    sys.stdout.reconfigure(encoding="cp1252", errors="strict")
    main()
