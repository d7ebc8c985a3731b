"""Checks on the numbers, arrays and choices that public functions take."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from ._spelling import option

Seed = int | np.random.Generator | np.random.SeedSequence | None


def non_negative(name: str, values: ArrayLike) -> np.ndarray:
    """Return `values` as floats, which are finite and not negative."""
    array = np.asarray(values, dtype=float)
    if array.size == 0 or not np.isfinite(array).all() or (array < 0).any():
        raise ValueError(f"`{name}` must hold finite numbers that are not negative.")
    return array


def confusion_and_counts(
    confusion: ArrayLike, counts: ArrayLike, *, stacked: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return arrays of shape `(n_types, n_outputs)` and `(n_samples, n_outputs)`.

    With `stacked`, there may be a matrix for each sample.
    """
    confusion = non_negative("confusion", confusion)
    counts = np.atleast_2d(non_negative("counts", counts))
    leading = {(), counts.shape[:1]} if stacked else {()}
    if confusion.ndim < 2 or confusion.shape[:-2] not in leading or counts.shape[1:] != confusion.shape[-1:]:
        raise ValueError(
            "`confusion` must be (n_types, n_outputs) and `counts` (n_samples, n_outputs), "
            f"got {confusion.shape} and {counts.shape}."
        )
    return confusion, counts


def concentration(name: str, value: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """Return a Dirichlet prior's positive concentrations, spread to `shape`."""
    array = np.asarray(value, dtype=float)
    trailing_shapes = {shape[i:] for i in range(len(shape) + 1)}
    is_positive = np.isfinite(array) & (array > 0)
    if array.shape not in trailing_shapes or not is_positive.all():
        raise ValueError(f"`{name}` must be a positive number, or positive numbers of shape {shape}, got {value!r}.")
    return np.broadcast_to(array, shape)


def proportion(name: str, value: float) -> float:
    """Return `value`, which lies strictly between 0 and 1."""
    if not 0 < value < 1:
        raise ValueError(f"{option(name)} must lie strictly between 0 and 1, got {value!r}.")
    return value


def choice(name: str, value: object, options: Iterable[object]) -> None:
    """Refuse a `value` that is not among `options`."""
    allowed = list(options)
    if value not in allowed:
        raise ValueError(f"{option(name)} must be one of {', '.join(map(repr, allowed))}; got {value!r}.")
