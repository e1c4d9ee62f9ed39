"""Compiling loops with numba."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

F = TypeVar("F", bound=Callable[..., Any])


def compiled(**options: Any) -> Callable[[F], F]:
    """`numba.njit` without the GIL, cached on disk wherever there is a place to write."""

    def compile_function(function: F) -> F:
        try:
            return numba.njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # a read-only install and home
            return numba.njit(nogil=True, **options)(function)

    return compile_function
