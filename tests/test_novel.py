"""Cells of no type in the reference."""

from functools import cache

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import KEYS, estimated, fractions, shared, two_studies
from numpy.testing import assert_allclose
from scipy import sparse

import cellprev as cpv
from cellprev._quantify import METHODS

NOVEL = "Not in reference"
QUERY = [[40, 60, 50, 100], [80, 40, 60, 20], [70, 60, 70, 0]]


@cache
def _healthy_atlas(same_study):
    platform = {"sd": 0, "depth": 1} if same_study else None
    atlas, query = two_studies([[70, 50, 90, 0]] * 4, QUERY, platform=platform, separation=3)
    return cpv.tl.fit_reference(atlas, **KEYS), query


def healthy_atlas(same_study=False):
    reference, query = _healthy_atlas(same_study)
    return reference, query.copy()


@pytest.mark.parametrize("same_study", [True, False])
def test_share_interval_labels_and_genes(same_study):
    reference, query = healthy_atlas(same_study)
    found = estimated(query, reference=reference).xs(NOVEL, level="cell_type")
    truth = fractions(query)["Tumour"]
    assert_allclose(found["estimate"], truth, atol=0.02)
    assert truth.between(found["lower"] - 1e-3, found["upper"]).all()
    assert cpv.get.adaptation(query)["adapted"].tolist() == [not same_study]
    is_tumour = (query.obs["truth"] == "Tumour").to_numpy()
    assert ((query.obs["prevalence_type"] == NOVEL) == is_tumour).mean() > 0.98
    assert_allclose(cpv.get.truth(query, label_key="truth").query("cell_type == @NOVEL")["truth"], truth)
    assert cpv.get.confusion(query).loc[NOVEL].sum() == 0
    assert cpv.get.flags(query)["reason"].str.contains("of no type").tolist()[::2] == [True, False]

    (population,) = cpv.get.not_in_reference(query).itertuples()
    shares = query.to_df().div(query.X.sum(1).A1, axis=0)[population.genes.split(", ")[:5]]
    assert (shares[is_tumour].mean() > 3 * shares[~is_tumour].mean()).all()
    assert population.genes.split(", ")[0] in cpv.report.html(query)


def test_markers_that_the_reference_never_measured():
    reference, query = healthy_atlas()
    marker = sparse.csr_matrix(200 * (query.obs[["truth"]] == "Tumour").to_numpy(np.float32))
    var = pd.DataFrame(index=[*query.var_names, "EPCAM"])
    query = ad.AnnData(sparse.hstack([query.X, marker], format="csr"), obs=query.obs, var=var)
    estimated(query, reference=reference)
    assert cpv.get.not_in_reference(query)["genes"][0].startswith("EPCAM")


@pytest.mark.parametrize("method", [name for name in METHODS if name != "acc"])
def test_every_method_sets_them_apart(method):
    reference, query = healthy_atlas()
    options = {"alpha": [1, 2, 1]} if "alpha" in METHODS[method].reads else {}
    found = estimated(query, reference=reference, method=method, **options)
    assert_allclose(found.xs(NOVEL, level="cell_type")["estimate"], fractions(query)["Tumour"], atol=0.03)


def test_a_sample_of_novel_cells_alone():
    reference, query = healthy_atlas()
    query = query[(query.obs["sample"] != "q0") | (query.obs["truth"] == "Tumour")].copy()
    found = estimated(query, reference=reference)
    assert found.loc[("q0", NOVEL), "estimate"] > 0.97
    assert found.notna().all(axis=None)


def test_gathering_results_with_and_without_them(tmp_path):
    reference, query = healthy_atlas()
    parts = [query[query.obs["sample"] == name].copy() for name in ("q0", "q2")]
    for part in parts:
        cpv.tl.prevalence(part, sample_key="sample", reference=reference, method=["hierarchical", "rir"])
    assert NOVEL not in cpv.get.composition(parts[1])
    with ad.settings.override(allow_write_nullable_strings=True):
        cpv.tl.gather(parts).write_zarr(tmp_path / "all.zarr")
    gathered = ad.read_zarr(tmp_path / "all.zarr")
    assert_allclose(cpv.get.composition(gathered)[NOVEL], [0.4, 0], atol=0.02)
    assert cpv.get.adaptation(gathered)["batch"].tolist() == ["all (1)", "all (2)"]
    assert cpv.get.not_in_reference(gathered)["batch"].tolist() == ["all (1)"]


