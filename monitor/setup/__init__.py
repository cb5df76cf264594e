"""A first config for a data file: what `monitor init` prints."""

import tomllib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from monitor.config.files import FileSettings
from monitor.config.models import ModelSettings
from monitor.config.settings import Settings
from monitor.errors import InputError
from monitor.formats.tables import Journal
from monitor.formats.tables.journal import quiet
from monitor.formats.tables.opening import MessageFile, opener
from monitor.service.compiling import load_engine
from monitor.setup.choice import ModelPlan, plan_models
from monitor.setup.excerpt import Log, read_excerpt
from monitor.setup.guessing import with_guesses
from monitor.setup.message_shape import shape_messages
from monitor.setup.profile import profile_file
from monitor.setup.revising import revised
from monitor.setup.shape import Shape
from monitor.setup.table_shape import shape_table
from monitor.setup.trial import LEAST_ROWS, MOST_TAGS, NOISY, Rehearsal, run_trial
from monitor.setup.writing import write_config


def starter_config(path: Path, given: dict[str, Any], inputs: Sequence[str], journal: Journal) -> str:
    """`given` holds the keys of `[input]` that the user has set, and `inputs` the patterns of input tags."""
    shape = _find_shape(path, given)
    for key, remark in shape.remarks.items():
        if remark.startswith("CHECK"):
            journal.warn(f"check input.{key}{remark.removeprefix('CHECK')}")
    profile = profile_file(path, shape, journal)
    if shape.timed and profile.is_sparse():
        shape.per_tag = True
        shape.keys |= {"blanks": shape.blanks} if shape.blanks else {}
        profile = profile_file(path, shape, quiet())
    if profile.is_disordered():
        raise InputError(
            f"{path}: time steps back at {profile.steps_back:,} of {profile.rows:,} rows, and covers "
            "one span again. If they mix several units, name their column with --stream-field. If tags come "
            "in blocks, give each row its tag. Otherwise see to --time-field and --timezone, or sort the file"
        )

    def settings_of(plans: list[ModelPlan]) -> Settings:
        return Settings.model_validate(tomllib.loads(write_config(path, shape, profile, plans)))

    plans = plan_models(path, shape, profile, inputs)
    everything = settings_of([replace(plan, outputs=plan.outputs + plan.counters) for plan in plans])
    excerpts = read_excerpt(path, everything, [plan.records for plan in plans])
    plans = [
        with_guesses(plan, logs, has_inputs=bool(inputs)) for plan, logs in zip(plans, excerpts, strict=True)
    ]
    tried = [
        _try(plan, logs, lambda plan: settings_of([plan]).models[0], journal)
        for plan, logs in zip(plans, excerpts, strict=True)
    ]
    return write_config(path, shape, profile, [plan for plan, _ in tried], [trial for _, trial in tried])


def _try(
    plan: ModelPlan, logs: list[Log], model_of: Callable[[ModelPlan], ModelSettings], journal: Journal
) -> tuple[ModelPlan, Rehearsal | str]:
    """The plan as its trial has revised it; and that trial, or why there was none."""
    if len(plan.inputs + plan.outputs) > MOST_TAGS:
        return plan, f"it has more than {MOST_TAGS} tags"
    if not logs or len(logs[0].times) < plan.warmup.rows + LEAST_ROWS:
        return plan, "too few records follow the warm-up"
    load_engine(journal.warn)
    if (trial := run_trial(model_of(plan), logs)) is None:
        return plan, "the warm-up never ended"
    plan, trial = revised(plan, trial, logs, lambda plan: run_trial(model_of(plan), logs))
    if plan.conditions:
        names = ", ".join(map(repr, plan.conditions))
        journal.warn(f"check that {names} may move freely: as conditions, their moves will raise nothing")
    if trial.in_alert > NOISY:
        journal.warn(f"this config is in alert for {trial.in_alert:.0%} of its trial; see its comments")
    return plan, trial


def _find_shape(path: Path, given: dict[str, Any]) -> Shape:
    shape = Shape(dict(given))
    basics = Shape({key: given[key] for key in given.keys() & FileSettings.model_fields}).input_settings()
    named = given | given.get("layout", {})
    wanted = [named[key] for key in ("time_field", "stream_field", "tag", "value") if key in named]
    with opener(basics, wanted) as open_file:
        file = open_file(path)
        if isinstance(file, MessageFile):
            shape_messages(path, basics.encoding, shape)
        else:
            shape_table(file, shape)
    return shape
