"""The whole config, read from TOML with overrides from the environment."""

import json
import os
import tomllib
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import Field, ValidationError, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from monitor.config.base import Section
from monitor.config.history import HistorySettings
from monitor.config.input import InputSettings
from monitor.config.models import ModelSettings
from monitor.config.operators import HttpSettings, RouteSettings
from monitor.config.service import KafkaSettings, LimitSettings, LogSettings, StateSettings
from monitor.config.tags import Period
from monitor.errors import InputError


class Settings(Section):
    input: InputSettings = InputSettings()
    models: tuple[ModelSettings, ...] = Field(min_length=1)
    kafka: KafkaSettings | None = None
    state: StateSettings = StateSettings()
    history: HistorySettings = HistorySettings()
    http: HttpSettings = HttpSettings()
    routes: tuple[RouteSettings, ...] = ()
    log: LogSettings = LogSettings()
    limits: LimitSettings = LimitSettings()

    @field_validator("models")
    @classmethod
    def _telegraf_polls(cls, models: tuple[ModelSettings, ...], info: ValidationInfo) -> Any:
        """Telegraf leaves a bad node out, so there a tag's silence does not mean that it is unchanged."""
        if "input" not in info.data or info.data["input"].format != "telegraf":
            return models
        return tuple(
            model.model_copy(update={"max_age": {"*": "auto"} | (model.max_age or {})})
            if model.period
            else model
            for model in models
        )

    @field_validator("models")
    @classmethod
    def _periods_are_local(cls, models: tuple[ModelSettings, ...], info: ValidationInfo) -> Any:
        zone = ZoneInfo(info.data["input"].timezone if "input" in info.data else "UTC")

        def local(periods: tuple[Period, ...]) -> tuple[Period, ...]:
            return tuple(tuple(t.replace(tzinfo=t.tzinfo or zone) for t in period) for period in periods)

        return tuple(
            m.model_copy(update={"train": local(m.train), "exclude": local(m.exclude)}) for m in models
        )

    def model_for(self, stream: str) -> int | None:
        """The index of the first model whose pattern matches the stream's name."""
        return next((i for i, model in enumerate(self.models) if fnmatchcase(stream, model.streams)), None)


class _Environment(Settings, BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MONITOR_", env_nested_delimiter="__")


def load_settings(path: Path) -> Settings:
    try:
        saved = path.read_bytes()  # as UTF-16, if Windows PowerShell's > wrote it
        written = tomllib.loads(saved.decode(json.detect_encoding(saved)))
        return Settings.model_validate(_overlay(written, EnvSettingsSource(_Environment)()))
    except OSError as error:
        raise InputError(f"cannot read the config {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8, as TOML must be; save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error
    except (SettingsError, json.JSONDecodeError) as error:
        raise InputError(f"a MONITOR_ environment variable is not valid JSON: {error}") from error
    except ValidationError as error:
        overridden = any(name.upper().startswith("MONITOR_") for name in os.environ)
        where = f"{path} (or a MONITOR_ variable)" if overridden else path
        raise InputError(f"{where}: {explain(error)}") from None


def explain(error: ValidationError) -> str:
    """Each problem behind the key that has it. Values stay out, since one may be a secret."""
    problems = error.errors()
    # An array whose only entry is bad is also reported as too short, which misleads.
    problems = [problem for problem in problems if problem["type"] != "too_short"] or problems
    lines = []
    for problem in problems:
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"])
        message = problem["msg"].removeprefix("Value error, ").replace("a valid tuple", "an array")
        lines.append(f"{key.lstrip('.')}: {message}" if key else message)
    return "\n  ".join(lines)


def _overlay(written: Any, override: Any) -> Any:
    """Merge by key. Arrays of tables are addressed by position, as in MONITOR_MODELS__0__WARMUP."""
    if not isinstance(override, dict):
        return override
    if override and all(key.isdigit() for key in override):
        entries = {str(i): entry for i, entry in enumerate(written if isinstance(written, list) else [])}
        merged = entries | {
            key: _overlay(entries.get(key), _parsed(value)) for key, value in override.items()
        }
        return [merged[key] for key in sorted(merged, key=int)]
    table = written if isinstance(written, dict) else {}
    return table | {key: _overlay(table.get(key), value) for key, value in override.items()}


def _parsed(entry: Any) -> Any:
    """pydantic-settings reads JSON arrays and tables everywhere but inside an array of tables."""
    if isinstance(entry, dict):
        if isinstance(headers := entry.get("headers"), dict):  # a variable's name cannot hold a hyphen
            entry = entry | {"headers": {name.replace("_", "-"): value for name, value in headers.items()}}
        return {key: _parsed(value) for key, value in entry.items()}
    return json.loads(entry) if isinstance(entry, str) and entry.startswith(('["', "[]", '{"')) else entry
