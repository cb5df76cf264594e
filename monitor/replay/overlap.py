"""Reading and writing on another core, while the engine scores."""

import sys
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager

from monitor.engine.records import Batch, Scores
from monitor.formats.tables import Journal

_BATCHES = 2  # that may wait on either side of the engine


def read_ahead(batches: Generator[Batch], journal: Journal) -> Generator[Batch]:
    with closing(batches), ThreadPoolExecutor(1) as reader:
        coming = deque(reader.submit(lambda: next(batches, None)) for _ in range(_BATCHES))
        # The engine returns to Python at each refit, and would wait 5 ms for the lock every time.
        interval = sys.getswitchinterval()
        sys.setswitchinterval(0.0002)
        try:
            while (batch := coming.popleft().result()) is not None:
                coming.append(reader.submit(lambda: next(batches, None)))
                yield batch
        finally:
            journal.cancelled = True
            sys.setswitchinterval(interval)


@contextmanager
def write_behind(write: Callable[[Scores], None]) -> Iterator[Callable[[Scores], None]]:
    """Keeps the order. A failure is raised by a later call, or at the end of the block."""
    waiting: deque[Future[None]] = deque()

    def submit(scores: Scores) -> None:
        waiting.append(writer.submit(write, scores))
        if len(waiting) > _BATCHES:
            waiting.popleft().result()

    with ThreadPoolExecutor(1) as writer:
        yield submit
        for each in waiting:
            each.result()
