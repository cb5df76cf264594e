"""Stored state that the present config has no use for, kept until `limits.idle` in case the config goes back.

A stream that no model claims stays under its own name, with its alerts open. The model that a stream had
before an edit restarted it is filed under the stream's name, a NUL, and a checksum.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping

from monitor.engine.fleet import Fate, Fleet
from monitor.errors import SnapshotError
from monitor.service.shards.commit import Stored

_APART = "\0"  # no stream's name has it


def is_earlier(key: str) -> bool:
    return _APART in key


class Shelf:
    def __init__(self) -> None:
        self.unclaimed: dict[str, Stored] = {}
        self._earlier: defaultdict[str, dict[str, Stored]] = defaultdict(dict)  # by stream and key

    def entries(self) -> dict[str, Stored]:
        return self.unclaimed | {key: each for kept in self._earlier.values() for key, each in kept.items()}

    def load(self, key: str, stored: Stored) -> None:
        if is_earlier(key):
            self._earlier[key.partition(_APART)[0]][key] = stored
        else:
            self.unclaimed[key] = stored

    def put(self, stream: str, stored: Stored) -> str:
        """File a stream's earlier state, and give its key."""
        self.load(key := f"{stream}{_APART}{zlib.crc32(stored.snapshot):08x}", stored)
        return key

    def pop(self, key: str) -> Stored:
        return (self._earlier[key.partition(_APART)[0]] if is_earlier(key) else self.unclaimed).pop(key)

    def fitting(self, fleet: Fleet, stream: str) -> str | None:
        """The key of the stream's latest earlier state that the config can go on from."""
        for key, stored in sorted(self._earlier.get(stream, {}).items(), key=lambda pair: -pair[1].seen_at):
            try:
                if fleet.fate(stream, stored.snapshot).outcome != "restarted":
                    return key
            except SnapshotError:  # a newer version may yet read it
                continue
        return None


def foresee(fleet: Fleet, state: Mapping[str, Stored]) -> Iterator[tuple[str, Fate]]:
    """What a start would make of each stored stream."""
    shelf = Shelf()
    for key in filter(is_earlier, state):
        shelf.load(key, state[key])
    for stream in state.keys() - shelf.entries().keys():
        try:
            fate = fleet.fate(stream, state[stream].snapshot)
        except SnapshotError as error:
            raise SnapshotError(f"cannot read the state of stream {stream!r}: {error}") from error
        if fate.outcome == "restarted" and shelf.fitting(fleet, stream):
            fate = Fate("adapted", "it goes back to the model that it had before an earlier edit")
        yield stream, fate
