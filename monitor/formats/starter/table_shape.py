"""A table's time and stream columns, its date order and its tags."""

import re
from collections import Counter
from contextlib import closing
from datetime import datetime, timedelta

from monitor.formats.starter.shape import MAYBE_STREAM_NAME, STREAM_NAME, TIME_NAME, Shape
from monitor.formats.tables.columns import Roles, find_roles, holds_stamps
from monitor.formats.tables.journal import quiet
from monitor.formats.tables.numbers import is_number, unit_of
from monitor.formats.tables.stamps import TimeColumns, customary_order, respell, settle_order
from monitor.formats.tables.table import Table, cell_texts, fold


def shape_table(table: Table, shape: Shape) -> None:
    if "stream_field" in shape.keys and table.find(shape.keys["stream_field"]) is None:
        raise table.lacks(shape.keys["stream_field"], "--stream-field")
    if "time_field" not in shape.keys:
        shape.keys["time_field"] = _time_column(table)
    roles = find_roles(table, shape.input_settings(), ())
    if roles.long and not _is_really_long(table, roles):
        roles = Roles(roles.time, roles.stream, None)
    if roles.stream is None and (stream := _stream_column(table, roles)) is not None:
        shape.keys["stream_field"], roles = table.names[stream], Roles(roles.time, stream, roles.long)
        shape.remarks["stream_field"] = "each of its values gets a model of its own"
    shape.timed = bool(roles.time)
    if roles.time and "date_order" not in shape.keys:
        _order_dates(TimeColumns(table, roles.time), shape)
    if roles.long:
        query = f"SELECT DISTINCT trim(c{roles.long.tag}::VARCHAR) FROM chunk"
        tags = {tag for chunk in table.chunks(quiet()) for tag in cell_texts(*chunk.query(query))}
        shape.tags, shape.per_tag = sorted(tags - {""}), True
        return
    repeats = Counter(table.names)
    for column, name in enumerate(table.names):
        if column in (*roles.time, roles.stream):
            continue
        if repeats[name] > 1:
            shape.left_out[name] = "the name of several columns"
        elif _is_text(table, column) and any(":" in cell for cell in table.first_cells[column]):
            shape.left_out[name] = "times"
        else:
            shape.tags.append(name)


def _is_text(table: Table, column: int) -> bool:
    cells = table.first_cells[column]
    return bool(cells) and not unit_of(table, column) and all(not is_number(cell) for cell in cells)


def _time_column(table: Table) -> str:
    """By preference a column of dates with clocks, then one named like a time, then one of dates."""

    def merit(column: int) -> tuple[bool, bool, bool]:
        cells, named = table.first_cells[column], bool(TIME_NAME.fullmatch(fold(table.names[column])))
        dated = holds_stamps(table, column)
        usable = dated or (bool(cells) and not _is_text(table, column))
        return dated and ":" in cells[0], named and usable, dated and (named or _is_text(table, column))

    best = max(range(len(table.names)), key=merit)
    return table.names[best] if any(merit(best)) else "time" if table.find("time") is None else ""


def _is_really_long(table: Table, roles: Roles) -> bool:
    assert roles.long
    others = (cells for i, cells in enumerate(table.first_cells) if i not in (*roles.time, *roles.long))
    if any(is_number(cell) and re.search(r"[.,]\d*[1-9]", cell) for cells in others for cell in cells):
        return False  # further measurements, so the table is wide
    tags, values = _count_different(table, [(roles.long.tag,), (roles.long.value,)])[1:]
    return bool(roles.time) and (_is_text(table, roles.long.tag) or tags * 2 <= values)


def _stream_column(table: Table, roles: Roles) -> int | None:
    """One that is named like a stream, or one that tells apart the rows that share a time."""
    key = (*roles.time, *(roles.long[:1] if roles.long else ()))
    free = [i for i in range(len(table.names)) if i not in (*roles.time, *(roles.long or ()))]
    if named := [i for i in free if STREAM_NAME.fullmatch(fold(table.names[i]))]:
        return named[0]
    for column in free if roles.time else ():
        if _is_text(table, column) or MAYBE_STREAM_NAME.fullmatch(fold(table.names[column])):
            rows, without, within, values = _count_different(table, [key, (*key, column), (column,)])
            if without < 0.75 * rows and within > 0.99 * rows and values < rows:
                return column
    return None


def _count_different(table: Table, keys: list[tuple[int, ...]]) -> list[int]:
    """In the first chunk, the number of rows, and of different values for each group of columns."""
    counts = [f"count(DISTINCT row({', '.join(f'c{i}' for i in key)})) AS n{k}" for k, key in enumerate(keys)]
    with closing(table.chunks(quiet())) as chunks:
        for chunk in chunks:
            return [
                int(count[0]) for count in chunk.query(f"SELECT count(*), {', '.join(counts)} FROM chunk")
            ]
    return [0] * (1 + len(keys))


def _order_dates(source: TimeColumns, shape: Shape) -> None:
    """Written down even where this file settles it, since the next export may not."""
    first = source.table.first_cells[source.columns[0]][:1]
    if not first or not re.match(r"\d\d?[-/. ]+\d\d?[-/. ]", first[0]):
        return
    order = settle_order(source.stamps()) or customary_order(first[0])
    if order is None:
        dates = [
            both
            for date in {stamp.split()[0] for stamp in source.stamps() if stamp.strip()}
            if all(both := respell(date))
        ]
        spans = [_span([both[reading] or "" for both in dates]) for reading in (0, 1)]
        order = "day-first" if spans[0] < spans[1] else "month-first"
        shape.remarks["date_order"] = (
            f'CHECK: the file does not show whether {first[0].split()[0]} is "day-first" or "month-first"'
        )
    shape.keys["date_order"] = order


def _span(dates: list[str]) -> timedelta:
    return datetime.fromisoformat(max(dates)) - datetime.fromisoformat(min(dates)) if dates else timedelta(0)
