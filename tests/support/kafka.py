"""A real Apache Kafka broker on loopback, for tests and benchmarks. Maven fetches it into a cache."""

import asyncio
import base64
import hashlib
import json
import os
import shutil
import subprocess
import tempfile
import time
import uuid
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import pytest
import trustme
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, NewTopic
from aiokafka.errors import KafkaError
from aiokafka.protocol.admin import CreateAclsRequest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.support.needs import free_port, program, unavailable

POM = Path(__file__).with_name("kafka-pom.xml")
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "canonical-monitor"
USERNAME, PASSWORD = "monitor", "correct-horse-battery"
QUICK_START = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx768m")

PROPERTIES = """
process.roles=broker,controller
node.id={node}
controller.quorum.voters={voters}
listeners=PLAINTEXT://{plain},SASL_SSL://{secure},SSL://{mutual},CONTROLLER://{controller}
advertised.listeners=PLAINTEXT://{plain},SASL_SSL://{secure},SSL://{mutual}
controller.listener.names=CONTROLLER
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL,CONTROLLER:PLAINTEXT
log.dirs={folder}/data
auto.create.topics.enable=false
offsets.topic.num.partitions={size}
offsets.topic.replication.factor={size}
transaction.state.log.num.partitions={size}
transaction.state.log.replication.factor={size}
transaction.state.log.min.isr={in_sync}
min.insync.replicas={in_sync}
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
broker.heartbeat.interval.ms=500
broker.session.timeout.ms={session_ms}
log.cleaner.dedupe.buffer.size=16777216
log.cleaner.backoff.ms=100
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS;User:monitor
sasl.enabled.mechanisms=SCRAM-SHA-512,OAUTHBEARER
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=\
org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.sasl_ssl.oauthbearer.sasl.jaas.config=\
org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required \
unsecuredLoginStringClaim_sub="x";
listener.name.sasl_ssl.oauthbearer.sasl.server.callback.handler.class=\
org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler
sasl.oauthbearer.jwks.endpoint.url=file:{folder}/jwks.json
sasl.oauthbearer.jwt.validator.class=org.apache.kafka.common.security.oauthbearer.BrokerJwtValidator
sasl.oauthbearer.expected.audience=kafka
sasl.oauthbearer.expected.issuer=plant
sasl.oauthbearer.clock.skew.seconds=0
listener.name.ssl.ssl.client.auth=required
ssl.principal.mapping.rules=RULE:.*CN=([^,]*).*/$1/,DEFAULT
ssl.keystore.type=PEM
ssl.keystore.location={folder}/broker.pem
ssl.truststore.type=PEM
ssl.truststore.location={folder}/ca.pem
"""
RESOURCES = {"topic": 2, "group": 3, "transactional id": 5}
OPERATIONS = {"Read": 3, "Write": 4, "Create": 5, "Alter": 7, "DescribeConfigs": 10}


def fetched(pom, name):
    """The folder of the libraries that a POM names."""
    folder = CACHE / f"{name}-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}"
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
            command = [program("mvn"), "-B", "-q", "-f", pom, goal, f"-DoutputDirectory={scratch}/libs"]
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode:
                unavailable(f"Maven could not fetch {name}: {done.stdout[:500]}")
            if not folder.exists():
                shutil.move(f"{scratch}/libs", folder)
    return folder


def unique(prefix):
    """A topic or group name that no other test uses."""
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


