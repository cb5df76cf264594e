from tests.support.kafka import broker  # noqa: F401
