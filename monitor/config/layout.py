"""`[input.layout]`: where a message keeps its stream, time, tags, values and quality; and the presets."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, model_validator

from monitor.config.base import Section

Format = Literal["json", "telegraf", "kepware", "opcua", "azure", "connect"]
Paths = Annotated[
    tuple[str, ...], BeforeValidator(lambda given: (given,) if isinstance(given, str) else given)
]
Parts = Annotated[
    tuple[Paths, ...], BeforeValidator(lambda given: (given,) if isinstance(given, str) else given)
]


def steps(path: str) -> tuple[str, ...]:
    r"""The keys along a dotted path.

    >>> steps(r"head.plant\.unit"), steps(".")
    (('head', 'plant.unit'), ())
    """
    return tuple(key.replace(r"\.", ".") for key in re.split(r"(?<!\\)\.", path) if key)


class Layout(Section):
    envelope: str | None = None
    items: Paths = (".",)
    ignore: dict[str, tuple[str, ...]] = {}  # noqa: RUF012
    labels: str | None = None
    stream: Parts = ()
    time: Paths = ()
    values: Paths = ("values", ".")
    tag: Paths = ()
    value: Paths = ()
    quality: Paths = ()
    good: Literal["opcua"] | tuple[bool | float | str, ...] = ()

    @property
    def by_member(self) -> bool:
        """Whether items can be the members of an object, each named for its tag."""
        return any(steps(path)[-1:] == ("*",) for path in self.items)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if any("*" in steps(path)[:-1] for path in self.items):
            raise ValueError("in 'items', * can only end a path; arrays along it are entered without one")
        if bool(self.tag or self.by_member) != bool(self.value):
            raise ValueError("'value' goes together with 'tag', or with 'items' that end in *")
        if self.quality and not self.good:
            raise ValueError("'quality' needs 'good': an array of the values that mean good, or \"opcua\"")
        return self


_OPC_UA: dict[str, Any] = {
    "items": ("Messages.Payload.*", "Payload.*", "Messages.*", "*"),
    "ignore": {"MessageType": ("ua-keepalive", "ua-metadata", "ua-event", "ua-condition", "ua-status")},
    "stream": ("PublisherId", ("DataSetWriterId", "DataSetWriterName")),
    "time": ("SourceTimestamp", "ServerTimestamp", "Timestamp"),
    "value": ("Value", "Value.Body", "Body"),
    "quality": ("Status", "StatusCode"),
    "good": "opcua",
}

PRESETS: dict[Format, dict[str, Any]] = {
    "json": {},
    "connect": {"envelope": "payload"},
    "telegraf": {
        "items": ("metrics", "."),
        "labels": "tags",
        "time": "timestamp",
        "values": "fields",
        "quality": "fields.Quality",
        "good": "opcua",
    },
    "kepware": {
        "items": "values",
        "time": ("t", "timestamp"),
        "tag": "id",
        "value": "v",
        "quality": "q",
        "good": (True,),
    },
    "opcua": _OPC_UA,
    "azure": _OPC_UA
    | {
        "items": ("Messages.Payload.*", "Payload.*", "."),
        "time": ("Value.SourceTimestamp", "Value.ServerTimestamp", *_OPC_UA["time"]),
        "tag": ("NodeId", "DisplayName"),
        "value": ("Value.Value", "Value.Value.Body", *_OPC_UA["value"]),
        "quality": ("Value.StatusCode", "Value.Status", *_OPC_UA["quality"]),
    },
}
