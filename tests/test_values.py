"""Values that are not plain counts of measured genes in cells."""

import logging

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import KEYS, error, estimated, save, shared, simulated, two_studies
from numpy.testing import assert_allclose
from scipy import sparse

import cellprev as cpv
from cellprev._input import find_expression


def plain(adata, layer=None, values=None):
    """Return the values as the classifiers get them."""
    blocks = find_expression(adata, layer, values).map(lambda block, _: block, np.arange(adata.n_obs), "")
    return sparse.vstack(list(blocks)).toarray()


def corrected(adata, kind, depth):
    """Thin the counts to a median depth, and leave them fractional."""
    rng = np.random.default_rng(0)
    x = sparse.csr_matrix(adata.X, dtype=float, copy=True)
    x.data = rng.binomial(x.data.astype(int), min(1, depth / np.median(np.asarray(x.sum(1))))).astype(float)
    x.eliminate_zeros()
    factors = {
        "SoupX": rng.uniform(0.9, 1, x.nnz),
        "decontX": rng.beta(4, 1, x.shape[1])[x.indices] ** rng.uniform(0.2, 2, x.shape[0]).repeat(np.diff(x.indptr)),
        "alevin": np.where(rng.random(x.nnz) < 0.2, rng.random(x.nnz), 1),
    }
    x.data *= factors[kind]
    return ad.AnnData(x.astype(np.float32), obs=adata.obs.copy(), var=adata.var.copy())


@pytest.fixture(params=["simulated", "kang2018_pbmc.h5ad", "transfer/pancreas.h5ad"], scope="module")
def counts(request):
    if request.param == "simulated":
        return simulated(n_donors=2, n_genes=2000, depth=3000)
    return ad.read_h5ad(shared(request.param))[::12].copy()


@pytest.mark.parametrize("depth", [60, 200, 1000, 5000])
@pytest.mark.parametrize("kind", ["SoupX", "decontX", "alevin"])
def test_fractional_counts_are_told_from_their_logs(counts, kind, depth):
    adata = corrected(counts, kind, depth)
    expected = adata.X.toarray()
    assert_allclose(plain(adata), expected)
    adata.X = adata.X.log1p()
    assert_allclose(plain(adata), expected, rtol=1e-4, atol=1e-6)


def test_fractional_counts_in_one_small_sample(query):
    x = sparse.vstack([query.X] * 10, format="lil")
    x[30:90] = corrected(query[:60], "SoupX", 150).X
    assert_allclose(plain(ad.AnnData(x.tocsr())), x.toarray())


@pytest.mark.parametrize("base", [None, 2, 3, 10])
def test_recorded_base_outranks_the_guess(query, base):
    adata = corrected(query, "decontX", 400)
    expected = adata.X.toarray()
    adata.layers["decontX"] = adata.X
    adata.X = adata.X.log1p() / np.float32(np.log(base or np.e))
    adata.uns["log1p"] = {"base": base}
    assert_allclose(plain(adata), expected, rtol=1e-4, atol=1e-6)
    assert_allclose(plain(adata, "decontX"), expected)  # the note is of X


def test_option_overrules_and_the_log_says_what_was_taken(query, caplog):
    adata = corrected(query, "SoupX", 30)
    with caplog.at_level(logging.WARNING, "cellprev"):
        plain(adata)
    assert "taken to be not logged" in caplog.text
    assert_allclose(plain(adata, values="log2"), 2 ** adata.X.toarray() - 1, rtol=1e-4, atol=1e-6)
    logs = ad.AnnData(query.X.log1p())
    assert_allclose(plain(logs, values="counts"), logs.X.toarray())


def test_log_tpm_leaves_antibodies_as_they_are(query):
    query.var["feature_types"] = np.where(np.arange(query.n_vars) % 50 == 49, "Antibody Capture", "Gene Expression")
    is_gene = (query.var["feature_types"] == "Gene Expression").to_numpy()
    before = query.X.toarray()
    cpv.pp.log_tpm(query, target_sum=100)
    assert_allclose(query.X.toarray()[:, ~is_gene], before[:, ~is_gene])
    assert_allclose(np.expm1(query.X.toarray()[:, is_gene]).sum(1), 100, rtol=1e-4)


