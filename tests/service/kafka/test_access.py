"""Grants, client certificates and tokens, on a broker that enforces them."""

import base64
import json
import re
import time
from urllib.parse import parse_qs, urlsplit

import pytest
import trustme
from aiohttp import web

from monitor.config.service import KafkaSettings
from monitor.config.settings import load_settings
from monitor.errors import MonitorError
from monitor.service.check import check
from monitor.service.kafka import clients, login
from tests.support.daemon import committed, kafka_section, plant_messages, write_config
from tests.support.kafka import USERNAME, unique
from tests.support.needs import free_port


async def restricted(broker, *withheld):
    """A user with the documented grants, but for those withheld."""
    kafka = await kafka_section(broker) | broker.certificate(user := unique("user"))
    group, (topic,) = kafka["group_id"], kafka["topics"]
    purposes = ("state", "seeds", "commands", "audit", "history", "pages", "alerts", "scores", "dead")
    own = [f"{group}.{name}" for name in purposes]
    grants = {
        "input": ("Read", "topic", topic),
        "group": ("Read", "group", group),
        "ids": ("Write", "transactional id", group),
        "create": ("Create", "topic", group),
        "configs": ("DescribeConfigs", "topic", group),
        "alter": ("Alter", "topic", own[0]),
    }
    grants |= {
        f"{how} {name[len(group) + 1 :]}": (how, "topic", name) for name in own for how in ("Read", "Write")
    }
    await broker.grant(user, *(grant for name, grant in grants.items() if name not in withheld))
    return kafka


async def findings(config, verdict):
    return "\n".join([text async for found, text in check(load_settings(config)) if found == verdict])


async def test_the_documented_grants_and_a_client_certificate_suffice(broker, tmp_path, running):
    kafka, messages = await restricted(broker), plant_messages(4, 10)
    (topic,), config = kafka["topics"], write_config(tmp_path, kafka=kafka)
    assert not await findings(config, "FAIL") and "live page" not in await findings(config, "note")
    async with running(config):
        await broker.produce(topic, messages[:20])
        await broker.grow_topic(topic, 2)
        await broker.produce(topic, messages[20:])
        await committed(broker, kafka, 40)


@pytest.mark.parametrize(
    ("withheld", "named"),
    [
        (["Write alerts", "Write dead"], r"Write on the topic '\S+alerts'; Write on the topic '\S+dead'"),
        (["group"], "Read on the group"),
        (["ids"], "Write on the transactional ids"),
        (["input"], r"Read on the topic '\S+\.in'"),
        (["create"], "lacks Create"),
    ],
)
async def test_a_missing_grant_is_named_by_check_and_at_the_start(broker, tmp_path, running, withheld, named):
    config = write_config(tmp_path, kafka=await restricted(broker, *withheld))
    with pytest.raises(MonitorError, match=named) as refusal:
        async with running(config):
            pass
    assert await findings(config, "FAIL") == str(refusal.value)


async def test_check_names_the_grants_that_the_live_page_lacks_and_scoring_goes_on(broker, tmp_path, running):
    kafka = await restricted(broker, "Write history", "Read pages", "Write pages")
    config, named = (
        write_config(tmp_path, kafka=kafka),
        r"Write on \S+ \S+ \S+history'; Read and Write on .*pages'",
    )
    await broker.produce(kafka["topics"][0], plant_messages(1, 5))
    assert re.search(named, await findings(config, "note"))
    async with running(config):
        await committed(broker, kafka, 5)
    assert re.search(named, await findings(config, "note"))


async def test_without_describe_configs_a_size_limit_is_found_by_trying(broker, tmp_path, running):
    kafka = await restricted(broker, "configs")
    config = write_config(tmp_path, kafka=kafka)
    await broker.create_topic(kafka["dead_letter_topic"], **{"max.message.bytes": "30000"})
    await broker.produce(kafka["topics"][0], [(b"k", b"x" * 50_000), *plant_messages(1, 5)])
    assert "DescribeConfigs" in await findings(config, "note")
    async with running(config):
        await committed(broker, kafka, 5)
    assert len(await broker.read(kafka["dead_letter_topic"])) == 1


