"""Numba's compiler, in the ways that kernels use it. Each function compiles on its first call.

With `NUMBA_BOUNDSCHECK=1` in the environment, every index is checked and every kernel can be called from Python.
"""

import re
import zlib
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import Any, cast

import numba
import numpy as np

from driftwire.models.runtime.compiler import Callee, Kernel

BOUNDS_CHECKED = bool(numba.config.BOUNDSCHECK)

_OPTIONS = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_PACKAGE = "driftwire.models"
_IMPORT = re.compile(rf"^from ({re.escape(_PACKAGE)}[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def jit_allocating[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that creates or returns arrays."""
    return _compile_cached(function, reference_counting=True)


def jit_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only uses the arrays it is given, which saves the cost of reference counting."""
    return _compile_cached(function, reference_counting=False)


def jit_internal[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a kernel that only other kernels call."""
    return jit_kernel(function) if BOUNDS_CHECKED else cast(Function, Callee(function, _OPTIONS | {"_nrt": False}))


def jit_inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `jit_internal`, but copied into each caller. Only such a function can return a tuple of records."""
    callee: Any = jit_internal(function)
    callee.targetoptions["inline"] = "always"
    return cast(Function, callee)


def jit_reduction[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `jit_internal`, but floating-point sums may be reordered, so that a loop can be vectorised.

    The loop must write to no array: LLVM would choose between two orders at run time, by the arrays' addresses.
    """
    callee: Any = jit_internal(function)
    callee.targetoptions["fastmath"] = {"reassoc"}
    return cast(Function, callee)


def _compile_cached[Function: Callable[..., Any]](function: Function, *, reference_counting: bool) -> Function:
    # Numba's cache ignores edits to callees in other files, and the bounds-check flag, so the cache key includes both.
    function.__qualname__ += f"_{_compute_source_digest(function.__module__):x}{'_checked' * BOUNDS_CHECKED}"
    return cast(Function, Kernel(function, _OPTIONS | {"_nrt": reference_counting}))


@cache
def _compute_source_digest(module: str) -> int:
    """Return a checksum of `module` and of all that it imports from `models`, directly or not."""
    visited, pending = set(), [module, __name__]
    while pending:
        if (name := pending.pop()) not in visited:
            visited.add(name)
            pending += _list_imports(name)
    return zlib.crc32("".join(map(_read_source, sorted(visited))).encode())


@cache
def _list_imports(module: str) -> list[str]:
    """An imported name may or may not be a module."""
    names = []
    for parent, imported_names in _IMPORT.findall(_read_source(module)):
        names += [parent, *(f"{parent}.{child}" for child in re.findall(r"\b[a-z_]+\b", imported_names))]
    return names


@cache
def _read_source(module: str) -> str:
    """Return "" if `module` is not a source file in `models`."""
    path = files(_PACKAGE).joinpath(module.removeprefix(f"{_PACKAGE}.").replace(".", "/") + ".py")
    return path.read_text("utf-8") if path.is_file() else ""


# A callee is compiled again for each integer width that it receives. A cast prevents that.
as_int64 = cast(Callable[[Any], int], np.int64)
