"""`[models.tags.NAME]` and periods: what an engineer knows about the plant."""

from datetime import date, datetime, time
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, FiniteFloat, PlainValidator, model_validator

from monitor.config.base import Duration, Section


class TagSettings(Section):
    unit: str = Field("", max_length=20)
    tolerance: float = Field(0.0, ge=0, allow_inf_nan=False)
    direction: Literal["high", "low", "both"] = "both"
    lasting: Duration | None = None
    high: FiniteFloat | None = None
    low: FiniteFloat | None = None
    type: Literal["angle", "total"] | None = None

    @model_validator(mode="after")
    def _low_is_lower(self) -> Self:
        if self.low is not None and self.high is not None and self.low >= self.high:
            raise ValueError("'low' must be below 'high'")
        return self


def _stamp(given: object) -> datetime:
    if isinstance(given, date):
        return given if isinstance(given, datetime) else datetime.combine(given, time())
    try:
        return datetime.fromisoformat(given.strip())  # type: ignore[attr-defined]
    except AttributeError, ValueError:
        raise ValueError(f'{given!r} is not a time such as "2025-03-10" or "2025-03-10T06:00:00"') from None


def _in_order(period: tuple[datetime, ...]) -> tuple[datetime, ...]:
    if len(period) != 2:
        raise ValueError('a period is a start and an end, as in [["2025-03-10", "2025-03-12"]]')
    start, end = period if all(t.tzinfo for t in period) else (t.replace(tzinfo=None) for t in period)
    if start >= end:
        raise ValueError("a period must end after it starts; a date alone means that day's first moment")
    return period


Period = Annotated[tuple[Annotated[datetime, PlainValidator(_stamp)], ...], AfterValidator(_in_order)]
