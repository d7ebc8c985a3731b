import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import (
    KEYS,
    OWN,
    black_box,
    cell_intervals,
    estimated,
    fractions,
    gaussian_cells,
    noisy,
    shared,
    simulated,
    width,
)
from numpy.testing import assert_allclose
from scipy.special import softmax

import cellprev as cpv


def population_coverage(n_cells, n_references, n_queries):
    covered = []
    names = list("ABCDE")
    for seed in range(n_references):
        rng = np.random.default_rng(seed)
        truth = rng.dirichlet([8, 6, 4, 2, 1], 8 + n_queries)
        donors = [
            gaussian_cells(row, 1000 if i < 8 else n_cells, rng, rng.normal(0, 0.5, 5)) for i, row in enumerate(truth)
        ]
        sample = np.repeat(np.arange(len(truth)), [len(labels) for _, labels in donors])
        labels = np.where(sample < 8, np.concatenate([labels for _, labels in donors]), -1)
        obs = pd.DataFrame({"sample": sample, "cell_type": pd.Categorical.from_codes(labels, names)}).rename(index=str)
        scores = pd.DataFrame(softmax(np.concatenate([logits for logits, _ in donors]), axis=1), obs.index, names)
        adata = ad.AnnData(obs=obs, obsm={"scores": scores})
        cpv.tl.prevalence(adata, **KEYS, probability_key="scores", n_draws=400)
        table = cpv.get.prevalence(adata, level=0.9, samples=list(range(8, len(truth))))
        covered.append((table["lower"] <= truth[8:].ravel()) & (truth[8:].ravel() <= table["upper"]))
    return np.mean(covered)


@pytest.mark.slow
@pytest.mark.parametrize(("n_cells", "n_references", "n_queries"), [(100, 12, 25), (100_000, 30, 4)])
@pytest.mark.long
def test_population_intervals_cover(n_cells, n_references, n_queries):
    assert 0.87 <= population_coverage(n_cells, n_references, n_queries) <= 0.94


def test_hard_labels_are_corrected():
    compositions = np.r_[np.random.default_rng(0).dirichlet([4, 4, 4], 6), [[0.85, 0.1, 0.05]]]
    adata = black_box(noisy(3, 0.7), compositions, 6, n_cells=3000)
    found = estimated(adata, **OWN).loc["s6"]
    truth = fractions(adata).loc["s6"]
    counted = fractions(adata, "predicted").loc["s6"]
    assert (found["estimate"] - truth).abs().sum() < 0.35 * (counted - truth).abs().sum()
    assert truth.between(found["lower"], found["upper"]).all()


def test_one_donor_gives_wider_intervals_than_six():
    adata = black_box(noisy(3, 0.8), np.ones((7, 3)), 6, n_cells=4000)
    six = width(estimated(adata, **OWN).loc["s6"])
    assert width(estimated(adata, **OWN, query_samples=[f"s{i}" for i in range(1, 6)]).loc["s6"]) > 2 * six


def test_missing_type_is_flagged_and_measured():
    cohort = simulated(separation=2.5)
    reference = cpv.tl.fit_reference(cohort, **KEYS)
    query = cohort[cohort.obs["cell_type"].isna()].copy()
    lacking = cpv.tl.fit_reference(cohort[cohort.obs["truth"] != "Tumour"].copy(), **KEYS)
    cpv.tl.prevalence(query, sample_key="sample", reference=reference)
    assert not cpv.get.diagnostics(query)["flagged"].any()
    cpv.tl.prevalence(query, sample_key="sample", reference=lacking)
    found = cell_intervals(query)
    truth = fractions(query).rename(columns={"Tumour": "Not in reference"}).stack().sort_index()
    assert truth.between(found["lower"] - 1e-6, found["upper"] + 1e-6).all()
    diagnostics = cpv.get.diagnostics(query)
    assert diagnostics["flagged"].all()
    assert_allclose(diagnostics["unknown_fraction"], fractions(query)["Tumour"], atol=0.04)


def test_types_that_cannot_be_told_apart_are_named_with_their_sum():
    rates = [[0.96, 0.02, 0.02], [0.02, 0.5, 0.48], [0.02, 0.48, 0.5]]
    adata = black_box(rates, np.random.default_rng(0).dirichlet([3, 3, 3], 7), 6)
    cpv.tl.prevalence(adata, **OWN)
    assert cpv.get.diagnostics(adata, samples="s6")["confounded"][0].startswith("B + C = ")
    pair = cpv.get.tradeoffs(adata, samples="s6").iloc[0]
    assert pair["lower"] < 1 - fractions(adata).loc["s6", "A"] < pair["upper"] < pair["lower"] + 0.08


