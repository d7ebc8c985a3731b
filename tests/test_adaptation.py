"""References from another study, on simulated platforms with a known truth."""

import logging
from functools import cache

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import KEYS, TYPES, error, estimated, fractions, on_another_platform, shared, two_studies, width
from numpy.testing import assert_allclose
from scipy import sparse

import cellprev as cpv
from cellprev._adapt import survey
from cellprev._quantify import METHODS

ATLAS = [[70, 50, 90, 40]] * 4
QUERY = [[20, 120, 40, 20], [90, 10, 30, 70], [10, 30, 150, 10], [50, 50, 50, 50]]


@cache
def _studies():
    atlas, query = two_studies(ATLAS, QUERY, separation=1.2)
    return atlas, query, cpv.tl.fit_reference(atlas, **KEYS)


@pytest.fixture
def atlas():
    return _studies()[0].copy()


@pytest.fixture
def query():
    return _studies()[1].copy()


@pytest.fixture
def reference():
    return _studies()[2]


def test_type_too_small_for_a_profile_is_not_ruled_out(atlas, query):
    tumour = np.flatnonzero(atlas.obs["cell_type"] == "Tumour")
    reference = cpv.tl.fit_reference(atlas[np.setdiff1d(np.arange(atlas.n_obs), tumour[2:])].copy(), **KEYS)
    estimated(query, reference=reference)
    assert cpv.get.adaptation(query)["adapted"].all()
    probabilities = query.obsm["prevalence_probabilities"][:, list(reference.types).index("Tumour")]
    is_tumour = query.obs["truth"] == "Tumour"
    assert probabilities[is_tumour].mean() > 2 * probabilities[~is_tumour].mean() > 0


def test_adapting_corrects_a_platform_and_says_so_once(query, reference, caplog):
    estimated(query, reference=reference, adapt=False)
    unadapted = error(query)
    assert cpv.get.flags(query)["flagged"].all()
    with caplog.at_level(logging.WARNING, "cellprev"):
        found = estimated(query, reference=reference)
    assert error(query) < 0.5 * unadapted
    assert fractions(query).stack().between(found["lower"], found["upper"]).all()
    assert not cpv.get.flags(query)["flagged"].any()
    assert caplog.text.count("another study") == 1
    (batch,) = cpv.get.adaptation(query).itertuples()
    cpv.tl.classify(query, reference)
    assert batch.adapted
    assert batch.relabelled == pytest.approx(
        (query.obs["prevalence_type"] != query.obs["predicted_type"]).mean(), abs=0.01
    )


def test_within_one_study_nothing_changes(atlas):
    adapted, plain = (estimated(atlas, **KEYS, query_samples="a3", adapt=adapt) for adapt in (True, False))
    assert adapted.equals(plain)


def test_each_cell_gets_its_likeliest_type(query, reference):
    cpv.tl.prevalence(query, sample_key="sample", reference=reference, key_added="mine")
    probabilities = cpv.get.probabilities(query, key="mine")
    assert (query.obs["mine_type"].astype(str) == probabilities.idxmax(axis=1)).all()
    assert_allclose(query.obs["mine_confidence"], probabilities.max(axis=1))
    assert (query.obs["mine_type"] == query.obs["truth"]).mean() > 0.9


@pytest.mark.parametrize("present", [["B"], ["Mono", "Tumour"]], ids=str)
def test_absent_types_take_hardly_any_cells(query, reference, present):
    query = query[query.obs["truth"].isin(present)].copy()
    estimated(query, reference=reference)
    assert cpv.get.adaptation(query)["adapted"].all()
    assert cpv.get.composition(query).drop(columns=present).sum(axis=1).mean() < 0.06


def test_a_biopsy_alone_stays_within_its_interval(query, reference):
    together = estimated(query, reference=reference)
    for name in "q0", "q2":
        alone = estimated(query[query.obs["sample"] == name].copy(), reference=reference)
        assert alone["estimate"].between(together.loc[[name], "lower"], together.loc[[name], "upper"]).all()


@pytest.mark.parametrize("n_cells", [1, 2, 3, 8, 12, 30])
def test_tiny_queries_get_wide_intervals(query, reference, n_cells):
    found = estimated(query[:n_cells].copy(), reference=reference)
    assert found["estimate"].sum() == pytest.approx(1)
    assert width(found) > 0.5 / n_cells


@pytest.mark.parametrize("method", [name for name in METHODS if name != "acc"])
def test_every_method_reads_the_adapted_classifier(query, reference, method):
    estimated(query, reference=reference, method=method)
    assert error(query) < 0.07


