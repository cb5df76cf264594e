"""The objects of a batch that a layout's `items` lead to, and the fields found along paths in them.

A path is followed through all the objects at once, which keeps the Python for each one small.
"""

from collections.abc import Iterable
from functools import cached_property
from itertools import chain, repeat
from operator import itemgetter
from types import NoneType
from typing import Any, NamedTuple

Path = tuple[str, ...]
Object = dict[str, Any]

_NOTHING: Object = {}


class Column(NamedTuple):
    """What was found for each object, or None. The `kinds` answer most questions without another pass."""

    cells: list[Any]
    kinds: set[type]

    @classmethod
    def of(cls, cells: list[Any]) -> Column:
        return cls(cells, set(map(type, cells)))

    @property
    def is_empty(self) -> bool:
        return self.kinds <= {NoneType}

    @property
    def has_holes(self) -> bool:
        return NoneType in self.kinds

    def filled_from(self, other: Column) -> Column:
        if self.is_empty:
            return other
        pairs = zip(self.cells, other.cells, strict=True)
        return Column.of([spare if own is None else own for own, spare in pairs])


class Objects:
    def __init__(self, objects: list[Object]) -> None:
        self.objects = objects
        self._columns: dict[str, Column] = {}
        self._inner: dict[str, Objects] = {}

    @cached_property
    def keys(self) -> set[str]:
        """Of all the objects. The usual ones have no more than the fields that were read from each."""
        whole = {key for key, column in self._columns.items() if not column.has_holes}
        if sum(map(len, self.objects)) == len(whole) * len(self.objects):
            return whole
        return set().union(*self.objects)

    def follow(self, path: Path) -> Column | None:
        """What a path leads to in each object; None if it leads nowhere in any."""
        if not path:
            return Column(self.objects, {dict})
        key = path[0]
        if not self.objects or (key not in self.objects[0] and key not in self.keys):
            return None
        column = self._column(key)
        if len(path) == 1:
            return column
        if dict not in column.kinds:
            return None
        if key not in self._inner:
            self._inner[key] = Objects(only_objects(column))
        return self._inner[key].follow(path[1:])

    def read_ahead(self, keys: set[str]) -> None:
        """Read these fields, where the first object has them, before any is looked for in vain."""
        for key in filter(keys.__contains__, self.objects[0] if self.objects else ()):
            self._column(key)

    def _column(self, key: str) -> Column:
        if key not in self._columns:
            try:
                cells = list(map(itemgetter(key), self.objects))
            except KeyError:
                cells = list(map(dict.get, self.objects, repeat(key)))
            self._columns[key] = Column.of(cells)
        return self._columns[key]

    def first(self, paths: list[Path], *, scalar: bool = False) -> Column:
        """For each object, what the first path that leads anywhere leads to."""
        found = None
        for more in filter(None, map(self.follow, paths)):
            if scalar and dict in more.kinds:
                more = Column.of([None if type(each) is dict else each for each in more.cells])
            found = more if found is None else found.filled_from(more)
            if not found.has_holes:
                break
        return found or Column([None] * len(self.objects), {NoneType})


def only_objects(column: Column) -> list[Object]:
    """With an empty one in place of anything else."""
    if column.kinds == {dict}:
        return column.cells
    return [each if type(each) is dict else _NOTHING for each in column.cells]


class Items(Objects):
    """Items come in groups that share a message and a scope: the fields of the objects around them."""

    def __init__(self) -> None:
        super().__init__([])
        self.names: list[str | None] = []  # of the items that were members of an object
        self.named = 0
        self.sizes: list[int] = []
        self.messages: list[int] = []
        self.scopes = Objects([])

    def add(self, objects: list[Object], names: Iterable[str] | None, scope: Object, message: int) -> None:
        self.objects += objects
        self.names += [None] * len(objects) if names is None else names
        self.named += 0 if names is None else len(objects)
        self.sizes.append(len(objects))
        self.messages.append(message)
        self.scopes.objects.append(scope)

    def add_whole(self, documents: list[Object], messages: list[int]) -> None:
        """Messages that are one item each."""
        self.objects += documents
        self.names += [None] * len(documents)
        self.sizes += [1] * len(documents)
        self.messages += messages
        self.scopes.objects += [_NOTHING] * len(documents)

    def find(self, paths: list[Path]) -> Column:
        """For each item, what the paths lead to in it, else in its scope."""
        found = self.first(paths)
        if found.has_holes and not (around := self.scopes.first(paths)).is_empty:
            return found.filled_from(Column(self.spread(around.cells), around.kinds))
        return found

    def spread(self, by_group: list[Any]) -> list[Any]:
        return list(chain.from_iterable(map(repeat, by_group, self.sizes, strict=True)))
