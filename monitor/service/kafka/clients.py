"""aiokafka's clients, with this project's settings and with deadlines, which the library lacks."""

import asyncio
import ssl
import time
from collections.abc import AsyncIterator, Coroutine, Iterator
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord

from monitor.config.service import KafkaSettings
from monitor.errors import InputError, MonitorError
from monitor.service.outbound import tls_context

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


def connection_options(kafka: KafkaSettings) -> dict[str, Any]:
    """The keyword arguments that every aiokafka client takes: addresses, TLS and SASL."""
    options: dict[str, Any] = {
        "bootstrap_servers": kafka.bootstrap_servers,
        "client_id": "canonical-monitor",
        "security_protocol": kafka.security_protocol,
    }
    if kafka.security_protocol.endswith("SSL"):
        try:
            options["ssl_context"] = tls_context(kafka.ssl_cafile, kafka.ssl_certfile, kafka.ssl_keyfile)
        except OSError as error:
            files = ", ".join(
                str(path) for path in (kafka.ssl_cafile, kafka.ssl_certfile, kafka.ssl_keyfile) if path
            )
            raise InputError(
                f"kafka: cannot load ssl_cafile, ssl_certfile or ssl_keyfile ({files}): {error}"
            ) from error
    if kafka.sasl_password:
        options["sasl_mechanism"] = kafka.sasl_mechanism
        options["sasl_plain_username"] = kafka.sasl_username
        options["sasl_plain_password"] = kafka.sasl_password.get_secret_value()
    return options


def describe(error: BaseException) -> str:
    return str(error) or ("no answer in time" if isinstance(error, TimeoutError) else type(error).__name__)


async def reach(kafka: KafkaSettings) -> None:
    """Log in to one broker. aiokafka's own start reports a wrong password as a broker that is down."""
    options = connection_options(kafka)
    failures = []
    for host, port, _ in collect_hosts(options.pop("bootstrap_servers")):
        try:
            async with asyncio.timeout(5):
                (await create_conn(host, port, **options)).close()
            return
        except (errors.SaslAuthenticationFailed, errors.UnsupportedSaslMechanismError) as error:
            raise MonitorError(
                f"Kafka at {host}:{port} refused the login of {kafka.sasl_username!r}; check sasl_username, "
                f"sasl_password and sasl_mechanism ({error})"
            ) from None
        except ssl.SSLCertVerificationError as error:
            raise MonitorError(
                f"the certificate of Kafka at {host}:{port} is not trusted; check ssl_cafile "
                f"({error.verify_message})"
            ) from None
        except RETRIABLE as error:
            hint = "" if isinstance(error, ConnectionRefusedError) else "; is security_protocol right?"
            failures.append(f"{host}:{port} ({describe(error)}{hint})")
    raise ConnectionError(f"cannot reach Kafka at {', '.join(failures)}")


@asynccontextmanager
async def admin(kafka: KafkaSettings) -> AsyncIterator[AIOKafkaAdminClient]:
    await reach(kafka)
    client = AIOKafkaAdminClient(**connection_options(kafka))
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
    async with _running(AIOKafkaConsumer(**connection_options(kafka), **defaults | options)) as client:
        yield client


@asynccontextmanager
async def producer(
    kafka: KafkaSettings, transactional_id: str | None = None
) -> AsyncIterator[AIOKafkaProducer]:
    """Starting one fences every earlier producer with the same id, and ends its open transaction."""
    client = AIOKafkaProducer(
        **connection_options(kafka),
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
