"""The keys of `[input]` that concern files alone."""

from typing import Literal

from pydantic import Field, field_validator

from monitor.config.base import Section

DateOrder = Literal["day-first", "month-first"]
DecimalMark = Literal[".", ","]


class FileSettings(Section):
    encoding: str = "utf-8"
    # Left unset, each of these is taken from the file.
    delimiter: str | None = Field(None, pattern=r'^[^"\r\n0-9]$')
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    sheets: tuple[str, ...] = ()
    units: dict[str, str] = {}  # noqa: RUF012
    # Only `monitor init` guesses these.
    time_per_tag: bool = False
    blanks: tuple[str, ...] = ()

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError, ValueError:
            raise ValueError(f'{name!r} is not an encoding such as "utf-8", "cp1252" or "utf-16"') from None
        return name
