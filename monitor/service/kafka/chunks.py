"""Values of any size in a compacted topic. A value's chunks are written in order, in one transaction."""

from collections.abc import Iterable, Iterator

from aiokafka import ConsumerRecord

CHUNK_BYTES = 480 * 1024
_COUNT = 4  # bytes at the start of each chunk, which say how many its value has


class Chunks:
    """Reads a partition into `values`, and knows enough of it to write to it. Keys are `INDEX/NAME`."""

    def __init__(self) -> None:
        self.values: dict[str, bytes] = {}
        self.unfinished: dict[str, list[bytes]] = {}
        self._counts: dict[str, int] = {}  # of the values that have had more than one chunk

    def read(self, records: Iterable[ConsumerRecord]) -> list[str]:
        """Returns the names that got a value, or lost it."""
        changed = []
        for record in records:
            number, slash, name = (record.key or b"").decode(errors="replace").partition("/")
            if not (slash and number.isdecimal()):
                continue
            index, chunk = int(number), record.value
            if index == 0:
                self.values.pop(name, None)
                self.unfinished.pop(name, None)
            if chunk is None:
                changed += [name] if index == 0 else []
                continue
            if index:
                self._counts[name] = max(index + 1, self._counts.get(name, 1))
            if index == len(self.unfinished.get(name, ())):  # any other is left over from an older value
                parts = self.unfinished.setdefault(name, [])
                parts.append(chunk[_COUNT:])
                if len(parts) == int.from_bytes(chunk[:_COUNT]):
                    self.values[name] = b"".join(self.unfinished.pop(name))
                    changed.append(name)
        return changed

    def write(
        self, name: str, value: bytes | None, room: int | None = None
    ) -> Iterator[tuple[bytes, bytes | None]]:
        """The keys and values of the records that store `value`, or delete it if it is None."""
        size = CHUNK_BYTES if room is None else min(CHUNK_BYTES, max(256, room - len(name.encode())))
        count = -(-len(value) // size) if value else 0
        for index in range(max(count, self._counts.pop(name, 1))):
            chunk = value and value[index * size : (index + 1) * size]
            yield f"{index}/{name}".encode(), count.to_bytes(_COUNT) + chunk if chunk else None
        if count > 1:
            self._counts[name] = count
