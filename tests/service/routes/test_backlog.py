from datetime import UTC, datetime, timedelta

from monitor.engine.fleet import Fleet
from monitor.service.routes import router as routing
from monitor.service.routes.backlog import Backlog
from monitor.service.routes.local import LocalStore
from monitor.service.routes.outbox import Entry
from tests.support.operators import View, eventually, feed, firing, resolved, running, settings

DAY = timedelta(days=1)


async def test_of_an_old_backlog_only_the_alert_that_is_still_open_pages(new_router, hook):
    over, still_open, just_ended = firing("over", 3 * DAY), firing("open", 2 * DAY), firing("just ended", DAY)
    view = View()
    view.totals.lag["stdin", 0] = 1
    async with running(new_router(hook.url, view=view)) as router:
        await router.submit([over, still_open, just_ended, firing("now")])
        await eventually(lambda: hook.events)
        await router.submit([resolved(over), resolved(just_ended, after=DAY)])
        await eventually(lambda: len(hook.events) == 3)
        assert hook.events == [("now", "firing"), ("just ended", "firing"), ("just ended", "resolved")]
        view.totals.lag["stdin", 0] = 0
        await eventually(lambda: len(hook.events) == 4)
    assert hook.events[3] == ("open", "firing")
    assert router.skipped == 1

    async with running(new_router(hook.url)) as router:  # whoever was paged is told, however old the stamp
        await router.submit([resolved(still_open)])
        await eventually(lambda: hook.events[4:] == [("open", "resolved")])


async def test_an_old_open_alert_pages_when_the_input_ends(new_router, hook):
    async with running(new_router(hook.url)) as router:
        await router.submit([firing(age=DAY)])
        await router.drain()
        assert hook.events == [("a1", "firing")]


async def test_records_without_a_time_are_no_backlog(new_router, hook):
    stamp = datetime(1970, 1, 1, 0, 12, tzinfo=UTC)
    alert = firing(time=stamp, started_at=stamp)
    async with running(new_router(hook.url)) as router:
        await router.submit([alert, resolved(alert)])
        await eventually(lambda: hook.events == [("a1", "firing"), ("a1", "resolved")])


async def released_at(tmp_path, *, waiting_until=0, racing_until=0):
    """The second at which an old alert is released."""
    fleet = Fleet(settings())
    view = View(fleet)
    backlog = Backlog(view, LocalStore(tmp_path, view))
    feed(fleet, "kiln", 300)
    [alert] = feed(fleet, "kiln", 60, bias=5)
    held = {each.id: Entry(each, 0.0, released=False) for each in (alert, firing("of deleted state", DAY))}
    for second in range(1000):
        view.totals.lag["stdin", 0] = int(second < waiting_until)
        feed(fleet, "kiln", 50 if second < racing_until else 1, bias=5)
        if released := await backlog.still_open(held, second):
            assert released == [alert.id]
            return second
    return None


async def test_an_old_alert_is_held_while_input_waits_or_a_gateway_sends_the_past(tmp_path):
    assert await released_at(tmp_path) < 5  # a live stream whose clock is wrong
    assert 300 <= await released_at(tmp_path, waiting_until=300) < 305
    assert 30 <= await released_at(tmp_path, racing_until=30) < 35
    assert 60 <= await released_at(tmp_path, racing_until=1000) < 70


async def test_events_that_never_came_are_made_up_for(new_router, hook, monkeypatch):
    monkeypatch.setattr(routing, "COMPARE_EVERY", 0.0)
    fleet = Fleet(settings())
    feed(fleet, "kiln", 300)
    [before_the_route_was_added] = feed(fleet, "kiln", 60, bias=5)
    async with running(new_router(hook.url, view=View(fleet))) as router:
        await router.submit([firing("of deleted state")])
        await eventually(lambda: len(hook.events) == 3)
    assert sorted(hook.events) == sorted(
        [
            ("of deleted state", "firing"),
            ("of deleted state", "resolved"),
            (before_the_route_was_added.id, "firing"),
        ]
    )
