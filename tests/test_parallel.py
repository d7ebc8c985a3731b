import io
import threading
import time
import warnings

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits
from tqdm import tqdm

from cellprev import _parallel
from cellprev._parallel import n_threads, thread_map


@pytest.fixture(autouse=True)
def four_cores(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 4)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


@pytest.mark.parametrize(("asked", "expected"), [("1", 1), ("2", 2), ("3,1", 3), ("64", 4), ("", 4), ("0", 4)])
def test_the_pool_keeps_to_the_threads_that_it_is_given(monkeypatch, asked, expected):
    def thread(_):
        time.sleep(0.01)
        return threading.get_ident()

    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert n_threads() == expected
    assert len(set(thread_map(thread, range(20), "Testing"))) <= expected


def test_overlapping_pools_restore_blas_and_the_warning_filters():
    with threadpool_limits(2, "blas"):
        filters = list(warnings.filters)
        first, second = (thread_map(np.sqrt, range(3), "Testing") for _ in range(2))
        next(first), next(second)
        list(first)
        assert blas_threads() == {1}
        list(second)
        assert blas_threads() == {2}
        assert warnings.filters == filters


def test_results_come_in_order_and_do_not_pile_up():
    started = []
    results = thread_map(lambda number: started.append(number) or number, range(500), "Testing")
    assert next(results) == 0
    time.sleep(0.05)
    assert len(started) <= 4 * _parallel.AHEAD_PER_THREAD + 1
    assert list(results) == list(range(1, 500))


def test_an_error_in_a_thread_reaches_the_caller_and_restores_blas():
    with threadpool_limits(2, "blas"):
        with pytest.raises(ZeroDivisionError):
            list(thread_map(lambda number: 1 / number, range(50), "Testing"))
        assert blas_threads() == {2}


@pytest.mark.parametrize("n_items", [1, 3])
def test_a_bar_shows_while_the_first_item_is_still_running(monkeypatch, n_items):
    shown = threading.Event()

    class Bar(tqdm):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options, disable=False, file=io.StringIO())

        def display(self, *_, **__):
            shown.set()

    monkeypatch.setattr("tqdm.tqdm", Bar)
    monkeypatch.setattr("cellprev._messages.BAR_DELAY", 0.02)
    assert all(thread_map(lambda _: shown.wait(30), range(n_items), "Testing"))
