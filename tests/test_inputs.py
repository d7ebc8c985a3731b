"""Data as users bring it gives the result of clean data, or a message."""

import copy
import logging
from functools import cache

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import KEYS, OWN, black_box, cell_intervals, estimated, fractions, noisy, shared, simulated, width
from numpy.testing import assert_allclose
from scipy import sparse

import cellprev as cpv


def with_x(adata, matrix):
    return ad.AnnData(matrix, obs=adata.obs.copy(), var=adata.var.copy())


def scaled(adata, total):
    return sparse.csr_matrix(adata.X.multiply(total / adata.X.sum(1)), dtype=np.float32)


def standardised(adata, keep):
    dense = scaled(adata, 1e4).log1p().toarray()
    result = with_x(adata, dense - dense.mean(0))
    if keep == "raw":
        result.raw = with_x(adata, scaled(adata, 1e4).log1p())
    elif keep == "layer":
        result.layers["umis"] = adata.X
    return result


def renamed(adata, names, **columns):
    result = adata.copy()
    result.var = pd.DataFrame(columns, index=list(names))
    return result


def ensembl(adata):
    return [f"ENSG{i:011}.{i % 7}" for i in range(adata.n_vars)]


def split_gene(adata):
    """Spread one gene's counts over two columns of the same name."""
    matrix = adata.X.toarray()
    top = int(np.argmax(adata.X.sum(0)))
    part = matrix[:, [top]] // 2
    matrix[:, [top]] -= part
    result = ad.AnnData(sparse.csr_matrix(np.c_[matrix, part]), obs=adata.obs.copy())
    result.var_names = [*adata.var_names, adata.var_names[top]]
    return result


def extra_genes(adata):
    matrix = sparse.hstack([sparse.csr_matrix((adata.n_obs, 9)), adata.X], format="csr")
    return ad.AnnData(
        matrix, obs=adata.obs.copy(), var=pd.DataFrame(index=[*(f"NEW{i}" for i in range(9)), *adata.var_names])
    )


def mixed_scales(adata):
    half = adata.n_obs // 2
    return with_x(adata, sparse.vstack([scaled(adata, 1e4).log1p()[:half], adata.X[half:]], format="csr"))


def stored(adata, path, reader):
    with ad.settings.override(allow_write_nullable_strings=True):
        adata.copy().write_zarr(path) if path.suffix == ".zarr" else adata.copy().write_h5ad(path)
    return reader(path)


def dask_backed(adata):
    import dask.array

    return with_x(adata, dask.array.from_array(adata.X.toarray(), chunks=(97, 100)))


def same_barcodes(adata):
    result = adata.copy()
    result.obs_names = ["AAAC"] * adata.n_obs
    return result


def with_antibodies(adata, scale):
    """Add proteins under the names of genes, with values on a scale of their own."""
    proteins = scale * np.random.default_rng(0).normal(1, 1, (adata.n_obs, 20))
    var = pd.DataFrame({"feature_types": ["Antibody Capture"] * 20 + ["Gene Expression"] * adata.n_vars})
    result = ad.AnnData(sparse.hstack([proteins, scaled(adata, 1e4).log1p()], format="csr"), obs=adata.obs.copy())
    result.var = var.set_axis([*adata.var_names[:20], *adata.var_names])
    return result


def with_peaks(adata):
    peaks = np.random.default_rng(0).poisson(5, (adata.n_obs, 50))
    var = pd.DataFrame(index=[*adata.var_names, *(f"chr1:{i}000-{i}500" for i in range(1, 51))])
    return ad.AnnData(sparse.hstack([adata.X, peaks], format="csr"), obs=adata.obs.copy(), var=var)


def filtered_with_raw(adata, *, marked):
    is_filtered = np.arange(adata.n_vars) % 2 == 0
    result = with_x(adata, sparse.csr_matrix(adata.X.multiply(~is_filtered)))
    result.raw = adata.copy()
    if marked:
        result.var["feature_is_filtered"] = is_filtered
    return result


def with_lists(adata):
    result = adata.copy()
    result.var["aliases"] = [[name] for name in adata.var_names]
    result.obs["chains"] = [{"number": i} for i in range(adata.n_obs)]
    return result


