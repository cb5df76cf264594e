"""Tables with a row for each tag and time."""

from collections.abc import Iterator

import numpy as np

from monitor.engine.assemble import MODE_ONLY
from monitor.engine.records import Integers, Samples
from monitor.formats.intake import take
from monitor.formats.streams import Memo, id_splitter
from monitor.formats.tables.columns import Long, Roles
from monitor.formats.tables.numbers import Cells
from monitor.formats.tables.quality import QualityReader
from monitor.formats.tables.records import ReadingRun, TableReader, mode_name
from monitor.formats.tables.table import Table, fold
from monitor.formats.values import BAD_QUALITY, marked

_UNUSED = -2  # in place of a column
_MAX_TAGS_SEEN = 100_000


class LongReader(TableReader):
    def __init__(self, table: Table, roles: Roles, long: Long, reading: ReadingRun) -> None:
        super().__init__(table, roles, reading)
        self._long = long
        self._has_modes = any(model.mode_field for model in self._settings.models)
        settings = self._settings.input
        self._split = id_splitter(settings.tag_pattern) if settings.tag_pattern else lambda name: (None, name)
        self._quality = (
            None if long.quality is None else QualityReader(table, long.quality, settings.layout.good)
        )
        self._columns = [self._column_finder(model) for model in range(len(self._settings.models))]
        # A tag, such as a label, may have a column of its own beside the others' rows.
        tags = [tag for model in self._settings.models for tag in model.columns] if roles.long else []
        found = {tag: table.find(tag) for tag in tags}
        self._beside = {tag: i for tag, i in found.items() if i is not None and i not in long.values}
        self.tags_seen = set(self._beside)

    def _column_finder(self, model: int) -> Memo[str, int]:
        settings = self._settings.models[model]
        exact = {tag: column for column, tag in enumerate(settings.columns)}
        exact = ({settings.mode_field: MODE_ONLY} if settings.mode_field else {}) | exact
        folded = {fold(tag): column for tag, column in exact.items()}
        return Memo(lambda tag: exact.get(tag, folded.get(fold(tag), _UNUSED)))

    def _long_blocks(self) -> Iterator[Cells]:
        """The values come first, and then the tags beside them."""
        tag, values, quality = self._long
        texts = (tag, quality, *(values if self._has_modes else ()))
        beside = {column: name for name, column in self._beside.items()}
        for block in self._blocks(texts, {**dict.fromkeys(values, tag), **beside}):
            for place in range(1, len(values)):  # databases keep a column for each type
                empty = np.flatnonzero(block.blank[:, :place].all(axis=1))
                block.values[empty, 0] = block.values[empty, place]
                for row in empty.tolist() if self._has_modes else ():
                    block.texts[values[0]][row] = block.texts[values[place]][row]
            if self._quality and quality is not None:
                block.values[self._quality.bad(block.texts[quality], block.lines), 0] = BAD_QUALITY
            yield block

    def batches(self) -> Iterator[Samples]:
        for block in self._long_blocks():
            streams, tags = self._identities(block)
            values = block.values[:, 0]
            bad = marked(values, BAD_QUALITY)
            # Each tag has a clock of its own, since each may run through the repeated hour in turn.
            local = self._settings.input.timezone != "UTC"
            times, models = self._admit(
                block, streams, list(map("\n".join, zip(streams, tags, strict=True))) if local else streams
            )
            for model in np.unique(models[models >= 0]).tolist():
                self._needs_period(model, "a time for each value")
                rows = np.flatnonzero(models == model)
                yield from self._samples_beside(model, block, rows, streams, times)
                columns = np.fromiter(map(self._columns[model].__getitem__, take(tags, rows)), np.int64)
                if (others := rows[columns == _UNUSED]).size:
                    self._journal.count_other_tags(take(tags, others))
                rows, columns = rows[columns != _UNUSED], columns[columns != _UNUSED]
                modes = self._modes(model, block, rows)
                if (reports := np.flatnonzero((columns == MODE_ONLY) & ~bad[rows])).size:
                    modes = modes or [None] * len(rows)
                    for at in reports.tolist():
                        modes[at] = mode_name(block.texts[self._long.values[0]][rows[at]])
                own = self._screened(np.where(columns == MODE_ONLY, 0.0, values[rows]))
                yield Samples(model, take(streams, rows), times[rows], columns, own, block.lines[rows], modes)

    def _samples_beside(
        self, model: int, block: Cells, rows: Integers, streams: list[str], times: Integers
    ) -> Iterator[Samples]:
        numbers = list(dict.fromkeys((*self._long.values, *self._beside.values())))
        for tag, place in zip(self._beside, map(numbers.index, self._beside.values()), strict=True):
            if (column := self._columns[model][tag]) >= 0:
                own = rows[~block.blank[rows, place]]
                columns, values = np.full(len(own), column), self._screened(block.values[own, place])
                yield Samples(model, take(streams, own), times[own], columns, values, block.lines[own])

    def _identities(self, block: Cells) -> tuple[list[str], list[str]]:
        streams, tags = self._streams(block), list(map(str.strip, block.texts[self._long.tag]))
        if self._settings.input.tag_pattern:
            parts = list(map(self._split, tags))
            streams = [named or stream for (named, _), stream in zip(parts, streams, strict=True)]
            tags = [tag for _, tag in parts]
        if len(self.tags_seen) < _MAX_TAGS_SEEN:
            self.tags_seen.update(tags)
        return streams, tags