@pytest.mark.parametrize("surveyed", [(3000, 3000), (300, 300)])
def test_order_scale_and_storage_do_not_matter(query, reference, surveyed, tmp_path, monkeypatch):
    import dask.array

    monkeypatch.setattr(survey, "SURVEYED_CELLS", surveyed)
    expected = estimated(query.copy(), reference=reference)["estimate"]
    with ad.settings.override(allow_write_nullable_strings=True):
        query.write_h5ad(tmp_path / "query.h5ad")
    logs = sparse.csr_matrix(query.X.multiply(1e4 / query.X.sum(1)), dtype=np.float32).log1p()
    forms = [
        query[np.random.default_rng(0).permutation(query.n_obs)][:, np.arange(query.n_vars)[::-1]].copy(),
        ad.AnnData(logs, obs=query.obs, var=query.var),
        ad.read_h5ad(tmp_path / "query.h5ad", backed="r"),
        ad.AnnData(dask.array.from_array(query.X.toarray(), chunks=(150, -1)), obs=query.obs, var=query.var),
    ]
    for form in forms:
        assert_allclose(estimated(form, reference=reference)["estimate"], expected, atol=0.005)


def test_cells_without_counts_in_an_adapted_batch(query, reference):
    matrix = query.X.toarray()
    matrix[:40] = 0
    query.X = sparse.csr_matrix(matrix)
    assert estimated(query, reference=reference).notna().all(axis=None)
    n_cells = query.obs["sample"].value_counts(sort=False) - [40, 0, 0, 0]
    assert cpv.get.flags(query)["n_cells"].tolist() == n_cells.tolist()


def in_two_batches():
    atlas, query = two_studies(ATLAS, QUERY * 2, separation=1.2, platform={"sd": 0, "depth": 1})
    is_later = query.obs["sample"].cat.codes >= 4
    query = ad.concat([query[~is_later], on_another_platform(query[is_later])])
    query.obs["batch"] = np.where(is_later, "later", "same")
    return cpv.tl.fit_reference(atlas, **KEYS), query


def test_batches_are_adapted_apart_and_can_be_run_apart():
    reference, query = in_two_batches()
    expected = estimated(query, reference=reference, batch_key="batch")
    assert cpv.get.adaptation(query).set_index("batch")["adapted"].to_dict() == {"same": False, "later": True}
    parts = [query[query.obs["batch"] == name].copy() for name in ("same", "later")]
    for part in parts:
        estimated(part, reference=reference, batch_key="batch")
    assert_allclose(cpv.get.prevalence(cpv.tl.gather(parts))[list(expected)], expected, atol=1e-4)
    with pytest.raises(ValueError, match="varies within 'q0'"):
        estimated(query, reference=reference, batch_key="truth")


def test_a_sample_that_stands_out_from_its_batch_is_flagged():
    atlas, query = two_studies(ATLAS, QUERY * 2, separation=1.2)
    is_odd = query.obs["sample"] == "q7"
    query = ad.concat([query[~is_odd], on_another_platform(query[is_odd], sd=1.5, depth=0.7, seed=1)])
    estimated(query, reference=atlas, label_key="cell_type")
    assert cpv.get.flags(query).query("flagged")["sample"].tolist() == ["q7"]


@pytest.mark.parametrize("batch_key", ["batch", None])
def test_comparison_says_when_batch_and_group_go_together(batch_key):
    reference, query = in_two_batches()
    estimated(query, reference=reference, batch_key=batch_key)
    with pytest.warns(cpv.CellprevWarning, match="Batch and group cannot be told apart"):
        cpv.tl.compare(query, group_key="batch")
    assert "Batch and group cannot be told apart" in cpv.report.html(query)
    query.obs["arm"] = query.obs["sample"].isin(["q0", "q1", "q6", "q7"])
    cpv.tl.compare(query, group_key="arm")
    assert not cpv.get.settings(query, key="comparison")["confounding"]


def test_a_planted_change_survives_adapting():
    rng = np.random.default_rng(0)
    is_treated = np.arange(12) >= 6
    shares = np.where(is_treated[:, None], [6, 3, 4, 3], [2, 3, 4, 3]) * rng.lognormal(0, 0.1, (12, 4))
    atlas, query = two_studies(ATLAS, [rng.multinomial(300, row / row.sum()) for row in shares], separation=1.5)
    query.obs["treated"] = is_treated[query.obs["sample"].cat.codes]
    effects = []
    for options in {"label_key": "truth"}, {}:
        estimated(query, reference=cpv.tl.fit_reference(atlas, **KEYS), **options)
        cpv.tl.compare(query, group_key="treated")
        effects.append(cpv.get.comparison(query).set_index("cell_type")["effect"])
    assert cpv.get.adaptation(query)["adapted"].all()
    assert effects[1]["B"] == pytest.approx(effects[0]["B"], rel=0.1)
    assert cpv.get.comparison(query).query("significant")["cell_type"].tolist() == ["B"]


