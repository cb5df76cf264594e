import asyncio
from contextlib import asynccontextmanager

import pytest

from monitor.config.settings import load_settings
from monitor.service.daemon import Daemon
from monitor.service.launch import serve
from tests.support.daemon import until


@pytest.fixture
def running():
    """The daemon inside the test's own event loop, which starts far quicker than a process."""

    @asynccontextmanager
    async def run(config, before_start=lambda daemon: None):
        before_start(daemon := Daemon(load_settings(config)))
        task = asyncio.create_task(serve(daemon))
        test = asyncio.current_task()
        task.add_done_callback(lambda _: daemon.stopping.is_set() or test.cancel())
        try:
            await until(lambda: daemon.why_unready() is None or daemon.totals.commit_failures)
            yield daemon
        finally:
            daemon.stopping.set()
            test.uncancel()
            await task

    return run
