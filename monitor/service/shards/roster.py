"""A shard's streams, as they come and go: restored, admitted, seeded, moved, shelved, retired and stored."""

import logging
import math
import time
from collections.abc import Container, Iterable, Sequence

import msgspec

from monitor.config.settings import Settings
from monitor.engine import snapshot as snapshots
from monitor.engine.alerts import Alert, to_microseconds
from monitor.engine.fleet import Fleet
from monitor.errors import CommandRefusedError, SnapshotError
from monitor.formats.framing import Schemas
from monitor.formats.messages import Decoder
from monitor.service.seeds import REPLACING
from monitor.service.shards.capacity import Capacity
from monitor.service.shards.commit import Commit, Stored, unseal
from monitor.service.shards.homes import Residence, Want
from monitor.service.shards.presence import Presence
from monitor.service.shards.schedule import Schedule
from monitor.service.shards.shelf import Shelf, is_earlier
from monitor.service.view import Totals

log = logging.getLogger(__name__)

_SPLIT = (
    "and would be modelled in pieces; "
    "send each stream to one topic, with its name as the key of every message"
)


class Commons:
    """What an instance's shards share. They step one at a time."""

    def __init__(self, settings: Settings, totals: Totals, schemas: Schemas | None = None) -> None:
        self.settings, self.totals = settings, totals
        self.decoder, self.capacity = Decoder(settings, schemas), Capacity(settings)
        self.owners: dict[str, str] = {}  # the name of each stream's shard

    def stopwatch(self) -> float:
        """The engine reads it at each refit, which shows that a long turn is no stall."""
        self.totals.refitted_at = time.monotonic()
        return time.perf_counter()


