"""Commands that score nothing must not wait for the compiler, and the others can be stopped."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support.daemon import MONITOR, Running, plant_messages, until, write_config
from tests.support.files import as_csv, plant_table, save

# The real compiler is deaf only at times: in LLVM's long calls, and in callbacks that swallow exceptions.
DEAF_COMPILER = """
import signal, sys, time
from numba.core.compiler import CompilerBase
from monitor.cli import main

def never_finish(*_):
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    print("deaf now", file=sys.stderr)
    time.sleep(3600)

CompilerBase.compile_extra = never_finish
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
main()
"""


def run_uncompiled(folder, *arguments):
    cache = folder / "machine code"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    done = subprocess.run([*MONITOR, *arguments], env=environment, capture_output=True, text=True, check=True)
    assert cache.is_dir()
    assert not list(cache.rglob("*.nbc"))
    return done.stdout


def test_init_compiles_nothing_when_there_is_no_trial(tmp_path):
    data = save(tmp_path, as_csv(plant_table(120, fault=(0, 0))))
    assert "too few records follow the warm-up" in run_uncompiled(tmp_path, "init", data)


def test_check_compiles_nothing_to_judge_stored_state(tmp_path):
    with Running(config := write_config(tmp_path)) as daemon:
        daemon.feed(plant_messages(2, 600))
        assert daemon.finish() == 0
    assert "2 stream(s) saved" in run_uncompiled(tmp_path, "check", "-c", config)


@pytest.mark.parametrize(
    ("command", "number", "code"),
    [("run", signal.SIGTERM, 0), ("demo", signal.SIGINT, 130), ("replay", signal.SIGTERM, 143)],
)
async def test_a_signal_stops_a_command_while_it_compiles(tmp_path, command, number, code):
    config, data = write_config(tmp_path), save(tmp_path, as_csv(plant_table(10, fault=(0, 0))))
    arguments = {"run": ["-c", config], "demo": [], "replay": ["-c", config, data]}[command]
    uncompiled = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "empty")}
    with Running(config, [command, *arguments], [sys.executable, "-c", DEAF_COMPILER], env=uncompiled) as job:
        await until(lambda: "deaf now" in job.log)
        job.process.send_signal(number)
        assert job.process.wait(20) == code
    assert "compiling the engine" in job.log
    assert "Traceback" not in job.log