def test_a_type_that_varies_between_donors_may_vary_in_the_next():
    """Each tumour is a mixture of what all share and of genes of its own."""
    types = ["B", "Mono", "T/NK", "common", *(f"own {i}" for i in range(4))]
    counts = [[60, 60, 60, 60, *(60 * (np.arange(4) == donor))] for donor in range(4)]
    adata = cpv.datasets.simulate_cohort(pd.DataFrame(counts, columns=types), n_genes=1500, depth=3000, separation=3)
    is_common = (adata.obs["cell_type"] == "common").to_numpy()
    is_own = adata.obs["cell_type"].str.startswith("own").to_numpy()
    matrix = adata.X.toarray()
    matrix[is_common] += 3 * matrix[is_own]
    adata = ad.AnnData(sparse.csr_matrix(matrix), obs=adata.obs, var=adata.var)[~is_own].copy()
    cpv.tl.prevalence(adata, **KEYS, query_samples="3")
    assert NOVEL not in cpv.get.composition(adata)
    lacking = cpv.tl.fit_reference(adata[(adata.obs["sample"] != "3") & ~is_common[~is_own]], **KEYS)
    found = estimated(adata[adata.obs["sample"] == "3"].copy(), reference=lacking)
    assert found.loc[("3", NOVEL), "estimate"] == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize("n_missing", [0, 1])
def test_many_rare_types_in_one_cluster_are_not_novel(n_missing):
    sizes = [150] * 2 + [4] * 40
    types = [f"type {number}" for number in range(len(sizes))]
    atlas, query = two_studies([[30] * len(sizes)] * 2, [sizes] * 2, types, n_genes=1500, separation=3)
    estimated(query, reference=atlas[~atlas.obs["cell_type"].isin(types[:n_missing])], label_key="cell_type")
    assert (query.obs["prevalence_type"] == NOVEL).mean() == pytest.approx(n_missing * 150 / sum(sizes), abs=0.02)


@pytest.mark.slow
def test_a_missing_lineage_is_not_taken_for_a_platform():
    adata = ad.read_h5ad(shared("kang2018_pbmc_ctrl.h5ad"))[::3]
    is_held = adata.obs["donor"].isin(sorted(adata.obs["donor"].unique())[::4])
    is_myeloid = adata.obs["cell_type"].str.contains("Monocytes|Dendritic")
    query = adata[is_held].copy()
    estimated(query, reference=cpv.tl.fit_reference(adata[~is_held & ~is_myeloid], **KEYS))
    assert not cpv.get.adaptation(query)["adapted"].any()
    assert cpv.get.flags(query)["flagged"].all()


def test_copies_of_cells_and_training_cells_are_not_another_study(cohort, query, reference):
    copies = ad.concat([query] * 20, index_unique="-")
    estimated(copies, reference=reference)
    with pytest.warns(cpv.CellprevWarning, match="share cells"):
        estimated(cohort, reference=reference)
    for adata in copies, cohort:
        assert not cpv.get.adaptation(adata)["adapted"].any()
        assert NOVEL not in cpv.get.composition(adata)


@pytest.mark.slow
def test_real_tumours_with_and_without_their_type():
    adata = ad.read_h5ad(shared("transfer/ovarian.h5ad"))
    atlas, query = (adata[adata.obs["study"] == name].copy() for name in ("patients_11_13", "patients_12_14"))
    query.obs["truth"] = query.obs.pop("cell_type")
    cpv.tl.prevalence(query, **KEYS, reference=atlas)
    assert NOVEL not in cpv.get.composition(query)
    cpv.tl.prevalence(query, **KEYS, reference=atlas[atlas.obs["cell_type"] != "Epithelial"])
    assert_allclose(cpv.get.composition(query)[NOVEL], fractions(query)["Epithelial"], atol=0.05)
