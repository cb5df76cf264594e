import asyncio
import ssl
import subprocess
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from monitor.config.settings import load_settings
from monitor.service.routes import check_routes
from tests.support.daemon import write_config
from tests.support.needs import free_port, program
from tests.support.operators import eventually, firing, running, settings


@pytest.fixture
async def private_hook(tmp_path, monkeypatch):
    """An https receiver under an authority with no key usage."""
    new = ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    for arguments in (
        "-subj /CN=plant -keyout ca.key -out ca.pem",
        "-subj /CN=hook -keyout hook.key -out hook.pem -CA ca.pem -CAkey ca.key "
        "-addext subjectAltName=IP:127.0.0.1",
    ):
        command = [program("openssl"), *new, *arguments.split()]
        await asyncio.to_thread(subprocess.run, command, cwd=tmp_path, check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.load_cert_chain(tmp_path / "hook.pem", tmp_path / "hook.key")

    async def take(request):
        posts.append(await request.json())
        return web.Response()

    app, posts, port = web.Application(), [], free_port()
    app.router.add_post("/hook", take)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port, ssl_context=server).start()
    yield port, posts
    await runner.cleanup()


@asynccontextmanager
async def proxy_to(port):
    asked = []

    async def copy(reader, writer):
        while chunk := await reader.read(65536):
            writer.write(chunk)
        writer.close()

    async def tunnel(reader, writer):
        asked.append((await reader.readuntil(b"\r\n\r\n")).split()[:2])
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer), return_exceptions=True)

    server = await asyncio.start_server(tunnel, "127.0.0.1", 0)
    yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", asked
    server.close()


@pytest.mark.parametrize("exempt", ["", "127.0.0.1"])
async def test_a_private_authority_is_trusted_through_the_proxy_or_past_it(
    private_hook, new_router, monkeypatch, exempt
):
    port, posts = private_hook
    url = f"https://127.0.0.1:{port}/hook"
    async with proxy_to(port) as (proxy, asked):
        monkeypatch.setenv("https_proxy", proxy)
        monkeypatch.setenv("no_proxy", exempt)
        [(_, problem)] = await check_routes(settings(routes=[{"kind": "webhook", "urls": [url]}]))
        assert (problem, posts) == (None, [])
        async with running(new_router(url)) as router:
            await router.submit([firing()])
            await eventually(lambda: posts)
    assert asked == ([] if exempt else [[b"CONNECT", b"127.0.0.1:%d" % port]] * 2)


def test_a_header_from_the_environment_has_hyphens_and_replaces_the_written_one(tmp_path, monkeypatch):
    route = {"kind": "webhook", "urls": ["http://127.0.0.1/"], "headers": {"X-Api-Key": "old", "a_b": "c"}}
    monkeypatch.setenv("MONITOR_ROUTES__0__HEADERS__X_API_KEY", "new")
    headers = load_settings(write_config(tmp_path, routes=[route])).routes[0].headers
    assert {name: value.get_secret_value() for name, value in headers.items()} == {
        "x-api-key": "new",
        "a_b": "c",
    }
