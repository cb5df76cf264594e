"""Loads the engine on a thread that a signal need not wait for.

The compiler cannot be interrupted: LLVM's calls take seconds, and its callbacks swallow KeyboardInterrupt.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait

_THREAD = "compiler"


def start_loading(tell: Callable[[str], object]) -> Future[None]:
    """`tell` gets a notice if there is something to compile."""
    from monitor.engine.fleet import prepare
    from monitor.engine.loading import COMPILING

    def announce() -> None:
        tell(COMPILING)

    def load() -> None:
        try:
            prepare(announce)
        except Exception as error:
            loaded.set_exception(error)
        else:
            loaded.set_result(None)

    loaded = Future[None]()
    loaded.set_running_or_notify_cancel()
    threading.Thread(target=load, name=_THREAD, daemon=True).start()
    return loaded


def load_engine(tell: Callable[[str], object]) -> None:
    loaded = start_loading(tell)
    while not loaded.done():
        wait([loaded], 0.2)  # on Windows, no signal ends a wait
    loaded.result()


def is_compiling() -> bool:
    return any(thread.name == _THREAD for thread in threading.enumerate())
