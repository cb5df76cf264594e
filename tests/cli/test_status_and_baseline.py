import asyncio
import json
import re
import sys

import pytest

from monitor.cli import main
from monitor.cli.remote import address, http_settings
from tests.support.needs import free_port
from tests.support.operators import ODD_NAMES, View, serving, small_fleet

TOKEN = "s3cret-token"


@pytest.fixture
def view():
    return View(small_fleet())


@pytest.fixture
async def url(view):
    async with serving(view, token=TOKEN) as url:
        yield url


@pytest.fixture
def monitor(monkeypatch, capsys):
    def call():
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    def run(*arguments, **variables):
        monkeypatch.setattr(sys, "argv", ["monitor", *map(str, arguments)])
        for name, value in variables.items():
            monkeypatch.setenv(f"MONITOR_HTTP__{name.upper()}", value)
        return asyncio.to_thread(call)

    return run


async def test_status_shows_states_warm_up_and_alerts_with_names_as_text(monitor, url, view):
    code, out, _ = await monitor("status", "--url", url)
    rows = [line.split() for line in out.splitlines()]
    assert code == 0
    assert (rows[1][:4], rows[1][-1]) == (["alarmed", "scored", "100%", "360"], "process")
    assert ["new", "warming", "25%", "25"] in [row[:4] for row in rows]
    assert view.owned[0].open_alerts()[0].summary in out
    assert re.search(r"Now: purity stands \+[45]", out)
    assert r"[bold]x\x1b[2J" in out
    assert "\x1b" not in out


async def test_status_joins_instances_and_warns_of_one_that_is_not_ready(monitor, url):
    idle = View()
    idle.unready = "no broker"
    async with serving(idle) as other:
        code, out, err = await monitor("status", "--json", "--url", other, "--url", url)
    assert {stream["stream"] for stream in json.loads(out)} == {"alarmed", "quiet", "new", *ODD_NAMES}
    assert (code, err) == (0, f"{other} is not ready: no broker\n")


async def test_a_config_gives_the_address_and_token(monitor, url, view, tmp_path):
    config = tmp_path / "monitor.toml"
    config.write_text(
        f'http = {{listen = "{url.removeprefix("http://")}", token = "{TOKEN}"}}\n'
        'models = [{inputs = [], outputs = ["a"]}]'
    )
    code, out, _ = await monitor("baseline", "accept", "alarmed", "-c", config, "--reason", "new catalyst")
    assert (code, out.startswith("alarmed: ")) == (0, True)
    assert view.commands[0].reason == "new catalyst"
    assert view.commands[0].requested_by.endswith(" from 127.0.0.1")
    assert not view.owned[0].open_alerts()
    assert (await monitor("baseline", "rollback", "alarmed", "-c", config))[0] == 0


async def test_one_tag_can_be_accepted(monitor, url, view):
    code, out, _ = await monitor(
        "baseline", "accept", "alarmed", "--tag", "purity", "--url", url, token=TOKEN
    )
    assert (code, out, view.commands[0].tag) == (0, "alarmed: the change of purity is now normal\n", "purity")
    assert not view.owned[0].open_alerts()


async def test_any_name_can_be_held_and_resumed(monitor, url, view):
    for name in ODD_NAMES:
        for action in ("hold", "resume"):
            code, out, _ = await monitor("baseline", "--url", url, action, "--", name, token=f"{TOKEN}\n")
            assert (code, view.owned[0].status(name).held) == (0, action == "hold")
            assert out[:-1].isprintable()


@pytest.mark.parametrize(
    ("arguments", "token", "code", "message"),
    [
        (["hold", "quiet"], "", 2, "MONITOR_HTTP__TOKEN"),
        (["hold", "quiet"], "wrong", 1, "token is missing or wrong"),
        (["hold", "kiln"], TOKEN, 2, "no stream 'kiln'"),
        (["rollback", "quiet"], TOKEN, 1, "rollback of 'quiet' was refused"),
        (["hold", "quiet", "--tag", "heat"], TOKEN, 2, "--tag goes with accept"),
        (["accept", "alarmed", "--tag", "haet"], TOKEN, 1, "haet"),
        (["erase", "quiet"], TOKEN, 2, "'accept'"),
        (["hold", "quiet", "--url", "ftp://127.0.0.1"], TOKEN, 2, "--url must be"),
    ],
)
async def test_a_command_that_fails_says_why(monitor, url, arguments, token, code, message):
    result = await monitor("baseline", *arguments, listen=url.removeprefix("http://"), token=token)
    assert result[:2] == (code, "")
    assert message in result[2]


async def test_a_missing_daemon_or_another_server_is_explained(monitor, url):
    code, _, err = await monitor("status", "--url", f"127.0.0.1:{free_port()}")
    assert (code, "no daemon answers at http://127.0.0.1" in err) == (1, True)
    code, _, err = await monitor("status", "--url", f"{url}/other")
    assert (code, "HTTP 404" in err) == (1, True)


@pytest.mark.parametrize(
    ("listen", "expected"),
    [("", "http://127.0.0.1:9464"), ("0.0.0.0:81", "http://127.0.0.1:81"), ("[::]:81", "http://[::1]:81")],
)
def test_the_default_address_is_loopback(monkeypatch, listen, expected):
    monkeypatch.setenv("MONITOR_HTTP__LISTEN", listen)
    assert address(None, http_settings(None)) == expected