FORMS = {
    "antibodies": lambda a, _: with_antibodies(a, 300),
    "peaks": lambda a, _: with_peaks(a),
    "filtered and marked": lambda a, _: filtered_with_raw(a, marked=True),
    "filtered": lambda a, _: filtered_with_raw(a, marked=False),
    "genome prefix": lambda a, _: renamed(a, "GRCh38___" + a.var_names),
    "suffix": lambda a, _: renamed(a, a.var_names + "-rna"),
    "id and symbol": lambda a, _: renamed(a, map("|".join, zip(ensembl(a), a.var_names, strict=True))),
    "lists": lambda a, _: with_lists(a),
    "cpm": lambda a, _: with_x(a, scaled(a, 1e6)),
    "shares": lambda a, _: with_x(a, scaled(a, 1)),
    "small total": lambda a, _: with_x(a, scaled(a, 100)),
    "log cpm": lambda a, _: with_x(a, scaled(a, 1e6).log1p()),
    "log of 10,000": lambda a, _: with_x(a, scaled(a, 1e4).log1p()),
    "log of 100": lambda a, _: with_x(a, scaled(a, 100).log1p()),
    "log counts": lambda a, _: with_x(a, a.X.astype(np.float32).log1p()),
    "log2": lambda a, _: with_x(a, scaled(a, 1e5).log1p() / np.log(2)),
    "log10": lambda a, _: with_x(a, scaled(a, 1e4).log1p() / np.log(10)),
    "logs and counts together": lambda a, _: mixed_scales(a),
    "scaled with raw": lambda a, _: standardised(a, "raw"),
    "scaled with a layer": lambda a, _: standardised(a, "layer"),
    "genes reversed": lambda a, _: a[:, ::-1].copy(),
    "extra genes": lambda a, _: extra_genes(a),
    "ensembl": lambda a, _: renamed(a, ensembl(a), symbol=list(a.var_names)),
    "row numbers": lambda a, _: renamed(a, map(str, range(a.n_vars)), symbol=list(a.var_names)),
    "lower case": lambda a, _: renamed(a, a.var_names.str.lower()),
    "duplicate symbol": lambda a, _: split_gene(a),
    "dense": lambda a, _: with_x(a, a.X.toarray().astype(float)),
    "integers": lambda a, _: with_x(a, a.X.astype(np.int64)),
    "csc": lambda a, _: with_x(a, a.X.tocsc()),
    "sparse array": lambda a, _: with_x(a, sparse.csr_array(a.X)),
    "view": lambda a, _: a[np.arange(a.n_obs)],
    "backed": lambda a, folder: stored(a, folder / "a.h5ad", lambda path: ad.read_h5ad(path, backed="r")),
    "backed dense": lambda a, folder: stored(
        with_x(a, a.X.toarray()), folder / "a.h5ad", lambda path: ad.read_h5ad(path, backed="r")
    ),
    "backed csc": lambda a, folder: stored(
        with_x(a, a.X.tocsc()), folder / "a.h5ad", lambda path: ad.read_h5ad(path, backed="r")
    ),
    "zarr": lambda a, folder: stored(a, folder / "a.zarr", ad.read_zarr),
    "lazy": lambda a, folder: stored(a, folder / "a.zarr", ad.experimental.read_lazy),
    "dask": lambda a, _: dask_backed(a),
    "duplicate barcodes": lambda a, _: same_barcodes(a),
}


@cache
def clean(source):
    """Return a partly labelled cohort, its reference, its unlabelled part, and that part's results."""
    if source == "simulated":
        adata = simulated()
    else:
        adata = ad.read_h5ad(shared("kang2018_pbmc_ctrl.h5ad"))[::8].copy()
        adata.obs["cell_type"] = adata.obs["cell_type"].where(adata.obs["sample"].cat.codes < 6)
    reference = cpv.tl.fit_reference(adata, **KEYS)
    query = adata[adata.obs["cell_type"].isna()].copy()
    done = query.copy()
    cpv.tl.classify(done, reference)
    return (
        adata,
        reference,
        query,
        estimated(done, reference=reference),
        cpv.get.probabilities(done, key="predicted_type"),
    )


