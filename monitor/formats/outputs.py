"""Output files that appear whole or not at all."""

import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from monitor.errors import InputError


def refuse_overlap(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    for i, output in enumerate(outputs):
        if _is_device(output):
            continue
        if any(_same(output, other) for other in inputs):
            raise InputError(f"{output} is an input, and would be overwritten; choose another name")
        if any(_same(output, other) for other in outputs[:i]):
            raise InputError(f"{output} is named for two outputs")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which takes the place of `path` if the block succeeds."""
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if _is_device(path):
        yield path
        return
    target = path.resolve()
    draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.partial")
    try:
        try:
            draft.touch(exist_ok=False)
            if target.exists():
                shutil.copymode(target, draft)
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from error
        yield draft
        draft.replace(target)
    finally:
        if draft.exists():
            draft.unlink()


def _same(one: Path, other: Path) -> bool:
    return one.samefile(other) if one.exists() and other.exists() else one.resolve() == other.resolve()


def _is_device(path: Path) -> bool:
    """A pipe, /dev/null or /dev/stdout, which is written to and never replaced."""
    return path.parent in (Path("/dev"), Path("/dev/fd")) or (path.exists() and not path.is_file())
