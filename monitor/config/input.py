"""`[input]`: how to read messages and files."""

from typing import Any, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import field_validator, model_validator

from monitor.config.base import suggestion
from monitor.config.files import FileSettings
from monitor.config.layout import PRESETS, Format, Layout


class InputSettings(FileSettings):
    time_field: str = "time"
    stream_field: str = "stream"
    missing_values: tuple[float, ...] = ()
    timezone: str = "UTC"
    format: Format = "json"
    layout: Layout = Layout()  # the format's preset, overlaid with the keys given
    tag_pattern: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _start_from_the_preset(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not isinstance(layout := given.get("layout", {}), dict):
            return given
        preset = next((keys for name, keys in PRESETS.items() if name == given.get("format")), {})
        return given | {"layout": preset | layout}

    @field_validator("timezone")
    @classmethod
    def _check_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except KeyError, ValueError, OSError:
            hint = suggestion(name, available_timezones())
            raise ValueError(f'{name!r} is not a time zone such as "Europe/Berlin"{hint}') from None
        return name

    @field_validator("tag_pattern")
    @classmethod
    def _check_pattern(cls, pattern: str | None) -> str | None:
        if pattern is not None and (
            pattern.count("{tag}") != 1 or pattern.count("{") != 1 + ("{stream}" in pattern)
        ):
            raise ValueError('needs one {tag} and at most one {stream}, as in "Plant.{stream}.{tag}"')
        return pattern

    @model_validator(mode="after")
    def _telegraf_needs_a_stream(self) -> Self:
        # Any guess would merge the units that share a measurement and a host.
        named = self.layout.stream or "{stream}" in (self.tag_pattern or "")
        if self.format == "telegraf" and not named and "stream_field" not in self.model_fields_set:
            raise ValueError(
                "format = \"telegraf\" needs 'stream_field': the Telegraf tag that names the unit, "
                'or "name" for the measurement if no tag is called so'
            )
        return self
