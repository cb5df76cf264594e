"""Logs on standard error, as plain lines or JSON, at a limited rate."""

import logging
import sys
import time
from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec

from monitor.config.service import LogSettings

BURST, WINDOW = 10, 60.0  # lines of one kind, and the seconds that they must last for

_CONTROLS = {code: repr(chr(code))[1:-1] for code in (*range(32), *range(127, 160))}


def configure(settings: LogSettings) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Json() if settings.format == "json" else _Plain())
    handler.addFilter(RateLimit())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("monitor").setLevel(settings.level.upper())
    # aiokafka logs each of its retries as an error, and whole requests at its debug level.
    logging.getLogger("aiokafka").setLevel(logging.INFO if settings.level == "debug" else logging.CRITICAL)


@dataclass(slots=True)
class _Window:
    opened: float
    lines: int = 0


class RateLimit(logging.Filter):
    """Lines are of one kind if one statement logs them, with the same `reason` if it gives one."""

    def __init__(self) -> None:
        self._windows: dict[tuple[str, str | None], _Window] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        now, kind = time.monotonic(), (f"{record.pathname}:{record.lineno}", getattr(record, "reason", None))
        window = self._windows.setdefault(kind, _Window(now))
        if now - window.opened >= WINDOW:
            if window.lines > BURST:
                record.msg = f"{record.msg} ({window.lines - BURST} more like this were not logged)"
            window.opened, window.lines = now, 0
        window.lines += 1
        return window.lines <= BURST


def _stamp(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


class _Plain(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        # A stream's name must not be able to forge a line, or to steer the terminal.
        return f"{_stamp(record)} {record.levelname:7} {record.message.translate(_CONTROLS)}"


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": _stamp(record),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage().encode(errors="backslashreplace").decode(),
        }
        if reason := getattr(record, "reason", None):
            line["reason"] = reason
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return msgspec.json.encode(line).decode()
