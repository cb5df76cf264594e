"""Several files as one input, with a check at the end that they held what the config names."""

from collections.abc import Generator, Iterator, Sequence
from functools import cache
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
from numpy.typing import NDArray

from monitor.config.base import suggestion
from monitor.config.input import InputSettings
from monitor.config.settings import Settings
from monitor.engine.records import Batch, Rows, Samples
from monitor.errors import InputError
from monitor.formats.messages import Decoder
from monitor.formats.streams import DEFAULT_STREAM
from monitor.formats.tables.columns import find_roles, holds_stamps
from monitor.formats.tables.journal import Journal, quiet
from monitor.formats.tables.jsonlines import decode_lines, read_lines
from monitor.formats.tables.long import LongReader
from monitor.formats.tables.opening import MessageFile, opener
from monitor.formats.tables.paired import PairedReader, find_series
from monitor.formats.tables.records import ReadingRun
from monitor.formats.tables.sorting import SampleSorter
from monitor.formats.tables.stamps import TimeColumns
from monitor.formats.tables.table import Table, fold
from monitor.formats.tables.wide import WideReader
from monitor.formats.times import TimeReader

FileReader = MessageFile | WideReader | LongReader


def read_batches(
    settings: Settings, paths: Sequence[Path], journal: Journal | None = None, *, stream: str | None = None
) -> Generator[Batch]:
    """The files' records, in the order given. Origins are line numbers. Raises InputError.

    Records without a stream belong to `stream`, or to `default`. What is left out goes to the journal.
    """
    given = settings.input
    units = {fold(tag): unit for tag, unit in given.units.items()}
    reading = ReadingRun(settings, journal or Journal(), stream, TimeReader(given.timezone), [], units)
    tags = [tag for model in settings.models for tag in model.columns]
    wanted = [*tags, given.time_field, given.stream_field, *given.layout.tag, *given.layout.value]
    with opener(given, [] if given.time_per_tag else wanted) as open_file:
        # Every header is checked before the first row is read.
        sources = [_source(open_file(path), tags, reading) for path in paths]
        filled: dict[int, NDArray[np.bool_]] = {}  # by model, the columns that have had a number
        streams: set[str] = set()
        for batch in _read(sources, reading):
            if len(batch.times):
                streams.update(batch.streams)
                width = len(settings.models[batch.model].columns)
                _mark(filled.setdefault(batch.model, np.zeros(width, np.bool_)), batch)
                yield batch
        reading.journal.close()
        _check_streams(streams, reading.journal)
        _check_tags(filled, sources, reading)
    if not filled:
        files = paths[0] if len(paths) == 1 else f"the {len(paths)} files"
        why = "every line was left out" if reading.journal.rejected else "it has no rows of data"
        raise InputError(f"no record could be read from {files}: {why}")


def _source(file: Table | MessageFile, tags: list[str], reading: ReadingRun) -> FileReader:
    if isinstance(file, MessageFile):
        return file
    if file.passed_over:
        sheets = ", ".join(map(repr, file.passed_over))
        reading.journal.warn(f"{file.path}: no series of measurements was seen in {sheets}; see input.sheets")
    if reading.settings.input.time_per_tag:
        return PairedReader(file, find_series(file), file.find(reading.settings.input.stream_field), reading)
    roles = find_roles(file, reading.settings.input, tags)
    if roles.time:
        reading.time_columns.append(TimeColumns(file, roles.time))
    elif dated := [
        name for i, name in enumerate(file.names) if i not in file.numeric and holds_stamps(file, i)
    ]:
        advice = f"its rows count as one second apart; to use {dated[0]!r}, name it in input.time_field"
        reading.journal.note_once(
            "time", f"{file.path} has no column {reading.settings.input.time_field!r}, so {advice}"
        )
    if not roles.long and len({series.time for series in find_series(file)}) > 1:
        advice = "if each tag has its own, set input.time_per_tag"
        reading.journal.note_once("times", f"{file.path} has several columns of times; {advice}")
    field = reading.settings.input.stream_field
    if roles.stream is None and field != InputSettings().stream_field and not reading.stream:
        merged = f"{file.path} has no column {field!r}, so all its rows are one stream"
        reading.journal.note_once("stream", merged + suggestion(field, file.names))
    return LongReader(file, roles, roles.long, reading) if roles.long else WideReader(file, roles, reading)


def _read(sources: list[FileReader], reading: ReadingRun) -> Iterator[Batch]:
    decoder = cache(lambda: Decoder(reading.settings))
    for _, alike in groupby(sources, lambda source: isinstance(source, MessageFile)):
        with TemporaryFile() as scratch:
            sorter = SampleSorter(scratch)  # merges tables, since each tag may have its own file
            for source in alike:
                if not isinstance(source, MessageFile):
                    for batch in source.batches():
                        if isinstance(batch, Samples):
                            sorter.add(batch)
                        else:
                            yield batch
                else:
                    for lines in read_lines(
                        source.path, reading.settings.input.encoding, reading.journal, reading.stream
                    ):
                        yield from decode_lines(source.path, lines, decoder(), reading.journal)
            yield from sorter.drain()


def _mark(filled: NDArray[np.bool_], batch: Batch) -> None:
    if filled.all():
        return
    if isinstance(batch, Rows):
        filled |= ~np.isnan(batch.values).all(axis=0)
    else:
        filled[batch.columns[~np.isnan(batch.values) & (batch.columns >= 0)]] = True


def _check_streams(streams: set[str], journal: Journal) -> None:
    """Names are kept as they are, since the daemon must meet the same ones."""
    if DEFAULT_STREAM in streams and len(streams) > 1:
        journal.notice(f"records that name no stream are modelled apart, as {DEFAULT_STREAM!r}")
    for _, alike in groupby(sorted(streams, key=fold), fold):
        if len(names := sorted(alike)) > 1:
            journal.notice(
                f"the streams {' and '.join(map(ascii, names))} look alike, but are modelled apart"
            )


def _check_tags(filled: dict[int, NDArray[np.bool_]], sources: list[FileReader], reading: ReadingRun) -> None:
    """A tag that the files lack is an error. One that is there, but never as a number, is a dead sensor."""
    models = reading.settings.models
    empty = [models[model].columns[c] for model, seen in filled.items() for c in np.flatnonzero(~seen)]
    if filled and not empty:
        return
    present = {tag for source in sources for tag in _tags_in(source, reading)}
    forgiving = not any(isinstance(source, MessageFile) for source in sources)
    known = set(map(fold, present)) if forgiving else present
    if not filled and present and len(models) == 1:  # no record had any of its tags
        empty = list(models[0].columns)
    for tag in empty:
        if (fold(tag) if forgiving else tag) not in known:
            hint = suggestion(tag, present) or f"; it has {', '.join(map(repr, sorted(present)[:8]))}"
            raise InputError(f"the data has no tag {tag!r}{hint}")
    if filled and reading.journal.mentions_values:
        reading.journal.warn(f"no number was found for {', '.join(map(repr, dict.fromkeys(empty)))}")


def _tags_in(source: FileReader, reading: ReadingRun) -> set[str]:
    if isinstance(source, LongReader):
        return source.tags_seen
    if isinstance(source, WideReader):
        return set(source.table.names)
    decoder = Decoder(reading.settings)
    runs = read_lines(source.path, reading.settings.input.encoding, quiet(), reading.stream)
    return {tag for lines in runs for tags in decoder.survey(lines).values() for tag in tags}
