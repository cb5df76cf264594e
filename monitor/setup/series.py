"""Which columns say what series a row belongs to: its stream and, in a long table, its tag.

A table is long if its rows belong to several series and one column alone holds measurements. Names only
break ties.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from monitor.errors import InputError
from monitor.formats.tables.columns import QUALITY_NAMES, TAG_NAMES
from monitor.formats.tables.quality import QUALITY_NAME, holds_qualities, is_known
from monitor.formats.tables.units import common_unit
from monitor.setup.sample import Column, RowSample, different
from monitor.setup.shape import MAYBE_STREAM_NAME, STREAM_NAME, Shape

TAG_NAME = re.compile(
    r"_?(tag|var|variable|series|field|metric|signal|point|measure|parameter|attribute|item|node|channel)"
    r"[ _]?(name|id|path|index)?"
)
_VALUE_NAME = re.compile(r".*(value|wert|valeur|valor).*|val|v|reading|avg|average|mean")
_ABOUT_A_TAG = re.compile(r".*(unit|uom|descr|comment).*")
_PART_OF_A_TIME = re.compile(r"millitm|ms|msec|millis.*|ns|nanos.*")
_USUAL = 0.8  # the share of rows that a quality must have to be taken for the good one


class SeriesFinder:
    def __init__(
        self, path: Path, sample: RowSample, shape: Shape, stream: int | None, sheet: int | None, good: object
    ) -> None:
        """`stream` is the stream's column if it is known, and `sheet` that of a workbook's sheets."""
        self._path, self._sample, self._shape, self._sheet = path, sample, shape, sheet
        self._given_good = good
        self._stream = next((column for column in sample.columns if column.place == stream), None)
        free = [column for column in sample.columns if column is not self._stream]
        self._quality = _quality_column(free)
        self._free = [column for column in free if column is not self._quality]

    def find(self, tag: int | None, value: int | None) -> tuple[int | None, int | None]:
        """The columns of the stream and of the tag. `tag` and `value` are those that the user has named."""
        by_place = {column.place: column for column in self._sample.columns}
        self._stream = self._stream or next((c for c in self._free if _is_stream(c) and c.place != tag), None)
        known = [self._stream] if self._stream else []
        free = [column for column in self._free if column not in known]
        keys = [column for column in free if column.place != value and self._is_key(column, known)]
        measures = self._measures([c for c in free if c not in keys], [*known, *keys])
        values = [by_place[value]] if value is not None else _one_value(measures)
        if tag is not None:
            chosen: Column | None = by_place[tag]
        elif chosen := self._tag_column(keys, free, values or measures):
            if not values and not TAG_NAME.fullmatch(chosen.folded):
                self._refuse_unlike(chosen, measures)
                chosen = None
            elif MAYBE_STREAM_NAME.fullmatch(chosen.folded) and len(keys) == 1 and value is None:
                chosen = None
        if chosen is None:
            return _place(self._stream or self._stream_column(keys, [])), None
        values = values or [column for column in measures if _VALUE_NAME.fullmatch(column.folded)]
        if not values or not _are_one(values):
            raise self._unclear(chosen, measures)
        stream = self._stream or self._stream_column([c for c in free if c not in measures], [chosen])
        within = [chosen, *([stream] if stream else [])]
        for column in keys:
            if column not in within and self._sample.separates(column, within):
                raise InputError(
                    f"{self._path}: rows of one time differ in {_names([*within, column])}, but a series "
                    "is known by two columns at most, its stream and its tag; join two of them into one, "
                    "or export fewer series"
                )
        self._describe(chosen, values, [c for c in measures if c not in values])
        return _place(stream), chosen.place

    def _is_key(self, column: Column, within: Sequence[Column]) -> bool:
        sample = self._sample
        if (
            column.filled < 0.9
            or column.has_fractions
            or not 1 < len(column.kinds) <= 0.75 * len(sample.times)
        ):
            return False
        named = column.place == self._sheet or _is_tag(column) or MAYBE_STREAM_NAME.fullmatch(column.folded)
        if column.is_numeric and not named:
            if _VALUE_NAME.fullmatch(column.folded) or sample.repeats([*within, column]) > 0.01:
                return False
            return sample.separates(column, within) and self._sets_levels(column) and self._is_regular(column)
        if sample.separates(column, within):
            return True
        if column.is_numeric and not _is_tag(column) and column.place != self._sheet:
            return False
        runs = sample.runs(column, within)
        if len(runs) < 3 * len(column.kinds) or (runs <= 2).mean() < 0.4:
            return False
        return bool(named or runs.mean() < 1.6 or self._sets_levels(column))

    def _sets_levels(self, key: Column) -> bool:
        return any(key.explains(other) > 0.3 for other in self._free if other is not key and other.is_numeric)

    def _is_regular(self, key: Column) -> bool:
        """Numbered series each have many rows, whereas whole-numbered readings have rare values."""
        return bool(np.percentile(np.bincount(key.codes), 10) >= 10)

    def _measures(self, columns: list[Column], keys: list[Column]) -> list[Column]:
        numeric = [
            c
            for c in columns
            if c.is_numeric and c.place != self._sheet and not _PART_OF_A_TIME.fullmatch(c.folded)
        ]
        moving = [
            c for c in numeric if _VALUE_NAME.fullmatch(c.folded) or not self._sample.only_counts(c, keys)
        ]
        return moving or [c for c in numeric if len(c.kinds) > 1]

    def _tag_column(self, keys: list[Column], free: list[Column], values: list[Column]) -> Column | None:
        def merit(column: Column) -> tuple[bool, bool, bool, bool, float]:
            return (
                not column.is_numeric,
                bool(TAG_NAME.fullmatch(column.folded)),
                not _ABOUT_A_TAG.fullmatch(column.folded) and not MAYBE_STREAM_NAME.fullmatch(column.folded),
                _is_tag(column),
                round(column.explains(values[0]), 2) if values else 0,
            )

        # A file may hold one tag alone, or one after another.
        lone = [
            c
            for c in free
            if _is_tag(c) and not c.is_numeric and any(_VALUE_NAME.fullmatch(v.folded) for v in values)
        ]
        return max(keys or lone, key=merit, default=None)

    def _stream_column(self, keys: list[Column], within: list[Column]) -> Column | None:
        def splits(column: Column) -> bool:
            codes = [self._sample.times * 0, *(each.codes for each in within)]
            return different(*codes, column.codes) > different(*codes) and self._is_key(column, within)

        def merit(column: Column) -> tuple[bool, float]:
            return not column.is_numeric, -round(self._sample.repeats([*within, column]), 2)

        found = max(filter(splits, keys), key=merit, default=None)
        if found and not self._sample.separates(found, within):
            self._shape.remarks["stream_field"] = "CHECK: its values take turns, so each is taken for a unit"
        return found

    def _refuse_unlike(self, key: Column, measures: list[Column]) -> None:
        """Units have several measurements each, at like levels. Tags have one, even if restated."""
        fractional = [column for column in measures if column.has_fractions]
        if not fractional or key.place == self._sheet or MAYBE_STREAM_NAME.fullmatch(key.folded):
            return
        first = fractional[0]
        if all(_agree(first, other) for other in fractional[1:]) and key.explains(first) > 0.6:
            sizes = np.bincount(key.codes, np.abs(np.nan_to_num(first.numbers))) / np.bincount(key.codes)
            if sizes.max() > 3 * sizes.min():
                raise self._unclear(key, measures)

    def _unclear(self, key: Column, measures: list[Column]) -> InputError:
        return InputError(
            f"{self._path}: does {key.name!r} name tags or units? "
            "If tags, name the column of their values "
            f"with --value-field{', one of ' + _names(measures) if measures else ''}; "
            f"if units, give --stream-field {key.name!r}"
        )

    def _describe(self, tag: Column, values: list[Column], unread: list[Column]) -> None:
        layout: dict[str, object] = {
            "tag": tag.name,
            "value": values[0].name if len(values) == 1 else [c.name for c in values],
        }
        if self._quality and (good := self._given_good or self._good(self._quality)):
            layout |= {"quality": self._quality.name, "good": good}
        self._shape.keys["layout"] = layout
        self._shape.left_out |= {column.name: "further columns of a long table" for column in unread}
        cells = defaultdict(list)
        for name, cell in zip(tag.cells, values[0].cells, strict=True):
            cells[name].append(cell)
        if units := {name: unit for name, own in cells.items() if (unit := common_unit(own))}:
            self._shape.keys["units"] = units

    def _good(self, quality: Column) -> str | list[str | int] | None:
        """What means good; None where the reader finds the column and knows its values by itself."""
        kinds = [kind for kind in quality.kinds if kind]
        if quality.folded in QUALITY_NAMES and is_known(kinds):
            return None
        if holds_qualities(quality.cells):
            return [192, 216] if "192" in kinds else "opcua"  # 216 is good, and overridden
        counts = np.bincount(quality.codes)
        usual = quality.kinds[counts.argmax()]
        named = QUALITY_NAME.search(quality.folded) and counts.max() >= _USUAL * counts.sum()
        if not (named or not usual or len(quality.kinds) == 1):
            raise InputError(
                f"{self._path}: which of {', '.join(map(repr, quality.kinds[:8]))} in {quality.name!r} "
                "mean that a value is good? Name each with --good"
            )
        self._shape.remarks["layout"] = (
            f"CHECK: {usual!r}, the usual {quality.name!r}, is taken for the only good one"
        )
        return [int(usual) if usual.isdecimal() and str(int(usual)) == usual else usual]


def _is_tag(column: Column) -> bool:
    return bool(TAG_NAME.fullmatch(column.folded)) or column.folded in TAG_NAMES


def _is_stream(column: Column) -> bool:
    return bool(STREAM_NAME.fullmatch(column.folded))


def _quality_column(columns: list[Column]) -> Column | None:
    def merit(column: Column) -> tuple[bool, bool, bool]:
        if len(column.kinds) > 20 or column.has_fractions:
            return False, False, False
        return (
            holds_qualities(column.cells),
            column.folded in QUALITY_NAMES,
            bool(QUALITY_NAME.search(column.folded)),
        )

    best = max(columns, key=merit, default=None)
    return best if best and any(merit(best)) else None


def _agree(one: Column, other: Column) -> bool:
    both = np.isfinite(one.numbers + other.numbers)
    a, b = one.numbers[both], other.numbers[both]
    return bool(len(a) > 2 and a.std() * b.std() > 0 and np.corrcoef(a, b)[0, 1] > 0.99)


def _are_one(columns: list[Column]) -> bool:
    """Whether no row has different numbers in them, as where there is a column for each type."""
    numbers = np.array([column.numbers for column in columns])
    spread = np.fmax.reduce(numbers) - np.fmin.reduce(numbers)
    return not (spread > 1e-3 * np.abs(np.fmax.reduce(numbers))).any()


def _one_value(measures: list[Column]) -> list[Column]:
    """The columns that together hold the one measurement of each row; none if rows have several."""
    named = [column for column in measures if _VALUE_NAME.fullmatch(column.folded)]
    if len(measures) == 1:
        return measures
    others_are_codes = not any(column.has_fractions for column in measures if column not in named)
    return named if named and others_are_codes and _are_one(named) else []


def _place(column: Column | None) -> int | None:
    return None if column is None else column.place


def _names(columns: list[Column]) -> str:
    return ", ".join(repr(column.name) for column in columns[:8])
