"""The objects of a batch that a layout's `items` lead to, and the fields found along paths in them.

A path is followed through all the objects at once, which keeps the Python for each one small.
"""

from collections.abc import Iterable
from functools import cached_property
from itertools import chain, repeat
from typing import Any

Path = tuple[str, ...]
Object = dict[str, Any]

_NOTHING: Object = {}


class Objects:
    def __init__(self, objects: list[Object]) -> None:
        self.objects = objects
        self._inner: dict[str, Objects] = {}

    @cached_property
    def _keys(self) -> set[str]:
        return set().union(*self.objects)

    def follow(self, path: Path) -> list[Any] | None:
        """What a path leads to in each object; None if it leads nowhere in any."""
        if not path:
            return self.objects
        key = path[0]
        if not self.objects or (key not in self.objects[0] and key not in self._keys):
            return None
        if len(path) == 1:
            return list(map(dict.get, self.objects, repeat(key)))
        if key not in self._inner:
            members = map(dict.get, self.objects, repeat(key))
            self._inner[key] = Objects([each if type(each) is dict else _NOTHING for each in members])
        return self._inner[key].follow(path[1:])

    def first(self, paths: list[Path], *, scalar: bool = False) -> list[Any]:
        """For each object, what the first path that leads anywhere leads to."""
        found = None
        for more in filter(None, map(self.follow, paths)):
            if scalar and dict in map(type, more):
                more = [None if type(each) is dict else each for each in more]
            found = more if found is None else _fill(found, more)
            if None not in found:
                break
        return found or [None] * len(self.objects)


def _fill(found: list[Any], others: Iterable[Any]) -> list[Any]:
    return [other if each is None else each for each, other in zip(found, others, strict=True)]


class Items(Objects):
    """Items come in groups that share a message and a scope: the fields of the objects around them."""

    def __init__(self) -> None:
        super().__init__([])
        self.names: list[str | None] = []  # of the items that were members of an object
        self.sizes: list[int] = []
        self.messages: list[int] = []
        self._scopes = Objects([])

    def add(self, objects: list[Object], names: Iterable[str | None], scope: Object, message: int) -> None:
        self.objects += objects
        self.names += names
        self.sizes.append(len(objects))
        self.messages.append(message)
        self._scopes.objects.append(scope)

    def add_whole(self, documents: list[Object], messages: list[int]) -> None:
        """Messages that are one item each."""
        self.objects += documents
        self.names += [None] * len(documents)
        self.sizes += [1] * len(documents)
        self.messages += messages
        self._scopes.objects += [_NOTHING] * len(documents)

    def find(self, paths: list[Path]) -> list[Any]:
        """For each item, what the paths lead to in it, else in its scope."""
        found = self.first(paths)
        if None in found and (around := self._scopes.first(paths)).count(None) < len(around):
            return _fill(found, chain.from_iterable(map(repeat, around, self.sizes)))
        return found
