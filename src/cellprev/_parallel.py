"""Run work that releases the GIL on every core."""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import TypeVar

from threadpoolctl import threadpool_limits

from ._messages import progress

T = TypeVar("T")
R = TypeVar("R")

MAX_THREADS = 8  # each thread holds a block of cells or a fold in memory


def thread_map(function: Callable[[T], R], items: Sequence[T], title: str) -> Iterator[R]:
    """Yield `function` of each item, in order, with a progress bar if it takes long."""
    if len(items) == 1:
        yield function(items[0])
        return
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # scikit-learn swaps the warning filters as it works, which threads could leave in disorder.
    with warnings.catch_warnings(), threadpool_limits(1), ExitStack() as stack:
        pool = ThreadPoolExecutor(min(cores, MAX_THREADS))
        stack.callback(pool.shutdown, cancel_futures=True)
        yield from progress(pool.map(function, items), title, len(items))
