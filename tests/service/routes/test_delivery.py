import time
from datetime import timedelta

import msgspec
import pytest

from monitor.errors import MonitorError
from monitor.service.metrics.service import route_metrics
from monitor.service.routes import check_routes
from tests.support.operators import Hook, eventually, firing, resolved, running, settings

BOTH = [("a1", "firing"), ("a1", "resolved")]


def metric(router, name):
    return [
        s.value for family in route_metrics(router) for s in family.samples if s.name == f"monitor_{name}"
    ]


async def test_a_webhook_gets_each_published_event_once_and_in_order(new_router, hook):
    alert = firing()
    async with running(new_router(hook.url, headers={"X-Key": "k1"})) as router:
        await router.submit([alert, alert, resolved(alert), resolved(alert)])
        await eventually(lambda: len(hook.taken) == 2 and not router.outbox.entries)
    assert hook.taken == msgspec.to_builtins(
        msgspec.json.decode(msgspec.json.encode([alert, resolved(alert)]))
    )
    assert hook.requests[0].headers["X-Key"] == "k1"
    assert hook.requests[0].content_type == "application/json"


async def test_a_webhook_gets_a_link_to_the_alert_s_view(new_router, hook):
    async with running(new_router(hook.url, http={"public_url": "https://plant.test/monitor/"})) as router:
        await router.submit([firing(stream="a&b #1")])
        await router.drain()
    assert hook.taken[0]["url"] == "https://plant.test/monitor/#stream=a%26b+%231&alert=a1"


async def test_a_route_takes_only_its_streams_kinds_and_severities(new_router, hook):
    route = {"streams": "line-1/*", "kinds": ["process", "drift"], "min_severity": "warning"}
    alerts = [
        firing("other stream", stream="line-2/kiln"),
        firing("other kind", stream="line-1/kiln", kind="sensor"),
        firing("too mild", stream="line-1/kiln", severity="info"),
        firing("warning", stream="line-1/kiln", kind="drift", severity="warning"),
        firing("critical", stream="line-1/a/b"),
    ]
    async with running(new_router(hook.url, **route)) as router:
        await router.submit(alerts)
        await router.drain()
    assert [name for name, _ in hook.events] == ["warning", "critical"]


async def test_dead_and_hanging_receivers_delay_no_other_and_show_in_metrics(new_router, hook):
    async with (
        Hook(lambda body: None) as hanging,
        running(new_router(Hook().url, hanging.url, hook.url)) as router,
    ):
        await router.submit([firing(), resolved(firing())])
        await eventually(lambda: hook.events == BOTH and hanging.requests and router.couriers[0].failures)
        await eventually(lambda: metric(router, "route_pending_alerts") == [1, 1, 0])
        assert metric(router, "route_failing") == [1, 0, 0]  # the hanging one has not even timed out yet
        assert metric(router, "route_deliveries_total") == [0, 0, 2]


async def test_retries_survive_a_restart_and_repeat_nothing_elsewhere(new_router, hook):
    late = Hook()
    async with running(new_router(late.url, hook.url)) as router:
        await router.submit([firing(), resolved(firing())])
        await router.drain()
    async with late, running(new_router(late.url, hook.url)) as router:
        await router.drain()
    assert late.events == hook.events == BOTH


async def test_alerts_are_on_disk_when_submit_returns(new_router, hook):
    await new_router(hook.url).submit([firing()])
    async with running(new_router(hook.url)):
        await eventually(lambda: hook.events == BOTH[:1])


async def test_correcting_a_url_loses_nothing(new_router, hook):
    await new_router(Hook().url).submit([firing(), resolved(firing())])
    async with running(new_router(hook.url)):
        await eventually(lambda: hook.events == BOTH)


@pytest.mark.parametrize("status", [302, 400, 500])
async def test_an_alert_that_is_always_refused_blocks_no_other(new_router, hook, status):
    hook.answer = lambda body: status if body["id"] == "bad" else 200
    async with running(new_router(hook.url)) as router:
        await router.submit([firing("bad"), resolved(firing("bad")), firing(), resolved(firing())])
        await eventually(lambda: hook.events == BOTH)
        hook.answer = lambda body: 200
        await eventually(lambda: hook.events[2:] == [("bad", "firing"), ("bad", "resolved")])
    assert {request.path for request in hook.requests} == {"/"}


@pytest.mark.parametrize(("outage", "events", "abandoned"), [(1, BOTH[1:], 0), (8, [], 1)])
async def test_a_receiver_that_was_away_for_days_is_not_paged(
    new_router, hook, monkeypatch, outage, events, abandoned
):
    age = timedelta(days=outage)
    then = time.time() - age.total_seconds()
    with monkeypatch.context() as past:
        past.setattr(time, "time", lambda: then)
        await new_router(hook.url).submit([firing(age=age), resolved(firing(age=age))])
    hook.answer = lambda body: 503 if abandoned else 200
    async with running(new_router(hook.url)) as router:
        await eventually(lambda: hook.requests and not router.outbox.entries)
    assert (hook.events, router.abandoned) == (events, abandoned)


async def test_no_part_of_a_url_or_header_is_logged_or_shown(new_router, hook, caplog):
    caplog.set_level("DEBUG")
    hook.answer = lambda body: 401
    urls = [
        f"{scheme}://s3cret:s3cret@127.0.0.1:{port}/s3cret?key=s3cret"
        for scheme, port in [("http", Hook().port), ("http", hook.port), ("https", hook.port)]
    ]
    async with running(new_router(*urls, headers={"X-Key": "s3cret"})) as router:
        await router.submit([firing()])
        await router.drain()
        checked = await check_routes(router._settings)
        shown = f"{caplog.text} {list(route_metrics(router))} {checked} {router._settings!r}"
    for reason in ("urls[0], and will keep trying: Connection refused", "HTTP 401", "TLS failed"):
        assert reason in caplog.text
    assert "s3cret" not in shown
    assert hook.requests[0].headers["Authorization"] == "Basic czNjcmV0OnMzY3JldA=="


async def test_check_connects_to_a_webhook_without_calling_it(hook):
    checked = await check_routes(settings(routes=[{"kind": "webhook", "urls": [hook.url, Hook().url]}]))
    assert checked == [
        ("webhook routes[0].urls[0]", None),
        ("webhook routes[0].urls[1]", "Connection refused"),
    ]
    assert not hook.requests


async def test_a_damaged_outbox_is_named_and_left_alone(new_router, hook, tmp_path):
    (tmp_path / "routes.sqlite").write_bytes(b"not a database" * 100)
    with pytest.raises(MonitorError, match=r"routes\.sqlite"):
        await new_router(hook.url).submit([firing()])
    assert (tmp_path / "routes.sqlite").read_bytes() == b"not a database" * 100


async def test_alerts_are_delivered_while_the_disk_fails_and_stored_once_it_works(new_router, hook, tmp_path):
    late, outbox = Hook(), tmp_path / "routes.sqlite"
    async with running(new_router(hook.url, late.url)) as router:
        await router.drain()
        outbox.rename(tmp_path / "away")
        outbox.mkdir()
        with pytest.raises(MonitorError):
            await router.submit([firing()])
        await eventually(lambda: hook.events)
        outbox.rmdir()
        (tmp_path / "away").replace(outbox)
    async with late, running(new_router(hook.url, late.url)) as router:
        await router.drain()
    assert late.events == hook.events == BOTH[:1]