class Roster:
    """Whatever it does that a replay would not repeat goes into `commit`, or forces a snapshot."""

    def __init__(self, commons: Commons, name: str, schedule: Schedule, residence: Residence | None) -> None:
        self.fleet = Fleet(commons.settings, commons.stopwatch)
        self.presence = Presence(commons.settings, self.fleet)
        self.shelf = Shelf()
        self.commit = Commit()
        self._commons, self._name, self._schedule, self._residence = commons, name, schedule, residence
        self._sown: dict[str, int] = {}  # a used seed is still offered until its deletion is committed
        self._unchecked: list[str] = []  # restored, and not yet compared with the directory
        self._oldest_shelved = math.inf

    def restore(self, key: str, stored: Stored | bytes) -> Stored | None:
        """Gives what the stream goes on from. Earlier states must come before the streams' present ones."""
        try:
            stored = unseal(stored, Stored) if isinstance(stored, bytes) else stored
            if is_earlier(key):
                self._shelve(key, stored)
                return None
            self._unchecked.append(key)
            return self._revive(key, stored)
        except SnapshotError as error:
            self._unreadable(f"the state of stream {key!r}", error)
            self._schedule.force(key)
            return None

    def _revive(self, stream: str, stored: Stored) -> Stored | None:
        fate = self.fleet.fate(stream, opened := snapshots.read(stored.snapshot))
        if fate.outcome == "unclaimed":
            log.warning("no model's 'streams' matches %r now; its state is kept until limits.idle", stream)
            self._shelve(stream, stored)
            return None
        alerts, notices = self.fleet.restore(stream, opened)
        if fate.outcome == "restarted":
            earlier = self.shelf.fitting(self.fleet, stream)
            self._set_aside(stream, stored)
            if earlier:
                self.commit.streams.setdefault(earlier, None)
                stored = self.shelf.pop(earlier)
                self.fleet.retire(stream, 0)
                self.fleet.restore(stream, stored.snapshot, seed=True)  # its alerts were resolved meanwhile
                notices = [f"stream {stream!r} goes back to the model that it had before the config changed"]
        if alerts or notices or fate.outcome != "kept":
            self.changed(stream, alerts, notices)
        self._own(stream, stored.seen_at, stored.pause)
        self._commons.decoder.recall(stream, stored.reading)
        return stored

    def release(self) -> None:
        for stream in list(self.presence.visits):
            self._disown(stream)

    def is_awaited(self, stream: str) -> bool:
        """Whether a stream that is not ours may yet come from the partition that has it."""
        if (residence := self._residence) is None or stream in self.fleet:
            return False
        if residence.whose(stream) == "another's":
            return not residence.is_barred(stream, time.time())
        home = residence.home(stream)  # its state is on the way, or a neighbour's entry is
        return bool(home and home.luggage and residence.whose(stream) == "ours") or (
            stream in self._commons.owners
        )

    def admit(self, stream: str) -> tuple[str, str] | None:
        """Take a stream on, or give the reason and detail of its refusal."""
        residence = self._residence
        if stream not in self.fleet:
            if residence and residence.whose(stream) == "another's":
                other = residence.elsewhere(stream)
                return (
                    "split_stream",
                    f"stream {stream!r} arrives on {other} and also on {self._name}, {_SPLIT}",
                )
            if refusal := self._commons.capacity.refusal(stream):
                return "too_many_streams", refusal
            log.info("stream %r is new", stream)
            self._own(stream, time.time())
            self._schedule.force(stream)
            if residence:
                residence.enter(stream, time.time())
        self._commons.owners[stream] = self._name
        return None

    def sow(self, stream: str, seed: bytes) -> None:
        if self._sown.get(stream) == hash(seed):
            return
        self._sown[stream] = hash(seed)
        self.commit.used_seeds.append(stream)
        self._schedule.force(stream)
        snapshot = seed.removeprefix(REPLACING)
        try:
            if not self._has_learned(stream):
                if stream in self.fleet:
                    self.changed(stream, self.fleet.retire(stream, _microseconds()))
                self.changed(stream, *self.fleet.restore(stream, snapshot, seed=True))
            elif seed.startswith(REPLACING):
                self.changed(stream, self.fleet.replace_baseline(stream, snapshot))
            else:
                raise CommandRefusedError("it has a model already, and replay was not given --replace")
            log.info("stream %r takes the model that replay saved", stream)
        except CommandRefusedError as error:
            log.warning("the model that replay saved for stream %r is dropped: %s", stream, error)
        except SnapshotError as error:
            self._unreadable(f"the state that replay saved for stream {stream!r}", error)

    def forget_sown(self, offered: Container[str]) -> None:
        """Or the same seed, saved again, would lie in wait for the next restart."""
        self._sown = {stream: mark for stream, mark in self._sown.items() if stream in offered}

    def _has_learned(self, stream: str) -> bool:
        """In any mode: the present one may be new."""
        status = self.fleet.status(stream, tags=False) if stream in self.fleet else None
        return bool(status and (status.scored or status.warmup_progress >= 1))

    def follow_directory(self, position: int) -> None:
        """Take in the streams that were handed to us, and give up any that turn out to be another's."""
        streams, self._unchecked = self._unchecked, []
        if (residence := self._residence) is None:
            return
        for stream in dict.fromkeys(streams + residence.news()):
            whose, home = residence.whose(stream), residence.home(stream)
            held = stream in self.fleet or stream in self.shelf.unclaimed
            if whose == "ours" and home and home.luggage:
                if not held:
                    log.info("stream %r has followed its key to %s", stream, self._name)
                    # What the decoder knew includes the old key, which it would hold against a new one.
                    self.restore(stream, msgspec.structs.replace(home.luggage, covers=position, reading=b""))
                    self._schedule.force(stream)
                residence.enter(stream, time.time())
            elif held and whose == "nobody's":
                residence.enter(stream, time.time())
            elif stream in self.fleet and whose == "another's":
                other = residence.elsewhere(stream)
                log.error("stream %r arrives on %s and also on %s, %s", stream, other, self._name, _SPLIT)
                self._set_aside(stream, self.stored(stream, position))
                self._retire(stream)

    def answer(self, wants: Iterable[tuple[str, Want, int]], position: int) -> None:
        residence, now = self._residence, time.time()
        for stream, want, end in wants:
            assert residence
            heard, last_time = math.inf, -math.inf
            if stream in self.fleet:
                heard = now - self.presence.visits[stream].seen_at
                if last := self.fleet.status(stream).last_time:
                    last_time = to_microseconds(last)
            decision = residence.decide(stream, want, position, end, heard, last_time)
            if decision == "stay":
                residence.refuse(stream, now)
            elif decision == "go":
                residence.hand_over(stream, want, self.stored(stream, position), now)
                self.shelf.unclaimed.pop(stream, None)
                self._schedule.force(stream)
                if stream in self.fleet:
                    self.fleet.retire(stream, 0)  # its alerts go with it, still open
                    self._disown(stream)

    def listen(self, seconds: float) -> None:
        now = time.time()
        for stream, verdict in self.presence.listen(seconds, now):
            if verdict == "idle":
                log.info("stream %r has been idle for limits.idle, and is retired", stream)
                self._retire(stream)
                self._leave(stream)
            elif alerts := self.fleet.mark_silent(stream, _microseconds()):
                self.changed(stream, alerts)
        if self.presence.is_idle(self._oldest_shelved, now):
            self._clear_shelf(now)

    def _clear_shelf(self, now: float) -> None:
        for key, stored in self.shelf.entries().items():
            if self.presence.is_idle(stored.seen_at, now):
                self.shelf.pop(key)
                self.commit.streams[key] = None
                if not is_earlier(key):
                    self.changed(key, *self.fleet.restore(key, stored.snapshot))  # which resolves its alerts
                    self._leave(key)
        self._oldest_shelved = min((each.seen_at for each in self.shelf.entries().values()), default=math.inf)

    def stored(self, stream: str, position: int) -> Stored | None:
        if stream not in self.fleet:
            return self.shelf.unclaimed.get(stream)
        visit, reading = self.presence.visits[stream], self._commons.decoder.memory(stream)
        return Stored(position, visit.seen_at, visit.pause, self.fleet.snapshot(stream), reading)

    def changed(self, stream: str, alerts: list[Alert], notices: Sequence[str] = ()) -> None:
        self.commit.alerts += alerts
        self._schedule.force(stream)
        for notice in notices:
            log.warning("%s", notice)

    def _shelve(self, key: str, stored: Stored) -> None:
        self.shelf.load(key, stored)
        self._oldest_shelved = min(self._oldest_shelved, stored.seen_at)

    def _set_aside(self, stream: str, stored: Stored | None) -> None:
        if stored:
            self.commit.streams[self.shelf.put(stream, stored)] = stored
            self._oldest_shelved = min(self._oldest_shelved, stored.seen_at)

    def _retire(self, stream: str) -> None:
        self.changed(stream, self.fleet.retire(stream, _microseconds()))
        self._disown(stream)

    def _leave(self, stream: str) -> None:
        if self._residence and self._residence.whose(stream) == "ours":
            self._residence.leave(stream)

    def _own(self, stream: str, seen_at: float, pause: float = 0.0) -> None:
        self._commons.owners.setdefault(stream, self._name)
        self._commons.capacity.count(stream, 1)
        self.presence.add(stream, seen_at, pause)

    def _disown(self, stream: str) -> None:
        if self._commons.owners.get(stream) is self._name:
            del self._commons.owners[stream]
        self._commons.capacity.count(stream, -1)
        del self.presence.visits[stream]

    def _unreadable(self, what: str, error: SnapshotError) -> None:
        if not self._commons.settings.state.discard_unreadable:
            raise SnapshotError(
                f"cannot read {what} ({self._name}): {error}. It is left as it is. Run the version that "
                "wrote it, or run once with MONITOR_STATE__DISCARD_UNREADABLE=true to have the stream learn "
                "afresh"
            ) from error
        log.error("discarding %s: %s", what, error)


def _microseconds() -> int:
    return time.time_ns() // 1000
