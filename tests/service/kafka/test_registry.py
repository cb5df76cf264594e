"""Messages from Confluent's own serializers, and a real registry behind TLS and a password."""

import asyncio
import json
import ssl
import subprocess
import tarfile
import time
import urllib.request
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import aiohttp
import pytest
import trustme
from aiohttp import web
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from monitor import plant
from monitor.config.service import RegistrySettings
from monitor.config.settings import load_settings
from monitor.errors import MonitorError
from monitor.service.check import check
from monitor.service.kafka import registry as schemas
from monitor.service.outbound import basic_login
from tests.support import kafka as support
from tests.support.daemon import committed, kafka_section, plant_messages, replay, until, write_config
from tests.support.needs import free_port, program

MESSAGES = plant_messages(1, 900)
TAGS = [*plant.MODEL["inputs"], *plant.MODEL["outputs"]]
API = "/apis/ccompat/v6"


@pytest.fixture(scope="module")
def apicurio(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("registry"), free_port()
    (archive,) = support.fetched(Path(support.__file__).with_name("registry-pom.xml"), "registry").iterdir()
    with tarfile.open(archive) as packed:
        packed.extractall(folder, filter="data")
    options = [*support.QUICK_START, "-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}"]
    command = [program("java"), *options, "-jar", *folder.glob("*runner.jar")]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=folder) as process:
        try:
            origin, deadline = f"http://127.0.0.1:{port}", time.monotonic() + 180
            while True:
                with suppress(OSError), urllib.request.urlopen(f"{origin}{API}/subjects"):
                    break
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.1)
            yield origin
        finally:
            process.kill()


@pytest.fixture
async def front(apicurio, tmp_path, monkeypatch):
    """What a company puts before its registry. `front["away"]` makes an outage."""

    async def forward(request):
        if front["away"]:
            return web.Response(status=503)
        if request.headers.get("Authorization") != basic_login("monitor", "s3cret"):
            return web.Response(status=401)
        async with aiohttp.request("GET", apicurio + request.raw_path) as answer:
            return web.Response(status=answer.status, body=await answer.read())

    monkeypatch.setattr(schemas, "RETRY", 0.05)
    authority, context, port = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), free_port()
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(ca_file := str(tmp_path / "registry-ca.pem"))
    settings = {"url": f"https://127.0.0.1:{port}{API}", "username": "monitor", "password": "s3cret"}
    front = {"away": False, "settings": settings | {"ssl_cafile": ca_file}}
    runner = web.ServerRunner(web.Server(forward))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port, ssl_context=context).start()
    yield front
    await runner.cleanup()


def record(name, *fields):
    return json.dumps({"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields]})


def serialized(apicurio, topic):
    """The plant's messages in thirds: Avro; a later Avro schema that refers to another; JSON Schema."""
    client = SchemaRegistryClient({"url": apicurio + API})
    stamp = ("time", {"type": "long", "logicalType": "timestamp-millis"})
    client.register_schema(
        f"{topic}.values", Schema(record("Values", *((t, "double") for t in TAGS[::-1])), "AVRO")
    )
    referring = Schema(
        record("Reading", ("values", "Values"), ("note", ["null", "string"]), stamp),
        "AVRO",
        [SchemaReference("Values", f"{topic}.values", 1)],
    )
    writers = [
        AvroSerializer(client, record("Reading", stamp, *((tag, ["null", "double"]) for tag in TAGS))),
        AvroSerializer(client, referring),
        JSONSerializer(
            json.dumps(
                {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Reading", "type": "object"}
            ),
            client,
        ),
    ]
    key = AvroSerializer(client, record("Key", ("unit", "string")))(
        {"unit": "column-1"}, SerializationContext(topic, MessageField.KEY)
    )
    messages = []
    for number, (_, body) in enumerate(MESSAGES):
        value, third = json.loads(body), number // 300
        del value["stream"]
        if third < 2:
            values, moment = value.get("values", value), datetime.fromisoformat(value["time"])
            value = values | {"values": values, "note": None, "time": moment.astimezone(UTC)}
        subject = topic if third < 2 else f"{topic}.json"
        messages.append((key, writers[third](value, SerializationContext(subject, MessageField.VALUE))))
    return messages


async def test_evolving_schemas_and_an_outage_give_the_results_of_json(
    broker, tmp_path, running, apicurio, front
):
    kafka = await kafka_section(broker, schema_registry=front["settings"])
    (topic,), config = kafka["topics"], write_config(tmp_path, kafka=kafka)
    messages = await asyncio.to_thread(serialized, apicurio, topic)
    bad = [(None, b"\0\0\x0f\x42\x40\x02"), (None, messages[0][1][:20])]
    await broker.produce(topic, messages[:300])
    findings = [finding async for finding in check(load_settings(config))]
    assert "FAIL" not in dict(findings) and "saw 9 of 9 tags" in str(findings)
    async with running(config) as daemon:
        await until(lambda: daemon.totals.records == 300)
        front["away"] = True
        await broker.produce(topic, bad + messages[300:])
        await until(lambda: "schema registry" in (daemon.why_unready() or ""))
        assert daemon.totals.records == 300
        front["away"] = False
        assert await committed(broker, kafka, 900) == replay(write_config(tmp_path), MESSAGES)
        assert daemon.why_unready() is None
    letters = await broker.read(kafka["dead_letter_topic"])
    assert [(dict(each.headers)["reason"], each.value) for each in letters] == [
        (b"unknown_schema", bad[0][1]),
        (b"malformed", bad[1][1]),
    ]


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"password": "wrong"}, MonitorError, "check its username and password"),
        ({"ssl_cafile": None}, MonitorError, "not trusted"),
        ({"url": "/wrong"}, ConnectionError, "is its url right"),
    ],
)
async def test_a_wrong_setting_is_not_taken_for_an_unknown_schema(front, change, error, words):
    settings = front["settings"] | change
    settings["url"] = front["settings"]["url"] + change.get("url", "")
    with pytest.raises(error, match=words):
        await schemas.Registry(RegistrySettings(**settings)).learn([1])
