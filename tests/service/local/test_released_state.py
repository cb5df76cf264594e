"""State files that released versions wrote. Kafka's state topic holds the same checkpoints and snapshots."""

import shutil
from pathlib import Path

import pytest

from monitor import plant
from monitor.service.shards.commit import VERSION
from tests.support.daemon import Running, plant_messages, write_config

STATES = Path(__file__).parent / "states"
MODEL = plant.MODEL | {"period": "1s"}
MESSAGES = plant_messages(1, 1000)
STORED = 720  # each file was left by a kill after so many messages, in a fault and with rows still assembling


@pytest.mark.parametrize("version", range(1, VERSION + 1))
async def test_a_stream_goes_on_from_every_released_format(tmp_path, version):
    (tmp_path / "state").mkdir()
    shutil.copy(STATES / f"format-{version}.state", tmp_path / "state/monitor.state")
    with Running(write_config(tmp_path, models=[MODEL])) as daemon:
        daemon.feed(MESSAGES[STORED:])
        await daemon.consumed(len(MESSAGES) - STORED)
        rows = daemon.metric("monitor_stream_scored_total")
        assert not daemon.finish()
    assert [(alert["kind"], alert["status"]) for alert in daemon.alerts] == [("process", "resolved")]
    assert 490 < rows < 500  # all but the warm-up, and the last few that wait for stragglers
