"""Commands that score nothing must not make their user wait for the compiler."""

import os
import subprocess

from tests.support.daemon import MONITOR, Running, plant_messages, write_config
from tests.support.files import as_csv, plant_table, save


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
