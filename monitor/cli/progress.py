"""Warnings and a progress bar on standard error, for the commands that read files."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from monitor.formats.tables import Journal


def _warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


@contextmanager
def watched(paths: Sequence[Path]) -> Iterator[Journal]:
    if not sys.stderr.isatty():
        yield Journal(_warn)
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    sizes = {path: path.stat().st_size if path.is_file() else 0 for path in paths}
    shares: dict[Path, float] = {}
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
    )
    console = Console(stderr=True, soft_wrap=True)
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, refresh_per_second=4
    ) as bar:
        task = bar.add_task("", total=sum(sizes.values()))

        def advance(path: Path, share: float) -> None:
            bar.update(task, advance=(share - shares.get(path, 0)) * sizes[path], description=path.name)
            shares[path] = share

        yield Journal(_warn, advance)
