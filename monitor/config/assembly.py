"""The keys of `[[models]]` that build rows from per-tag samples."""

from datetime import timedelta
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ValidatorFunctionWrapHandler, WrapValidator, model_validator

from monitor.config.base import Duration, PositiveDuration, Section, suggestion

_DEFAULT_GAP = 20
_MOST_PERIODS = {"wait": 100_000, "max_gap": 1000}  # these bound memory, and the rows that one sample makes


def _auto_or_duration(given: Any, as_duration: ValidatorFunctionWrapHandler) -> Any:
    return given if given == "auto" else as_duration(given)


Ages = Annotated[
    dict[str, Annotated[PositiveDuration, WrapValidator(_auto_or_duration)]],
    BeforeValidator(lambda given: given if isinstance(given, dict) else {"*": given}),
]


class AssemblySettings(Section):
    period: PositiveDuration | None = None
    wait: Duration | None = None
    max_gap: PositiveDuration | None = None
    max_age: Ages | None = None

    @property
    def gap_rows(self) -> int:
        """`max_gap` in periods."""
        return max(1, self.max_gap // self.period) if self.max_gap and self.period else _DEFAULT_GAP

    def age_limit(self, tag: str) -> timedelta | Literal["auto"] | None:
        """The `max_age` under the tag's own name, else under the longest pattern that matches it."""
        ages = self.max_age or {}
        patterns = [tag] if tag in ages else [pattern for pattern in ages if fnmatchcase(tag, pattern)]
        return ages[max(patterns, key=len)] if patterns else None

    @model_validator(mode="after")
    def _check_assembly(self) -> Self:
        if self.period is None:
            for key in ("wait", "max_gap", "max_age"):
                if getattr(self, key) is not None:
                    raise ValueError(f"{key!r} needs 'period'")
            return self
        if self.period < timedelta(milliseconds=1):
            raise ValueError("'period' must be at least 1ms")
        for key, most in _MOST_PERIODS.items():
            if (span := getattr(self, key)) and span / self.period > most:
                raise ValueError(f"{key!r} can be at most {most} times 'period'")
        tags = getattr(self, "columns", ())
        for pattern in self.max_age or ():
            if pattern not in tags and not any(fnmatchcase(tag, pattern) for tag in tags):
                raise ValueError(f"'max_age' names {pattern!r}, which is no tag{suggestion(pattern, tags)}")
        return self
