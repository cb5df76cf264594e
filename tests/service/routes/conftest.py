import pytest

from monitor.service.routes import Router, backlog, courier, router
from tests.support.operators import Hook, View, settings


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    monkeypatch.setattr(backlog, "SETTLE", 0.2)
    monkeypatch.setattr(router, "TIDY_EVERY", 0.0)
    monkeypatch.setattr(courier, "retry_delay", lambda failures: 0.02)


@pytest.fixture
async def hook():
    async with Hook() as receiver:
        yield receiver


@pytest.fixture
def new_router(tmp_path):
    """Routers that share a state directory, as one daemon's do from start to start."""

    def make(*urls, kind="webhook", view=None, kafka=None, http=None, **route):
        routes = [{"kind": kind, "urls": urls, **route}]
        sections = {"routes": routes, "state": {"directory": tmp_path}, "kafka": kafka}
        return Router(settings(**sections, http=http or {"listen": "127.0.0.1:0"}), view or View())

    return make
