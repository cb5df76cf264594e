"""One partition's streams: messages in, commits out. It waits on nothing, so it runs in a worker thread."""

import logging
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import compress, repeat
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.config.settings import Settings
from monitor.engine.alerts import Alert
from monitor.engine.fleet import Fleet
from monitor.engine.records import Batch
from monitor.errors import CommandRefusedError, SnapshotError
from monitor.formats.messages import Decoder, Message, Rejection
from monitor.formats.scores import encode_scores
from monitor.service.commit import Checkpoint, Commit, Stored, unseal
from monitor.service.presence import Presence
from monitor.service.schedule import Schedule
from monitor.service.view import AuditRecord, Command, Totals

log = logging.getLogger(__name__)

QUIET_COMMIT = 0.5  # seconds for which progress that nobody awaits is left uncommitted
_LONGEST_TURN = 1.0  # more time between two steps was not spent listening
_SLICE_BYTES = 512 * 1024  # what stays in the CPU's cache decodes twice as fast
_NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True, slots=True)
class Delivery:
    """What a source has for one shard, once a turn."""

    shard: "Shard"
    messages: Sequence[Message]
    position: int  # the offset that follows them
    listening: bool = False  # the source is live, and has nothing more waiting
    commands: Sequence[tuple[int, Command]] = ()  # by offset
    seeds: Mapping[str, bytes] = field(default_factory=dict)
    at_once: bool = False  # commit whatever there is
    closing: bool = False  # snapshot what time allows, to spare the next owner a replay
    complete: bool = False  # snapshot every stream


class Commons:
    """What an instance's shards share. They step one at a time."""

    def __init__(self, settings: Settings, totals: Totals) -> None:
        self.settings, self.totals = settings, totals
        self.decoder = Decoder(settings)
        self.owners: dict[str, str] = {}  # the name of each stream's shard


