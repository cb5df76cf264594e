"""Messages in; batches for the engine out, with an account of everything that was left out.

Bad input never raises. A bad value is missing and the rest of its record is kept; a message of which
nothing can be used is rejected.
"""

from collections.abc import Sequence

import numpy as np

from monitor.config.layout import Layout
from monitor.config.settings import Settings
from monitor.engine.records import Integers
from monitor.errors import InputError
from monitor.formats.admission import Admission
from monitor.formats.batching import Batcher
from monitor.formats.documents import any_array
from monitor.formats.framing import Schemas
from monitor.formats.intake import Decoded, Intake, Line, Message, Rejection, take
from monitor.formats.mapping import Mapping
from monitor.formats.plain import PlainReader, StreamPeek, fits_structs
from monitor.formats.values import ABSENT, label, marked

__all__ = ["Decoded", "Decoder", "Line", "Message", "Rejection"]


class Decoder:
    """Remembers a little about each stream, so one decoder should see a stream's messages, in order."""

    def __init__(self, settings: Settings, schemas: Schemas | None = None) -> None:
        """Raises InputError if the messages' layout and a model do not go together."""
        self._input, models = settings.input, settings.models
        for number, model in enumerate(models):
            if self._input.layout.value and model.period is None:
                raise InputError(
                    f"models[{number}] needs a 'period', such as \"10s\": "
                    "these messages report tag by tag, and rows are assembled on that grid"
                )
        self._schemas = schemas
        self._admission = Admission(settings)
        self._mapping = Mapping(
            self._input,
            {model.mode_field for model in models if model.mode_field},
            (tag for model in models for tag in model.columns),
        )
        self._batcher = Batcher(settings, self._admission, self._mapping.never_tags)
        plain = self._input.layout == Layout() and self._input.tag_pattern is None
        self._plain = {
            number: PlainReader(model, self._input)
            for number, model in enumerate(models)
            if plain and model.period is None and fits_structs(model, self._input)
        }
        self._peek = StreamPeek(self._input) if self._plain and len(models) > 1 else None

    def decode(self, messages: Sequence[Message], *, several_partitions: bool = False) -> Decoded:
        """`several_partitions` says that the topic has more than one, so that keys must be checked."""
        intake = Intake(messages, several_partitions, self._schemas)
        left = intake.admitted
        # An array holds several records, and only the mapping keeps those in order with the others.
        if self._plain and left.size and not any_array(take(intake.bodies, left)):
            left = self._decode_plain(left, intake)
        if left.size:
            self._batcher.add(self._mapping.read(left, intake), intake)
        return intake.close()

    def memory(self, stream: str) -> bytes:
        """What it remembers of a stream: its place in a repeated hour, and any signs of pieces."""
        return self._admission.memory(stream)

    def recall(self, stream: str, memory: bytes) -> None:
        self._admission.recall(stream, memory)

    def survey(self, messages: Sequence[Message]) -> dict[str, set[str]]:
        """The tags that each stream's messages carry, whether or not a model wants them."""
        intake = Intake(messages, schemas=self._schemas)
        readings = self._mapping.read(intake.admitted, intake)
        streams = self._admission.streams.names(readings.streams, readings.at, intake)
        found: dict[str, set[str]] = {stream: set() for stream in streams if label(stream)}
        for record, tag, value in zip(readings.record.tolist(), readings.tags, readings.values, strict=True):
            if (
                streams[record] in found
                and tag not in self._mapping.header
                and not isinstance(value, dict | list)
            ):
                found[streams[record]].add(tag)
        return found

    def _decode_plain(self, at: Integers, intake: Intake) -> Integers:
        """Take the fast path for all that can. Returns the rest, which the mapping reads or explains."""
        left = np.zeros(len(intake.messages), np.bool_)
        left[at] = True
        routes = np.zeros(len(at), np.int64)
        if self._peek:
            streams = self._admission.streams
            routes = streams.models(streams.names(self._peek.read(take(intake.bodies, at)), at, intake))
        for model in sorted(self._plain.keys() & set(routes.tolist())):
            records, values = self._plain[model].read(at[routes == model], intake)
            names = self._admission.streams.names(records.streams, records.at, intake)
            ours = self._admission.streams.models(names) == model
            rows = np.flatnonzero(ours & ~marked(values, ABSENT).all(axis=1))
            if rows.size:
                records = records._replace(streams=names).select(rows)
                self._admission.add_rows(
                    model, records, values if rows.size == len(values) else values[rows], intake
                )
                left[records.at] = False
        return np.flatnonzero(left)
