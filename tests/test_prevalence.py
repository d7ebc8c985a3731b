from contextlib import nullcontext

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import KEYS, OWN, TYPES, black_box, estimated, fractions, noisy, shared, width
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import LinearSVC

import cellprev as cpv
from cellprev._classify import Forest
from cellprev._quantify import METHODS

COUNTING = ["cc", "pcc"]
CORRECTING = [name for name in METHODS if name not in {*COUNTING, "acc"}]


@pytest.fixture
def shifted():
    """A poor classifier, six labelled donors, and a sample s6 of a very different composition."""
    compositions = np.r_[np.random.default_rng(0).dirichlet([4, 4, 4], 6), [[0.85, 0.1, 0.05]]]
    return black_box(noisy(3, 0.7), compositions, 6, n_cells=5000)


@pytest.mark.parametrize("method", CORRECTING)
def test_every_correction_removes_most_of_the_error_of_counting(shifted, method):
    truth = fractions(shifted).loc["s6"]
    counting_error = (fractions(shifted, "predicted").loc["s6"] - truth).abs().max()
    error = (estimated(shifted, **OWN, method=method).loc["s6", "estimate"] - truth).abs().max()
    assert counting_error > 0.2
    assert error < counting_error / 5


def test_counting_methods_correct_nothing(query, reference):
    cpv.tl.classify(query, reference)
    cpv.tl.prevalence(query, sample_key="sample", reference=reference, method=COUNTING)
    means = cpv.get.probabilities(query, key="predicted_type").groupby(query.obs["sample"], observed=True).mean()
    assert_allclose(cpv.get.composition(query, method="cc"), fractions(query, "predicted_type"))
    assert_allclose(cpv.get.composition(query, method="pcc"), means, atol=1e-5)


@pytest.mark.parametrize("method", COUNTING + CORRECTING)
def test_every_method_runs_on_expression(query, reference, method):
    found = estimated(query, reference=reference, method=method)
    assert_allclose(found["estimate"], fractions(query).stack(), atol=0.035)
    assert (found["lower"] < found["upper"]).all()
    assert_allclose(cpv.get.probabilities(query).sum(axis=1), 1, atol=1e-5)
    assert cpv.get.diagnostics(query)["r_hat"].notna().all() == (method in {"bayes", "gibbs"})


def test_adjusted_count_is_for_two_types(query, reference):
    with pytest.raises(ValueError, match="two types"):
        cpv.tl.prevalence(query, sample_key="sample", reference=reference, method="acc")
    adata = black_box(noisy(2, 0.8), [[1, 1], [9, 1]], 1, n_cells=5000)
    assert estimated(adata, **OWN, method="acc").loc[("s1", "A"), "estimate"] == pytest.approx(0.9, abs=0.03)


def test_one_call_equals_the_two_steps_and_leaves_x_alone(cohort, query, reference):
    before = cohort.X.copy()
    found = estimated(cohort, **KEYS)
    assert list(cpv.get.prevalence(cohort)) == ["sample", "cell_type", "method", "estimate", "lower", "upper"]
    assert (before != cohort.X).nnz == 0
    assert_allclose(found.loc[["s4", "s5"]], estimated(query, reference=reference), atol=1e-5)


def test_labelled_cells_count_as_known():
    adata = black_box(noisy(3), np.ones((4, 3)), 2)
    adata.obs.loc[adata.obs_names[-300:], "cell_type"] = adata.obs["truth"].iloc[-300:]
    cpv.tl.prevalence(adata, **OWN, method=["hierarchical", "bbs"])
    cells, population = (cpv.get.prevalence(adata, scope=s).set_index("sample") for s in ("cells", "population"))
    for column in "estimate", "lower", "upper":
        assert_allclose(cells.loc["s0", column], np.tile(fractions(adata).loc["s0"], 2), atol=1e-6)
    assert width(population.loc["s0"]) == pytest.approx(2 * 1.96 * np.sqrt(2 / 9 / 600), rel=0.1)
    assert 0 < width(cells.loc["s3"]) < width(cells.loc["s2"]) < width(population.loc["s2"])
    assert cpv.get.confusion(adata).to_numpy().sum() == 1200  # from the samples that are labelled in full