@pytest.mark.parametrize("kind", ["call", "score"])
def test_outside_evidence_separates_what_the_classifier_cannot(kind):
    rng = np.random.default_rng(0)
    adata = black_box(noisy(2, 0.6), np.r_[rng.dirichlet([3, 3], 5), [[0.15, 0.85]]], 5)
    score = (adata.obs["truth"] == "B") + rng.normal(0, 0.3, adata.n_obs)
    adata.obs["cnv"] = score if kind == "score" else np.where(score > 0.5, "aneuploid", "diploid")
    without, found = (estimated(adata, **OWN, evidence_key=key).loc["s5"] for key in (None, "cnv"))
    assert width(found) < 0.6 * width(without)
    assert found.loc["B", "estimate"] == pytest.approx(0.85, abs=0.04)


def test_validation_scores_are_those_of_a_separate_fit():
    adata = black_box(noisy(3, 0.7), np.random.default_rng(0).dirichlet([2, 2, 2], 8), 8)
    cpv.tl.validate(adata, **OWN, regime=["natural", "shifted"])
    scores = cpv.get.validation(adata).set_index(["regime", "method"])
    assert scores.loc[("natural", "cc"), "error"] == pytest.approx(
        (fractions(adata) - fractions(adata, "predicted")).abs().sum(axis=1).mean() / 2
    )
    assert (scores.xs("hierarchical", level="method")["error_ratio"] < 0.7).all()
    assert len(cpv.get.validation(adata, by="cell_type")) == 2 * 2 * 3


def test_validation_of_groups_scores_the_sums_of_the_draws():
    rates = [[0.96, 0.02, 0.02], [0.02, 0.5, 0.48], [0.02, 0.48, 0.5]]
    adata = black_box(rates, np.random.default_rng(0).dirichlet([3, 3, 3], 8), 8)
    adata.obs["lineage"] = np.where(adata.obs["truth"] == "A", "A", "B or C")
    cpv.tl.validate(adata, **OWN, method=["hierarchical", "rir"])
    apart = cpv.get.validation(adata, by="sample").query("method == 'hierarchical'").set_index(["cell_type", "sample"])
    summed = cpv.get.validation(adata, by="sample", groups={"B or C": ["B", "C"]})
    pd.testing.assert_frame_equal(summed, cpv.get.validation(adata, by="sample", groups="lineage"))
    assert set(summed["method"]) == {"hierarchical", "cc"}  # rir merged types
    summed = summed.query("method == 'hierarchical'").set_index(["cell_type", "sample"])
    # The sum is all that A leaves, so its bounds mirror A's.
    mirrored = 1 - apart.loc["A", ["truth", "estimate", "upper", "lower"]]
    assert_allclose(summed.loc["B or C", ["truth", "estimate", "lower", "upper"]], mirrored, atol=1e-5)
    assert summed.loc["B or C", "width"].mean() < 0.2 * apart.loc["B", "width"].mean()
    assert cpv.get.validation(adata, groups="lineage")["error"].max() < 0.03


def test_validation_counts_a_type_that_only_one_donor_has():
    adata = black_box(noisy(3), [[1, 1, 0], [1, 1, 0], [1, 1, 1]], 3)
    cpv.tl.validate(adata, **OWN)
    missed = cpv.get.validation(adata, by="sample").query("sample == 's2' and cell_type == 'C'")
    assert (missed["estimate"] == 0).all()
    assert (missed["error"] > 0.25).all()


def test_held_out_errors_come_from_other_donors():
    adata = simulated(n_labelled=6, separation=0, donor_effect=1)
    adata.obs["cell_type"] = np.where(adata.obs["sample"].cat.codes % 2, "odd", "even")  # only the donor tells
    confusion = cpv.tl.fit_reference(adata, **KEYS).confusion
    assert confusion.trace() <= 0.5 * confusion.sum()


@pytest.mark.slow
def test_beats_counting_on_a_real_cohort():
    adata = ad.read_h5ad(shared("haber2017_intestine.h5ad"))
    cpv.tl.validate(adata, **KEYS, use_rep="X_pca", regime="shifted")
    ours = cpv.get.validation(adata).iloc[0]
    assert ours["error_ratio"] < 0.85
    assert ours["coverage"] > 0.8
