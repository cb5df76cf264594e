"""A real Apache Kafka broker on loopback, for tests and benchmarks. Maven fetches it into a cache."""

import asyncio
import hashlib
import os
import shutil
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import pytest
import trustme
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from tests.support.needs import free_port, program, unavailable

POM = Path(__file__).with_name("kafka-pom.xml")
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "canonical-monitor"
USERNAME, PASSWORD = "monitor", "correct-horse-battery"
QUICK_START = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx768m")

PROPERTIES = """
process.roles=broker,controller
node.id=1
controller.quorum.bootstrap.servers=127.0.0.1:{controller}
listeners=PLAINTEXT://{plain},SASL_SSL://{secure},CONTROLLER://127.0.0.1:{controller}
advertised.listeners=PLAINTEXT://{plain},SASL_SSL://{secure}
controller.listener.names=CONTROLLER
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
log.dirs={folder}/data
auto.create.topics.enable=false
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=6000
log.cleaner.dedupe.buffer.size=16777216
log.cleaner.backoff.ms=100
sasl.enabled.mechanisms=SCRAM-SHA-512
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=\
org.apache.kafka.common.security.scram.ScramLoginModule required;
ssl.keystore.type=PEM
ssl.keystore.location={folder}/broker.pem
"""


def libraries():
    folder = CACHE / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
            command = [program("mvn"), "-B", "-q", "-f", POM, goal, f"-DoutputDirectory={scratch}/libs"]
            fetched = subprocess.run(command, capture_output=True, text=True)
            if fetched.returncode:
                unavailable(f"Maven could not fetch Apache Kafka: {fetched.stdout[:500]}")
            if not folder.exists():
                shutil.move(f"{scratch}/libs", folder)
    return folder


def unique(prefix):
    """A topic or group name that no other test uses."""
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


class Broker:
    """Plain text at `address`; SCRAM-SHA-512 over TLS at `secure_address`, signed by `ca_file`."""

    def __init__(self, folder, java_options=QUICK_START):
        self.folder = Path(folder)
        self.java = [program("java"), *java_options, "-cp", f"{libraries()}/*"]
        self.address = f"127.0.0.1:{free_port()}"
        self.secure_address = f"127.0.0.1:{free_port()}"
        self.ca_file = self.folder / "ca.pem"
        self.properties = self.folder / "server.properties"

    def __enter__(self):
        from cryptography.hazmat.primitives import serialization as keys

        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca_file)
        issued = authority.issue_cert("127.0.0.1")
        key = keys.load_pem_private_key(issued.private_key_pem.bytes(), None)
        pkcs8 = key.private_bytes(keys.Encoding.PEM, keys.PrivateFormat.PKCS8, keys.NoEncryption())
        (self.folder / "broker.pem").write_bytes(pkcs8 + issued.cert_chain_pems[0].bytes())
        self.properties.write_text(
            PROPERTIES.format(
                folder=self.folder, plain=self.address, secure=self.secure_address, controller=free_port()
            )
        )
        account = f"SCRAM-SHA-512=[name={USERNAME},password={PASSWORD}]"
        arguments = ["--standalone", "-t", "A" * 21 + "w", "-c", self.properties, "--add-scram", account]
        formatted = subprocess.run(
            [*self.java, "kafka.tools.StorageTool", "format", *arguments], capture_output=True, text=True
        )
        if "UnsupportedClassVersionError" in formatted.stderr:
            unavailable("Apache Kafka needs Java 17 or later")
        assert formatted.returncode == 0, formatted.stderr[-3000:]
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder / "data")

    def start(self):
        log = self.folder / "broker.log"
        with log.open("w") as output:
            self.process = subprocess.Popen(
                [*self.java, "kafka.Kafka", self.properties], stdout=output, stderr=output
            )
        deadline = time.monotonic() + 180
        while "Kafka Server started" not in log.read_text():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"Kafka did not start:\n{log.read_text()[-3000:]}")
            time.sleep(0.1)

    def kill(self):
        self.process.kill()
        self.process.wait()

    async def create_topic(self, topic, partitions=1, **configs):
        admin = AIOKafkaAdminClient(bootstrap_servers=self.address)
        await admin.start()
        try:
            await admin.create_topics([NewTopic(topic, partitions, 1, topic_configs=configs)])
            while not (await admin.describe_topics([topic]))[0]["partitions"]:  # noqa: ASYNC110
                await asyncio.sleep(0.02)
        finally:
            await admin.close()
        return topic

    async def produce(self, topic, messages, partition=None):
        """Send (key, value) pairs of bytes, in order."""
        async with AIOKafkaProducer(
            bootstrap_servers=self.address, enable_idempotence=True, linger_ms=5, max_batch_size=500_000
        ) as producer:
            sent = [await producer.send(topic, value, key, partition) for key, value in messages]
            await asyncio.gather(*sent)

    async def read(self, topic):
        """Every committed record of the topic now; none if it does not exist yet."""
        options = {"isolation_level": "read_committed", "auto_offset_reset": "earliest"}
        async with AIOKafkaConsumer(bootstrap_servers=self.address, **options) as consumer:
            metadata = await consumer._client.fetch_all_metadata()
            partitions = [TopicPartition(topic, n) for n in metadata.partitions_for_topic(topic) or ()]
            if not partitions:
                return []
            consumer.assign(partitions)
            records = []
            for partition, end in (await consumer.end_offsets(partitions)).items():
                while await consumer.position(partition) < end:
                    records += (await consumer.getmany(partition, timeout_ms=50)).get(partition, [])
            return records

    async def wait_for(self, topic, enough, seconds=90):
        """The topic's committed records, as soon as `enough(records)` holds."""
        deadline = time.monotonic() + seconds
        while not enough(records := await self.read(topic)):
            assert time.monotonic() < deadline, f"gave up on {topic} at {len(records)} records"
            await asyncio.sleep(0.1)
        return records


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("kafka")) as running:
        yield running