def test_all_cells_labelled():
    adata = black_box(noisy(3), np.ones((2, 3)), 2)
    assert_allclose(estimated(adata, **OWN)["estimate"], fractions(adata).stack())
    assert not cpv.get.diagnostics(adata)["flagged"].any()


def test_seed_decides_the_result(query, reference):
    runs = [
        estimated(query, reference=reference, rng=rng)
        for rng in (1, 1, 2, np.random.default_rng(5), np.random.default_rng(5))
    ]
    assert runs[0].equals(runs[1])
    assert runs[3].equals(runs[4])
    assert not runs[0].equals(runs[2])


def test_papers_steps_one_by_one(cohort):
    cpv.pp.log_tpm(cohort)
    assert_allclose(cohort.X.expm1().sum(1), 1e6, rtol=1e-4)
    once = cohort.X.toarray()
    cpv.pp.log_tpm(cohort)
    assert_allclose(cohort.X.toarray(), once, atol=1e-4)

    atlas = cohort.obs["sample"].isin(["s0", "s1", "s2"])
    classifier = cpv.tl.fit_classifier(cohort[atlas], label_key="cell_type", classifier="paper")
    rest = cohort[~atlas].copy()
    assert (len(classifier.model.roots), classifier.projection.loadings.shape[1]) == (20, 50)
    cpv.tl.classify(rest, classifier)
    cpv.tl.confusion(rest, label_key="cell_type", prediction_key="predicted_type")
    counts = pd.crosstab(rest.obs["cell_type"], rest.obs["predicted_type"])
    assert_allclose(cpv.get.confusion(rest), counts)
    by_hand = cpv.core.estimate(counts, fractions(rest, "predicted_type").loc[["s4", "s5"]]).prevalence.ravel()
    for source in {"prediction_key": "predicted_type"}, {"probability_key": "predicted_type_probabilities"}:
        assert_allclose(estimated(rest, **KEYS, **source, method="bbs").loc[["s4", "s5"], "estimate"], by_hand)


def test_papers_split_by_name(cohort):
    split = {"atlas_samples": ["s0", "s1"], "labelled_samples": "s2", "query_samples": ["s3"]}
    cpv.tl.prevalence(cohort, **KEYS, **split, classifier="paper", method=["cc", "hierarchical"])
    assert_allclose(cpv.get.confusion(cohort).sum(axis=1) / 160, fractions(cohort).loc["s2"])
    assert cpv.get.flags(cohort, method="cc")["n_labelled"].tolist() == [160, 160, 160, 0, 0, 0]
    assert_allclose(cpv.get.truth(cohort)["truth"], fractions(cohort).loc["s3"])
    with pytest.raises(ValueError, match="must not overlap"):
        cpv.tl.fit_reference(cohort, **KEYS, atlas_samples=["s0"], labelled_samples=["s0"])


def test_any_classifier_works_in_memory_but_is_not_saved(cohort, query, tmp_path):
    reference = cpv.tl.fit_reference(cohort, **KEYS, classifier=LinearSVC())
    assert_allclose(estimated(query, reference=reference)["estimate"], fractions(query).stack(), atol=0.035)
    with pytest.raises(ValueError, match="cannot be saved"):
        reference.save(tmp_path / "own.h5")
    assert not list(tmp_path.iterdir())


def test_forest_matches_scikit_learn():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(603, 5)).astype(np.float32)
    forest = RandomForestClassifier(7, min_samples_leaf=3, random_state=0).fit(x[:300], rng.integers(3, size=300))
    assert_allclose(Forest.from_sklearn(forest.estimators_).predict_proba(x), forest.predict_proba(x), atol=1e-6)


def test_projection_matches_dense_arithmetic(query, reference):
    classifier = reference.classifier
    projection = classifier.projection
    genes = classifier.genes.match(query.var)
    dense = query.X.toarray()[:, np.argsort(genes)]
    logs = np.log1p(1e4 * dense / dense.sum(1, keepdims=True))[:, projection.selected]
    assert_allclose(projection.onto(genes)(query.X), (logs - projection.means) @ projection.loadings, atol=1e-3)


