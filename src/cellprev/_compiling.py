"""Compile the few loops that NumPy cannot run fast enough."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from tempfile import TemporaryDirectory
from typing import Any

import numba
import numpy as np
from numpy.typing import DTypeLike

VECTOR_WIDTH = 8  # a loop over a multiple of this many numbers runs up to twice as fast
# Sums may be reordered, so that loops use the processor's vectors. Infinities and NaN keep their meaning.
ARITHMETIC = {"fastmath": {"contract", "reassoc", "arcp", "nsz"}, "error_model": "numpy"}


@cache
def _stand_in_cache() -> TemporaryDirectory[str] | None:
    """Return a folder for machine code, if neither the install nor the home folder can be written."""
    try:
        numba.njit(cache=True)(lambda: None)
    except RuntimeError:
        return TemporaryDirectory(prefix="cellprev-")
    return None


@contextmanager
def writable_cache() -> Iterator[None]:
    """Within this block, functions can ask numba for a cache, as scanpy's do on import, even in a read-only install."""
    usual = numba.config.CACHE_DIR
    if (folder := _stand_in_cache()) is not None:
        numba.config.CACHE_DIR = folder.name
    try:
        yield
    finally:
        numba.config.CACHE_DIR = usual


def compiled[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]:
    """Compile a function that releases the GIL, and keep its machine code on disk."""

    def decorate(function: F) -> F:
        with writable_cache():
            return numba.njit(cache=True, nogil=True, **options)(function)

    return decorate


def aligned_zeros(n_rows: int, n_columns: int, dtype: DTypeLike) -> np.ndarray:
    """Return zeros whose rows are whole vectors in memory, with columns added to make them so."""
    width = n_columns + -n_columns % VECTOR_WIDTH
    spacious = np.zeros(n_rows * width + VECTOR_WIDTH, dtype)
    start = -(spacious.ctypes.data // spacious.itemsize) % VECTOR_WIDTH
    return spacious[start : start + n_rows * width].reshape(n_rows, width)


def padded(matrix: np.ndarray) -> np.ndarray:
    """Return a copy in the layout of `aligned_zeros`."""
    n_rows, n_columns = matrix.shape
    result = aligned_zeros(n_rows, n_columns, matrix.dtype)
    result[:, :n_columns] = matrix
    return result