quiet = pytest.mark.filterwarnings("ignore:.*names are not unique")


@quiet
@pytest.mark.parametrize("source", ["simulated", "real"])
@pytest.mark.parametrize("form", FORMS)
def test_query_in_any_form(form, source, tmp_path):
    _, reference, query, expected, probabilities = clean(source)
    query = FORMS[form](query, tmp_path)
    assert_allclose(estimated(query, reference=reference), expected, atol=0.005)
    cpv.tl.classify(query, reference)
    difference = np.abs(cpv.get.probabilities(query, key="predicted_type").to_numpy() - probabilities.to_numpy())
    assert np.quantile(difference, 0.99) < 1e-4  # rounding can send a cell down another branch of a tree


@quiet
@pytest.mark.parametrize("form", FORMS)
def test_reference_in_any_form(form, tmp_path):
    adata, _, query, expected, _ = clean("simulated")
    reference = cpv.tl.fit_reference(FORMS[form](adata, tmp_path), **KEYS)
    assert_allclose(estimated(query.copy(), reference=reference)["estimate"], expected["estimate"], atol=0.003)


@quiet
@pytest.mark.parametrize("form", ["log2", "duplicate symbol", "dense", "backed", "dask", "scaled with a layer"])
def test_preprocessing_in_any_form(form, query, tmp_path):
    other = FORMS[form](query, tmp_path)
    cpv.pp.log_tpm(other, key_added="tpm")
    assert_allclose(
        sparse.csr_matrix(other.layers["tpm"])[:, :5].toarray(), scaled(query, 1e6).log1p()[:, :5].toarray(), atol=1e-3
    )
    del other.layers["tpm"]
    for adata in query, other:
        cpv.pp.pca(adata)
    assert abs(np.corrcoef(query.obsm["X_pca"][:, 0], other.obsm["X_pca"][:, 0])[0, 1]) > 0.9999


def test_ensembl_query_with_the_link_on_the_reference(cohort, query):
    cohort.var["gene_ids"] = [name.split(".")[0] for name in ensembl(cohort)]
    reference = cpv.tl.fit_reference(cohort, **KEYS)
    assert estimated(renamed(query, ensembl(query)), reference=reference).equals(estimated(query, reference=reference))


def test_cells_do_not_depend_on_their_company(cohort):
    _, reference, query, expected, probabilities = clean("simulated")
    alone = query[query.obs["sample"] == "s5"][::-1].copy()
    cpv.tl.classify(alone, reference)
    assert_allclose(cpv.get.probabilities(alone, key="predicted_type"), probabilities.loc[alone.obs_names], atol=1e-5)
    shuffled = cohort[np.random.default_rng(0).permutation(cohort.n_obs)].copy()
    assert_allclose(estimated(shuffled, **KEYS).loc[["s4", "s5"], "estimate"], expected["estimate"], atol=1e-3)


def test_real_log2_on_both_sides():
    adata = ad.read_h5ad(shared("tirosh2016_melanoma.h5ad"))
    largest = adata.obs["sample"].value_counts().index[0]
    found = estimated(adata, **KEYS, query_samples=largest).loc[largest, "estimate"]
    assert_allclose(found, fractions(adata, "cell_type").loc[largest], atol=0.03)


def test_log_says_which_matrix_was_used(query, reference, caplog):
    with caplog.at_level(logging.WARNING, "cellprev"):
        cpv.tl.classify(standardised(query, "layer"), reference)
    assert "layers['umis']" in caplog.text


