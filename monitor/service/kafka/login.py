"""How a client proves who it is: TLS, a password, or a token from an identity provider or from AWS."""

import asyncio
import re
import time
from typing import Any
from urllib.parse import quote_plus

import aiohttp
import msgspec
from aiokafka.abc import AbstractTokenProvider

from monitor.config.service import KafkaSettings
from monitor.errors import InputError, MonitorError
from monitor.service.outbound import basic_login, http_session, proxy_for, tls_context

_TOKEN_WITHIN = 10.0
_MSK_HOST = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com")


def connection_options(kafka: KafkaSettings) -> dict[str, Any]:
    """The keyword arguments that every aiokafka client takes, apart from its address."""
    options: dict[str, Any] = {"client_id": "canonical-monitor", "security_protocol": kafka.security_protocol}
    if kafka.security_protocol.endswith("SSL"):
        files = (kafka.ssl_cafile, kafka.ssl_certfile, kafka.ssl_keyfile)
        try:
            options["ssl_context"] = tls_context(*files)
        except OSError as error:
            named = ", ".join(str(path) for path in files if path)
            raise InputError(
                f"kafka: cannot load ssl_cafile, ssl_certfile or ssl_keyfile ({named}): {error}"
            ) from error
    if kafka.uses_tokens:
        options["sasl_mechanism"] = "OAUTHBEARER"
        options["sasl_oauth_token_provider"] = tokens(kafka)
    elif kafka.sasl_password:
        options["sasl_mechanism"] = kafka.sasl_mechanism
        options["sasl_plain_username"] = kafka.sasl_username
        options["sasl_plain_password"] = kafka.sasl_password.get_secret_value()
    return options


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 300.0


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """One token serves every connection for half its life, and for the rest if no new one can be had."""

    def __init__(self, kafka: KafkaSettings) -> None:
        self._kafka = kafka
        self._token, self._renew_at, self._expires_at = "", 0.0, 0.0
        self._renewing = asyncio.Lock()

    def serves(self, kafka: KafkaSettings) -> bool:
        return kafka == self._kafka

    async def token(self) -> str:
        async with self._renewing:
            return await self._current()

    async def _current(self) -> str:
        if (now := time.monotonic()) >= self._renew_at:
            try:
                async with asyncio.timeout(_TOKEN_WITHIN):
                    grant = await (self._from_provider() if self._kafka.oauth else self._from_aws())
            except OSError:
                if time.monotonic() >= self._expires_at:
                    raise
                self._renew_at = min(time.monotonic() + _TOKEN_WITHIN, self._expires_at)
            else:
                self._token = grant.access_token
                self._renew_at, self._expires_at = now + grant.expires_in / 2, now + grant.expires_in
        return self._token

    def extensions(self) -> dict[str, str]:
        return self._kafka.oauth.extensions if self._kafka.oauth else {}

    async def _from_provider(self) -> _Grant:
        oauth = self._kafka.oauth
        assert oauth
        form = {"grant_type": "client_credentials", "scope": oauth.scope, "audience": oauth.audience}
        login = map(quote_plus, (oauth.client_id, oauth.client_secret.get_secret_value()))
        try:
            async with (
                http_session() as session,
                session.post(
                    oauth.token_url,
                    data={key: value for key, value in form.items() if value},
                    headers={"Authorization": basic_login(*login)},
                    allow_redirects=False,
                    proxy=proxy_for(oauth.token_url),
                ) as response,
            ):
                status, body = response.status, await response.read()
        except aiohttp.ClientConnectorCertificateError:
            raise MonitorError(
                "the certificate of kafka.oauth.token_url is not trusted; name its authority in SSL_CERT_FILE"
            ) from None
        except aiohttp.ClientError as error:
            raise ConnectionError(f"cannot reach kafka.oauth.token_url ({type(error).__name__})") from None
        if status in (408, 429) or status >= 500:
            raise ConnectionError(f"kafka.oauth.token_url answered HTTP {status}")
        try:
            return msgspec.json.decode(body if status == 200 else b"", type=_Grant, strict=False)
        except msgspec.DecodeError:
            raise MonitorError(
                f"kafka.oauth.token_url answered HTTP {status} and gave no token to {oauth.client_id!r}; "
                "check token_url, client_id, client_secret and scope"
            ) from None

    async def _from_aws(self) -> _Grant:
        try:
            from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
        except ImportError:
            raise InputError(
                "AWS_MSK_IAM needs the extra `msk`: pip install 'canonical-monitor[msk]'"
            ) from None
        named = _MSK_HOST.search(self._kafka.bootstrap_servers)
        if not (region := self._kafka.aws_region or (named and named[1])):
            raise InputError("kafka: AWS_MSK_IAM needs 'aws_region', since the brokers' names do not show it")
        try:
            token, expires_ms = await asyncio.to_thread(MSKAuthTokenProvider.generate_auth_token, region)
        except (
            Exception
        ) as error:  # the signer has no errors of its own, and fails obscurely without credentials
            raise ConnectionError(f"cannot sign in to MSK; are there AWS credentials? ({error!r})") from None
        return _Grant(token, expires_ms / 1000 - time.time())


_tokens: list[Tokens] = []


def tokens(kafka: KafkaSettings) -> Tokens:
    if not (_tokens and _tokens[0].serves(kafka)):
        _tokens[:] = [Tokens(kafka)]
    return _tokens[0]
