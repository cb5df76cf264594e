"""Readings from the mapping, sorted into each model's rows or samples."""

from itertools import repeat
from typing import Any

import numpy as np

from monitor.config.settings import Settings
from monitor.engine.assemble import MODE_ONLY
from monitor.engine.records import Floats, Integers, Samples
from monitor.formats import hints
from monitor.formats.admission import Admission, mode_names
from monitor.formats.intake import Intake, Records, take
from monitor.formats.mapping import TagReadings
from monitor.formats.values import ABSENT, screen, to_floats

_UNUSED = -2


class Batcher:
    def __init__(self, settings: Settings, admission: Admission, never_tags: set[str]) -> None:
        self._settings, self._admission, self._never_tags = settings, admission, never_tags
        self._columns = [
            ({model.mode_field: MODE_ONLY} if model.mode_field and model.period else {})
            | {tag: column for column, tag in enumerate(model.columns)}
            for model in settings.models
        ]
        self._fed: set[int] = set()  # the models with a `period` that have had a sample

    def add(self, readings: TagReadings, intake: Intake) -> None:
        streams, models = self._admission.route(readings.streams, readings.at, intake)
        readings = readings._replace(streams=streams)
        owners = models[readings.record]
        tagged = np.zeros(len(intake.messages), np.bool_)
        for model in np.flatnonzero(np.bincount(owners[owners >= 0])).tolist():
            tagged[self._add(model, readings, np.flatnonzero(owners == model), intake)] = True
        untagged = np.flatnonzero((models >= 0) & ~tagged[readings.at])
        self._account_for(untagged, models, readings, intake)

    def _add(self, model: int, readings: TagReadings, own: Integers, intake: Intake) -> Integers:
        """Pass on a model's own readings. Returns the messages that had any of its tags."""
        settings = self._settings.models[model]
        tags = take(readings.tags, own)
        columns = np.fromiter(map(self._columns[model].get, tags, repeat(_UNUSED)), np.int64, len(tags))
        wanted, columns = own[columns != _UNUSED], columns[columns != _UNUSED]
        if not wanted.size:
            return np.empty(0, np.int64)
        modes = None
        if settings.mode_field:
            modes = list(readings.modes[settings.mode_field])
            for reading, tag in zip(own.tolist(), tags, strict=True):
                if tag == settings.mode_field and modes[readings.record[reading]] is None:
                    modes[readings.record[reading]] = readings.values[reading]
        counts = np.bincount(readings.record[wanted], minlength=len(readings.at))
        row = (np.cumsum(counts > 0) - 1)[readings.record[wanted]]
        records = Records(readings.at, readings.streams, readings.stamps, modes).select(
            np.flatnonzero(counts)
        )
        values = to_floats([take(readings.values, wanted)], len(wanted))[0]
        if settings.period:
            self._fed.add(model)
            self._add_samples(model, records, row, columns, values, intake)
        else:
            matrix = np.full((len(records.at), len(settings.columns)), ABSENT)
            matrix[row, columns] = values
            self._admission.add_rows(model, records, matrix, intake)
        return records.at

    def _add_samples(
        self, model: int, records: Records, row: Integers, columns: Integers, values: Floats, intake: Intake
    ) -> None:
        times, usable = self._admission.times(model, records, intake)
        # A gateway may list a message's samples by tag, which must not make the later tags late.
        order = np.flatnonzero(usable[row])
        if (np.diff(times)[np.diff(records.at) == 0] < 0).any():
            order = order[np.lexsort((times[row[order]], records.at[row[order]]))]
        if not order.size:
            return
        row, columns, values = row[order], columns[order], values[order]
        values[columns == MODE_ONLY] = 0.0
        screen(values, self._settings.input.missing_values, intake.decoded.dropped)
        streams, modes = _spread(records.streams, row), mode_names(records.modes, intake)
        origins = intake.use(records.at[row])
        samples = Samples(model, streams, times[row], columns, values, origins, modes and _spread(modes, row))
        intake.decoded.batches.append(samples)

    def _account_for(
        self, untagged: Integers, models: Integers, readings: TagReadings, intake: Intake
    ) -> None:
        """Messages with none of their model's tags."""
        if not untagged.size:
            return
        messages, firsts = np.unique(readings.at[untagged], return_index=True)
        sources = None
        for message, model in zip(messages.tolist(), models[untagged[firsts]].tolist(), strict=True):
            if model in self._fed:  # a gateway's other tags are ordinary traffic, not dead letters
                intake.used[message] = True
                intake.decoded.dropped["other_tags"] += 1
                continue
            sources = readings.at[readings.record] if sources is None else sources
            found = readings.tags[slice(*sources.searchsorted([message, message + 1]))]
            found = [tag for tag in found if tag not in self._never_tags]
            detail = hints.no_tags(self._settings, model, found, intake.bodies[message])
            intake.fault(message, "no_tags", detail)


def _spread(column: list[Any], rows: Integers) -> list[Any]:
    if len(rows) == len(column) and (np.diff(rows) == 1).all():
        return column
    return list(map(column.__getitem__, rows.tolist()))