def test_labelled_cells_serve_as_the_reference(atlas, query, reference):
    assert estimated(query, reference=atlas, label_key="cell_type").equals(estimated(query, reference=reference))
    with pytest.raises(ValueError, match="reference's cell types"):
        estimated(query, reference=atlas)
    with pytest.raises(ValueError, match=r"In the reference: .*'truth'.* is not a column"):
        estimated(query, reference=atlas, label_key="truth")


def test_a_panel_is_served_as_by_a_refitted_reference():
    atlas, query = two_studies(ATLAS, QUERY, n_genes=4000, depth=20_000, separation=1.5)
    panel = np.random.default_rng(0).choice(atlas.var_names, 150, replace=False)
    query = query[:, panel].copy()
    estimated(query, reference=atlas[:, panel], label_key="cell_type")
    refitted = error(query)
    estimated(query, reference=atlas, label_key="cell_type")
    assert error(query) < refitted + 0.02
    with pytest.raises(ValueError, match="genes that the reference uses"):
        estimated(query[:, :10].copy(), reference=atlas, label_key="cell_type")


def test_orthologues_link_two_species(query, reference, tmp_path):
    expected = estimated(query, reference=reference)
    table = pd.DataFrame({"human": query.var_names, "mouse": [f"Gm{i}" for i in range(query.n_vars)]})
    query.var_names = table["mouse"].to_numpy()
    with pytest.raises(ValueError, match="orthologues"):
        estimated(query, reference=reference)
    table.to_csv(tmp_path / "pairs.tsv", sep="\t", index=False)
    for form in table, table[["mouse", "human"]], dict(table[["mouse", "human"]].to_numpy()), tmp_path / "pairs.tsv":
        assert estimated(query, reference=reference, orthologues=form).equals(expected)
    ambiguous = pd.concat([table, pd.DataFrame({"human": ["GENE1", None], "mouse": ["Gm0", "Gm2"]})])
    without = estimated(query[:, 1:].copy(), reference=reference, orthologues=table)
    assert_allclose(estimated(query, reference=reference, orthologues=ambiguous), without, atol=0.01)
    with pytest.warns(cpv.CellprevWarning, match="`orthologues` has no effect"):
        estimated(query, label_key="truth", orthologues=table)
    with pytest.raises(ValueError, match="two columns"):
        estimated(query, reference=reference, orthologues=table.assign(score=1))


def test_validation_leaves_whole_studies_out(atlas, query):
    query.obs["cell_type"] = query.obs["truth"]
    both = ad.concat({"first": atlas, "second": query}, label="study")
    cpv.tl.validate(both, **KEYS, study_key="study")
    by_sample = cpv.get.validation(both, by="sample").query("sample.str.startswith('q')")
    errors = by_sample.groupby("method")["error"].sum() / 2 / len(QUERY)
    estimated(query, reference=cpv.tl.fit_reference(atlas, **KEYS), method="cc", adapt=False)
    assert errors["cc"] == pytest.approx(error(query), abs=0.03)
    assert errors["hierarchical"] < 0.6 * errors["cc"]
    with pytest.raises(ValueError, match="two or more labelled studies"):
        cpv.tl.validate(both[: atlas.n_obs].copy(), **KEYS, study_key="study")


@pytest.mark.slow
@pytest.mark.long
def test_intervals_hold_over_a_grid_of_platforms():
    covered = {}
    for seed, (separation, sd, depth) in enumerate(np.ndindex(3, 2, 2)):
        rng = np.random.default_rng(seed)
        counts = [rng.multinomial(size, rng.dirichlet(np.ones(len(TYPES)))) for size in (60, 300, 1500)]
        platform = {"sd": [0.6, 1.3][sd], "depth": [0.15, 0.6][depth]}
        atlas, query = two_studies(ATLAS, counts, seed=seed, platform=platform, separation=[0.7, 1.2, 2.5][separation])
        cpv.tl.prevalence(query, **KEYS, reference=atlas)
        table = cpv.get.prevalence(query, level=0.9, scope="cells").merge(cpv.get.truth(query, label_key="truth"))
        hits = table["truth"].between(table["lower"] - 1e-6, table["upper"] + 1e-6)
        covered.setdefault(separation, []).append(hits.mean())
    assert min(np.mean(values) for values in covered.values()) >= 0.85


@pytest.mark.slow
def test_real_pancreas_from_another_platform():
    adata = ad.read_h5ad(shared("transfer/pancreas.h5ad"))
    atlas, query = (adata[adata.obs["study"] == name].copy() for name in ("segerstolpe2016", "baron2016"))
    query.obs["truth"] = query.obs.pop("cell_type")
    cpv.tl.prevalence(query, **KEYS, reference=atlas)
    assert error(query) < 0.02
    cpv.tl.prevalence(query, **KEYS, reference=atlas[atlas.obs["cell_type"] != "ductal"])
    assert_allclose(cpv.get.composition(query)["Not in reference"], fractions(query)["ductal"], atol=0.02)