def spoiled(adata, value):
    result = adata.copy()
    result.X.data[result.X.indptr[-40] + 1] = result.X.data[result.X.indptr[50]] = value
    return result


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda a: standardised(a, None), "scaled, and neither"),
        (lambda a: spoiled(a, np.nan), "NaN or infinite"),
        (lambda a: spoiled(a, np.inf), "NaN or infinite"),
        (lambda a: spoiled(a, -1), "negative"),
    ],
)
def test_unusable_values_change_nothing(cohort, reference, spoil, message):
    adata = spoil(cohort)
    before = copy.deepcopy((list(adata.obs), list(adata.obsm), dict(adata.uns)))
    calls = [
        lambda: cpv.tl.prevalence(adata, **KEYS),
        lambda: cpv.tl.fit_reference(adata, **KEYS),
        lambda: cpv.tl.fit_classifier(adata, label_key="cell_type"),
        lambda: cpv.tl.classify(adata, reference),
        lambda: cpv.tl.validate(adata, **KEYS),
        lambda: cpv.pp.log_tpm(adata),
        lambda: cpv.pp.pca(adata),
    ]
    for call in calls:
        with pytest.raises(ValueError, match=message):
            call()
    assert (list(adata.obs), list(adata.obsm), dict(adata.uns)) == before


def test_genes_are_never_matched_by_position(query, reference):
    for names in ensembl(query), map(str, range(query.n_vars)):
        with pytest.raises(ValueError, match=r"GENE0.*the query's like '(ENSG|0)"):
            cpv.tl.prevalence(renamed(query, names), sample_key="sample", reference=reference)


def test_missing_genes_widen_the_intervals(query, reference):
    tables = []
    for adata in query, query[:, ::2].copy():
        cpv.tl.prevalence(adata, sample_key="sample", reference=reference)
        tables.append(cpv.get.prevalence(adata, scope="cells"))
    assert width(tables[1]) > 1.5 * width(tables[0])
    assert pd.Series(fractions(query).stack().to_numpy()).between(tables[1]["lower"], tables[1]["upper"]).all()


@pytest.mark.parametrize("method", ["hierarchical", "bayes", "cc", "em", "rir"])
def test_empty_cells_one_cell_and_an_empty_category(query, reference, method):
    matrix = query.X.toarray()
    matrix[1:21] = 0
    adata = with_x(query, matrix)
    adata.obs["sample"] = pd.Categorical(["one"] + ["empty"] * 20 + ["rest"] * 299, ["unused", "one", "empty", "rest"])
    found = estimated(adata, reference=reference, method=method)
    assert found.notna().all(axis=None)
    assert set(found.index.get_level_values("sample")) == {"one", "empty", "rest"}
    assert width(found.loc["one"]) > 0.5
    assert cpv.get.flags(adata, samples="empty")["flagged"].all()
    if method == "hierarchical":
        assert width(found.loc["empty"]) > 0.6


@pytest.fixture
def boxed():
    return black_box(noisy(2), [[1, 1], [2, 1], [1, 3]], 2)


@pytest.mark.parametrize("kind", [float, "Int64", "boolean", "string", object, "category"])
def test_labels_and_samples_of_any_dtype(boxed, kind):
    expected = estimated(boxed, **OWN)["estimate"].to_numpy()
    for key in "cell_type", "predicted":
        numbers = boxed.obs[key].cat.codes.astype("Int64").mask(boxed.obs[key].isna())
        boxed.obs[key] = numbers.astype(kind)
    boxed.obs["sample"] = pd.Categorical(boxed.obs["sample"].cat.codes, [0, 1, 2, 9])
    assert_allclose(estimated(boxed, **OWN)["estimate"], expected, atol=1e-6)


@pytest.mark.parametrize("blank", [np.nan, None, "", "  "])
def test_blank_labels(boxed, blank):
    expected = estimated(boxed, **OWN)
    boxed.obs["cell_type"] = pd.Series(
        [blank if pd.isna(v) else v for v in boxed.obs["cell_type"]], boxed.obs_names, object
    )
    assert estimated(boxed, **OWN).equals(expected)


@pytest.mark.parametrize("placeholder", ["Unknown", "unassigned", "nan"])
def test_placeholders_are_never_silently_a_type(boxed, placeholder):
    expected = estimated(boxed, **OWN)
    boxed.obs["cell_type"] = boxed.obs["cell_type"].astype(object).fillna(placeholder)
    for function in cpv.tl.prevalence, cpv.tl.fit_reference, cpv.tl.validate:
        with pytest.raises(ValueError, match=f"unlabelled=\\['{placeholder}'\\]"):
            function(boxed, **OWN)
    assert estimated(boxed, **OWN, unlabelled=placeholder).equals(expected)
    assert placeholder in estimated(boxed, **OWN, unlabelled=[]).index.get_level_values("cell_type")


