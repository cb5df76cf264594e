"""One partition's streams: messages in, commits out. It waits on nothing, so it runs in a worker thread."""

import logging
import time
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import compress, repeat
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.engine.records import Batch, Outcome, Samples
from monitor.errors import CommandRefusedError
from monitor.formats.messages import Decoded, Message, Rejection
from monitor.formats.pieces import PIECE_CELLS, most_cells, pieces, row_cells
from monitor.formats.scores import encode_scores
from monitor.service.shards.commit import Checkpoint, Commit, Stored
from monitor.service.shards.homes import Residence, Unread, Want
from monitor.service.shards.roster import Commons, Roster
from monitor.service.shards.schedule import Schedule
from monitor.service.shards.shelf import is_earlier
from monitor.service.view import AuditRecord, Command

log = logging.getLogger(__name__)

QUIET_COMMIT = 0.5  # seconds for which progress that nobody awaits is left uncommitted
SECOND_THOUGHTS = 1800.0  # seconds for which shelved state can still catch up on the records that it missed
_LONGEST_TURN = 1.0  # more time between two steps was not spent listening
_SLICE_BYTES = 512 * 1024  # what stays in the CPU's cache decodes twice as fast
_MOST_BOLDNESS = 16
_MOST_REFITS = 500  # after which a turn ends: streams that start together end their warm-ups together
_CHARTED_CELLS = 4 * PIECE_CELLS  # of one turn. Only a huge message makes more, and its charts get a gap
_NEVER = np.iinfo(np.int64).max
_OFFSET = attrgetter("offset")


@dataclass(frozen=True, slots=True)
class Delivery:
    """What a source has for one shard, once a turn. The shard may take only the first of the messages."""

    shard: Shard
    messages: Sequence[Message]
    position: int  # the offset that follows them
    listening: bool = False  # the source is live, and has nothing more waiting
    commands: Sequence[tuple[int, Command]] = ()  # by offset
    seeds: Mapping[str, bytes] = field(default_factory=dict)
    wants: Sequence[tuple[str, Want, int]] = ()  # of our streams, each with the input's end when it was seen
    at_once: bool = False  # commit whatever there is
    closing: bool = False  # snapshot what time allows, to spare the next owner a replay
    complete: bool = False  # snapshot every stream, once the messages are all taken

    def left_over(self) -> Sequence[Message]:
        """After the step, the messages to deliver again."""
        return self.messages[bisect_left(self.messages, self.shard.position, key=_OFFSET) :]


