import anndata as ad
import jax
import numpy as np
import pandas as pd
import pytest
from helpers import KEYS, OWN, black_box, cell_intervals, estimated, fractions, noisy, shared, simulated, width
from numpy.testing import assert_allclose
from numpyro.infer import MCMC, NUTS
from scipy.special import softmax

import cellprev as cpv
from cellprev.core import HeldOut, learn_variation
from cellprev.core import _hierarchical as model
from cellprev.core._models import hierarchical_model


def cells(prevalence, n_cells, rng, bias=0):
    """Return logits that are calibrated at equal prevalences but for a donor's bias, and the labels."""
    labels = rng.choice(len(prevalence), n_cells, p=prevalence)
    return 2.5 * (rng.normal(size=(n_cells, len(prevalence))) + 2.5 * np.eye(len(prevalence))[labels]) + bias, labels


def test_types_are_drawn_with_the_exact_moments():
    rng = np.random.default_rng(0)
    probabilities = np.repeat(rng.dirichlet([0.2, 1, 3], 4), 500, axis=0)
    logits = np.array([1, 0, -0.5])
    exact = softmax(np.log(probabilities) + logits, axis=1)
    draws = model.draw_types(probabilities, np.tile(logits, (4000, 1)), rng)
    assert (draws.sum(1) == 2000).all()
    assert_allclose(draws.mean(0), exact.sum(0), atol=12)
    assert_allclose(np.cov(draws.T), np.diag(exact.sum(0)) - exact.T @ exact, atol=40)


@pytest.mark.parametrize(("prevalence", "n_cells"), [([0.3, 0.3, 0.2, 0.2], 500), ([0.8, 0.15, 0.05, 0.0], 100)])
def test_normal_approximation_agrees_with_nuts(prevalence, n_cells):
    rng = np.random.default_rng(0)
    equal = np.full(4, 0.25)
    probabilities = softmax(cells(prevalence, n_cells, rng)[0], axis=1)
    variation = model.DonorVariation(equal, 0.05, 0.4, np.full((1, 4), 0.3), np.eye(4), shared=0.2)
    ours = model.composition(probabilities, variation, rng.normal(size=(6000, 5)), rng).draws
    shift = model.most_probable_shift(probabilities, equal, 0.05, 0.4)
    scale = 0.3 * model.bias_factor(n_cells, shift.selected) * np.eye(4)
    mcmc = MCMC(NUTS(hierarchical_model), num_warmup=500, num_samples=6000, progress_bar=False)
    mcmc.run(jax.random.key(0), probabilities, equal, shift.power, scale)
    chances = softmax(np.log(probabilities) + np.asarray(mcmc.get_samples()["logits"], float)[:, None], axis=2)
    theirs = rng.multinomial(1, chances).sum(1)
    assert_allclose(*(np.quantile(draws, [0.05, 0.5, 0.95], axis=0) for draws in (ours, theirs)), atol=2)


def test_variation_between_donors_is_learned():
    rng = np.random.default_rng(0)
    equal = np.full(4, 0.25)
    learned = []
    for sd in 0.0, 1.0:
        donors = [cells(rng.dirichlet(np.full(4, 3)), 1500, rng, rng.normal(0, sd, 4)) for _ in range(16)]
        held_out = [HeldOut(i, labels, softmax(logits, axis=1), equal) for i, (logits, labels) in enumerate(donors)]
        learned.append(learn_variation(held_out, np.full(4, 5000), rng))
    assert learned[0].bias_scales.mean() < 0.2
    assert 0.6 < learned[1].bias_scales.mean() < 1.3
    assert learned[0].power > 0.75  # the simulated types do look the same at every composition


def population_coverage(n_cells, n_references, n_queries):
    covered = []
    names = list("ABCDE")
    for seed in range(n_references):
        rng = np.random.default_rng(seed)
        truth = rng.dirichlet([8, 6, 4, 2, 1], 8 + n_queries)
        donors = [cells(row, 1000 if i < 8 else n_cells, rng, rng.normal(0, 0.5, 5)) for i, row in enumerate(truth)]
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


def test_missing_type_is_flagged_measured_and_widens_intervals():
    cohort = simulated(separation=2.5)
    reference = cpv.tl.fit_reference(cohort, **KEYS)
    query = cohort[cohort.obs["cell_type"].isna()].copy()
    lacking = cpv.tl.fit_reference(cohort[cohort.obs["truth"] != "Tumour"].copy(), **KEYS)
    cpv.tl.prevalence(query, sample_key="sample", reference=reference)
    usual = width(cell_intervals(query))
    assert not cpv.get.diagnostics(query)["flagged"].any()
    cpv.tl.prevalence(query, sample_key="sample", reference=lacking)
    assert width(cell_intervals(query)) > 5 * usual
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
