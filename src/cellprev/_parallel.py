"""Run work that releases the GIL on the cores that the process was given."""

import os
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ContextDecorator, ExitStack
from functools import lru_cache

from threadpoolctl import ThreadpoolController

from ._messages import progress

MAX_THREADS = 8  # each thread holds a block of cells or a fold in memory
AHEAD_PER_THREAD = 4  # results that may wait for a slow caller


def n_threads() -> int:
    """Count the cores that the affinity, the container's quota and `OMP_NUM_THREADS` allow."""
    from joblib import cpu_count

    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cpu_count(), MAX_THREADS, int(asked) if asked.isdecimal() and int(asked) else MAX_THREADS)


@lru_cache(1)
def _libraries(_n_modules: int) -> ThreadpoolController:
    """Looking for the libraries is slow, so it is done again only after an import."""
    return ThreadpoolController()


class _SharedLimits(ContextDecorator):
    """Holds BLAS to one thread while any call needs that. Its idle threads would spin, and slow the pool's down.

    The first to enter saves the settings, and the last restores them. A plain context manager, such as scikit-learn's,
    would restore the limit that an overlapping call had set.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.n_users = 0
        self.stack = ExitStack()

    def __enter__(self) -> None:
        with self.lock:
            if not self.n_users:
                # scikit-learn swaps the warning filters as it works, which threads could leave in disorder.
                self.stack.enter_context(warnings.catch_warnings())
                self.stack.enter_context(_libraries(len(sys.modules)).limit(limits=1, user_api="blas"))
            self.n_users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.n_users -= 1
            if not self.n_users:
                self.stack.close()


one_blas_thread = _SharedLimits()


def thread_map[T, R](function: Callable[[T], R], items: Sequence[T], title: str) -> Iterator[R]:
    """Yield `function` of each item, in order, with a progress bar if it takes long."""
    results = _in_threads(function, items, n_threads()) if len(items) > 1 else map(function, items)
    return progress(results, title, len(items))


def _in_threads[T, R](function: Callable[[T], R], items: Sequence[T], size: int) -> Iterator[R]:
    with one_blas_thread, ExitStack() as stack:
        pool = ThreadPoolExecutor(size)
        stack.callback(pool.shutdown, cancel_futures=True)
        waiting: deque[Future[R]] = deque()
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > AHEAD_PER_THREAD * size:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
