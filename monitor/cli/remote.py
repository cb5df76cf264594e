"""How `status` and `baseline` find a running daemon and talk to it."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.errors import InputError, MonitorError

if TYPE_CHECKING:
    from monitor.config.operators import HttpSettings


OptionalConfig = Annotated[
    Path | None,
    typer.Option("--config", "-c", metavar="CONFIG", help="Take the address and token from this config."),
]

_PATIENCE = 60.0
_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def http_settings(config: Path | None) -> HttpSettings:
    from pydantic import ValidationError

    from monitor.config.operators import HttpSettings
    from monitor.config.settings import explain, load_settings

    if config is not None:
        return load_settings(config).http
    given = {key: os.environ.get(f"MONITOR_HTTP__{key.upper()}") for key in ("listen", "token")}
    try:
        return HttpSettings.model_validate({key: value for key, value in given.items() if value})
    except ValidationError as error:
        raise InputError(f"MONITOR_HTTP__ variables: {explain(error)}") from None


def address(url: str | None, http: HttpSettings) -> str:
    from yarl import URL

    from monitor.config.operators import is_http_url

    if url is None:
        if http.port == 0:
            raise InputError("http.listen has port 0; give --url with the address that the daemon logged")
        return str(URL.build(scheme="http", host=_LOOPBACK_FOR.get(http.host, http.host), port=http.port))
    url = url if "://" in url else f"http://{url}"
    if not is_http_url(url) or "@" in url:
        raise InputError("--url must be an address such as http://127.0.0.1:9464")
    return url.rstrip("/")


def ask[Reply](
    url: str, path: str, answer: type[Reply], body: object = None, token: str | None = None
) -> Reply:
    """GET, or POST if there is a body."""
    import asyncio

    import aiohttp
    import msgspec

    async def request() -> tuple[int, bytes]:
        method = "GET" if body is None else "POST"
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        async with (
            asyncio.timeout(_PATIENCE),
            aiohttp.request(method, url + path, json=body, headers=headers, allow_redirects=False) as reply,
        ):
            return reply.status, await reply.read()

    try:
        status, content = asyncio.run(request())
    except aiohttp.ClientConnectorError as error:
        raise MonitorError(
            f"no daemon answers at {url} ({error.strerror}). It may still be starting; "
            "if it listens elsewhere, give its -c CONFIG or --url"
        ) from error
    except (aiohttp.ClientError, TimeoutError) as error:
        raise MonitorError(f"no complete answer from {url} ({type(error).__name__})") from error
    try:
        return msgspec.json.decode(content, type=answer)
    except msgspec.DecodeError:
        try:
            problem = msgspec.json.decode(content, type=dict[str, str])["error"]
        except msgspec.DecodeError, KeyError:
            problem = f"{url} gave HTTP {status}, and does not answer like a monitor daemon"
        raise MonitorError(printable(problem)) from None


def printable(text: str) -> str:
    r"""Names come from the plant, and must not steer the terminal.

    >>> print(printable("kiln\x1b[2J °C"))
    kiln\x1b[2J °C
    """
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
