"""`[http]` and `[[routes]]`."""

import re
import socket
from datetime import timedelta
from typing import Annotated, Literal, Self
from urllib.parse import urlencode, urlsplit

from pydantic import AfterValidator, Field, SecretStr, ValidationInfo, field_validator, model_validator

from monitor.config.base import PositiveDuration, Section

_ADDRESS = re.compile(r"(?:\[[0-9a-fA-F:.]+\]|[\w.-]+):(\d{1,5})")


def _address(address: str) -> str:
    match = _ADDRESS.fullmatch(address)
    if not match or int(match[1]) > 65_535:
        raise ValueError('must be HOST:PORT, such as "127.0.0.1:9464", "0.0.0.0:9464" or "[::1]:9464"')
    return address


def _header_value(secret: SecretStr) -> SecretStr:
    # A secret read from a file often ends in a newline, which no header can carry.
    value = secret.get_secret_value().strip()
    if not value or not value.isascii() or not value.isprintable():
        raise ValueError("must be printable ASCII, and not empty")
    return SecretStr(value)


def is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _url(secret: SecretStr, info: ValidationInfo) -> SecretStr:
    url = secret.get_secret_value().strip()
    if info.data.get("kind") != "apprise" and not is_http_url(url):
        raise ValueError('must be a URL that starts with http:// or https://, unless kind = "apprise"')
    return SecretStr(url)


def _public_url(url: str) -> str:
    if not is_http_url(url) or any(mark in url for mark in "@?# "):
        raise ValueError('must be a plain address, such as "https://monitor.plant.example"')
    return url.rstrip("/")


HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]
HeaderValue = Annotated[SecretStr, AfterValidator(_header_value)]
SecretUrl = Annotated[SecretStr, AfterValidator(_url)]
"""Any part of a webhook's URL may be its credential, the host included."""


class HttpSettings(Section):
    listen: Annotated[str, AfterValidator(_address)] = "127.0.0.1:9464"
    public_url: Annotated[str, AfterValidator(_public_url)] | None = None
    token: HeaderValue | None = None
    allowed_hosts: tuple[str, ...] = ()
    metric_streams: int = Field(500, ge=0)

    @property
    def host(self) -> str:
        return self.listen.rpartition(":")[0].strip("[]")

    @property
    def port(self) -> int:
        return int(self.listen.rpartition(":")[2])

    def on_port(self, port: int) -> Self:
        return self.model_copy(update={"listen": f"{self.listen.rpartition(':')[0]}:{port}"})

    def link(self, stream: str, alert_id: str) -> str | None:
        """Where people see an alert. None if the port is left to chance.

        >>> HttpSettings().link("line 1/kiln", "a1")
        'http://127.0.0.1:9464/#stream=line+1%2Fkiln&alert=a1'
        """
        if not (self.public_url or self.port):
            return None
        address = f"{socket.gethostname()}:{self.port}" if self.host in ("0.0.0.0", "::") else self.listen
        view = urlencode({"stream": stream, "alert": alert_id})
        return f"{self.public_url or f'http://{address}'}/#{view}"


class RouteSettings(Section):
    kind: Literal["alertmanager", "webhook", "apprise"]
    urls: tuple[SecretUrl, ...] = Field(min_length=1)
    streams: str = "*"
    kinds: tuple[Literal["process", "inputs", "drift", "sensor", "limit", "silence"], ...] | None = Field(
        None, min_length=1
    )
    min_severity: Literal["info", "warning", "critical"] = "info"
    headers: dict[HeaderName, HeaderValue] = Field(default_factory=dict)
    resend_interval: PositiveDuration = timedelta(seconds=30)

    @field_validator("headers")
    @classmethod
    def _last_spelling_wins(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        return dict({name.lower(): (name, value) for name, value in headers.items()}.values())

    @model_validator(mode="after")
    def _check_credentials(self) -> Self:
        if self.kind == "apprise":
            if self.headers:
                raise ValueError("an Apprise route takes no 'headers'; its URL holds all that it needs")
            return self
        in_url = any("@" in urlsplit(url.get_secret_value()).netloc for url in self.urls)
        if in_url and "authorization" in map(str.lower, self.headers):
            raise ValueError("give a user and password in the URL or an Authorization header, not both")
        return self
