"""Compiling loops with numba, whose cache needs a place to write."""

import os
import tempfile
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="rhythmsplit-")


def with_numba_cache(make: Callable[[], T]) -> T:
    """With a read-only install and home, the cache lasts only as long as this process."""
    import numba

    try:
        return make()
    except RuntimeError:
        os.environ["NUMBA_CACHE_DIR"] = _scratch().name
        numba.core.config.reload_config()
        return make()


def compiled(**options: Any) -> Callable[[F], F]:
    """`numba.njit` without the GIL, and cached where that is possible."""
    import numba

    def compile_function(function: F) -> F:
        try:
            return numba.njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:
            return numba.njit(nogil=True, **options)(function)

    return compile_function
