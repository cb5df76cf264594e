"""A stream as bytes.

    "CMSNAP"  format version (2 bytes)  CRC-32 of the rest (4 bytes)  Zstandard(MessagePack(Saved))

Numbers are little-endian. The blocks inside are those of `engine.state` and `model.state`.
"""

import struct
import zlib

import cramjam
import msgspec

from monitor.config.models import ModelSettings
from monitor.engine.alerts import Alert
from monitor.engine.learner import Learner
from monitor.engine.state import Progress, Sample, Watch
from monitor.engine.stream import Stream
from monitor.errors import SnapshotError
from monitor.kernel.packed import Packed
from monitor.model.state import Model

FORMAT = 1
_MAGIC = b"CMSNAP"
_HEADER = struct.Struct("<6sHI")


class SavedLearner(msgspec.Struct):
    watch: memoryview
    model: memoryview | None
    sample: memoryview | None
    previous: "SavedLearner | None"


class Saved(msgspec.Struct):
    structure: str  # settings that the model cannot outlive
    tuning: str  # settings that a refit takes up
    progress: memoryview
    mode: str | None
    learners: list[tuple[str | None, SavedLearner]]
    alerts: tuple[Alert, ...]
    assembly: bytes | None


_decode = msgspec.msgpack.Decoder(Saved).decode


def structure_of(settings: ModelSettings) -> str:
    order = settings.order and (settings.order.ar, settings.order.x, settings.order.ma)
    parts = [settings.inputs, settings.outputs, settings.kind, order, settings.mode_field, settings.period]
    return msgspec.json.encode(parts).decode()


def tuning_of(settings: ModelSettings) -> str:
    parts = [settings.setpoints, settings.false_alarm_rate, settings.false_alert_interval, settings.warmup]
    return msgspec.json.encode(parts).decode()


def write(stream: Stream, assembly: bytes | None) -> bytes:
    saved = Saved(
        structure=structure_of(stream.settings),
        tuning=tuning_of(stream.settings),
        progress=_bytes_of(stream.progress),
        mode=stream.mode,
        learners=[(mode, _save(learner)) for mode, learner in stream.learners.items()],
        alerts=stream.alerts,
        assembly=assembly,
    )
    body = cramjam.zstd.compress(msgspec.msgpack.encode(saved), level=-7)
    return b"".join((_HEADER.pack(_MAGIC, FORMAT, zlib.crc32(body)), body))


def read(snapshot: bytes) -> Saved:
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
        return _decode(cramjam.zstd.decompress(body))
    except (cramjam.DecompressionError, msgspec.DecodeError) as error:
        raise SnapshotError(f"the snapshot is damaged: {error}") from error


def rebuild(name: str, settings: ModelSettings, saved: Saved) -> Stream:
    learners = {mode: _load(learner) for mode, learner in saved.learners}
    return Stream(name, settings, Progress.from_bytes(saved.progress), learners, saved.mode, saved.alerts)


def _bytes_of(packed: Packed) -> memoryview:
    return packed.block.data.cast("B")


def _save(learner: Learner) -> SavedLearner:
    return SavedLearner(
        watch=_bytes_of(learner.watch),
        model=_bytes_of(learner.model) if learner.model else None,
        sample=_bytes_of(learner.sample) if learner.sample else None,
        previous=_save(learner.previous) if learner.previous else None,
    )


def _load(saved: SavedLearner) -> Learner:
    return Learner(
        watch=Watch.from_bytes(saved.watch),
        model=Model.from_bytes(saved.model) if saved.model else None,
        sample=Sample.from_bytes(saved.sample) if saved.sample else None,
        previous=_load(saved.previous) if saved.previous else None,
    )