def test_embedding_needs_no_x(cohort):
    cpv.pp.pca(cohort)
    bare = ad.AnnData(obs=cohort.obs, obsm=cohort.obsm)
    assert_allclose(estimated(bare, **KEYS, use_rep="X_pca")["estimate"], fractions(bare).stack(), atol=0.035)
    with pytest.raises(ValueError, match=r"no `X`.*X_pca"):
        cpv.tl.prevalence(bare, **KEYS)


def test_calibration_mends_overconfident_probabilities():
    adata = black_box(noisy(2, 0.75), [[1, 1], [1, 1], [9, 1]], 2, n_cells=4000)
    adata.obsm["scores"] = pd.DataFrame(noisy(2, 0.99)[adata.obs["predicted"].cat.codes], adata.obs_names, ["A", "B"])
    raw, mended = (
        estimated(adata, **KEYS, probability_key="scores", method="em", calibrate=c).loc[("s2", "A"), "estimate"]
        for c in (False, True)
    )
    assert raw < 0.75
    assert mended == pytest.approx(0.9, abs=0.04)


def test_prior_by_type_name(query, reference):
    found = estimated(query, reference=reference, method="em", alpha={"t/nk": 1e6})
    assert (found.xs("T/NK", level="cell_type")["estimate"] > 0.99).all()


@pytest.mark.parametrize(
    ("option", "value", "reader"),
    [
        ("merge", False, "rir"),
        ("merge", {"Both": ["A", "B"]}, "bbs"),
        ("merge_within", {"left": ["A"]}, "rir_soft"),
        ("max_condition", 100, "uir"),
        ("calibrate", True, "pcc"),
        ("alpha", np.array([2.0, 1.0, 1.0]), "em"),
        ("alpha", {"A": 2}, "gibbs"),
        ("beta", 2, "bayes"),
        ("prior", "logistic-normal", "bayes"),
        ("sigma", 2, "bayes"),
        ("evidence_key", "cnv", "hierarchical"),
    ],
)
def test_option_that_no_chosen_method_reads_gets_a_warning(option, value, reader):
    adata = black_box(noisy(3), np.ones((3, 3)), 2, n_cells=100)
    adata.obs["cnv"] = adata.obs["truth"] == "A"
    other = "cc" if reader == "hierarchical" else "hierarchical"
    with pytest.warns(cpv.CellprevWarning, match=f"`{option}` has no effect on '{other}'.*'{reader}'") as caught:
        cpv.tl.prevalence(adata, **OWN, method=other, **{option: value})
    assert len(caught) == 1
    # With a reader there is no warning, which the tests would raise. Labelling every cell spares the sampling.
    cpv.tl.prevalence(adata, **OWN | {"label_key": "truth"}, method=[other, reader], **{option: value})
    assert cpv.get.settings(adata)["methods"] == [other, reader]


@pytest.mark.parametrize("method", [name for name in METHODS if name != "bayes"])
def test_table_of_methods_says_which_options_matter(method):
    adata = black_box(noisy(2), [[1, 1], [2, 1], [1, 3]], 2, n_cells=100)
    adata.obsm["scores"] = pd.DataFrame(noisy(2, 0.99)[adata.obs["predicted"].cat.codes], adata.obs_names, ["A", "B"])
    adata.obs["cnv"] = adata.obs["truth"] == "A"
    common = KEYS | {"probability_key": "scores", "method": method, "n_draws": 25}
    usual = estimated(adata, **common)
    changes = {"merge": {"Both": ["A", "B"]}, "max_condition": 1.01, "calibrate": True, "alpha": 9, "beta": 9}
    for option, value in (changes | {"evidence_key": "cnv"}).items():
        is_read = option in METHODS[method].reads
        with nullcontext() if is_read else pytest.warns(cpv.CellprevWarning, match="no effect"):
            assert estimated(adata, **common, **{option: value}).equals(usual) != is_read


