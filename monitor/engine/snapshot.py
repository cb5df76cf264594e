"""A stream as bytes.

    "CMSNAP"  format version (2 bytes)  CRC-32 of the rest (4 bytes)  Zstandard(MessagePack(Saved))

Numbers are little-endian. Each part is a block of `kernel.packed`, and `schemas` names the fields of each
kind of block, so a later version can read them whatever it has added, dropped or moved.
"""

import struct
import zlib
from datetime import timedelta
from functools import partial
from typing import Any

import cramjam
import msgspec

from monitor.config.models import ModelSettings
from monitor.detect.evidence import Evidence
from monitor.detect.faults import Faults
from monitor.detect.peers import Peers
from monitor.detect.sensors import Sensors
from monitor.detect.signals import Signals
from monitor.engine import format1
from monitor.engine.alerts import Alert, Raised
from monitor.engine.learner import Learner
from monitor.engine.sections import Section, Sections
from monitor.engine.state import Lapses, Progress, Sample
from monitor.engine.stream import Stream
from monitor.errors import SnapshotError
from monitor.kernel.packed import Packed
from monitor.model.conditions import Conditions
from monitor.model.level import Level
from monitor.model.state import Model

FORMAT = 2
_MAGIC = b"CMSNAP"
_HEADER = struct.Struct("<6sHI")
_SCHEMAS = {
    kind.__name__: kind.schema
    for kind in (
        Progress,
        Signals,
        Sensors,
        Faults,
        Lapses,
        Sample,
        Model,
        Conditions,
        Level,
        Peers,
        Evidence,
    )
}

Blocks = dict[str, memoryview]  # by the name of their class


class Structure(msgspec.Struct, frozen=True, array_like=True):
    """The settings that a stream's numbers are laid out by."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    kind: str
    order: tuple[int, int, int] | None
    mode_field: str | None
    period: timedelta | None


class SavedLearner(msgspec.Struct):
    blocks: Blocks
    sections: list[Blocks]
    previous: SavedLearner | None


class Saved(msgspec.Struct):
    structure: str  # JSON of a Structure
    tuning: str  # settings that the models take up without losing anything
    schemas: dict[str, str]
    blocks: Blocks
    mode: str | None
    learners: list[tuple[str | None, SavedLearner]]
    raised: tuple[Raised, ...]
    assembly: bytes | None

    @property
    def alerts(self) -> tuple[Alert, ...]:
        return tuple(raised.alert for raised in self.raised)


Opened = Saved | format1.Saved

_DECODERS: dict[int, msgspec.msgpack.Decoder[Any]] = {
    1: msgspec.msgpack.Decoder(format1.Saved),
    FORMAT: msgspec.msgpack.Decoder(Saved),
}


def structure_of(settings: ModelSettings) -> Structure:
    order = (settings.order.ar, settings.order.x, settings.order.ma) if settings.order else None
    return Structure(
        settings.inputs, settings.outputs, settings.kind, order, settings.mode_field, settings.period
    )


def structure_in(saved: Opened) -> Structure:
    return msgspec.json.decode(saved.structure, type=Structure)


def tuning_of(settings: ModelSettings) -> str:
    parts: list[object] = [
        settings.setpoints,
        settings.false_alarm_rate,
        settings.false_alert_interval,
        settings.warmup,
    ]
    if settings.train or settings.by_tag:
        parts += [settings.train, [(tag.low, tag.high, tag.type) for tag in settings.tag_settings]]
    return msgspec.json.encode(parts).decode()


def write(stream: Stream, assembly: bytes | None) -> bytes:
    saved = Saved(
        structure=msgspec.json.encode(structure_of(stream.settings)).decode(),
        tuning=tuning_of(stream.settings),
        schemas=_SCHEMAS,
        blocks=_blocks(stream.progress, stream.signals, stream.sensors, stream.faults),
        mode=stream.mode,
        learners=[(mode, _save(learner)) for mode, learner in stream.learners.items()],
        raised=stream.raised,
        assembly=assembly,
    )
    body = cramjam.zstd.compress(msgspec.msgpack.encode(saved), level=-7)
    return b"".join((_HEADER.pack(_MAGIC, FORMAT, zlib.crc32(body)), body))


def read(snapshot: bytes | Opened) -> Opened:
    """One that is open already is given back."""
    if isinstance(snapshot, Opened):
        return snapshot
    if len(snapshot) < _HEADER.size or not snapshot.startswith(_MAGIC):
        raise SnapshotError("the snapshot is damaged: it does not begin as one")
    _, version, checksum = _HEADER.unpack_from(snapshot)
    if version > FORMAT:
        raise SnapshotError(
            f"the snapshot has format {version}, from a newer version; this one reads {FORMAT}"
        )
    body = memoryview(snapshot)[_HEADER.size :]
    if version < 1 or zlib.crc32(body) != checksum:
        raise SnapshotError("the snapshot is damaged: its checksum does not match")
    try:
        saved: Opened = _DECODERS[version].decode(cramjam.zstd.decompress(body))
    except (cramjam.DecompressionError, msgspec.DecodeError) as error:
        raise SnapshotError(f"the snapshot is damaged: {error}") from error
    return saved


def rebuild(name: str, settings: ModelSettings, saved: Opened) -> Stream:
    """`settings` must have the tags that the snapshot has."""
    if isinstance(saved, format1.Saved):
        return format1.migrate(name, settings, saved)
    learners = {mode: _load(stored, saved.schemas) for mode, stored in saved.learners}
    part = partial(_part, saved.schemas, saved.blocks)
    own = part(Progress), part(Signals), part(Sensors), part(Faults)
    return Stream(name, settings, *own, learners, saved.mode, saved.raised)


def _load(stored: SavedLearner, schemas: dict[str, str]) -> Learner:
    # As a closure it would refer to itself, and keep each snapshot in memory until the next collection.
    blocks, part = stored.blocks, partial(_part, schemas)
    return Learner(
        part(blocks, Lapses),
        part(blocks, Sample) if "Sample" in blocks else None,
        part(blocks, Evidence) if "Evidence" in blocks else None,
        Sections(
            Section(part(own, Model), part(own, Conditions), part(own, Level), part(own, Peers))
            for own in stored.sections
        ),
        _load(stored.previous, schemas) if stored.previous else None,
    )


def _part[P: Packed](schemas: dict[str, str], blocks: Blocks, kind: type[P]) -> P:
    return kind.load(schemas[kind.__name__], blocks[kind.__name__])


def _blocks(*parts: Packed | None) -> Blocks:
    return {type(part).__name__: part.block.data.cast("B") for part in parts if part}


def _save(learner: Learner) -> SavedLearner:
    blocks = _blocks(learner.lapses, learner.sample, learner.evidence)
    sections = [_blocks(*section) for section in learner.sections]
    return SavedLearner(blocks, sections, _save(learner.previous) if learner.previous else None)
