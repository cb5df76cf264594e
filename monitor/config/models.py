"""`[[models]]`: what to model, and how readily to alarm."""

from collections import Counter
from datetime import timedelta
from fnmatch import fnmatchcase
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from monitor.config.assembly import AssemblySettings
from monitor.config.base import PositiveDuration, Section, Span, suggestion
from monitor.config.formulas import Formula, parse, tags_in
from monitor.config.tags import Period, TagSettings

MAX_TAGS = 1000
MAX_LAG = 50
LEAST_WARMUP, DEFAULT_WARMUP, MOST_WARMUP = 20, 500, 1_000_000  # records
MAX_COLUMNS = 4000  # tags and their lags together: the side of the covariance matrix

Lag = Annotated[int, Field(ge=0, le=MAX_LAG)]
TagName = Annotated[str, Field(min_length=1)]


def _checked(formula: str) -> str:
    parse(formula)
    return formula


class Order(Section):
    ar: Lag = 0
    x: Lag = 0
    ma: Lag = 0


class OffCondition(Section):
    tag: TagName
    below: float | None = None
    above: float | None = None
    hold_off: int = Field(20, ge=0)

    @model_validator(mode="after")
    def _needs_a_bound(self) -> Self:
        if self.below is None and self.above is None:
            raise ValueError("give 'below' or 'above'")
        return self


class ModelSettings(AssemblySettings):
    streams: str = "*"
    inputs: tuple[TagName, ...]
    outputs: tuple[TagName, ...]
    setpoints: tuple[TagName, ...] = ()
    kind: Literal["linear", "power", "armax"] = "armax"
    order: Order | None = None
    warmup: Span = DEFAULT_WARMUP
    train: tuple[Period, ...] = ()
    exclude: tuple[Period, ...] = ()
    half_life: Span = 5000.0
    false_alarm_rate: float = Field(0.01, ge=1e-6, le=0.2)
    false_alert_interval: Span = 10_000.0
    off: OffCondition | None = None
    mode_field: TagName | None = None
    silence_after: PositiveDuration | None = None
    calculated: dict[TagName, Annotated[str, AfterValidator(_checked)]] = Field({})
    by_tag: dict[TagName, TagSettings] = Field({}, alias="tags")

    @cached_property
    def tags(self) -> tuple[str, ...]:
        """The modelled tags: inputs, then outputs."""
        return self.inputs + self.outputs

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The values that the engine takes: the tags, then the off condition's tag if it is not one."""
        return self.tags if self.off is None or self.off.tag in self.tags else (*self.tags, self.off.tag)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The values that a record carries: the variables that are measured, then what formulas need."""
        operands = (tag for formula in self.calculated.values() for tag in tags_in(parse(formula)))
        return tuple(tag for tag in dict.fromkeys((*self.variables, *operands)) if tag not in self.calculated)

    @cached_property
    def formulas(self) -> dict[str, Formula]:
        """Each after those that it uses."""
        parsed = {tag: parse(formula) for tag, formula in self.calculated.items()}
        order = TopologicalSorter({tag: list(tags_in(formula)) for tag, formula in parsed.items()})
        return {tag: parsed[tag] for tag in order.static_order() if tag in parsed}

    @cached_property
    def tag_settings(self) -> tuple[TagSettings, ...]:
        """For each of `tags`. Key by key, its name wins over patterns, and a long one over a short."""
        return tuple(self._settings_of(tag) for tag in self.tags)

    def _settings_of(self, tag: str) -> TagSettings:
        keys: dict[str, object] = {}
        for pattern in sorted(self.by_tag, key=lambda pattern: (pattern == tag, len(pattern))):
            if _matches(tag, pattern):
                keys |= self.by_tag[pattern].model_dump(exclude_unset=True)
        return TagSettings.model_validate(keys)

    @property
    def warmup_records(self) -> int:
        """How many records a model is learned from where no duration can be waited for."""
        return DEFAULT_WARMUP if isinstance(self.warmup, timedelta) else int(self.warmup)

    @field_validator("warmup", mode="after")
    @classmethod
    def _check_warmup(cls, warmup: float | timedelta) -> float | timedelta:
        if isinstance(warmup, timedelta):
            return warmup
        if not LEAST_WARMUP <= warmup <= MOST_WARMUP or warmup % 1:
            raise ValueError(f'must be {LEAST_WARMUP} to {MOST_WARMUP} records, or a duration such as "30d"')
        return int(warmup)

    @model_validator(mode="after")
    def _check_tags(self) -> Self:
        if not self.outputs:
            raise ValueError("'outputs' needs at least one tag")
        if len(self.tags) > MAX_TAGS:
            raise ValueError(f"'inputs' and 'outputs' name {len(self.tags)} tags; the limit is {MAX_TAGS}")
        for tag, count in Counter(self.tags).items():
            if count > 1:
                raise ValueError(f"{tag!r} stands more than once in 'inputs' and 'outputs'")
        for tag in self.setpoints:
            if tag not in self.inputs:
                raise ValueError(
                    f"'setpoints' names {tag!r}, which is no input{suggestion(tag, self.inputs)}"
                )
        for pattern in self.by_tag:
            if not any(_matches(tag, pattern) for tag in self.tags):
                raise ValueError(f"'tags' names {pattern!r}, which is no tag{suggestion(pattern, self.tags)}")
        _ = self.tag_settings  # limits from two patterns may contradict each other
        return self

    @model_validator(mode="after")
    def _check_formulas(self) -> Self:
        try:
            operands = {tag: set(tags_in(formula)) for tag, formula in self.formulas.items()}
        except CycleError as error:
            raise ValueError(f"'calculated' makes {error.args[1][0]!r} depend on itself") from None
        used = set(self.variables).union(*operands.values())
        for tag in self.calculated:
            if tag == self.mode_field:
                raise ValueError(f"'mode_field' must be a field of the records, but {tag!r} is calculated")
            if tag not in used:
                raise ValueError(f"'calculated' has {tag!r}, which is not in 'inputs', 'outputs' or 'off'")
            if not operands[tag]:
                raise ValueError(f"the formula for {tag!r} names no tag")
        return self

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.order is None:
            return self
        if self.kind != "armax" and self.order != Order():
            raise ValueError(f"'order' needs kind = \"armax\"; a {self.kind} model has no lags")
        if self.warmup_records < (least := 4 * max(self.order.ar, self.order.x, self.order.ma)):
            raise ValueError(f"'warmup' must be at least {least}, four times the longest lag in 'order'")
        columns = len(self.inputs) * (1 + self.order.x) + len(self.outputs) * (
            1 + self.order.ar + self.order.ma
        )
        if columns > MAX_COLUMNS:
            raise ValueError(f"'order' makes {columns} tags and lags; the limit is {MAX_COLUMNS}")
        return self


def _matches(tag: str, pattern: str) -> bool:
    return tag == pattern or fnmatchcase(tag, pattern)