def test_derived_quantities_come_from_the_joint_draws(cohort, reference):
    cohort.obs["lineage"] = cohort.obs["cell_type"].map({"B": "Lymphoid", "T/NK": "Lymphoid", "Mono": "Myeloid"})
    with pytest.warns(cpv.CellprevWarning, match="share cells"):
        cpv.tl.prevalence(cohort[:200].copy(), sample_key="sample", reference=reference)
    cpv.tl.prevalence(cohort, **KEYS, reference=reference)
    draws = pd.DataFrame(cpv.get.draws(cohort, samples="s4").values[0], columns=TYPES)
    lymphoid = draws["B"] + draws["T/NK"]
    cases = [
        (cpv.get.prevalence(cohort, samples="s4", groups={"Lymphoid": ["B", "T/NK"]}), lymphoid),
        (cpv.get.prevalence(cohort, samples="s4", groups={"B": "Lymphoid", "T/NK": "Lymphoid"}), lymphoid),
        (cpv.get.prevalence(cohort, samples="s4", groups="lineage"), lymphoid),
        (cpv.get.prevalence(cohort, samples="s4", among=["B", "T/NK"]), draws["B"] / lymphoid),
        (
            cpv.get.prevalence(cohort, samples="s4", groups="lineage", among=["Lymphoid", "Myeloid"]),
            lymphoid / (1 - draws["Tumour"]),
        ),
        (cpv.get.ratio(cohort, "B", "Mono", samples="s4"), draws["B"] / draws["Mono"]),
        (cpv.get.ratio(cohort, "Tumour", samples="s4"), draws["Tumour"]),
    ]
    for table, expected in cases:
        assert_allclose(table.loc[0, ["lower", "upper"]].astype(float), expected.quantile([0.025, 0.975]), rtol=0.02)
    with pytest.raises(ValueError, match="'Neuron', but the types are"):
        cpv.get.ratio(cohort, "Neuron")


def test_handing_over(query, reference):
    query.obs["group"] = query.obs["sample"].map({"s4": "a", "s5": "b"})
    cpv.tl.prevalence(query, sample_key="sample", reference=reference)
    wide = cpv.get.composition(query)
    samples = cpv.get.samples(query)
    draws = cpv.get.arviz(query)
    assert list(wide.columns) == list(samples.var_names) == TYPES
    assert_allclose(samples.X, 160 * wide, atol=0.5)
    assert samples.obs["group"].tolist() == ["a", "b"]
    assert "truth" not in samples.obs
    assert dict(draws.sizes) == {"chain": 1, "draw": 1000, "biopsy": 2, "cell_type": 4}


def test_gathered_results_equal_one_call(query, reference):
    parts = [query[query.obs["sample"] == name].copy() for name in ("s4", "s5")]
    for adata in [query, *parts]:
        cpv.tl.prevalence(adata, sample_key="sample", reference=reference)
    pd.testing.assert_frame_equal(cpv.get.prevalence(cpv.tl.gather(parts)), cpv.get.prevalence(query), atol=1e-4)
    with pytest.raises(ValueError, match="more than one result"):
        cpv.tl.gather([query, parts[0]])
    cpv.tl.prevalence(parts[0], sample_key="sample", reference=reference, method="cc")
    with pytest.raises(ValueError, match="same options"):
        cpv.tl.gather(parts)


def test_large_cohort_keeps_few_draws():
    adata = black_box(noisy(30), np.ones((500, 30)), 20, n_cells=40, types=[f"t{i}" for i in range(30)])
    cpv.tl.prevalence(adata, **OWN)
    assert sum(cpv.get.draws(adata, scope=scope).values.nbytes for scope in ("cells", "population")) < 35e6


@pytest.mark.slow
def test_real_tumours(tmp_path):
    adata = ad.read_h5ad(shared("vangalen2019_aml.h5ad"))
    hidden = sorted(adata.obs["sample"].unique())[::3]
    truth = fractions(adata, "cell_type")
    cpv.tl.prevalence(adata, **KEYS, query_samples=hidden, method=["hierarchical", "bayes", "cc", "em", "bbs", "rir"])
    adata.X = None
    with ad.settings.override(allow_write_nullable_strings=True):
        adata.write_h5ad(tmp_path / "aml.h5ad")
    adata = ad.read_h5ad(tmp_path / "aml.h5ad")
    errors = {
        m: (cpv.get.composition(adata, method=m) - truth).loc[hidden].abs().sum(axis=1).mean() / 2
        for m in ("hierarchical", "cc", "bayes")
    }
    assert errors["hierarchical"] < errors["cc"] < errors["bayes"]
    assert len(cpv.pl.prevalence(adata)) == 6
