"""Which stream and model a record belongs to."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

import numpy as np

from monitor.config.settings import Settings
from monitor.engine.records import Integers
from monitor.formats.documents import parse
from monitor.formats.intake import Intake
from monitor.formats.values import MAX_NAME, label

DEFAULT_STREAM = "default"
UNKNOWN, UNUSABLE = -1, -2  # in place of a model's index
MAX_REMEMBERED = 250_000
_NODE_AS_URI = re.compile(r"([^#]+)#([isgb]=.+)")  # Azure's spelling of OPC UA's nsu=URI;s=ID


class Memo[K: (str, bytes), V](dict[K, V]):
    """A function's results at the price of a dict lookup, bounded in number and in size."""

    def __init__(self, compute: Callable[[K], V]) -> None:
        self._compute: Callable[[K], V] = compute

    def __missing__(self, key: K) -> V:
        value = self._compute(key)
        if len(key) <= MAX_NAME:
            if len(self) >= MAX_REMEMBERED:
                self.clear()
            self[key] = value
        return value


def id_splitter(pattern: str) -> Callable[[str], tuple[str | None, str]]:
    """Splits an id into stream and tag by `tag_pattern`. One that does not fit is a tag as it stands.

    >>> split = id_splitter("*.{stream}.{tag}")
    >>> split("Plant.B1.Temp"), split("Temp")
    (('B1', 'Temp'), (None, 'Temp'))
    """
    holes = {"{stream}": "(?P<stream>.+)", "{tag}": "(?P<tag>.+)", "*": ".*"}
    parts = re.split(r"(\{stream\}|\{tag\}|\*)", pattern)
    expression = re.compile("".join(holes.get(part) or re.escape(part) for part in parts))

    def split(name: str) -> tuple[str | None, str]:
        match = expression.fullmatch(name) if len(name) <= MAX_NAME else None
        if not match and len(name) <= MAX_NAME and (uri := _NODE_AS_URI.fullmatch(name)):
            match = expression.fullmatch(f"nsu={uri[1]};{unquote(uri[2])}")
        return (match.groupdict().get("stream"), match["tag"]) if match else (None, name)

    return Memo(split).__getitem__


class Streams:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._models = Memo(self._model)
        self._key_names = Memo(self._key_name)

    def names(self, given: list[Any], at: Integers, intake: Intake) -> list[str]:
        """Each record's stream: as given, else its message's key, else the default. Unusable ones are ""."""
        if set(map(type, given)) <= {str}:
            return given
        keys = [self._key_names[intake.keys[message] or b""] for message in at.tolist()]
        return [
            (key or DEFAULT_STREAM) if name is None else name if type(name) is str else label(name) or ""
            for name, key in zip(given, keys, strict=True)
        ]

    def models(self, names: list[str]) -> Integers:
        """Each stream's model, UNKNOWN or UNUSABLE."""
        return np.fromiter(map(self._models.__getitem__, names), np.int64, len(names))

    def _model(self, name: str) -> int:
        if label(name) is None:
            return UNUSABLE
        model = self._settings.model_for(name)
        return UNKNOWN if model is None else model

    def _key_name(self, key: bytes) -> str:
        if (envelope := self._settings.input.layout.envelope) and key.startswith((b"{", b'"')):
            with suppress(ValueError):  # the converter that wraps values can wrap keys too
                name = parse(key)
                name = name.get(envelope, name) if isinstance(name, dict) else name
                parts = name.values() if isinstance(name, dict) else [name]
                return "/".join(filter(None, map(label, parts)))
        return key.decode(errors="surrogateescape")