class Shard:
    def __init__(self, commons: Commons, name: str, *, keyed: bool = False) -> None:
        """`keyed` says that the topic has several partitions, so only keys keep its streams together."""
        settings, totals = commons.settings, commons.totals
        self.name = name
        self.place: Callable[[int], str] = lambda offset: f"{name} at offset {offset}"
        self.fleet = Fleet(settings, time.perf_counter)
        self.position = self.next_command = 0
        self._settings, self._totals, self._keyed = settings, totals, keyed
        self._decoder, self._owners = commons.decoder, commons.owners
        self._presence = Presence(settings, self.fleet)
        self._schedule = Schedule(totals)
        self._covers: dict[str, int] = {}  # of the snapshots that a replay starts from
        self._sown: dict[str, int] = {}  # a used seed is still offered until its deletion is committed
        self._committed = Checkpoint()
        self._commit = Commit()
        self._committed_at = self._stepped_at = time.monotonic()

    @property
    def replaying(self) -> bool:
        return self.position < self._committed.position

    def resume(self, checkpoint: Checkpoint) -> None:
        self._committed = checkpoint
        self.position, self.next_command = checkpoint.replay_from, checkpoint.next_command

    def restore(self, stream: str, stored: Stored | bytes) -> None:
        try:
            stored = unseal(stored, Stored) if isinstance(stored, bytes) else stored
            alerts, notices = self.fleet.restore(stream, stored.snapshot)
        except SnapshotError as error:
            self._unreadable(f"the state of stream {stream!r}", error)
            self._schedule.force(stream)
            return
        if alerts or notices or stream not in self.fleet:
            self._changed(stream, alerts, notices)
        if stream in self.fleet:
            self._owners.setdefault(stream, self.name)
            self._covers[stream] = stored.covers
            self._presence.add(stream, stored.seen_at, stored.pause)

    def release(self) -> None:
        for stream in self._presence.visits:
            self._disown(stream)

    def commit_soon(self) -> None:
        self._commit.urgent = True

    def start_over(self, position: int) -> None:
        """The input's offsets have started again, so those in the snapshots mean nothing."""
        self.resume(Checkpoint(position, position, self.next_command))
        for stream in self.fleet.names():
            self._schedule.force(stream)

    def step(self, delivery: Delivery) -> Commit | None:
        started, work_before, messages = time.monotonic(), time.thread_time(), delivery.messages
        live = bisect_left(messages, self._committed.position, key=attrgetter("offset"))
        for part in _slices(messages[:live]):
            self._replay(part)
        for part in _slices(messages[live:]):
            self._score(part, delivery.seeds)
        self.position = delivery.position
        worked = time.thread_time() - work_before
        if messages:
            self._totals.batches += 1
            self._totals.processing_seconds += worked
        if self.replaying:
            return None
        for offset, command in delivery.commands:
            self._commit.answers[command.id] = self._obey(command) if command.stream in self.fleet else None
            self.next_command = offset + 1
        if delivery.listening:
            self._listen(min(started - self._stepped_at, _LONGEST_TURN))
        self._stepped_at = started
        return self._close_commit(delivery, worked)

    def _replay(self, messages: Sequence[Message]) -> None:
        for batch in self._decoder.decode(messages, several_partitions=self._keyed).batches:
            covers = np.fromiter(map(self._covers.get, batch.streams, repeat(_NEVER)), np.int64)
            batch = _select(batch, batch.origins >= covers)
            if batch.streams:
                self._schedule.touch(set(batch.streams), messages[0].offset)
                self.fleet.process(batch, muted=True)

    def _score(self, messages: Sequence[Message], seeds: Mapping[str, bytes]) -> None:
        commit, decoded = self._commit, self._decoder.decode(messages, several_partitions=self._keyed)
        commit.messages += messages
        commit.rejections += decoded.rejections
        commit.dropped += decoded.dropped
        for batch in decoded.batches:
            streams = dict.fromkeys(batch.streams)
            strangers = [stream for stream in streams if self._owners.get(stream) is not self.name]
            if refused := {stream: why for stream in strangers if (why := self._admit(stream))}:
                batch = self._refuse(batch, refused)
                streams = dict.fromkeys(batch.streams)
            if not streams:
                continue
            for stream in streams if seeds else ():
                if (seed := seeds.get(stream)) and self._sown.get(stream) != hash(seed):
                    self._sow(stream, seed)
            self._schedule.touch(streams, messages[0].offset)
            self._presence.hear(streams, time.time())
            outcome = self.fleet.process(batch)
            commit.outcomes.append(outcome)
            commit.dropped += outcome.dropped
            for alert in outcome.alerts:
                self._changed(alert.stream, [alert])
            for notice in outcome.notices:
                log.warning("%s", notice)
            if (kafka := self._settings.kafka) and kafka.scores_topic:
                rows = encode_scores(outcome.scores, self._settings, expected=kafka.scores_expected)
                commit.scores += zip(outcome.scores.rows.streams, rows, strict=True)

    def _admit(self, stream: str) -> tuple[str, str] | None:
        """Take a stream on, or give the reason and detail of its refusal."""
        if other := self._owners.get(stream):
            return "split_stream", (
                f"stream {stream!r} arrives on {other} and also on {self.name}, and would be modelled in "
                "pieces; send each stream to one topic, with its name as the key of every message"
            )
        if stream not in self.fleet:
            if len(self._owners) >= (most := self._settings.limits.streams):
                return "too_many_streams", (
                    f"stream {stream!r} is past this instance's {most} streams; raise limits.streams"
                )
            log.info("stream %r is new", stream)
            self._presence.add(stream, time.time())
            self._schedule.force(stream)
        self._owners[stream] = self.name
        return None

    def _refuse(self, batch: Batch, refused: dict[str, tuple[str, str]]) -> Batch:
        out = np.fromiter(map(refused.__contains__, batch.streams), np.bool_)
        by_origin = dict(zip(batch.origins[out].tolist(), compress(batch.streams, out), strict=True))
        self._commit.rejections += [Rejection(origin, *refused[name]) for origin, name in by_origin.items()]
        return _select(batch, ~out)

    def _sow(self, stream: str, seed: bytes) -> None:
        self._sown[stream] = hash(seed)
        self._commit.used_seeds.append(stream)
        self._schedule.force(stream)
        if stream in self.fleet:
            if self.fleet.status(stream).warmup_progress >= 1:
                log.warning("stream %r has a model already, so the one that replay saved is dropped", stream)
                return
            self._changed(stream, self.fleet.retire(stream, _microseconds()))
        try:
            self._changed(stream, *self.fleet.restore(stream, seed, seed=True))
            log.info("stream %r takes the model that replay saved", stream)
        except SnapshotError as error:
            self._unreadable(f"the state that replay saved for stream {stream!r}", error)

    def _obey(self, command: Command) -> AuditRecord:
        record_time = self.fleet.status(command.stream).last_time
        try:
            self._changed(command.stream, self.fleet.command(command.stream, command.action))
        except CommandRefusedError as refusal:
            return AuditRecord(command, "refused", str(refusal), record_time)
        return AuditRecord(command, "done", "", record_time)

    def _listen(self, seconds: float) -> None:
        for stream, verdict in self._presence.listen(seconds, time.time()):
            if verdict == "idle":
                log.info("stream %r has been idle for limits.idle, and is retired", stream)
                self._changed(stream, self.fleet.retire(stream, _microseconds()))
                self._disown(stream)
                del self._presence.visits[stream]
            elif alerts := self.fleet.mark_silent(stream, _microseconds()):
                self._changed(stream, alerts)

    def _close_commit(self, delivery: Delivery, worked: float) -> Commit | None:
        commit, now = self._commit, time.monotonic()
        self._covers.clear()
        if delivery.complete:
            commit.complete = True
            for stream in self.fleet.names():
                self._schedule.force(stream)
        moved = (self.position, self.next_command) != (self._committed.position, self._committed.next_command)
        due = delivery.at_once or delivery.closing or now - self._committed_at >= QUIET_COMMIT
        for stream in self._schedule.due(worked, closing=delivery.closing):
            commit.streams[stream] = self._stored(stream) if stream in self.fleet else None
        if not (commit.is_awaited() or (moved and due)):
            return None
        replay_from = self._schedule.earliest(self.position)
        self._committed = commit.checkpoint = Checkpoint(self.position, replay_from, self.next_command)
        self._commit, self._committed_at = Commit(), now
        return commit

    def _stored(self, stream: str) -> Stored:
        visit = self._presence.visits[stream]
        return Stored(self.position, visit.seen_at, visit.pause, self.fleet.snapshot(stream))

    def _changed(self, stream: str, alerts: list[Alert], notices: Sequence[str] = ()) -> None:
        self._commit.alerts += alerts
        self._schedule.force(stream)
        for notice in notices:
            log.warning("%s", notice)

    def _disown(self, stream: str) -> None:
        if self._owners.get(stream) is self.name:
            del self._owners[stream]

    def _unreadable(self, what: str, error: SnapshotError) -> None:
        if not self._settings.state.discard_unreadable:
            raise SnapshotError(
                f"cannot read {what} ({self.name}): {error}. It is left as it is. Run the version that wrote "
                "it, or run once with MONITOR_STATE__DISCARD_UNREADABLE=true to have the stream learn afresh"
            ) from error
        log.error("discarding %s: %s", what, error)


def _slices(messages: Sequence[Message]) -> Iterator[Sequence[Message]]:
    size = max(50, _SLICE_BYTES // max(100, len(messages[0].value or b""))) if messages else 1
    return (messages[start : start + size] for start in range(0, len(messages), size))


def _select(batch: Batch, keep: NDArray[np.bool_]) -> Batch:
    if keep.all():
        return batch
    columns: dict[str, Any] = {}
    for name in (column.name for column in fields(batch)):
        if isinstance(values := getattr(batch, name), list):
            columns[name] = list(compress(values, keep.tolist()))
        elif isinstance(values, np.ndarray):
            columns[name] = values[keep]
    return replace(batch, **columns)


def _microseconds() -> int:
    return time.time_ns() // 1000
