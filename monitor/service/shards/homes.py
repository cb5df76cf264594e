"""Which partition holds each stream, across instances, and how a stream follows its key to another.

Every instance reads one directory, whose entries change in the same commits as the streams' state.

1. A partition that takes on a stream enters itself as its `Home`. If two do so at once, the later stands.
2. A partition that meets another's stream stops at that record, and enters a `Want`.
3. The home reads what it still has of the stream. Then it puts the stream's state into the entry and names
   the new home, or it refuses: the topic has not changed, and the stream arrives in both places.

A producer may learn of new partitions minutes after the daemon, so a live record on another partition is
taken for a move. Only a stream that keeps coming back to a partition is split.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import msgspec

from monitor.errors import SnapshotError
from monitor.service.shards.commit import Stored, seal, unseal

HOME, WANT = "\0home/", "\0want/"  # no stream's name, and so no seed's, starts so
SETTLED = 600.0  # seconds without a record, after which a stream has left its partition
BARRED = 60.0  # seconds for which a refusal stands

Place = tuple[str, int]  # topic and partition


class Partitioning(msgspec.Struct, frozen=True, array_like=True):
    """While this stays the same, so does the partition of a key."""

    topic_id: str
    partitions: int


class Home(msgspec.Struct, frozen=True, array_like=True):
    place: Place
    layout: Partitioning
    since: float  # on the wall clock, as are `barred_until` and `Want.sent`
    serial: int = 0  # counts the entry's changes
    barred_until: float = 0.0
    luggage: Stored | None = None  # the stream's state, until its new home has stored it
    moves: tuple[Place, ...] = ()  # where it has been handed under this layout


class Want(msgspec.Struct, frozen=True, array_like=True):
    place: Place
    serial: int  # of the entry that it asks about
    sent: float  # the Kafka timestamp of the record that waits
    time: int  # and that record's own


class Directory:
    """The committed entries. The event loop fills it while shards read it."""

    def __init__(self, layouts: Mapping[str, Partitioning]) -> None:
        self.layouts = layouts
        self.homes: dict[str, Home] = {}
        self.wants: dict[str, Want] = {}
        self.changed: list[str] = []

    def take(self, key: str, value: bytes | None) -> None:
        kind, stream = key[: len(HOME)], key[len(HOME) :]
        try:
            if kind == HOME and value:
                self.homes[stream] = unseal(value, Home)
                self.changed.append(stream)
            elif kind == WANT and value:
                self.wants[stream] = unseal(value, Want)
            elif kind in (HOME, WANT):
                (self.homes if kind == HOME else self.wants).pop(stream, None)
        except SnapshotError as error:
            raise SnapshotError(f"cannot read which partition holds stream {stream!r}: {error}") from error

    def place_of(self, home: Home | None) -> Place | None:
        """A topic made anew may have fewer partitions, and one may have left the config."""
        if home is None or (layout := self.layouts.get(home.place[0])) is None:
            return None
        return home.place[0], home.place[1] % layout.partitions


class Unread(NamedTuple):
    """What a partition that waits has seen of the records from there on."""

    streams: Collection[str]
    last_sent: float
    position: int  # the offset that follows them


@dataclass(frozen=True, slots=True)
class _Halt:
    stream: str
    sent: float
    unread: Unread


class Residence:
    """One partition's dealings with the directory. `writes` belong in its next commit."""

    def __init__(self, directory: Directory, place: Place) -> None:
        self.writes: dict[str, bytes | None] = {}
        self.halt: _Halt | None = None
        self._directory, self._place = directory, place
        self._written: dict[str, Home] = {}  # ours, until the directory shows them
        self._asked: dict[str, int] = {}
        self._seen = 0

    def home(self, stream: str) -> Home | None:
        home, written = self._directory.homes.get(stream), self._written.get(stream)
        if written and (home is None or home.serial < written.serial):
            return written
        self._written.pop(stream, None)
        return home

    def whose(self, stream: str) -> Literal["nobody's", "ours", "another's"]:
        place = self._directory.place_of(self.home(stream))
        return "nobody's" if place is None else "ours" if place == self._place else "another's"

    def elsewhere(self, stream: str) -> str:
        return "{}[{}]".format(*self._directory.place_of(self.home(stream)) or self._place)

    def is_barred(self, stream: str, now: float) -> bool:
        home = self.home(stream)
        return bool(
            home and self.whose(stream) == "another's" and now < home.barred_until and not self._stale(home)
        )

    def news(self) -> list[str]:
        """The streams whose entries have changed since the last call."""
        changed = self._directory.changed[self._seen :]
        self._seen += len(changed)
        return list(dict.fromkeys(changed))

    def enter(self, stream: str, now: float) -> None:
        if (home := self.home(stream)) and self.whose(stream) == "ours":
            home = msgspec.structs.replace(home, since=now, luggage=None)
        else:
            home = Home(self._place, self._directory.layouts[self._place[0]], now)
        self._write(stream, home)

    def leave(self, stream: str) -> None:
        self._written.pop(stream, None)
        self.writes[HOME + stream] = None

    def wait_for(self, records: Iterable[tuple[str, float, int]], unread: Unread) -> None:
        """Stop at the first of these records, each a stream with its `sent` and its `time`."""
        self.halt = None
        for stream, sent, time in records:
            self.halt = self.halt or _Halt(stream, sent, unread)
            home = self.home(stream)
            if home and self.whose(stream) == "another's" and self._asked.get(stream) != home.serial:
                self._asked[stream] = home.serial
                self.writes[WANT + stream] = seal(Want(self._place, home.serial, sent, time))

    def may_go_on(self) -> bool:
        """Whether anything has changed about the stream that it stopped for."""
        if (
            self.halt
            and (home := self.home(self.halt.stream))
            and self.whose(self.halt.stream) == "another's"
        ):
            return self._asked.get(self.halt.stream) != home.serial
        return True

    def decide(
        self, stream: str, want: Want, position: int, end: int, heard: float, last_time: float
    ) -> Literal["go", "stay"] | None:
        """None until we have had all that came before the want, which ends at the offset `end`.

        `heard` is the seconds since the stream's last record here, and `last_time` that record's time.
        """
        home = self.home(stream)
        if home is None or home.serial != want.serial or stream in self._written or home.luggage:
            return None
        is_backlog = want.sent < home.since  # in which the topic may have been laid out otherwise
        follows_on = last_time <= want.time if is_backlog else want.place not in home.moves
        if not (self._stale(home) or follows_on or heard >= SETTLED):
            return "stay"
        if position >= end:
            return "go"
        if halt := self.halt:
            # Of partitions that wait for each other, the one at the earliest record goes first.
            ahead = halt.unread
            seen_past = ahead.last_sent > want.sent or ahead.position >= end
            if want.sent <= halt.sent or (seen_past and stream not in ahead.streams):
                return "go"
        return None

    def refuse(self, stream: str, now: float) -> None:
        home = self.home(stream)
        assert home
        self._write(stream, msgspec.structs.replace(home, barred_until=now + BARRED))
        self.writes[WANT + stream] = None

    def hand_over(self, stream: str, want: Want, luggage: Stored | None, now: float) -> None:
        layout = self._directory.layouts.get(want.place[0], Partitioning("", 0))
        home = self.home(stream)
        earlier = home.moves if home and not self._stale(home) else ()
        moves = tuple(dict.fromkeys((*earlier, want.place)))
        self._write(stream, Home(want.place, layout, now, luggage=luggage, moves=moves))
        self.writes[WANT + stream] = None

    def _write(self, stream: str, home: Home) -> None:
        before = self.home(stream)
        home = self._written[stream] = msgspec.structs.replace(
            home, serial=before.serial + 1 if before else 0
        )
        self.writes[HOME + stream] = seal(home)

    def _stale(self, home: Home) -> bool:
        return home.layout != self._directory.layouts.get(home.place[0])
