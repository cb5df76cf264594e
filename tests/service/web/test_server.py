import aiohttp
import msgspec
import pytest

from monitor.errors import MonitorError
from tests.support.operators import ODD_NAMES, View, get, serving, small_fleet

TOKEN = "s3cret-token"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
HOLD = {"stream": "quiet", "action": "hold"}


@pytest.fixture
def view():
    return View(small_fleet())


async def call(method, url, **options):
    async with aiohttp.request(method, url, **options) as response:
        return response.status, await response.text(), response.headers


async def test_port_0_is_logged_and_a_busy_port_is_explained(caplog):
    caplog.set_level("INFO")
    async with serving(View()) as url:
        assert f"listening on {url}" in caplog.text
        with pytest.raises(MonitorError, match=r"http\.listen"):
            async with serving(View(), listen=url.removeprefix("http://")):
                pass


async def test_probes_say_why_they_fail():
    view = View()
    async with serving(view) as url:
        view.unready = "no broker"
        assert (await call("GET", f"{url}/healthz"))[:2] == (200, "ok\n")
        assert (await call("GET", f"{url}/readyz"))[:2] == (503, "no broker\n")
        view.unready, view.unhealthy = None, "stalled"
        assert (await call("GET", f"{url}/healthz"))[:2] == (503, "stalled\n")
        assert (await call("GET", f"{url}/readyz"))[0] == 200


@pytest.mark.parametrize(
    ("host", "allowed"),
    [
        ("localhost:9464", True),
        ("127.0.0.1", True),
        ("[::1]:9464", True),
        ("Monitor.Plant.test:443", True),
        ("other.test:9464", False),
        ("localhost.other.test", False),
        ("127.0.0.1.other.test", False),
        ("monitor.plant.test.other.test", False),
        ("[bad", False),
    ],
)
async def test_only_known_host_names_are_served(host, allowed):
    async with serving(View(), allowed_hosts=["*.plant.test"]) as url:
        for path in ("/", "/metrics", "/api/v1/status", "/readyz"):
            status, text, headers = await call("GET", url + path, headers={"Host": host})
            assert status == 200 if allowed else status in (400, 403)
            assert status != 403 or "http.allowed_hosts" in text
            assert "Access-Control-Allow-Origin" not in headers


async def test_status_lists_alarms_first(view):
    async with serving(view) as url:
        streams = (await get(f"{url}/api/v1/status"))["streams"]
    assert [s["stream"] for s in streams] == ["alarmed", *sorted(["new", "quiet", *ODD_NAMES])]
    assert [alert["kind"] for alert in streams[0]["alerts"]] == ["process"]


async def test_any_stream_name_has_its_status_model_and_commands(view):
    async with serving(view, token=TOKEN) as url:
        for name in ODD_NAMES:
            model = await get(f"{url}/api/v1/model", stream=name)
            assert model == msgspec.json.decode(msgspec.json.encode(view.owned[0].describe(name)))
            assert model["coefficients"]["purity"]["feed"] == pytest.approx(2, abs=0.1)
            await call("POST", f"{url}/api/v1/baseline", json=HOLD | {"stream": name}, headers=BEARER)
            [status] = (await get(f"{url}/api/v1/status", stream=name))["streams"]
            assert (status["stream"], status["held"]) == (name, True)
        for query, expected in [("model?stream=new", 409), ("model?stream=x", 404), ("model", 400)]:
            assert (await call("GET", f"{url}/api/v1/{query}"))[0] == expected


@pytest.mark.parametrize(
    ("token", "method", "headers", "expected"),
    [
        (None, "POST", {}, 403),
        (None, "POST", {"Authorization": "Bearer "}, 403),
        (TOKEN, "POST", {}, 401),
        (TOKEN, "POST", {"Authorization": "Bearer wröng"}, 401),
        (TOKEN, "POST", {"Authorization": f"Bearer {TOKEN[:-1]}"}, 401),
        (TOKEN, "POST", BEARER | {"Origin": "https://other.test"}, 403),
        (TOKEN, "POST", BEARER | {"Origin": "http://127.0.0.1:1", "Sec-Fetch-Site": "same-site"}, 403),
        (TOKEN, "POST", BEARER | {"Origin": "null"}, 403),
        (TOKEN, "GET", BEARER, 405),
        (TOKEN, "OPTIONS", {"Origin": "https://other.test", "Access-Control-Request-Method": "POST"}, 405),
    ],
)
async def test_a_command_needs_the_token_and_no_other_site_can_send_one(
    token, method, headers, expected, caplog
):
    caplog.set_level("DEBUG")
    view = View()
    async with serving(view, token=token) as url:
        status, text, _ = await call(method, f"{url}/api/v1/baseline", json=HOLD, headers=headers)
    assert (status, view.commands) == (expected, [])
    assert TOKEN[:-1] not in text + caplog.text


async def test_the_page_may_send_commands_through_a_proxy(view):
    async with serving(view, token=TOKEN, public_url="https://plant.test/monitor") as url:
        for headers in (
            {"Origin": "https://plant.test"},
            {"Origin": "http://plant.test", "Host": "plant.test"},
        ):
            assert (await call("POST", f"{url}/api/v1/baseline", json=HOLD, headers=BEARER | headers))[
                0
            ] == 200


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (b'{"stream": "alarmed", "action": "accept"}', 200),
        (b'{"stream": "missing", "action": "accept"}', 404),
        (b'{"stream": "quiet", "action": "rollback"}', 409),
        (b'{"stream": "quiet", "action": "erase"}', 400),
        (b'{"stream": "quiet", "action": "hold", "tag": "heat"}', 400),
        (b'{"stream": "\xff", "action": "hold"}', 400),
        (b"[" * 5000, 400),
        (b" " * 100_000, 413),
    ],
    ids=range(8),
)
async def test_a_command_is_answered_by_its_result(view, body, expected):
    async with serving(view, token=TOKEN) as url:
        assert (await call("POST", f"{url}/api/v1/baseline", data=body, headers=BEARER))[0] == expected
