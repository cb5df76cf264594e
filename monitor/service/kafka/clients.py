"""aiokafka's clients, with this project's settings and with deadlines, which the library lacks."""

import asyncio
import re
import ssl
import time
from collections.abc import AsyncIterator, Coroutine, Iterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import AIOKafkaConnection, OAuthAuthenticator, collect_hosts, create_conn
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord

from monitor.config.service import KafkaSettings
from monitor.errors import MonitorError
from monitor.service.kafka.login import connection_options, tokens

DEADLINE = 30.0  # seconds for any one exchange with the cluster
BATCH_BYTES = 512 * 1024  # well under a broker's default limit of 1 MiB
FETCH_BYTES = 4 * 1024 * 1024

RETRIABLE = (errors.KafkaError, OSError)  # OSError includes TimeoutError
NOT_ALLOWED = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
    errors.TransactionalIdAuthorizationFailed,
)

_closing: set[asyncio.Task[None]] = set()


def _contains_abort_marker(_: PartitionRecords, batch: Iterator[Any]) -> bool:
    marker = next(batch, None)
    return marker is not None and bool(ControlRecord.parse(marker.key) == ABORT_MARKER)


# Compaction can leave a transaction marker's batch empty. aiokafka's own method raises at one, which would
# make the topic unreadable from there on; Kafka's Java client passes over it, as this does.
PartitionRecords._contains_abort_marker = _contains_abort_marker

_send_token = OAuthAuthenticator.step


async def _step_of_login(self: OAuthAuthenticator, answer: bytes | None) -> Any:
    if answer and b'"status"' in answer:
        raise errors.SaslAuthenticationFailed(answer.decode(errors="replace"))
    return await _send_token(self, answer)


# A broker refuses a token with a status in its answer (RFC 7628), which aiokafka takes for a welcome.
OAuthAuthenticator.step = _step_of_login


def describe(error: BaseException) -> str:
    return str(error) or ("no answer in time" if isinstance(error, TimeoutError) else type(error).__name__)


async def connect_to(kafka: KafkaSettings, host: str, port: int) -> AIOKafkaConnection:
    """Log in to one broker. aiokafka's own start reports each of these refusals as a broker that is down."""
    try:
        return await create_conn(host, port, **connection_options(kafka))
    except RETRIABLE as error:
        if refusal := _refusal(kafka, f"Kafka at {host}:{port}", error):
            raise MonitorError(refusal) from None
        raise


def _refusal(kafka: KafkaSettings, who: str, error: BaseException) -> str | None:
    cause = error.__cause__ or error
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"the certificate of {who} is not trusted; check ssl_cafile ({error.verify_message})"
    if isinstance(cause, ssl.SSLError) and re.search("ALERT_.*(CERTIFICATE|UNKNOWN_CA)", cause.reason or ""):
        what = "refused the client certificate" if kafka.ssl_certfile else "needs a client certificate"
        return f"{who} {what}; check ssl_certfile and ssl_keyfile ({cause.reason})"
    if not isinstance(error, errors.SaslAuthenticationFailed | errors.UnsupportedSaslMechanismError):
        return None
    if kafka.uses_tokens:
        cure = "the scope and audience in kafka.oauth" if kafka.oauth else "the IAM policy and aws_region"
        return f"{who} refused the token; check sasl_mechanism, {cure} ({error})"
    return (
        f"{who} refused the login of {kafka.sasl_username!r}; check sasl_username, sasl_password and "
        f"sasl_mechanism ({error})"
    )


