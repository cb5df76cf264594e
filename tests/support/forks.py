"""`monitor` as a real process, forked from one that has already spent three seconds on loading it."""

import multiprocessing
import os
import subprocess
import sys
from contextlib import suppress
from multiprocessing.connection import Connection

_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(["pytest", "tests.support.preloaded"])  # a child imports the main script


def _run(arguments, environment, streams):
    from monitor.cli import main

    for number, stream in enumerate(streams):
        os.dup2(stream.fileno(), number)
        stream.close()
    sys.stdout = os.fdopen(1, "w", closefd=False)  # the server's remembers whether its own file could seek
    sys.stderr = os.fdopen(2, "w", buffering=1, errors="backslashreplace", closefd=False)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv[1:] = arguments
    main()


class Forked:
    """As much of `subprocess.Popen` as the tests use. Its standard input is a pipe."""

    def __init__(self, arguments, stdout, stderr):
        reader, writer = os.pipe()
        outputs = [os.dup(each if isinstance(each, int) else each.fileno()) for each in (stdout, stderr)]
        streams = list(map(Connection, [reader, *outputs]))  # in which form descriptors can be sent
        self._process = _SERVER.Process(target=_run, args=([*map(str, arguments)], dict(os.environ), streams))
        self._process.start()
        for stream in streams:
            stream.close()
        self.pid, self.stdin = self._process.pid, os.fdopen(writer, "wb")
        self.terminate, self.kill = self._process.terminate, self._process.kill

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(BrokenPipeError):
            self.stdin.close()
        self.wait()

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if (code := self.poll()) is None:
            raise subprocess.TimeoutExpired("monitor", timeout)
        return code

    def send_signal(self, number):
        os.kill(self.pid, number)
