"""A log of known events, as `replay --events` reads it."""

import csv
import io
import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from monitor.config.settings import Settings
from monitor.errors import InputError
from monitor.formats.tables.stamps import customary_order, respell, settle_order
from monitor.formats.tables.table import fold
from monitor.formats.tables.text import is_text, read_runs, wrong_encoding
from monitor.formats.times import BAD_TIME, TimeReader

MOST_CHARACTERS = 16 * 2**20
_DELIMITERS = ",;\t|"
_DAY_NUMBER = re.compile(r"[345]\d{4}([.,]\d+)?")
_NOTES = ("note", "description", "name", "event", "comment")


class Event(NamedTuple):
    stream: str | None  # None stands for every stream
    start: int
    end: int
    tags: tuple[str, ...] = ()
    note: str = ""


def read_events(path: Path, settings: Settings) -> list[Event]:
    """Raises InputError for any line that it cannot read, since a missing event would flatter the results."""
    rows = _rows(path, settings.input.encoding)
    stamps = [row[side] for row in rows.values() for side in ("start", "end")]
    order = settings.input.date_order or next(filter(None, (settle_order([s]) for s in stamps)), None)
    known = {fold(tag): tag for model in settings.models for tag in model.tags}

    def time(line: int, side: str) -> int:
        stamp, place = rows[line][side], f"{path} line {line}"
        if _DAY_NUMBER.fullmatch(stamp):
            raise InputError(f"{place}: {stamp!r} looks like a spreadsheet's day number; format it as a date")
        day_first, month_first = respell(stamp)
        if day_first != month_first and not (order or customary_order(stamp)):
            raise InputError(
                f"{place}: {stamp!r} can be read day first or month first, and no date shows which; "
                'set input.date_order to "day-first" or "month-first"'
            )
        spelled = month_first if order == "month-first" else day_first
        if spelled and side == "end" and ":" not in stamp and not re.search(r"\d{6}$", stamp[8:]):
            spelled = f"{spelled[:10]}T23:59:59.999999"  # a date alone includes its day
        clock = TimeReader(settings.input.timezone)
        if (parsed := int(clock.parse([spelled or stamp], [""])[0])) == BAD_TIME:
            raise InputError(
                f"{place}: the {side} {stamp!r} {clock.expectation.replace('ISO 8601', 'a date')}"
            )
        return parsed

    events = []
    for line, row in rows.items():
        start, end = time(line, "start"), time(line, "end")
        if end < start:
            raise InputError(f"{path} line {line}: the event ends before it starts")
        tags = tuple(known.get(fold(tag), tag) for tag in _split_tags(row.get("tags", ""), known))
        note = next((row[name] for name in _NOTES if row.get(name)), "")
        events.append(Event(row.get("stream") or None, start, end, tags, note))
    return events


def _rows(path: Path, encoding: str) -> dict[int, dict[str, str]]:
    """By line, the cells by their column's name."""
    text = ""
    for run in read_runs(path, encoding, 2**20):
        if len(text := text + run.text) > MOST_CHARACTERS:
            raise InputError(f"{path} is too long for a log of events: over {MOST_CHARACTERS:,} characters")
    if not is_text(text):
        raise wrong_encoding(path, encoding)
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
        names: list[str] = []
        rows = {}
        try:
            for cells in reader:
                if not names:
                    names = list(map(fold, cells)) if {"start", "end"} <= set(map(fold, cells)) else []
                elif "".join(cells[len(names) :]).strip():
                    raise csv.Error("it has more cells than the header; put quotes around a cell with commas")
                elif "".join(cells).strip() and list(map(fold, cells)) != names:
                    rows[reader.line_num] = dict.fromkeys(names, "") | dict(zip(names, map(str.strip, cells)))  # noqa: B905
        except csv.Error as error:
            if names:
                raise InputError(f"{path} line {reader.line_num}: {error}") from None
        if twice := [name for name in ("start", "end", "stream", "tags") if names.count(name) > 1]:
            raise InputError(f"{path} has two columns named {twice[0]!r}; rename one")
        if names:
            return rows
    raise InputError(f"{path} needs the columns 'start' and 'end', and may have 'stream' and 'tags'")


def _split_tags(cell: str, known: Collection[str]) -> list[str]:
    """
    >>> _split_tags("Oil temp; t1 t2", {"oil temp", "t1", "t2"})
    ['Oil temp', 't1', 't2']
    """
    parts = [cell] if fold(cell) in known else re.split("[,;|]", cell)
    return [tag for part in parts for tag in ([part.strip()] if fold(part) in known else part.split())]
