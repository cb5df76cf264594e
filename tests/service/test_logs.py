import logging

from monitor.service import logs


def record(reason="malformed", *arguments):
    made = logging.LogRecord("monitor", logging.WARNING, "file.py", 1, "bad %s", arguments or ("x",), None)
    made.reason = reason
    return made


def test_each_reason_has_its_own_allowance_and_the_rest_are_counted(monkeypatch):
    limit = logs.RateLimit()
    assert sum(limit.filter(record()) for _ in range(100)) == logs.BURST
    assert limit.filter(record("another"))
    monkeypatch.setattr(logs, "WINDOW", 0)
    assert limit.filter(later := record())
    assert later.getMessage() == "bad x (90 more like this were not logged)"


def test_a_name_cannot_forge_a_line():
    assert logs._Plain().format(record("r", "a\nERROR \x1b[2J")).endswith(r"bad a\nERROR \x1b[2J")
