"""A first config for a data file: what `monitor init` prints."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from monitor.config.files import FileSettings
from monitor.errors import InputError
from monitor.formats.starter.choice import plan_models
from monitor.formats.starter.message_shape import shape_messages
from monitor.formats.starter.profile import profile_file
from monitor.formats.starter.shape import Shape
from monitor.formats.starter.table_shape import shape_table
from monitor.formats.starter.writing import write_config
from monitor.formats.tables import Journal
from monitor.formats.tables.journal import quiet
from monitor.formats.tables.opening import MessageFile, opener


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
    return write_config(path, shape, profile, plan_models(path, shape, profile, inputs))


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
