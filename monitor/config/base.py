"""What every section of the config shares: strict keys, and durations."""

import difflib
import re
from collections.abc import Iterable
from datetime import timedelta
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, model_validator

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DURATION = re.compile(rf"(\d{{1,9}}(?:\.\d+)?)\s*({'|'.join(_SECONDS)})")
_LONGEST = timedelta(days=36_500)


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of an error message that offers the nearest known name, if any is near.

    >>> suggestion("warmpu", ["warmup", "kind"])
    "; did you mean 'warmup'?"
    """
    folded = {candidate.casefold(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.casefold(), folded, n=1)
    return f"; did you mean {folded[nearest[0]]!r}?" if nearest else ""


def _duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    if isinstance(value, str) and (match := _DURATION.fullmatch(value.strip())):
        seconds = float(match[1]) * _SECONDS[match[2]]
        if seconds <= _LONGEST.total_seconds():
            return timedelta(seconds=seconds)
    raise ValueError(f'{value!r} is not a duration such as "500ms", "30s", "5m", "12h" or "7d"')


def _span(value: object) -> float | timedelta:
    try:
        span: float | timedelta = float(value)  # type: ignore[arg-type]
    except TypeError, ValueError:
        span = _duration(value)
    if not span or (isinstance(span, float) and not 10 <= span <= 1e15):
        raise ValueError(
            'is too few or too many records; give a number such as 5000, or a duration such as "7d"'
        )
    return span


Duration = Annotated[timedelta, BeforeValidator(_duration)]
PositiveDuration = Annotated[Duration, Field(gt=timedelta(0))]
Span = Annotated[float | timedelta, PlainValidator(_span)]
"""A number of records, or a duration of record time."""


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in given:
                if key not in known:
                    raise ValueError(f"unknown key {key!r}{suggestion(str(key), known)}")
        return given
