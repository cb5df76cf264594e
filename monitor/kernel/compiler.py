"""How this package uses Numba: no allocation, no GIL, and machine code cached on disk."""

import hashlib
from collections.abc import Callable
from importlib import resources
from typing import Any, cast

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

_OPTIONS = {
    "_nrt": False,  # nothing compiled allocates, so arrays need no reference counts
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},  # NaN keeps its meaning: a missing value
    "no_cfunc_wrapper": True,
}


def _fingerprint() -> str:
    digest = hashlib.sha256()
    for package in ("kernel", "model", "detect", "engine"):
        for source in sorted((resources.files("monitor") / package).iterdir(), key=lambda file: file.name):
            if source.name.endswith(".py"):
                digest.update(source.read_bytes())
    return digest.hexdigest()[:12]


_FINGERPRINT = _fingerprint()


class _Unoptimised(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _ForLinking(Compiler):  # type: ignore[misc]
    """Numba would optimise a function, and make its machine code, again with each caller up the chain."""

    def compile_extra(self, function: Any) -> Any:
        context, key = self.state.targetctx, object().__sizeof__  # any built-in that is its own, never called
        self.state.flags.no_compile = True
        self.state.library = _Unoptimised(context.codegen(), function.__qualname__)
        result = super().compile_extra(function)
        context.insert_user_function(key, result.fndesc, [result.library])
        return result._replace(entry_point=key)


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """A function that only compiled code calls."""
    return cast(
        Function, numba.njit(no_cpython_wrapper=True, pipeline_class=_ForLinking, **_OPTIONS)(function)
    )


def entry_point[Function: Callable[..., Any]](function: Function) -> Function:
    """A compiled function that Python calls."""
    # Numba notices a change in the function's own file only, and would run stale copies of its callees.
    function.__qualname__ += f"_{_FINGERPRINT}"
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))
    except RuntimeError:  # neither the installation nor the user's cache folder is writable
        return cast(Function, numba.njit(nogil=True, **_OPTIONS)(function))
