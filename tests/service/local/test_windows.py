"""The commands on a system that lacks what Windows lacks."""

import signal
import subprocess
import sys

import pytest

from monitor import plant
from tests.support import daemon
from tests.support.daemon import Running, plant_messages, replay, write_config

AS_WINDOWS = [sys.executable, "-m", "tests.support.as_windows"]


@pytest.fixture(autouse=True)
def as_windows(monkeypatch, request):
    monkeypatch.setattr(daemon, "MONITOR", AS_WINDOWS)
    monkeypatch.setattr(daemon, "FORKING", False)
    monkeypatch.chdir(request.config.rootpath)


async def test_a_saved_state_runs_on_standard_input_until_ctrl_c(tmp_path):
    config, messages = write_config(tmp_path), plant_messages(1, plant.FIRST_FAULT + plant.FAULT_LENGTH // 2)
    replay(config, messages[:600], "--save-state")
    with Running(config) as running:
        await running.ready()
        running.feed(messages[600:])
        await running.consumed(len(messages) - 600)
        running.process.send_signal(signal.SIGINT)
        assert running.process.wait(60) == 0
    assert {alert["status"] for alert in running.alerts} == {"firing"}


def test_check_reads_a_config_from_powershell_and_prints_past_the_code_page(tmp_path):
    config = write_config(tmp_path, state={"directory": str(tmp_path / "σ")})
    config.write_text(config.read_text(), "utf-16", newline="\r\n")
    done = subprocess.run([*AS_WINDOWS, "check", "-c", config], capture_output=True, check=True)
    assert rb"\u03c3: 0 stream(s) saved" in done.stdout