async def connect(kafka: KafkaSettings, others: Sequence[tuple[str, int]] = ()) -> AIOKafkaConnection:
    """To whichever broker answers first, so that one that hangs delays nothing."""
    if kafka.uses_tokens:
        await tokens(kafka).token()
    addresses = {(host, port) for host, port, _ in collect_hosts(kafka.bootstrap_servers)} | set(others)
    attempts = {asyncio.create_task(connect_to(kafka, *address)): address for address in addresses}
    failures, pending, first = dict.fromkeys(addresses, "no answer in time"), set(attempts), None
    try:
        while pending and not first:
            done, pending = await asyncio.wait(pending, timeout=5, return_when=asyncio.FIRST_COMPLETED)
            if not done:
                break
            for attempt in done:
                try:
                    first = attempt.result()
                except RETRIABLE as error:
                    hint = (
                        "" if isinstance(error, ConnectionRefusedError) else "; is security_protocol right?"
                    )
                    failures[attempts[attempt]] = describe(error) + hint
    finally:
        for attempt in attempts:
            if not (
                attempt.cancel() or attempt.cancelled() or attempt.exception() or attempt.result() is first
            ):
                attempt.result().close()
    if first:
        return first
    listed = ", ".join(f"{host}:{port} ({why})" for (host, port), why in sorted(failures.items()))
    raise ConnectionError(f"cannot reach Kafka at {listed}")


async def reach(kafka: KafkaSettings) -> dict[str, Any]:
    """The keyword arguments for a client, which starts at a broker that has just answered."""
    broker = await connect(kafka)
    broker.close()
    host = f"[{broker.host}]" if ":" in broker.host else broker.host
    return connection_options(kafka) | {"bootstrap_servers": f"{host}:{broker.port}"}


@asynccontextmanager
async def admin(kafka: KafkaSettings) -> AsyncIterator[AIOKafkaAdminClient]:
    client = AIOKafkaAdminClient(**await reach(kafka))
    try:
        async with asyncio.timeout(DEADLINE):
            await client.start()
            yield client
    finally:
        await _close(client.close())


@asynccontextmanager
async def consumer(kafka: KafkaSettings, **options: Any) -> AsyncIterator[AIOKafkaConsumer]:
    defaults = {
        "enable_auto_commit": False,
        "auto_offset_reset": "earliest",
        "isolation_level": "read_committed",
        "fetch_max_bytes": FETCH_BYTES,
        "max_partition_fetch_bytes": FETCH_BYTES,
    }
    async with _running(AIOKafkaConsumer(**await reach(kafka), **defaults | options)) as client:
        yield client


@asynccontextmanager
async def producer(
    kafka: KafkaSettings, transactional_id: str | None = None
) -> AsyncIterator[AIOKafkaProducer]:
    """Starting one fences every earlier producer with the same id, and ends its open transaction."""
    client = AIOKafkaProducer(
        **await reach(kafka),
        transactional_id=transactional_id,
        transaction_timeout_ms=int(DEADLINE * 1000),
        enable_idempotence=True,
        max_batch_size=BATCH_BYTES,
        retry_backoff_ms=25,
    )
    async with _running(client):
        yield client


async def read_to_end(
    reader: AIOKafkaConsumer, where: TopicPartition, *, open_transactions: bool = True
) -> AsyncIterator[list[ConsumerRecord]]:
    """Up to the partition's present end. With `open_transactions`, that waits for those now open to end."""
    end, progress, reached = None, time.monotonic(), -1
    if not open_transactions:
        end = (await reader.end_offsets([where]))[where]
    while True:
        async with asyncio.timeout(DEADLINE):
            position = await reader.position(where)  # counts transaction markers, which are not records
        end = reader.highwater(where) if end is None else end
        if end is not None and position >= end:
            return
        if position > reached:
            progress, reached = time.monotonic(), position
        elif time.monotonic() - progress > 2 * DEADLINE:
            raise TimeoutError(f"reading {where.topic!r} is stuck at offset {position}")
        yield (await reader.getmany(where, timeout_ms=20)).get(where, [])


@asynccontextmanager
async def _running(client: Any) -> AsyncIterator[Any]:
    try:
        async with asyncio.timeout(DEADLINE):
            await client.start()
        yield client
    finally:
        await _close(client.stop())


async def _close(closing: Coroutine[Any, Any, None]) -> None:
    """A client cannot finish closing while its broker is away, so it is left to finish in the background."""

    def forget(task: asyncio.Task[None]) -> None:
        _closing.discard(task)
        if not task.cancelled():
            task.exception()

    task = asyncio.create_task(closing)
    _closing.add(task)
    task.add_done_callback(forget)
    await asyncio.wait([task], timeout=1)
