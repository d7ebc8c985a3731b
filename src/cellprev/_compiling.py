"""Compile the few loops that NumPy cannot run fast enough."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

F = TypeVar("F", bound=Callable[..., Any])


def compiled(**options: Any) -> Callable[[F], F]:
    """Compile a function that releases the GIL. Its machine code is kept on disk, if some folder can be written."""

    def decorate(function: F) -> F:
        try:
            return numba.njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # a read-only install, with no home folder
            return numba.njit(nogil=True, **options)(function)

    return decorate
