"""`monitor run` on standard input, as a process."""
# ruff: noqa: ASYNC221

import json
import os
import resource
import socket
import subprocess
from contextlib import suppress

import pytest

from monitor import plant
from monitor.plant import story
from tests.support.daemon import (
    MONITOR,
    Running,
    alerts_by_stream,
    plant_messages,
    replay,
    until,
    write_config,
)
from tests.support.needs import free_port
from tests.support.operators import Hook

MESSAGES = plant_messages(4, 2000)
IN_FAULT = 4 * (plant.FIRST_FAULT + plant.FAULT_LENGTH // 2)


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    alerts, _ = replay(write_config(tmp_path_factory.mktemp("replay")), MESSAGES)
    assert len(alerts) == 4
    return alerts


async def test_no_way_of_stopping_changes_the_alerts(tmp_path, expected):
    config, alerts = write_config(tmp_path), []
    parts = [
        (MESSAGES[:1001], Running.kill),
        (MESSAGES[1001:IN_FAULT], Running.terminate),
        (MESSAGES[IN_FAULT:5800], Running.kill),
        (MESSAGES[5800:6100], Running.finish),
        (MESSAGES[6100:], Running.finish),
    ]
    for messages, stop in parts:
        with Running(config) as daemon:
            await daemon.ready()
            daemon.feed(messages)
            if stop is Running.kill:  # the others must lose nothing even if they come at once
                await daemon.consumed(len(messages))
            assert not stop(daemon)
            alerts += daemon.alerts
    assert alerts_by_stream(alerts) == expected


async def test_bad_lines_are_counted_and_logged_sparingly(tmp_path, expected):
    bad = [b"{not json", b"\xff\xfe", b"[" * 100_000, b"", b"  \r", b'{"stream": "column-1"}'] * 50
    with Running(write_config(tmp_path, log={"format": "json"})) as daemon:
        daemon.feed(
            [*MESSAGES[:99], *((None, line) for line in bad), (None, b"x" * 20_000_000), *MESSAGES[99:]]
        )
        await daemon.consumed(len(MESSAGES) + 201)
        assert daemon.metric("monitor_rejected") == 201
        assert daemon.finish() == 0
    assert alerts_by_stream(daemon.alerts) == expected
    assert 10 <= sum("reason" in json.loads(line) for line in daemon.log.splitlines()) <= 50


async def test_a_directory_serves_one_daemon_and_a_port_that_nobody_chose_may_be_taken(tmp_path):
    with socket.socket() as squatter:
        with suppress(OSError):
            squatter.bind(("127.0.0.1", 9464))
            squatter.listen()
        async with Hook() as hook:
            models, routes = (
                [plant.MODEL | {"silence_after": "100ms"}],
                [{"kind": "webhook", "urls": [hook.url]}],
            )
            config = write_config(tmp_path, http={}, models=models, routes=routes)
            with Running(config) as first:
                first.feed(MESSAGES[:1])
                await until(lambda: hook.taken)
                assert hook.taken[0]["url"].startswith(f"{first.url}/#")
                with Running(config) as second:
                    assert second.process.wait(60) == 1
                assert "locked by another monitor" in second.log


async def test_a_full_disk_loses_no_earlier_state_and_stops_no_alert(tmp_path, expected):
    config = write_config(tmp_path)
    with Running(config) as full:
        full.feed(MESSAGES[:2400])
        await full.consumed(2400)
        resource.prlimit(full.process.pid, resource.RLIMIT_FSIZE, (20_000, 20_000))
        full.feed(MESSAGES[2400:])
        await full.consumed(len(MESSAGES))
        status, why = full.get("/readyz")
        assert status == 503 and "cannot save the state" in why
        assert full.finish() == 1
    assert alerts_by_stream(full.alerts) == expected
    with Running(config) as again:
        again.feed(MESSAGES[2400:])
        assert again.finish() == 0
    assert alerts_by_stream(again.alerts) == expected


async def test_a_seed_starts_warm_and_a_command_survives_a_crash(tmp_path):
    address = {"listen": f"127.0.0.1:{free_port()}", "token": "a-token-for-this-test"}
    config = write_config(tmp_path, http=address)
    replay(config, MESSAGES[:2400], "--save-state")
    with Running(config) as first:
        first.feed(MESSAGES[2400:IN_FAULT])
        await first.consumed(IN_FAULT - 2400)
        subprocess.run([*MONITOR, "baseline", "accept", "column-1", "-c", config], check=True)
    assert [(a["stream"], a["status"]) for a in first.alerts] == [
        ("column-1", "firing"),
        ("column-1", "resolved"),
    ]
    with Running(config) as second:
        second.feed(MESSAGES[IN_FAULT : IN_FAULT + 20])
        assert second.finish() == 0
    assert second.alerts == []
    audit = json.loads((tmp_path / "state" / "audit.jsonl").read_text())
    assert (audit["command"]["action"], audit["result"]) == ("accept", "done")


async def test_a_stalled_loop_fails_healthz_and_its_alerts_come_at_the_next_start(tmp_path):
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with suppress(BlockingIOError):
        while True:
            os.write(writer, b"x" * 4096)
    os.set_blocking(writer, True)
    config = write_config(tmp_path, limits={"stall": "1s"})
    with Running(config, stdout=writer) as stuck, open(reader), open(writer):  # noqa: ASYNC230, PTH123
        await stuck.ready()
        stuck.feed(MESSAGES[: IN_FAULT - 240])
        await stuck.consumed(IN_FAULT - 240)
        stuck.feed(MESSAGES[IN_FAULT - 240 : IN_FAULT])
        await until(lambda: b"firing" in (tmp_path / "state" / "monitor.state").read_bytes())
        await until(lambda: stuck.get("/healthz")[0] == 503, seconds=30)
        stuck.kill()
    with Running(config) as again:
        assert again.finish() == 0
    assert [alert["status"] for alert in again.alerts] == ["firing"]


def test_the_demo_fires_and_resolves_and_leaves_nothing(tmp_path):
    done = subprocess.run(
        [*MONITOR, "demo", "--records", "70000", "--listen", "127.0.0.1:0"],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
        check=True,
    )
    alerts = [json.loads(line) for line in done.stdout.splitlines()]
    mended = {(a["stream"], a["tags"][0]["name"]) for a in alerts if "back to normal" in a["summary"]}
    assert mended >= {("column-1", story.WORN), ("column-1", story.BIASED)}
    assert "Live page: http://127.0.0.1:" in done.stderr
    assert "stopped after 70000 records, 0 of them rejected" in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_mistaken_input_is_explained(tmp_path):
    def log_of(lines, **sections):
        command = [*MONITOR, "run", "-c", write_config(tmp_path, **sections)]
        return subprocess.run(command, input=lines, capture_output=True, check=True).stderr.decode()

    assert "lack input.time_field" in log_of(MESSAGES[0][1], input={"time_field": "Timestamp"})
    log = log_of(b"time,feed\n1,2\n")
    assert "message 2 of standard input" in log and "`monitor replay`" in log


async def test_the_startup_probe_fails_until_the_engine_is_loaded(tmp_path):
    uncompiled = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "empty")}
    with Running(write_config(tmp_path), env=uncompiled) as daemon:
        assert await until(lambda: daemon.get("/startupz")[0]) == 503
    with Running(write_config(tmp_path)) as daemon:
        await daemon.ready()
        assert daemon.get("/startupz")[0] == 200
