"""Apprise's routes, against stand-ins on loopback."""

import asyncio
import email
import email.policy
import io
import json
import logging
import ssl
from datetime import UTC, datetime

import pytest
import trustme
from aiosmtpd.controller import Controller
from apprise.plugins import pagerduty, slack

from monitor.errors import InputError
from monitor.service.routes import check_routes
from tests.support.daemon import write_config
from tests.support.files import command
from tests.support.needs import free_port
from tests.support.operators import Hook, eventually, firing, resolved, running, settings

ODD = "<!channel> @all *a* [b](http://c.test) <at>d</at>"


async def deliver(router, *alerts):
    async with running(router):
        await router.submit(alerts)
        await router.drain()


class Mailbox:
    def __init__(self):
        self.taken, self.refusals = [], 0

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody"):
            self.refusals += 1
            return "550 no such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.taken.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@pytest.fixture
def mailbox():
    server = Controller(box := Mailbox(), hostname="127.0.0.1", port=free_port())
    box.url = f"mailto://127.0.0.1:{server.port}?from=monitor@plant.test&to=shift@plant.test"
    server.start()
    yield box
    server.stop()


async def test_an_e_mail_says_what_where_and_since_when(new_router, mailbox):
    start = datetime(2026, 3, 14, 20, 31, tzinfo=UTC)
    alert = firing(stream="kiln <b>1</b>\r\nBcc: x@plant.test", started_at=start)
    await deliver(
        new_router(mailbox.url, kind="apprise", http={"public_url": "https://plant.test"}),
        alert,
        resolved(alert),
    )
    first, second = mailbox.taken
    assert first["Subject"] == "Critical: purity on kiln <b>1</b> Bcc: x@plant.test"
    assert (first["Bcc"], first.get_content_type()) == (None, "text/plain")
    *lines, link = first.get_content().splitlines()
    assert lines == ["Purity is low.", "purity is 91.5, expected 98.25", "Since 2026-03-14 20:31 UTC"]
    assert link.startswith("https://plant.test/#stream=kiln") and link.endswith("&alert=a1")
    assert second["Subject"].startswith("Resolved: purity on kiln")


async def test_a_wrong_address_does_not_flood_the_right_one(new_router, mailbox):
    async with running(
        new_router(f"{mailbox.url},nobody@plant.test,zone@plant.test", kind="apprise")
    ) as router:
        await router.submit([firing()])
        await eventually(lambda: mailbox.refusals >= 3)
    assert sorted(message["To"] for message in mailbox.taken) == ["shift@plant.test", "zone@plant.test"]


async def test_slack_gets_names_as_text(new_router, monkeypatch):
    async with Hook(text="ok") as hook:
        monkeypatch.setattr(slack.NotifySlack, "webhook_url", hook.url)
        await deliver(
            new_router("https://hooks.slack.com/services/T1/B2/x3", kind="apprise"),
            firing(stream=ODD, summary=ODD),
        )
    [body] = hook.taken
    assert not body["mrkdwn"] and "<" not in json.dumps(body) and "github" not in json.dumps(body)
    assert body["attachments"][0]["text"].startswith("&lt;!channel&gt; @all *a*")


async def test_teams_gets_a_card_with_one_link_and_no_mention(new_router, tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    async with Hook(tls=context) as hook:
        router = new_router(
            f"workflows://127.0.0.1:{hook.port}/flow/signature",
            kind="apprise",
            http={"public_url": "https://plant.test"},
        )
        await deliver(router, firing(stream=ODD))
    card = hook.taken[0]["attachments"][0]["content"]
    title, text = (block["text"] for block in card["body"])
    assert title.endswith("\\<!channel\\> @\u200ball \\*a\\* \\[b\\](http://c.test) \\<at\\>d\\</at\\>")
    assert text.splitlines()[-1].startswith("[Open the chart](https://plant.test/#stream=")
    assert "entities" not in card["msteams"]


async def test_a_chat_that_always_renders_markdown_gets_it_escaped(new_router, hook):
    await deliver(new_router(f"mmost://127.0.0.1:{hook.port}/token", kind="apprise"), firing(summary=ODD))
    assert "@\u200ball \\*a\\* \\[b\\]" in hook.taken[0]["text"]


async def test_a_pager_has_an_incident_for_each_alert_and_closes_the_right_one(new_router, hook, monkeypatch):
    monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", hook.url)
    one, other = firing("a1"), firing("a2")
    await deliver(new_router("pagerduty://key@token", kind="apprise"), one, other, resolved(other))
    events = [(body["dedup_key"], body["event_action"]) for body in hook.taken]
    assert events == [("a1", "trigger"), ("a2", "trigger"), ("a2", "resolve")]


async def test_an_outage_loses_nothing_and_tells_no_secret(new_router, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler(log := io.StringIO())])
    hook = Hook()
    url = f"json://user:s3cret@127.0.0.1:{hook.port}/s3cret"
    await deliver(new_router(url, kind="apprise"), firing())
    async with hook:
        await deliver(new_router(url, kind="apprise"))
    assert {body["title"] for body in hook.taken} == {"Critical: purity on kiln"}
    assert "routes[0].urls[0], and will keep trying: Connection refused" in log.getvalue()
    assert "s3cret" not in log.getvalue()


def test_an_unknown_url_is_refused_by_its_place(new_router):
    with pytest.raises(InputError, match=r"^routes\[0\]\.urls\[0\] is not a URL") as error:
        new_router("slakc://s3cret", kind="apprise")
    assert "s3cret" not in str(error.value)


async def test_check_notifies_only_when_asked(tmp_path, hook):
    routes = [
        {"kind": "apprise", "urls": [f"json://127.0.0.1:{hook.port}"]},
        {"kind": "webhook", "urls": [hook.url]},
    ]
    config = write_config(tmp_path, routes=routes)
    assert "not contacted" in (await asyncio.to_thread(command, "check", "-c", config)).stdout
    assert not hook.requests
    await asyncio.to_thread(command, "check", "-c", config, "--notify")
    assert ["This is a test" in json.dumps(body) for body in hook.taken] == [True, True]


async def test_check_reports_a_refused_body():
    async with Hook(lambda body: 400) as hook:
        routes = [
            {"kind": "webhook", "urls": [hook.url]},
            {"kind": "apprise", "urls": [f"json://127.0.0.1:{hook.port}"]},
        ]
        found = await check_routes(settings(routes=routes), notify=True)
    assert [problem for _, problem in found] == ["it answered HTTP 400"] * 2


async def test_check_knows_that_a_chat_takes_no_webhook(monkeypatch):
    monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{free_port()}")  # so that nothing could leave
    routes = [{"kind": "webhook", "urls": ["https://hooks.slack.com/services/T1/B2/x3"]}]
    [(_, problem)] = await check_routes(settings(routes=routes))
    assert 'kind = "apprise"' in problem
