"""A table's layout: its times, its date order, its streams and its tags."""

import re
from collections import Counter
from datetime import datetime, timedelta

from monitor.errors import InputError
from monitor.formats.tables.columns import TAG_NAMES, find_roles, holds_epochs, holds_stamps, with_date
from monitor.formats.tables.journal import quiet
from monitor.formats.tables.numbers import is_number, is_quantity
from monitor.formats.tables.paired import find_series
from monitor.formats.tables.stamps import TimeColumns, customary_order, is_stamp, respell, settle_order
from monitor.formats.tables.table import FIRST_ROWS, Table, cell_texts, fold
from monitor.formats.tables.units import common_unit
from monitor.setup.sample import RowSample
from monitor.setup.series import TAG_NAME, SeriesFinder
from monitor.setup.shape import MAYBE_STREAM_NAME, STREAM_NAME, TIME_NAME, Shape

_NARROW = 16  # columns; more than a long table has of numbers
_CLOCK_LIKE = re.compile(r"\d:\d\d")
_CALENDAR = {"year", "month", "day", "hour", "minute", "second"}
_NOTHING = {"null", "undefined", "none", "nan", "n/a", "#n/a", "na", "-", "\\n"}


def shape_table(table: Table, shape: Shape) -> None:
    if stamps := [name for name in table.names if ":" in name and is_stamp(name)]:
        raise InputError(
            f"{table.path} has the time {stamps[0]!r} among its column names. Add a row of names if it lacks "
            "one; if times run along its rows, transpose it"
        )
    if len(table.names) == 1 and _is_text(table, 0):
        raise InputError(
            f"{table.path} reads as one column of text, under {table.names[0][:60]!r}. Save it as CSV, "
            "or name what separates its cells with --delimiter"
        )
    given, layout = dict(shape.keys), shape.keys.get("layout", {})
    stream = _given(table, given.get("stream_field"), "--stream-field")
    tag, value = (_given(table, layout.get(key), f"--{key}-field") for key in ("tag", "value"))
    shape.keys.pop("layout", None)
    first = _given(table, given.get("time_field") or None, "--time-field")
    if "time_field" not in given:
        first = _time_column(table)
        shape.keys["time_field"] = (
            table.names[first] if first is not None else "time" * (table.find("time") is None)
        )
        if first is None:
            _note_unread_times(table, shape)
    time = () if first is None else with_date(table, first)
    shape.timed = bool(time)
    if time and "date_order" not in given:
        _order_dates(TimeColumns(table, time), shape)
    stream = table.find("stream") if stream is None else stream
    stream, tag = _find_keys(table, time, shape, layout, stream, tag, value)
    if stream is not None and "stream_field" not in given and table.names[stream] != "stream":
        shape.keys["stream_field"] = table.names[stream]
        shape.remarks.setdefault("stream_field", "each of its values gets a model of its own")
    if tag is not None:
        _drop_needless_layout(table, shape)
        query = f"SELECT DISTINCT trim(c{tag}::VARCHAR) FROM chunk"
        tags = {name for chunk in table.chunks(quiet()) for name in cell_texts(*chunk.query(query))}
        shape.tags, shape.per_tag = sorted(tags - {""}), True
    elif "time_field" in given or not _shape_paired(table, shape):
        _shape_wide(table, {*time, stream, table.sheet_column}, shape)


def _drop_needless_layout(table: Table, shape: Shape) -> None:
    """It would bind the daemon's messages too."""
    plain = Shape({key: value for key, value in shape.keys.items() if key != "layout"})
    described, found = (find_roles(table, each.input_settings(), ()) for each in (shape, plain))
    if described == found and "good" not in shape.keys.get("layout", {}):
        shape.keys = plain.keys
    else:
        shape.remarks.setdefault("layout", "a row for each tag and time; `run` reads messages by this too")


def _given(table: Table, name: str | None, option: str) -> int | None:
    if name is not None and table.find(name) is None:
        raise table.lacks(name, option)
    return None if name is None else table.find(name)


