import os
import threading
import tracemalloc

import anndata as ad
import dask
import dask.array
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from helpers import estimated
from numpy.testing import assert_allclose
from scipy import sparse

from cellprev._input import Expression


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")  # the cluster reports its lost worker in several ways
def test_cluster_gives_the_result_of_memory_even_if_a_worker_dies(query, reference, tmp_path):
    def die_once(block):
        if len(block) and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return block

    expected = estimated(query, reference=reference)
    matrix = dask.array.from_array(query.X.toarray(), chunks=(40, -1))
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options, local_directory=str(tmp_path)) as cluster, Client(cluster):
        for x in matrix, matrix.map_blocks(die_once, meta=matrix._meta):
            assert_allclose(
                estimated(ad.AnnData(x, obs=query.obs, var=query.var), reference=reference), expected, atol=1e-3
            )
    assert (tmp_path / "died").exists()


def test_dask_keeps_to_the_threads_that_it_is_given(query, reference, monkeypatch):
    def note_thread(block):
        if len(block):
            threads.add(threading.get_ident())
        return block

    threads = set()
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    matrix = dask.array.from_array(query.X.toarray(), chunks=(10, -1))
    noted = matrix.map_blocks(note_thread, meta=matrix._meta)
    estimated(ad.AnnData(noted, obs=query.obs, var=query.var), reference=reference)
    assert len(threads) == 1


def test_probing_the_matrix_does_not_hold_every_chunk_that_it_touches():
    chunk = sparse.random_array((1000, 500), density=0.5, format="csr", dtype=np.float32, rng=0)
    lazy = [dask.array.from_delayed(dask.delayed(chunk.copy)(), chunk.shape, meta=chunk[:0, :0]) for _ in range(12)]
    expression = Expression(dask.array.concatenate(lazy), np.arange(500), pd.DataFrame(index=range(500)), "X")
    with dask.config.set(scheduler="synchronous"):
        expression.probe()
        tracemalloc.start()
        try:
            expression.probe()
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert peak < 4 * (chunk.data.nbytes + chunk.indices.nbytes)
