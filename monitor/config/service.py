"""`[kafka]`, `[state]`, `[log]` and `[limits]`."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, ByteSize, Field, SecretStr, field_validator, model_validator

from monitor.config.base import PositiveDuration, Section
from monitor.config.operators import is_http_url

# Short enough that a state topic's name, which joins two of them, is still legal.
KafkaName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]+$", max_length=120)]


def _http_url(url: str) -> str:
    if not is_http_url(url) or "@" in urlsplit(url).netloc:
        raise ValueError("must be a URL that starts with http:// or https://, without a user or password")
    return url


PlainUrl = Annotated[str, AfterValidator(_http_url)]


class OAuthSettings(Section):
    token_url: PlainUrl
    client_id: str
    client_secret: SecretStr
    scope: str | None = None
    audience: str | None = None
    extensions: dict[
        Annotated[str, Field(pattern=r"^[A-Za-z]+$")], Annotated[str, Field(pattern=r"^[ -~]+$")]
    ] = {}  # noqa: RUF012


class RegistrySettings(Section):
    url: PlainUrl
    username: str | None = None
    password: SecretStr | None = None
    ssl_cafile: Path | None = None
    ssl_certfile: Path | None = None
    ssl_keyfile: Path | None = None

    @model_validator(mode="after")
    def _check_security(self) -> Self:
        if bool(self.username) != bool(self.password):
            raise ValueError("'username' and 'password' go together")
        if (self.ssl_cafile or self.ssl_certfile) and urlsplit(self.url).scheme != "https":
            raise ValueError("'ssl_cafile' and 'ssl_certfile' need a 'url' that starts with https://")
        if self.ssl_keyfile and not self.ssl_certfile:
            raise ValueError("'ssl_keyfile' needs 'ssl_certfile'")
        return self


class KafkaSettings(Section):
    bootstrap_servers: str
    topics: tuple[KafkaName, ...] = Field(min_length=1)
    group_id: KafkaName = "monitor"
    alerts_topic: KafkaName = "monitor.alerts"
    scores_topic: KafkaName | None = None
    scores_expected: bool = False
    dead_letter_topic: KafkaName = "monitor.dead-letters"
    schema_registry: RegistrySettings | None = None
    session_timeout: PositiveDuration = timedelta(seconds=10)
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"] = (
        "SCRAM-SHA-512"
    )
    sasl_username: str | None = None
    sasl_password: SecretStr | None = None
    oauth: OAuthSettings | None = None
    aws_region: str | None = None
    ssl_cafile: Path | None = None
    ssl_certfile: Path | None = None
    ssl_keyfile: Path | None = None

    @property
    def uses_tokens(self) -> bool:
        return self.sasl_mechanism in ("OAUTHBEARER", "AWS_MSK_IAM")

    def transactional_id(self, topic: str, partition: int) -> str:
        return f"{self.group_id}.{topic}.{partition}"

    def own_topic(self, purpose: Literal["commands", "audit", "seeds", "routes", "history", "pages"]) -> str:
        return f"{self.group_id}.{purpose}"

    def state_topic(self, topic: str) -> str:
        return f"{self.group_id}.state.{topic}"

    @field_validator("bootstrap_servers")
    @classmethod
    def _check_addresses(cls, servers: str) -> str:
        addresses = [address.strip() for address in servers.split(",")]
        for address in addresses:
            host, _, port = address.rpartition(":")
            if not host or "/" in host or "@" in host or not port.isdecimal() or int(port) > 65535:
                raise ValueError("must be HOST:PORT, or several with commas between them")
        return ",".join(addresses)

    @model_validator(mode="after")
    def _check_topics(self) -> Self:
        names = [*self.topics, self.alerts_topic, self.dead_letter_topic, self.scores_topic]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"the topic {name!r} is named twice; each use needs a topic of its own")
        return self

    @model_validator(mode="after")
    def _check_security(self) -> Self:
        """A credential that the protocol would ignore shows that more security is expected than is set."""
        sasl, tls = self.security_protocol.startswith("SASL"), self.security_protocol.endswith("SSL")
        if (self.sasl_mechanism == "OAUTHBEARER") != bool(self.oauth):
            raise ValueError('sasl_mechanism = "OAUTHBEARER" and [kafka.oauth] go together')
        if self.aws_region and self.sasl_mechanism != "AWS_MSK_IAM":
            raise ValueError("'aws_region' needs sasl_mechanism = \"AWS_MSK_IAM\"")
        if self.uses_tokens and (not sasl or self.sasl_username or self.sasl_password):
            raise ValueError(
                f'{self.sasl_mechanism} needs security_protocol = "SASL_SSL", '
                "and no 'sasl_username' or 'sasl_password'"
            )
        if sasl and not self.uses_tokens and not (self.sasl_username and self.sasl_password):
            raise ValueError(f"{self.security_protocol} needs 'sasl_username' and 'sasl_password'")
        if not sasl and (self.sasl_username or self.sasl_password):
            raise ValueError("'sasl_username' and 'sasl_password' need security_protocol = \"SASL_SSL\"")
        if not tls and (self.ssl_cafile or self.ssl_certfile):
            raise ValueError(
                "'ssl_cafile' and 'ssl_certfile' need security_protocol = \"SSL\" or \"SASL_SSL\""
            )
        if self.ssl_keyfile and not self.ssl_certfile:
            raise ValueError("'ssl_keyfile' needs 'ssl_certfile'")
        return self


class StateSettings(Section):
    directory: Path = Path("state")
    discard_unreadable: bool = False


class LogSettings(Section):
    level: Literal["debug", "info", "warning", "error"] = "info"
    format: Literal["plain", "json"] = "plain"


class LimitSettings(Section):
    streams: int = Field(100_000, ge=1)
    memory: ByteSize | None = Field(None, ge=1 << 20)
    idle: PositiveDuration = timedelta(days=90)
    stall: PositiveDuration = timedelta(minutes=2)