class Shard:
    def __init__(
        self,
        commons: Commons,
        name: str,
        *,
        keyed: bool = False,
        rereadable: bool = True,
        residence: Residence | None = None,
    ) -> None:
        """`keyed` says that the topic has several partitions, so only keys keep its streams together."""
        settings, totals = commons.settings, commons.totals
        self.name = name
        self.place: Callable[[int], str] = lambda offset: f"{name} at offset {offset}"
        self.position = self.next_command = 0
        self.topic_id = ""
        self._settings, self._totals, self._keyed = settings, totals, keyed
        self._decoder, self._owners, self._residence = commons.decoder, commons.owners, residence
        self._schedule = Schedule(totals, rereadable=rereadable)
        self._roster = Roster(commons, name, self._schedule, residence)
        self.fleet = self._roster.fleet
        self._covers: dict[str, int] = {}  # of the snapshots that a replay starts from
        self._recalls: deque[tuple[int, str, bytes]] = deque()  # and what the decoder knew at each
        self._kept_open = (0, 0.0)  # the offset from which shelved state lacks records, and until when
        self._committed = Checkpoint()
        self._committed_at = self._stepped_at = time.monotonic()
        costs = [most_cells(model) for model in settings.models if model.period]
        self._safe_slice = max(1, PIECE_CELLS // max(costs, default=1))  # messages, if each ends a gap
        self._boldness, self._cells, self._refits = 1, 0, 0

    @property
    def replaying(self) -> bool:
        return self.position < self._committed.position

    @property
    def awaited(self) -> str | None:
        """The stream at whose record it has stopped, until another partition answers."""
        return self._residence.halt.stream if self._residence and self._residence.halt else None

    def resume(self, checkpoint: Checkpoint) -> None:
        self._committed, self.topic_id = checkpoint, checkpoint.topic_id
        self.position, self.next_command = checkpoint.replay_from, checkpoint.next_command

    def restore(
        self, state: dict[str, Stored] | dict[str, bytes], beat: Callable[[], None] = lambda: None
    ) -> None:
        """Empties `state` as it goes, so that the streams can have its memory. Migrating may take minutes."""
        recalls = []
        for key in sorted(state, key=is_earlier, reverse=True):
            beat()
            if stored := self._roster.restore(key, state.pop(key)):
                self._covers[key] = stored.covers
                recalls.append((stored.covers, key, stored.reading))
                if stored.covers > self._committed.position:  # shelved before the offsets started again
                    self._schedule.force(key)
        self._recalls = deque(sorted(recalls))
        shelved = self._roster.shelf.entries().values()
        if recent := [each for each in shelved if time.time() - each.seen_at < SECOND_THOUGHTS]:
            first = max(self.position, min(each.covers for each in recent))
            self._kept_open = (first, max(each.seen_at for each in recent) + SECOND_THOUGHTS)

    def release(self) -> None:
        self._roster.release()

    def commit_soon(self) -> None:
        self._roster.commit.urgent = True

    def reaches_past(self, offset: int) -> bool:
        return max(self.position, self._committed.position) > offset

    def start_over(self, position: int) -> None:
        """The input's offsets have started again, so those in the snapshots mean nothing."""
        self.resume(Checkpoint(position, position, self.next_command, self.topic_id))
        self._kept_open = (0, 0.0)
        self.commit_soon()
        self.store_anew()

    def store_anew(self) -> None:
        """Have the next commit hold all of its state."""
        self._roster.commit.streams |= self._roster.shelf.entries()
        for stream in self.fleet.names():
            self._schedule.force(stream)

    def step(self, delivery: Delivery) -> Commit | None:
        started, work_before, before = time.monotonic(), time.thread_time(), self.position
        finished = self._read(delivery)
        worked = time.thread_time() - work_before
        if delivery.messages and self.position != before:
            self._totals.batches += 1
            self._totals.processing_seconds += worked
        if self.replaying:
            return None
        self._roster.forget_sown(delivery.seeds)
        self._roster.answer(delivery.wants, self.position)
        for offset, command in delivery.commands:
            record = self._obey(command) if command.stream in self.fleet else None
            self._roster.commit.answers[command.id], self.next_command = record, offset + 1
        if delivery.listening and finished:
            self._roster.listen(min(started - self._stepped_at, _LONGEST_TURN))
        self._stepped_at = started
        return self._close_commit(delivery, worked, finished=finished)

    def _read(self, delivery: Delivery) -> bool:
        """Take messages until they have made enough work for one turn. True if all were taken."""
        messages, at, self._cells, self._refits = delivery.messages, 0, 0, 0
        while True:
            self.position = messages[at].offset if at < len(messages) else delivery.position
            while self._recalls and (self._recalls[0][0] <= self.position or not self.replaying):
                self._decoder.recall(*self._recalls.popleft()[1:])
            if not self.replaying:
                self._roster.follow_directory(self.position)
            if at == len(messages):
                return True
            is_enough = self._cells >= PIECE_CELLS or self._refits >= _MOST_REFITS
            if is_enough or not (self._residence is None or self._residence.may_go_on()):
                return False
            size = max(50, _SLICE_BYTES // max(100, len(messages[at].value or b"")))
            part, cells = messages[at : at + min(size, self._boldness * self._safe_slice)], self._cells
            if self.replaying:
                until = min(self._committed.position, self._recalls[0][0] if self._recalls else _NEVER)
                self._replay(part := part[: bisect_left(part, until, key=_OFFSET)])
                at += len(part)
            elif taken := self._score(part, delivery.seeds):
                at += taken
            else:
                return False
            dense = self._cells - cells < PIECE_CELLS // 2
            self._boldness = min(2 * self._boldness, _MOST_BOLDNESS) if dense else 1

    def _replay(self, messages: Sequence[Message]) -> None:
        for batch in self._decode(messages).batches:
            covers = np.fromiter(map(self._covers.get, batch.streams, repeat(_NEVER)), np.int64)
            batch = _select(batch, batch.origins >= covers)
            if batch.streams:
                self._schedule.touch(set(batch.streams), messages[0].offset)
                for piece in pieces(batch, self._settings.models[batch.model]):
                    self._process(piece, muted=True)

    def _score(self, messages: Sequence[Message], seeds: Mapping[str, bytes]) -> int:
        """Returns how many it took: those before any of a stream that is awaited from elsewhere."""
        roster, commit, decoded = self._roster, self._roster.commit, self._decode(messages)
        present = [dict.fromkeys(batch.streams) for batch in decoded.batches]
        strangers = [
            each for streams in present for each in streams if self._owners.get(each) is not self.name
        ]
        if self._residence:
            self._residence.halt = None
            if awaited := set(filter(roster.is_awaited, strangers)):
                first = self._wait_for(self._residence, awaited, messages, decoded)
                return first and self._score(messages[:first], seeds)
        commit.messages += messages
        commit.rejections += decoded.rejections
        commit.dropped += decoded.dropped
        refused = {stream: why for stream in strangers if (why := roster.admit(stream))}
        for batch, streams in zip(decoded.batches, present, strict=True):
            if refused:
                batch = self._refuse(batch, refused)
                streams = dict.fromkeys(batch.streams)
            if not streams:
                continue
            for stream in streams if seeds else ():
                if seed := seeds.get(stream):
                    roster.sow(stream, seed)
            self._schedule.touch(streams, messages[0].offset)
            roster.presence.hear(streams, time.time())
            for piece in pieces(batch, self._settings.models[batch.model]):
                self._publish(self._process(piece))
        return len(messages)

    def _decode(self, messages: Sequence[Message]) -> Decoded:
        return self._decoder.decode(messages, several_partitions=self._keyed)

    def _process(self, batch: Batch, *, muted: bool = False) -> Outcome:
        outcome = self.fleet.process(batch, muted=muted)
        self._refits += outcome.refits
        if isinstance(batch, Samples):
            self._cells += len(outcome.scores.state) * row_cells(self._settings.models[batch.model])
        return outcome

    def _publish(self, outcome: Outcome) -> None:
        commit = self._roster.commit
        if self._cells < _CHARTED_CELLS:
            commit.outcomes.append(outcome)
        commit.dropped += outcome.dropped
        for alert in outcome.alerts:
            self._roster.changed(alert.stream, [alert])
        for notice in outcome.notices:
            log.warning("%s", notice)
        if (kafka := self._settings.kafka) and kafka.scores_topic:
            rows = encode_scores(outcome.scores, self._settings, expected=kafka.scores_expected)
            commit.scores += zip(outcome.scores.rows.streams, rows, strict=True)

    def _wait_for(
        self, residence: Residence, awaited: set[str], messages: Sequence[Message], decoded: Decoded
    ) -> int:
        """Ask for these streams. Returns how many of the messages come before any of them."""
        firsts: dict[str, tuple[int, int]] = {}  # the origin and time of each stream's first record
        for batch in decoded.batches:
            places = zip(batch.origins[::-1].tolist(), batch.times[::-1].tolist(), strict=True)
            firsts.update(zip(reversed(batch.streams), places, strict=True))
        sent = {message.offset: (message.timestamp or 0) / 1000 for message in messages}
        ordered = sorted(awaited, key=firsts.__getitem__)
        residence.wait_for(
            [(stream, sent[firsts[stream][0]], firsts[stream][1]) for stream in ordered],
            Unread(firsts, sent[messages[-1].offset], messages[-1].offset + 1),
        )
        return bisect_left(messages, firsts[ordered[0]][0], key=_OFFSET)

    def _refuse(self, batch: Batch, refused: dict[str, tuple[str, str]]) -> Batch:
        out = np.fromiter(map(refused.__contains__, batch.streams), np.bool_)
        by_origin = dict(zip(batch.origins[out].tolist(), compress(batch.streams, out), strict=True))
        self._roster.commit.rejections += [Rejection(at, *refused[name]) for at, name in by_origin.items()]
        return _select(batch, ~out)

    def _obey(self, command: Command) -> AuditRecord:
        record_time = self.fleet.status(command.stream).last_time
        try:
            self._roster.changed(
                command.stream, self.fleet.command(command.stream, command.action, command.tag)
            )
        except CommandRefusedError as refusal:
            return AuditRecord(command, "refused", str(refusal), record_time)
        return AuditRecord(command, "done", "", record_time)

    def _close_commit(self, delivery: Delivery, worked: float, *, finished: bool) -> Commit | None:
        commit, now = self._roster.commit, time.monotonic()
        self._covers.clear()
        if delivery.complete and finished:
            commit.complete, self._kept_open = True, (0, 0.0)
            self.store_anew()
        if self._residence:
            commit.directory, self._residence.writes = self._residence.writes, {}
        self._store_due(worked, closing=delivery.closing)
        moved = (self.position, self.next_command) != (self._committed.position, self._committed.next_command)
        due = delivery.at_once or delivery.closing or not finished or now - self._committed_at >= QUIET_COMMIT
        if not (commit.is_awaited() or (moved and due)):
            return None
        if self._schedule.force_unreplayable():
            self._store_due(0.0, closing=False)
        replay_from, (first, until) = self._schedule.earliest(self.position), self._kept_open
        if time.time() < until:
            replay_from = min(replay_from, first)
        checkpoint = Checkpoint(self.position, replay_from, self.next_command, self.topic_id)
        self._committed = commit.checkpoint = checkpoint
        self._roster.commit, self._committed_at = Commit(), now
        return commit

    def _store_due(self, worked: float, *, closing: bool) -> None:
        for stream in self._schedule.due(worked, closing=closing):
            self._roster.commit.streams[stream] = self._roster.stored(stream, self.position)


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