def test_case_and_spaces_make_no_new_type(boxed):
    expected = estimated(boxed, **OWN)
    labels = boxed.obs["cell_type"].astype(object)
    labels.iloc[:100] = "\xa0" + labels.iloc[:100].str.lower() + " "
    boxed.obs["cell_type"] = labels
    boxed.obs["predicted"] = boxed.obs["predicted"].cat.rename_categories(str.lower)
    assert estimated(boxed, **OWN).equals(expected)


def with_one_labelled_tumour_cell(cohort, kept):
    """Return the tumour's intervals in the unlabelled samples, with its true share and their flags."""
    tumour = np.flatnonzero(cohort.obs["cell_type"] == "Tumour")
    adata = cohort[np.setdiff1d(np.arange(cohort.n_obs), np.delete(tumour, kept))].copy()
    cpv.tl.prevalence(adata, **KEYS)
    found = cell_intervals(adata, samples=["s4", "s5"]).xs("Tumour", level="cell_type")
    flags = cpv.get.flags(adata).set_index("sample")
    return found.assign(truth=fractions(adata)["Tumour"], flagged=flags["flagged"])


@pytest.mark.parametrize("kept", range(4))
def test_type_with_one_labelled_cell(cohort, kept):
    found = with_one_labelled_tumour_cell(cohort, kept)
    # The classifier finds hardly any of these cells, so only the interval can reach toward them, flagged or not.
    assert found.loc["s5", "flagged"]
    assert (found["upper"] > 0.75 * found["truth"]).all()


def test_one_labelled_donor(cohort):
    cpv.tl.prevalence(cohort, **KEYS, query_samples=["s1", "s2", "s3"])
    found = cell_intervals(cohort).drop("s0")
    assert fractions(cohort).drop("s0").stack().between(found["lower"], found["upper"]).mean() >= 0.9
    assert width(found) < 0.2


@pytest.mark.parametrize("source", ["prediction_key", "probability_key"])
@pytest.mark.parametrize("method", ["hierarchical", "bayes", "bbs", "ml", "em", "rir_soft"])
def test_outputs_that_are_not_the_types(source, method):
    rates = [[0.6, 0.3, 0.05, 0, 0.05], [0.05, 0, 0.8, 0.1, 0.05], [0, 0.05, 0.05, 0.8, 0.1]]
    adata = black_box(
        rates, [[1, 1, 1], [2, 1, 1], [1, 1, 2], [1, 6, 2]], 3, n_cells=2000, outputs=[*"0123", "Unassigned"]
    )
    adata.obsm["predicted"] = noisy(5, 0.9)[adata.obs["predicted"].cat.codes]
    found = estimated(adata, **KEYS, **{source: "predicted"}, method=method)
    assert_allclose(found["estimate"], fractions(adata).stack(), atol=0.07 if method == "hierarchical" else 0.04)


def test_coarser_outputs_leave_the_split_uncertain():
    compositions = np.random.default_rng(0).dirichlet([3, 3, 3], 8)
    adata = black_box([[0.98, 0.02], [0.02, 0.98], [0.02, 0.98]], compositions, 7, outputs=["A", "Lymphoid"])
    cpv.tl.prevalence(adata, **OWN)
    found = cpv.get.prevalence(adata, samples="s7", scope="cells").set_index("cell_type")
    assert width(found.loc[["B"]]) > 5 * width(found.loc[["A"]])


def test_output_that_only_the_query_has_is_flagged(boxed):
    boxed.obs["predicted"] = boxed.obs["predicted"].astype(object).mask(np.arange(boxed.n_obs) >= 1620, "Neuron")
    cpv.tl.prevalence(boxed, **OWN, method=["hierarchical", "cc", "bbs"])
    diagnostics = cpv.get.diagnostics(boxed, samples="s2")
    assert diagnostics["flagged"].all()
    assert_allclose(diagnostics["unknown_fraction"], 0.3)


