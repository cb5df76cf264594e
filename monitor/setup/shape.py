"""How a file is laid out: the keys of `[input]` that read it, and the names that could be tags."""

import re
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from pydantic import ValidationError

from monitor.config.input import InputSettings
from monitor.config.models import ModelSettings
from monitor.config.settings import Settings, explain
from monitor.errors import InputError

TIME_NAME = re.compile(r"_?(time|timestamp|datetime|date[ _]time|ts|epoch)([ _](n|u|m)?s)?")
STREAM_NAME = re.compile(r"stream|(asset|machine|device|equipment|station|turbine)([ _]?(id|name))?")
MAYBE_STREAM_NAME = re.compile(r"(unit|line|plant|site|engine|pump)([ _]?(id|name|number))?")


@dataclass(slots=True)
class Shape:
    keys: dict[str, Any]  # of [input]
    remarks: dict[str, str] = field(default_factory=dict)  # by key, what the user should check
    tags: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # name and reason
    per_tag: bool = False  # each line reports some tags only, so rows must be assembled
    timed: bool = True
    blanks: list[str] = field(default_factory=list)  # texts that stand for an empty cell, if it is sparse

    def input_settings(self) -> InputSettings:
        try:
            return InputSettings.model_validate(self.keys)
        except ValidationError as error:
            raise InputError(explain(error)) from None

    def settings(self) -> Settings:
        """Settings that read every tag, however many there are."""
        period = timedelta(seconds=1) if self.per_tag else None
        model = ModelSettings.model_construct(inputs=(), outputs=tuple(self.tags), period=period)
        return Settings.model_construct(models=(model,), input=self.input_settings())
