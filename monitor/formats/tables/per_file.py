"""Each file as a stream of its own, for `replay --stream-per-file`."""

from collections import Counter
from collections.abc import Generator, Sequence
from dataclasses import replace
from pathlib import Path

from monitor.config.settings import Settings
from monitor.engine.records import Batch
from monitor.errors import InputError
from monitor.formats.tables.journal import Journal
from monitor.formats.tables.reading import read_batches


def stream_names(paths: Sequence[Path]) -> list[str]:
    """Without the ending, and with as many folders as it takes to tell all apart.

    >>> stream_names([Path("a/1.csv.gz"), Path("b/1.csv"), Path("b/pump.2.csv")])
    ['a/1', 'b/1', 'b/pump.2']
    """
    bare = [(path.with_suffix("") if path.suffix.lower() == ".gz" else path).absolute() for path in paths]
    parts = [path.with_suffix("").parts for path in bare]
    if twice := [part for part, count in Counter(parts).items() if count > 1]:
        raise InputError(f"--stream-per-file would make two streams named {twice[0][-1]!r}; rename one file")
    depth = 1
    while len({part[-depth:] for part in parts}) < len(parts):
        depth += 1
    return ["/".join(part[-depth:]) for part in parts]


def read_as_streams(settings: Settings, paths: Sequence[Path], journal: Journal) -> Generator[Batch]:
    names = stream_names(paths)
    for path, name in zip(paths, names, strict=True):
        if settings.model_for(name) is None:
            raise InputError(f"no model's 'streams' matches {name!r}, the stream of {path}")
    for path, name in zip(paths, names, strict=True):
        own: set[str] = set()
        for batch in read_batches(settings, [path], journal, stream=name):
            own.update(batch.streams)
            if len(own) > 1 or batch.model != settings.model_for(name):
                raise InputError(
                    f"{path} names its own streams, such as {min(own)!r}; leave out --stream-per-file"
                )
            yield replace(batch, streams=[name] * len(batch.streams))
