import pytest
from hypothesis import settings

from tests.support import daemon
from tests.support.kafka import broker  # noqa: F401

daemon.FORKING = True
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)  # before pytest-xdist reads the groups
def pytest_collection_modifyitems(items):
    """Tests on Kafka mostly wait, so they start first, on two workers that each keep one broker."""
    for item in items:
        if "broker" in item.fixturenames:
            item.add_marker(
                pytest.mark.xdist_group("in-process" if "running" in item.fixturenames else "apart")
            )
    items.sort(key=lambda item: "broker" not in item.fixturenames)