def test_two_genomes_are_not_summed(query, reference):
    both = ad.concat([query, query], axis=1, keys=["GRCh38", "mm10"], index_unique="_", merge="first")
    both.var_names = ["_".join(name.split("_")[::-1]) for name in both.var_names]
    with pytest.raises(ValueError, match="GRCh38_GENE0"):
        cpv.tl.classify(both, reference)


def padded(adata, is_measured, samples):
    x = adata.X.toarray()
    x[np.ix_(adata.obs["sample"].isin(samples), ~is_measured)] = 0
    return ad.AnnData(sparse.csr_matrix(x), obs=adata.obs.copy(), var=adata.var.copy())


def some_genes(adata, share, seed=0):
    return np.random.default_rng(seed).random(adata.n_vars) < share


@pytest.mark.parametrize("share", [0.4, 0.7, 0.9])
@pytest.mark.parametrize("samples", [["s4"], ["s4", "s5"]])
def test_padded_genes_are_as_if_left_out(query, reference, share, samples):
    is_measured = some_genes(query, share)
    found = estimated(padded(query, is_measured, samples), reference=reference)
    left_out = estimated(query[:, is_measured].copy(), reference=reference)
    whole = estimated(query, reference=reference)
    for name in "s4", "s5":
        assert_allclose(found.loc[name], (left_out if name in samples else whole).loc[name], atol=0.015)


def test_samples_that_lack_different_genes(query, reference):
    panels = {"s4": some_genes(query, 0.6), "s5": some_genes(query, 0.6, seed=1)}
    parts = [query[query.obs["sample"] == name, genes].copy() for name, genes in panels.items()]
    found = estimated(ad.concat(parts, join="outer"), reference=reference)
    assert_allclose(found, pd.concat([estimated(part, reference=reference) for part in parts]), atol=0.015)


def test_padding_in_samples_too_small_to_show_it(query, reference):
    query.obs["sample"] = np.arange(query.n_obs) % 40
    is_measured = some_genes(query, 0.5)
    found = estimated(padded(query, is_measured, range(40)), reference=reference)
    assert_allclose(found, estimated(query[:, is_measured].copy(), reference=reference), atol=0.02)


def test_padded_query_of_another_study():
    atlas, query = two_studies([[70, 50, 90, 40]] * 3, [[20, 120, 40, 20], [90, 10, 30, 70]], separation=1.2)
    reference = cpv.tl.fit_reference(atlas, **KEYS)
    is_measured = some_genes(query, 0.5)
    found = estimated(padded(query, is_measured, ["q0", "q1"]), reference=reference)
    assert_allclose(
        found["estimate"], estimated(query[:, is_measured].copy(), reference=reference)["estimate"], atol=0.02
    )


def test_padded_samples_of_the_reference(cohort, query):
    is_measured = some_genes(cohort, 0.6)
    reference = cpv.tl.fit_reference(padded(cohort, is_measured, ["s0", "s1"]), **KEYS)
    expected = estimated(query, reference=cpv.tl.fit_reference(cohort[:, is_measured].copy(), **KEYS))
    assert_allclose(estimated(query, reference=reference)["estimate"], expected["estimate"], atol=0.015)


def test_marked_genes_are_left_out_without_raw(query, reference):
    is_measured = np.arange(query.n_vars) > 3
    marked = padded(query, is_measured, ["s4", "s5"])
    marked.var["feature_is_filtered"] = ~is_measured
    assert estimated(marked, reference=reference).equals(estimated(query[:, is_measured].copy(), reference=reference))


def test_the_markers_of_an_absent_type_are_not_padding(query, reference, caplog):
    estimated(query[query.obs["truth"] == "B"].copy(), reference=reference)
    assert "not measured" not in caplog.text