def test_classifier_that_saw_the_labels(boxed):
    boxed.obs["predicted"] = boxed.obs["truth"]
    with pytest.warns(cpv.CellprevWarning, match="probably saw these cells"):
        cpv.tl.confusion(boxed, label_key="cell_type", prediction_key="predicted")


def test_shared_cells_or_donors(cohort, query):
    reference = cpv.tl.fit_reference(cohort, **KEYS, donor_key="donor")
    disguised = with_x(cohort[:100], scaled(cohort[:100], 1e4).log1p())
    disguised.obs = pd.DataFrame({"sample": "new"}, [f"x{i}" for i in range(100)])
    query.obs["donor"] = "s0"
    for adata in disguised, query:
        with pytest.warns(cpv.CellprevWarning, match="share cells, a name or a donor"):
            cpv.tl.prevalence(adata, sample_key="sample", reference=reference)


def test_doubtful_cells_left_blank():
    adata = simulated(n_labelled=6, separation=0.7)
    cpv.tl.classify(adata, cpv.tl.fit_classifier(adata, label_key="cell_type"))
    confidence = cpv.get.probabilities(adata, key="predicted_type").max(axis=1)
    adata.obs["cell_type"] = adata.obs["truth"].where(
        confidence.groupby(adata.obs["sample"], observed=True).rank(pct=True) > 0.3
    )
    cpv.tl.prevalence(adata, **KEYS)
    assert cpv.get.flags(adata)["reason"].str.contains("labelled in full").all()
    found = cpv.get.prevalence(adata, level=0.9, scope="cells")
    assert (
        pd.Series(fractions(adata).stack().to_numpy()).between(found["lower"] - 1e-6, found["upper"] + 1e-6).mean()
        >= 0.85
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample_key": "Sample"}, "not a column.*'sample', 'truth'"),
        ({"label_key": "celltype"}, "not a column.*'cell_type'"),
        ({"label_key": None, "prediction_key": None}, "No cell has a label.*'truth'"),
        ({"label_key": "blank"}, "No cell has a label"),
        ({"sample_key": "gappy"}, "1 cells have no value"),
        ({"sample_key": "barcode"}, "barcodes"),
        ({"label_key": "barcode"}, "barcodes"),
        ({"donor_key": "truth"}, "varies within 's0'"),
        ({"method": "magic"}, "must be one of"),
        ({"use_rep": "X_pca"}, "only one of"),
        ({"query_samples": ["s9"]}, "'s9', but the samples are"),
        ({"key_added": "a/b"}, "without '/'"),
        ({"reference": "file.h5"}, "must come from"),
    ],
)
def test_bad_options_get_a_message(boxed, options, message):
    boxed.obs = boxed.obs.assign(blank=np.nan, barcode=boxed.obs_names, gappy=[None] + ["s"] * (boxed.n_obs - 1))
    with pytest.raises(ValueError, match=message):
        cpv.tl.prevalence(boxed, **OWN | options)
    assert not boxed.uns


def test_limits():
    obs = pd.DataFrame({"many": np.arange(100_000) % 20_001, "types": np.arange(100_000) % 1001}).rename(index=str)
    with pytest.raises(ValueError, match="limit is 20,000"):
        cpv.tl.prevalence(ad.AnnData(obs=obs), sample_key="many")
    with pytest.raises(ValueError, match="limit is 1,000"):
        cpv.tl.prevalence(ad.AnnData(obs=obs), sample_key="types", label_key="types")


def test_stale_results_are_refused_for_the_samples_that_changed(boxed):
    cpv.tl.prevalence(boxed, **OWN)
    expected = cpv.get.prevalence(boxed)
    assert cpv.get.prevalence(boxed[::-1]).equals(expected)
    assert cpv.get.prevalence(boxed[600:])["sample"].unique().tolist() == ["s1", "s2"]
    relabelled = boxed.copy()
    relabelled.obs.loc["c1799", "cell_type"] = "A"
    for adata in boxed[:-1], relabelled:
        for read in cpv.get.prevalence, cpv.get.diagnostics, cpv.get.composition, cpv.pl.prevalence:
            with pytest.raises(ValueError, match="stale: cells of 's2' were"):
                read(adata)
        assert cpv.get.prevalence(adata, samples="s0").equals(expected[:2])
