"""Times as tables spell them: respelled as ISO 8601, with one order of day and month for the whole file."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from monitor.config.files import DateOrder
from monitor.engine.records import Integers
from monitor.errors import InputError
from monitor.formats.tables.journal import quiet
from monitor.formats.tables.table import Table, cell_texts
from monitor.formats.times import TimeReader

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# CST, IST and the like are left out: each names several zones.
_ZONES = {
    **dict.fromkeys(("z", "utc", "gmt"), "Z"),
    **{"wet": "+00", "west": "+01", "cet": "+01", "cest": "+02", "eet": "+02", "eest": "+03"},
    **{"est": "-05", "edt": "-04", "mst": "-07", "mdt": "-06", "pst": "-08", "pdt": "-07"},
}
_PLAIN = re.compile(
    r"\d{4}-\d\d-\d\d[T ](?!24)\d\d:[\d:.]+(?:Z|[-+][\d:]+)?"  # ISO 8601
    r"|(?!(?:19|20)\d{6}(?:\d{6})?$)\d+(?:\.\d+)?"  # an epoch that is no compact date
)
_CLOCK = (
    r"(\d\d?):(\d\d?)(?::(\d\d?)(?:[.,:](\d+))?)?\s*(?:([ap])\.?m\.?)?"  # 1:05:09.5 PM
    rf"\s*({'|'.join(_ZONES)})?\s*([-+]\d\d(?::?\d\d)?)?"
)
CLOCK = re.compile(_CLOCK, re.IGNORECASE)
_STAMP = re.compile(rf"(.*?\d)(?:(?:t|[\s,_@-]+){_CLOCK})?", re.IGNORECASE)
_DOTTED_CLOCK = re.compile(r"(?<=\d )(\d\d?)\.(\d\d)\.(\d\d)(?!\d)")  # as Oracle and Finnish Windows write it
_COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)(?:[T _]?(\d\d)(\d\d)(\d\d))?")
_DATE = re.compile(
    r"(?:(?:[a-z]{3,9},|mon|tue|wed|thu|fri|sat|sun) )?"
    r"(\d{1,4}|[a-z]{3,9})([-/., ]+)(\d\d?|[a-z]{3,9})[-/., ]+(\d{1,4})"
)
_SERIAL_DAY = re.compile(r"(?:3[6-9]|4\d|5[0-4])\d{3}[.,]\d*[1-9]\d*")  # a spreadsheet's, from 1998 to 2050
_SERIAL_ZERO = datetime(1899, 12, 30)
_DAY = timedelta(days=1)


class Spelling(NamedTuple):
    """A stamp as ISO 8601 under each order; None under one that gives no date."""

    day_first: str | None
    month_first: str | None


@lru_cache(maxsize=4096)
def _dates(text: str) -> Spelling:
    match = _DATE.fullmatch(text.lower())
    if not match:
        return Spelling(None, None)
    first, _, second, third = match.groups()
    if len(first) == 4 and first.isdigit():
        return Spelling(date := _date(first, second, third), date)
    if first.isdigit() and second.isdigit():
        return Spelling(_date(third, second, first), _date(third, first, second))
    return Spelling(date := _date(third, second, first) or _date(third, first, second), date)


def _date(year: str, month: str, day: str) -> str | None:
    with suppress(ValueError):
        full_year = datetime.strptime(year, "%y" if len(year) == 2 else "%Y").year
        number = int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1
        return datetime(full_year, number, int(day)).date().isoformat()
    return None


def respell(stamp: str) -> Spelling:
    """
    >>> respell("3/14/26 1:05 PM")
    Spelling(day_first=None, month_first='2026-03-14T13:05:00')
    >>> respell("01-Mar-2026 08:00:00,5 UTC").day_first
    '2026-03-01T08:00:00.5Z'
    """
    stamp = " ".join(stamp.split())
    if ":" not in stamp:
        stamp = _DOTTED_CLOCK.sub(r"\1:\2:\3", stamp)
    if compact := _COMPACT.fullmatch(stamp):
        stamp = "{}-{}-{} {}:{}:{}".format(*compact.groups("00"))
    if not (match := _STAMP.fullmatch(stamp)):
        return Spelling(None, None)
    date, hour, minute, second, fraction, half, zone, offset = match.groups("")
    if half and int(hour) <= 12:
        hour = str(int(hour) % 12 + 12 * (half in "pP"))
    day_first, month_first = _dates(date)
    if hour == "24":  # the end of that day, as meters write it
        hour, day_first, month_first = "00", _day_after(day_first), _day_after(month_first)
    zone = offset or _ZONES.get(zone.lower(), "")
    clock = f"T{hour:0>2}:{minute:0>2}:{second:0>2}{fraction and '.'}{fraction}{zone}"
    return Spelling(day_first and day_first + clock, month_first and month_first + clock)


def _day_after(date: str | None) -> str | None:
    return (datetime.fromisoformat(date) + _DAY).date().isoformat() if date and date < "9999" else None


def is_stamp(cell: str) -> bool:
    return any(respell(cell))


def are_serial_days(cells: Sequence[str]) -> bool:
    return sum(map(bool, map(_SERIAL_DAY.fullmatch, cells))) * 3 > len(cells)


class TimeColumns(NamedTuple):
    table: Table
    columns: tuple[int, ...]  # the time's; or the date's, then the clock's

    def stamps(self) -> Iterator[str]:
        for chunk in self.table.chunks(quiet()):
            cells = ", ".join(f"c{i}::VARCHAR" for i in self.columns)
            yield from cell_texts(*chunk.query(f"SELECT concat_ws(' ', {cells}) FROM chunk"))


def settle_order(stamps: Iterable[str]) -> DateOrder | None:
    """A day past the 12th shows the order, and so does a run of stamps through midnight."""
    last_date, last = "", ""
    for stamp in stamps:
        if not last_date or not stamp.startswith(last_date):
            now, before = respell(stamp), respell(last)
            if not any(now):
                continue
            if not all(now):
                return "day-first" if now.day_first else "month-first"
            if (follows := list(map(_follows, before, now, strict=True))) in ([True, False], [False, True]):
                return "day-first" if follows[0] else "month-first"
            last_date = stamp[: stamp.rfind(" ", 0, stamp.find(":")) + 1]
        last = stamp
    return None


def _follows(before: str | None, now: str | None) -> bool:
    with suppress(ValueError, TypeError):
        return timedelta(0) < datetime.fromisoformat(now or "") - datetime.fromisoformat(before or "") < _DAY
    return False


def customary_order(stamp: str) -> DateOrder | None:
    """Where dates are written with dots, the day comes first."""
    return "day-first" if re.match(r"\s*\d\d?\.", stamp) else None


class StampReader:
    def __init__(
        self, source: TimeColumns, others: Sequence[TimeColumns], order: DateOrder | None, times: TimeReader
    ) -> None:
        """Where the table does not settle the order, the `others` that are read with it may."""
        self._source, self._others, self._times = source, others, times
        self._given = order is not None
        first = [cell for column in source.columns for cell in source.table.first_cells[column]]
        self.serial_days = are_serial_days(first)
        self._dated = sum(map(is_stamp, first)) * 2 > len(first)
        self._order = order
        self.expectation = times.expectation.replace("ISO 8601", "a date")

    def read(self, stamps: list[str], streams: list[str], lines: Integers) -> Integers:
        """BAD_TIME for a cell that is no time, an empty one included."""
        if self._dated and min(map(len, stamps), default=8) < 8:  # a footer's count is no epoch
            stamps = ["" if len(stamp) < 8 and stamp.isdecimal() else stamp for stamp in stamps]
        if self.serial_days or not all(map(_PLAIN.fullmatch, stamps)):
            places = dict(zip(stamps, lines.tolist(), strict=True))
            spelled = {stamp: self._iso(stamp, line) for stamp, line in places.items()}
            stamps = list(map(spelled.__getitem__, stamps))
        return self._times.parse(stamps, streams) if stamps else np.empty(0, np.int64)

    def _iso(self, stamp: str, line: int) -> str:
        if self.serial_days:
            with suppress(ValueError, OverflowError):
                milliseconds = round(float(stamp.replace(",", ".")) * 86_400_000)
                return (_SERIAL_ZERO + timedelta(milliseconds=milliseconds)).isoformat()
        day_first, month_first = respell(stamp)
        if day_first == month_first:
            return day_first or stamp.strip().replace(",", ".")
        self._order = self._order or self._settle(stamp, line)
        spelled = day_first if self._order == "day-first" else month_first
        if spelled is None and not self._given:
            raise InputError(
                f"{self._source.table.place(line)}: {stamp!r} is not {self._order} like others; "
                "correct it, or set input.date_order to leave such lines out"
            )
        return spelled or stamp

    def _settle(self, stamp: str, line: int) -> DateOrder:
        if order := settle_order(self._source.stamps()) or customary_order(stamp):
            return order
        if len(self._others) > 1 and (order := settle_order(s for o in self._others for s in o.stamps())):
            return order
        raise InputError(
            f"{self._source.table.place(line)}: {stamp!r} can be read day first or month first, and no date "
            'shows which; set input.date_order to "day-first" or "month-first"'
        )
