"""A first config for a data file: what `monitor init` prints."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from monitor.formats.starter.choice import plan_models
from monitor.formats.starter.profile import profile_file
from monitor.formats.starter.shape import find_shape
from monitor.formats.starter.writing import write_config
from monitor.formats.tables import Journal


def starter_config(path: Path, given: dict[str, Any], inputs: Sequence[str], journal: Journal) -> str:
    """`given` holds the keys of `[input]` that the user has set, and `inputs` the patterns of input tags."""
    shape = find_shape(path, given)
    for key, remark in shape.remarks.items():
        if remark.startswith("CHECK"):
            journal.warn(f"check input.{key}{remark.removeprefix('CHECK')}")
    profile = profile_file(path, shape, journal)
    return write_config(path, shape, profile, plan_models(path, shape, profile, inputs))
