from datetime import UTC, datetime, timedelta

from monitor.service.routes import check_routes
from tests.support.operators import alertmanager, eventually, firing, get, resolved, running, settings


async def active(server):
    return {alert["labels"]["alert_id"]: alert for alert in await get(f"{server.url}/api/v2/alerts")}


async def shows(server, *ids):
    async def matches():
        return set(await active(server)) == set(ids)

    await eventually(matches)


async def test_every_replica_takes_alerts_whatever_their_stamps_and_names(new_router, tmp_path):
    no_time = datetime(1970, 1, 1, 0, 10, tzinfo=UTC)
    alerts = [
        firing("now", stream='line "1"/Öfen.{x}\n'),
        firing("ahead", -timedelta(days=30)),
        firing("old", timedelta(days=400)),
        firing("no time", time=no_time, started_at=no_time),
    ]
    async with alertmanager(tmp_path) as one, alertmanager(tmp_path) as two:
        urls = [f"{one.url}/", f"{two.url}/api/v2/alerts"]
        checked = await check_routes(
            settings(routes=[{"kind": "alertmanager", "urls": [*urls, f"{one.url}/x"]}])
        )
        assert [error for _, error in checked] == [None, None, "it answered HTTP 404"]

        async with running(new_router(*urls, kind="alertmanager", http={"listen": "[::1]:9000"})) as router:
            await router.submit(alerts)
            for replica in (one, two):
                await shows(replica, *(alert.id for alert in alerts))
            shown = await active(one)
            await router.submit(map(resolved, alerts))
            for replica in (one, two):
                await shows(replica)
    assert [courier.failures for courier in router.couriers] == [0, 0]
    assert shown["old"]["generatorURL"] == "http://[::1]:9000/#stream=kiln&alert=old"
    assert shown["now"]["labels"] == {
        "alertname": "PlantProcess",
        "alert_id": "now",
        "stream": alerts[0].stream,
        "kind": "process",
        "severity": "critical",
    }
    assert shown["now"]["annotations"] == {
        "summary": "Purity is low.",
        "description": "purity is 91.5, expected 98.25",
    }
    assert not shown["no time"]["startsAt"].startswith("1970")


async def test_a_firing_alert_is_resent_after_its_restart_and_after_ours(new_router, tmp_path):
    server = alertmanager(tmp_path)
    async with running(new_router(server.url, kind="alertmanager", resend_interval="500ms")) as router:
        await router.submit([firing()])
        for _ in range(2):
            async with server:
                await shows(server, "a1")
    async with server, running(new_router(server.url, kind="alertmanager")):
        await shows(server, "a1")


async def test_a_resolved_alert_is_repeated(new_router, hook):
    async with running(new_router(hook.url, kind="alertmanager", resend_interval="50ms")) as router:
        await router.submit([firing(), resolved(firing())])
        await eventually(lambda: len(hook.taken) >= 4)
    first, *later = [datetime.fromisoformat(alert["endsAt"]) for [alert] in hook.taken]
    assert len(set(later)) == 1
    assert later[0] < first
