"""The API's paths and bodies, apart from the server so that its clients start quickly."""

from typing import Annotated

import msgspec

from monitor.engine.status import Action, StreamStatus

STATUS_PATH = "/api/v1/status"
MODEL_PATH = "/api/v1/model"
BASELINE_PATH = "/api/v1/baseline"


class Status(msgspec.Struct, frozen=True):
    why_unready: str | None
    streams: list[StreamStatus]


class CommandRequest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    stream: Annotated[str, msgspec.Meta(min_length=1)]
    action: Action
    reason: Annotated[str, msgspec.Meta(max_length=1000)] = ""
    user: Annotated[str, msgspec.Meta(max_length=200)] = ""
    tag: Annotated[str, msgspec.Meta(min_length=1)] | None = None

    def __post_init__(self) -> None:
        if self.tag is not None and self.action != "accept":
            raise ValueError("only 'accept' takes a tag")


class CommandAnswer(msgspec.Struct, frozen=True):
    """The part of the audit record that a client acts on."""

    result: str
    detail: str = ""


def alarms_first(status: StreamStatus) -> tuple[bool, str]:
    return not status.alerts, status.stream