def _find_keys(
    table: Table,
    time: tuple[int, ...],
    shape: Shape,
    layout: dict[str, object],
    stream: int | None,
    tag: int | None,
    value: int | None,
) -> tuple[int | None, int | None]:
    """The columns of the stream and of the tag."""
    sheet = table.sheet_column
    free = [i for i in range(len(table.names)) if i not in time and not (i == sheet and table.side_by_side)]
    free = [i for i in free if not holds_stamps(table, i) or i in (stream, tag, value, sheet)]
    names = {i: fold(table.names[i]) for i in free}
    named = [i for i in free if STREAM_NAME.fullmatch(names[i])]
    likely = [
        i
        for i in free
        if MAYBE_STREAM_NAME.fullmatch(names[i]) or TAG_NAME.fullmatch(names[i]) or names[i] in TAG_NAMES
    ]
    texts = [i for i in free if _is_text(table, i)]
    if not time:
        if tag is not None or (len(free) - len(texts) == 1 and set(likely) & set(texts)):
            raise InputError(
                f"{table.path} has a row for each value, but no column of times; name it with --time-field"
            )
        return next(iter(named), None) if stream is None else stream, None
    wanted = [stream, tag, value, sheet, *named, *likely, *texts[:_NARROW]]
    keys = {i for i in wanted if i in names}
    if not keys and len(free) > _NARROW // 2:  # spares a plain wide table one reading
        return None, None
    places = sorted(keys.union([i for i in free if i not in keys][:_NARROW]))
    if not places or not len(
        (sample := RowSample(TimeColumns(table, time), places, shape.keys.get("date_order"))).times
    ):
        return stream, tag
    return SeriesFinder(table.path, sample, shape, stream, sheet, layout.get("good")).find(tag, value)


def _shape_paired(table: Table, shape: Shape) -> bool:
    """Whether tags have times of their own. A column that stays at one date is none of those."""
    series = find_series(table)
    sizes = Counter(each.time for each in series if any(map(is_quantity, table.first_cells[each.value])))
    clocks = [table.first_cells[time[-1]] for time in sizes]
    if len(sizes) < 2 or (len(sizes) == 2 and any(cells == cells[:1] * FIRST_ROWS for cells in clocks)):
        return False
    shape.tags, shape.per_tag = [each.tag for each in series], True
    if twice := [tag for tag, count in Counter(shape.tags).items() if count > 1]:
        raise InputError(
            f"{table.path} has a column of times for each tag, but several tags named {twice[0]!r}"
        )
    del shape.keys["time_field"]
    shape.keys["time_per_tag"] = True
    if len(set(sizes.values())) > 1:
        shape.remarks["time_per_tag"] = (
            "CHECK: each value takes the times beside it; --time-field names one for all"
        )
    _note_units({each.tag: table.first_cells[each.value] for each in series}, shape)
    return True


def _shape_wide(table: Table, taken: set[int | None], shape: Shape) -> None:
    repeats, cells = Counter(table.names), {}
    for column, name in enumerate(table.names):
        if column in taken:
            continue
        if fold(name) in _CALENDAR and not shape.timed:
            shape.left_out[name] = "times"
        elif repeats[name] > 1:
            shape.left_out[name] = "the name of several columns"
        elif _is_text(table, column) and any(":" in cell for cell in table.first_cells[column]):
            shape.left_out[name] = "times"
        else:
            cells[name] = table.first_cells[column]
    shape.tags, shape.per_tag = list(cells), table.side_by_side
    shape.blanks = sorted({cell for own in cells.values() for cell in own if cell.lower() in _NOTHING})
    _note_units(cells, shape)


def _note_units(cells: dict[str, list[str]], shape: Shape) -> None:
    """Written down, since the next export may start with another prefix."""
    if units := {tag: unit for tag, own in cells.items() if (unit := common_unit(own))}:
        shape.keys["units"] = units


def _is_text(table: Table, column: int) -> bool:
    cells = table.first_cells[column]
    return bool(cells) and not common_unit(cells) and all(not is_number(cell) for cell in cells)


def _time_column(table: Table) -> int | None:
    """By preference a column of dates with clocks, then one named like a time, then dates or epochs."""

    def merit(column: int) -> tuple[bool, ...]:
        cells, named = table.first_cells[column], bool(TIME_NAME.fullmatch(fold(table.names[column])))
        dated = holds_stamps(table, column)
        usable = dated or (bool(cells) and not _is_text(table, column))
        merits = (
            dated and any(":" in cell for cell in cells),
            named and usable,
            dated and (named or _is_text(table, column)),
            holds_epochs(table, column),
        )
        return (*merits, any(merits) and len(set(cells)) > 1)

    best = max((i for i in range(len(table.names)) if i != table.sheet_column), key=merit)
    return best if any(merit(best)) else None


def _note_unread_times(table: Table, shape: Shape) -> None:
    for name, cells in zip(table.names, table.first_cells, strict=True):
        if cells and (
            _CLOCK_LIKE.search(cells[0]) or TIME_NAME.fullmatch(fold(name)) or fold(name) in _CALENDAR
        ):
            shape.remarks["time_field"] = (
                f"CHECK: {cells[0][:40]!r} in {name!r} is no date and time that can be read, "
                'so rows count as one second apart. Save times in one column, as in "2026-03-14 13:05:00"'
            )
            return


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