def with_droplets(adata, n_droplets, depth):
    rng = np.random.default_rng(0)
    soup = np.asarray(adata.X.sum(0)).ravel() / adata.X.sum()
    samples = rng.choice(adata.obs["sample"].unique().astype(str), n_droplets)
    obs = pd.DataFrame({"sample": samples}, [f"droplet{i}" for i in range(n_droplets)])
    x = sparse.csr_matrix(rng.poisson(depth * soup, (n_droplets, adata.n_vars)), dtype=np.float32)
    return ad.concat([ad.AnnData(x, obs=obs, var=adata.var), adata], join="outer")


@pytest.mark.parametrize(("n_droplets", "depth"), [(2000, 0), (100, 2)])
def test_empty_barcodes_are_not_cells(cohort, n_droplets, depth):
    expected = estimated(cohort, **KEYS)
    adata = with_droplets(cohort, n_droplets, depth)  # in the labelled samples too
    assert_allclose(estimated(adata, **KEYS), expected, atol=1e-3)
    assert cpv.get.flags(adata)[["n_cells", "flagged"]].equals(cpv.get.flags(cohort)[["n_cells", "flagged"]])
    assert adata.obs["prevalence_type"].isna().sum() == n_droplets
    cpv.tl.pick_cells(adata, 150)
    assert not adata.obs["to_check"].iloc[:n_droplets].any()


@pytest.mark.parametrize("form", ["dense", "backed", "stored zeros"])
def test_empty_barcodes_in_any_form(query, reference, form, tmp_path):
    adata = with_droplets(query, 200, 500 if form == "stored zeros" else 0)
    adata.X.data[: adata.X.indptr[200]] = 0
    if form == "dense":
        adata.X = adata.X.toarray()
    else:
        save(adata, tmp_path / "a.h5ad")
        adata = ad.read_h5ad(tmp_path / "a.h5ad", backed="r")
    assert_allclose(estimated(adata, reference=reference), estimated(query, reference=reference), atol=1e-3)


@pytest.mark.parametrize("depth", [1, 25])
@pytest.mark.parametrize("logged", [False, True])
def test_unfiltered_matrix_is_refused(query, reference, depth, logged):
    adata = with_droplets(query, 3000, depth / 2 if logged else depth)
    if logged:
        cpv.pp.log_tpm(adata)
    with pytest.raises(ValueError, match="'s4', 's5' are empty droplets"):
        cpv.tl.prevalence(adata, sample_key="sample", reference=reference)


def test_shallow_cells_are_cells(query, reference):
    adata = corrected(query, "SoupX", 25)
    cpv.tl.prevalence(adata, sample_key="sample", reference=reference)
    assert cpv.get.flags(adata)["n_cells"].sum() == adata.n_obs


@pytest.mark.parametrize("design", ["one for each type", "two for each type", "one donor, one type apart", "impure"])
def test_reference_of_sorted_populations(cohort, query, reference, design):
    atlas = cohort[cohort.obs["cell_type"].notna()].copy()
    types, donors = atlas.obs["cell_type"].astype(str), atlas.obs["sample"]
    atlas.obs["sample"] = {
        "one for each type": types,
        "two for each type": types + (donors.cat.codes % 2).astype(str),
        "one donor, one type apart": types == "Tumour",
        "impure": types.mask(np.arange(atlas.n_obs) % 25 == 0, "B"),
    }[design]
    sorted_reference = cpv.tl.fit_reference(atlas, **KEYS)
    assert np.trace(sorted_reference.confusion) > 0.95 * np.trace(reference.confusion)
    cpv.tl.prevalence(query, sample_key="sample", reference=sorted_reference, method=["hierarchical", "cc"])
    assert error(query, method="hierarchical") < error(query, method="cc") + 0.005


def test_sorted_populations_cannot_be_left_out(query):
    with pytest.raises(ValueError, match="none can be left out"):
        cpv.tl.validate(query, sample_key="truth", label_key="truth")