def _base64(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


class Client:
    """What tests do on the cluster at `address`."""

    replicas = 1

    @asynccontextmanager
    async def admin(self):
        admin = AIOKafkaAdminClient(bootstrap_servers=self.address)
        await admin.start()
        try:
            yield admin
        finally:
            await admin.close()

    async def create_topic(self, topic, partitions=1, **configs):
        async with self.admin() as admin:
            await admin.create_topics([NewTopic(topic, partitions, self.replicas, topic_configs=configs)])
        await self._until_it_has(topic, partitions)
        return topic

    async def delete_topic(self, topic):
        async with self.admin() as admin:
            await admin.delete_topics([topic])
        await self._until_it_has(topic, 0)

    async def grow_topic(self, topic, partitions):
        async with self.admin() as admin:
            await admin.create_partitions({topic: NewPartitions(partitions)})
        await self._until_it_has(topic, partitions)

    async def _until_it_has(self, topic, partitions):
        async with self.admin() as admin:
            while len((await admin.describe_topics([topic]))[0]["partitions"]) != partitions:  # noqa: ASYNC110
                await asyncio.sleep(0.02)

    async def grant(self, user, *grants):
        """Each is an operation, a kind of resource, and the start of its name."""
        async with self.admin() as admin:
            for operation, kind, prefix in grants:
                prefixed, allow = 4, 3
                rule = (RESOURCES[kind], prefix, prefixed, f"User:{user}", "*", OPERATIONS[operation], allow)
                answer = await admin._send_request(CreateAclsRequest(*rule))
                assert not answer.creation_responses[0][0], answer
        await self.create_topic(unique("after"))  # the broker applies changes in order

    async def produce(self, topic, messages, partition=None):
        """Send (key, value) pairs of bytes, in order."""
        async with AIOKafkaProducer(
            bootstrap_servers=self.address, enable_idempotence=True, linger_ms=5, max_batch_size=500_000
        ) as producer:
            sent = [await producer.send(topic, value, key, partition) for key, value in messages]
            await asyncio.gather(*sent)

    async def read(self, topic):
        """Every committed record of the topic now; none if it does not exist yet."""
        return await self.wait_for(topic, lambda _: True)

    async def wait_for(self, topic, enough, seconds=90):
        """The topic's committed records, by partition, as soon as `enough(records)` holds."""
        deadline, found, positions = time.monotonic() + seconds, defaultdict(list), {}
        while True:
            await self._read_on(topic, found, positions)
            if enough(records := [record for where in sorted(found) for record in found[where]]):
                return records
            assert time.monotonic() < deadline, f"gave up on {topic} at {len(records)} records"
            await asyncio.sleep(0.1)

    async def _read_on(self, topic, found, positions):
        options = {"isolation_level": "read_committed", "auto_offset_reset": "earliest"}
        async with AIOKafkaConsumer(
            bootstrap_servers=self.address, fetch_max_wait_ms=20, **options
        ) as consumer:
            metadata = await consumer._client.fetch_all_metadata()
            partitions = [TopicPartition(topic, n) for n in metadata.partitions_for_topic(topic) or ()]
            if not partitions:
                return
            consumer.assign(partitions)
            for where, position in positions.items():
                consumer.seek(where, position)
            for where, end in (await consumer.end_offsets(partitions)).items():
                while (position := await consumer.position(where)) < end:
                    found[where] += (await consumer.getmany(where, timeout_ms=50)).get(where, [])
                positions[where] = position


class Broker(Client):
    """Plain text at `address`. TLS under `ca_file`, with SCRAM-SHA-512 or a `token` at `secure_address`, and
    with a `certificate` at `mutual_address`. Users other than USERNAME and the anonymous one need grants.
    """

    def __init__(self, folder, java_options=QUICK_START, node=1):
        self.folder, self.node = Path(folder), node
        keys = f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=file:{self.folder}/jwks.json"
        self.java = [program("java"), *java_options, keys, "-cp", f"{fetched(POM, 'kafka')}/*"]
        self.address, self.secure_address, self.mutual_address, self.controller = (
            f"127.0.0.1:{free_port()}" for _ in range(4)
        )
        self.ca_file = self.folder / "ca.pem"
        self.properties = self.folder / "server.properties"
        self._authority, self._signer = trustme.CA(), rsa.generate_private_key(65537, 2048)

    def __enter__(self):
        self.format([self])
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder / "data")

    def format(self, nodes, session_ms=6000):
        self.folder.mkdir(exist_ok=True)
        self._authority.cert_pem.write_to_path(self.ca_file)
        issued = self._authority.issue_cert("127.0.0.1")
        key = pem.load_pem_private_key(issued.private_key_pem.bytes(), None)
        pkcs8 = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
        (self.folder / "broker.pem").write_bytes(pkcs8 + issued.cert_chain_pems[0].bytes())
        modulus = _base64(self._signer.public_key().public_numbers().n.to_bytes(256))
        jwk = {"kty": "RSA", "kid": "1", "alg": "RS256", "use": "sig", "n": modulus, "e": "AQAB"}
        (self.folder / "jwks.json").write_text(json.dumps({"keys": [jwk]}))
        self.properties.write_text(
            PROPERTIES.format(
                folder=self.folder,
                node=self.node,
                voters=",".join(f"{each.node}@{each.controller}" for each in nodes),
                size=len(nodes),
                in_sync=min(2, len(nodes)),
                session_ms=session_ms,
                plain=self.address,
                secure=self.secure_address,
                mutual=self.mutual_address,
                controller=self.controller,
            )
        )
        account = f"SCRAM-SHA-512=[name={USERNAME},password={PASSWORD}]"
        arguments = ["-t", "A" * 21 + "w", "-c", self.properties, "--add-scram", account]
        formatted = subprocess.run(
            [*self.java, "kafka.tools.StorageTool", "format", *arguments], capture_output=True, text=True
        )
        if "UnsupportedClassVersionError" in formatted.stderr:
            unavailable("Apache Kafka needs Java 17 or later")
        assert formatted.returncode == 0, formatted.stderr[-3000:]

    def start(self):
        log = self.folder / "broker.log"
        with log.open("w") as output:
            self.process = subprocess.Popen(
                [*self.java, "kafka.Kafka", self.properties], stdout=output, stderr=output
            )
        deadline = time.monotonic() + 300
        while "Kafka Server started" not in log.read_text():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"Kafka did not start:\n{log.read_text()[-3000:]}")
            time.sleep(0.1)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def certificate(self, user, authority=None):
        """The keys of `[kafka]` for a client with a certificate of that name."""
        path = self.folder / f"{user}.pem"
        issued = (authority or self._authority).issue_cert("client.example", common_name=user)
        issued.private_key_and_cert_chain_pem.write_to_path(path)
        files = {"ssl_cafile": str(self.ca_file), "ssl_certfile": str(path)}
        return {"bootstrap_servers": self.mutual_address, "security_protocol": "SSL"} | files

    def token(self, **claims):
        parts = [
            {"alg": "RS256", "kid": "1", "typ": "JWT"},
            {"iat": int(time.time()), "iss": "plant"} | claims,
        ]
        signed = ".".join(_base64(json.dumps(part).encode()) for part in parts)
        return f"{signed}.{_base64(self._signer.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256()))}"


class Cluster(Client):
    """Three brokers that are also the controllers, with three replicas of everything."""

    replicas = 3

    def __init__(self, folder, session_ms=9000):
        self.nodes = [Broker(Path(folder, f"node-{node}"), node=node) for node in (1, 2, 3)]
        self.address = ",".join(node.address for node in self.nodes)
        self._session_ms = session_ms  # Kafka's default

    def __enter__(self):
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda node: node.format(self.nodes, self._session_ms), self.nodes))
            list(pool.map(Broker.start, self.nodes))
        return self

    def __exit__(self, *_):
        for node in self.nodes:
            node.__exit__()

    async def in_sync(self):
        """Until every partition has all its replicas again."""
        deadline = time.monotonic() + 300
        while True:
            with suppress(KafkaError, OSError):
                async with asyncio.timeout(20), self.admin() as admin:
                    parts = [part for topic in await admin.describe_topics() for part in topic["partitions"]]
                if all(len(part["isr"]) == len(part["replicas"]) for part in parts):
                    return
            assert time.monotonic() < deadline, "the replicas did not catch up"
            await asyncio.sleep(0.5)


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("kafka")) as running:
        yield running
