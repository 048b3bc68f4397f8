"""Numba's cache of machine code, extended to packages that their user cannot write to."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

import numba
from numba.core import caching
from numba.core.runtime import rtsys


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """Uses `NUMBA_CACHE_DIR` if that is set, or else the package's `__pycache__`, or else the user's cache directory.

    Numba ignores a directory that it cannot write to, and raises if that leaves none. Here a read-only package's
    kernels are still loaded, and a kernel that cannot be saved is compiled again by the next process.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # Numba's `load_overload` first imports its whole compiler and SciPy, but machine code needs only the runtime.
        rtsys.initialize(target_context)
        package_caches = [] if numba.config.CACHE_DIR else [_PackageCache(self._function)]
        for cache in (*self._writable_caches, *package_caches):
            with suppress(OSError):
                if result := cache._load_overload(signature, target_context):
                    return result
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        for cache in self._writable_caches:
            with suppress(OSError):
                cache.save_overload(signature, result)

    @cached_property
    def _writable_caches(self) -> list[Any]:
        """Has one cache, or none."""
        try:
            return [caching.FunctionCache(self._function)]
        except RuntimeError:
            return []


class _PackageLocator(caching.InTreeCacheLocator):  # type: ignore[misc]
    def ensure_cache_path(self) -> None:
        """Numba would check here that the directory is writable."""


class _PackageCache(caching.FunctionCache):  # type: ignore[misc]
    class _impl_class(caching.CompileResultCacheImpl):  # type: ignore[misc]
        _locator_classes = (_PackageLocator,)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """Also accept code from `NUMBA_CPU_NAME=generic`, as in the image, if this processor has its features."""
        _, (platform, _, features), digests = key = super()._index_key(signature, codegen)
        host_features = set(features.split(","))
        for stored_key in self._cache_file._load_index():
            stored_signature, (stored_platform, cpu_name, stored_features), stored_digests = stored_key
            is_portable = cpu_name == "generic" and set(filter(None, stored_features.split(","))) <= host_features
            if is_portable and (stored_signature, stored_platform, stored_digests) == (signature, platform, digests):
                return stored_key
        return key