async def test_a_refused_client_certificate_stops_the_daemon(broker, tmp_path, running):
    kafka = await kafka_section(broker) | broker.certificate(unique("stranger"), trustme.CA())
    for given, words in [(kafka, "refused the client"), (kafka | {"ssl_certfile": None}, "needs a client")]:
        with pytest.raises(MonitorError, match=f"{words} certificate"):
            async with running(write_config(tmp_path, kafka=given)):
                pass


@pytest.fixture
async def provider(broker):
    """An identity provider whose tokens the broker trusts."""

    async def grant(request):
        form = await request.post()
        if provider.away:
            return web.Response(status=503)
        if base64.b64decode(request.headers["Authorization"].removeprefix("Basic ")) != b"plant:s3cret%2B":
            return web.json_response({"error": "invalid_client"}, status=401)
        assert form["grant_type"] == "client_credentials"
        provider.granted += 1
        token = broker.token(sub=USERNAME, aud=form["audience"], exp=int(time.time()) + 60)
        return web.json_response({"access_token": token, "token_type": "Bearer", "expires_in": 60})

    def provider(**oauth):
        url = f"http://127.0.0.1:{port}/token"
        return {
            "bootstrap_servers": broker.secure_address,
            "security_protocol": "SASL_SSL",
            "ssl_cafile": str(broker.ca_file),
            "sasl_mechanism": "OAUTHBEARER",
            "oauth": {"token_url": url, "client_id": "plant", "client_secret": "s3cret+", "audience": "kafka"}
            | oauth,
        }

    app, port, provider.away, provider.granted = web.Application(), free_port(), False, 0
    app.router.add_post("/token", grant)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    yield provider
    await runner.cleanup()


async def test_one_token_serves_the_daemon_and_is_renewed_when_it_can_be(broker, tmp_path, running, provider):
    kafka = await kafka_section(broker, 2) | provider()
    await broker.produce(kafka["topics"][0], plant_messages(2, 5))
    async with running(write_config(tmp_path, kafka=kafka)):
        await committed(broker, kafka, 10)
    assert provider.granted == 1
    settings = KafkaSettings(**kafka)
    for provider.away, granted in [(True, 1), (False, 2)]:
        login.tokens(settings)._renew_at = 0.0
        await clients.reach(settings)
        assert provider.granted == granted


async def test_a_refused_secret_or_token_is_final_and_an_absent_provider_is_not(provider):
    for oauth, words in [
        ({"client_secret": "wrong"}, "gave no token"),
        ({"audience": "other"}, "refused the token"),
    ]:
        with pytest.raises(MonitorError, match=words):
            await clients.reach(KafkaSettings(topics=["t"], **provider(**oauth)))
    provider.away = True
    with pytest.raises(ConnectionError, match="HTTP 503"):
        await clients.reach(KafkaSettings(topics=["t"], **provider()))


async def test_msk_gets_a_token_signed_for_the_brokers_region(monkeypatch):
    for name, value in {
        "ACCESS_KEY_ID": "example",
        "SECRET_ACCESS_KEY": "example",
        "EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    kafka = KafkaSettings(
        bootstrap_servers="b-1.plant.abc.c2.kafka.eu-north-1.amazonaws.com:9098",
        topics=["t"],
        security_protocol="SASL_SSL",
        sasl_mechanism="AWS_MSK_IAM",
    )
    options = login.connection_options(kafka)  # signing is local, and nothing is connected to
    token = await options["sasl_oauth_token_provider"].token()
    query = parse_qs(urlsplit(base64.urlsafe_b64decode(token + "==").decode()).query)
    assert (options["sasl_mechanism"], query["Action"]) == ("OAUTHBEARER", ["kafka-cluster:Connect"])
    assert "/eu-north-1/kafka-cluster/" in json.dumps(query["X-Amz-Credential"])
