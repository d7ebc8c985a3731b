import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import (
    KEYS,
    OWN,
    black_box,
    cell_intervals,
    error,
    estimated,
    fractions,
    gaussian_cells,
    noisy,
    simulated,
    two_studies,
    width,
)
from numpy.testing import assert_allclose
from scipy.special import softmax

import cellprev as cpv

SCORES = KEYS | {"probability_key": "scores"}


def check(adata, n, samples=None, seed=0):
    """Put the true types of `n` random cells of each sample into `checked`."""
    cells = adata.obs if samples is None else adata.obs[adata.obs["sample"].isin(samples)]
    adata.obs["checked"] = cells.groupby("sample", observed=True).sample(n, random_state=seed)["truth"]


def scored_cohort(biases, *, n_cells=1000, separation=2.0, seed=0):
    """Return six labelled donors with slight biases, and a biopsy, q0 and so on, for each of `biases`."""
    rng = np.random.default_rng(seed)
    biases = [*rng.normal(0, 0.3, (6, 3)), *biases]
    sizes = [1000] * 6 + [n_cells] * (len(biases) - 6)
    donors = [
        gaussian_cells(rng.dirichlet([5, 5, 5]), n, rng, b, separation) for n, b in zip(sizes, biases, strict=True)
    ]
    names = [f"a{i}" for i in range(6)] + [f"q{i}" for i in range(len(biases) - 6)]
    truth = pd.Categorical.from_codes(np.concatenate([labels for _, labels in donors]), list("ABC"))
    obs = pd.DataFrame({"sample": np.repeat(names, sizes), "truth": truth}).rename(index=str)
    obs["cell_type"] = obs["truth"].where(obs.index.astype(int) < 6000)
    scores = pd.DataFrame(softmax(np.concatenate([logits for logits, _ in donors]), axis=1), obs.index, list("ABC"))
    return ad.AnnData(obs=obs, obsm={"scores": scores})


def covered(adata, samples, level=0.9):
    table = cell_intervals(adata, samples=samples, level=level)
    truth = fractions(adata).stack().reindex(table.index, fill_value=0)
    return truth.between(table["lower"] - 1e-6, table["upper"] + 1e-6)


def test_checks_overrule_a_classifier_that_is_far_off():
    adata = scored_cohort([[4, 0, 0]])
    cpv.tl.prevalence(adata, **SCORES)
    assert error(adata, samples="q0") > 0.3
    check(adata, 100, ["q0"])
    cpv.tl.prevalence(adata, **SCORES, checked_key="checked")
    assert error(adata, samples="q0") < 0.08
    assert width(cell_intervals(adata, samples="q0")) < 0.15  # counting the checked cells gives that
    probabilities = cpv.get.probabilities(adata)
    assert_allclose(probabilities[6000:].mean(), cpv.get.composition(adata).loc["q0"], atol=1e-3)
    is_checked = adata.obs["checked"].notna()
    assert probabilities[is_checked].equals(
        pd.get_dummies(adata.obs["checked"][is_checked], dtype="float32").set_axis(probabilities.columns, axis=1)
    )
    assert cpv.get.flags(adata)["n_checked"].tolist() == [0] * 6 + [100]


@pytest.mark.slow
@pytest.mark.parametrize("how", ["random", "picked", "no reference"])
@pytest.mark.parametrize(("n_cells", "n_checked", "bias_sd"), [(150, 10, 0.3), (1000, 50, 1.0), (5000, 400, 2.0)])
@pytest.mark.long
def test_intervals_cover(how, n_cells, n_checked, bias_sd):
    samples = [f"q{i}" for i in range(12)]
    hits = []
    for seed in range(4):
        adata = scored_cohort(np.random.default_rng(seed).normal(0, bias_sd, (12, 3)), n_cells=n_cells, seed=seed)
        check(adata, n_checked, samples)
        if how == "picked":
            cpv.tl.prevalence(adata, **SCORES, n_draws=20)
            cpv.tl.pick_cells(adata, n_checked)
            adata.obs["checked"] = adata.obs["truth"].where(adata.obs["to_check"])
        if how == "no reference":
            adata = adata[6000:].copy()
        cpv.tl.prevalence(adata, **SCORES, checked_key="checked", n_draws=300)
        hits.append(covered(adata, samples))
    assert 0.83 <= np.mean(hits) <= 0.97


def test_checks_inform_their_own_batch_and_no_other():
    adata = scored_cohort([[2, 0, 0]] * 14)
    adata.obs["batch"] = np.where(adata.obs["sample"] == "q13", "other", "first")
    keys = SCORES | {"batch_key": "batch"}
    before = estimated(adata, **keys)
    error_before = error(adata, samples="q12")
    check(adata, 100, [f"q{i}" for i in range(12)])
    after = estimated(adata, **keys, checked_key="checked")
    assert error(adata, samples="q12") < 0.7 * error_before
    assert after.loc["q13"].equals(before.loc["q13"])


def test_labels_that_were_chosen_by_type_are_not_taken_for_checks():
    adata = scored_cohort([[0, 0, 0]], n_cells=2000)
    adata.obs["cell_type"] = adata.obs["truth"].where(adata.obs["cell_type"].notna() | (adata.obs["truth"] == "A"))
    cpv.tl.prevalence(adata, **SCORES)
    assert error(adata, samples="q0") < 0.04


def test_a_sample_that_is_checked_in_full_is_exact():
    adata = scored_cohort([[1, 0, 0]] * 2, n_cells=60)
    check(adata, 60, ["q0"])
    cpv.tl.prevalence(adata, **SCORES, checked_key="checked")
    table = cell_intervals(adata, samples="q0")
    for column in "estimate", "lower", "upper":
        assert_allclose(table[column], fractions(adata).loc["q0"], atol=1e-6)


def test_without_a_reference_expression_narrows_what_the_checks_say():
    adata = simulated(n_labelled=0, separation=2)
    check(adata, 40)
    cpv.tl.prevalence(adata, sample_key="sample", checked_key="checked")
    counted = (fractions(adata[adata.obs["checked"].notna()]) - fractions(adata)).abs().sum(axis=1).mean() / 2
    assert error(adata) < 0.4 * counted
    assert covered(adata, None).mean() > 0.85
    assert not cpv.get.flags(adata)["flagged"].any()


def test_without_a_reference_noise_does_not_narrow_it():
    adata = simulated(n_labelled=0, separation=0, donor_effect=0)  # a classifier can only learn its cells by heart
    check(adata, 40)
    cpv.tl.prevalence(adata, sample_key="sample", checked_key="checked")
    assert covered(adata, None).mean() > 0.8
    assert width(cell_intervals(adata, level=0.9)) > 0.1


def test_checks_count_a_type_that_nothing_else_finds():
    adata = black_box(
        [[0.9, 0.1], [0.1, 0.9], [0.5, 0.5]],
        [[1, 1, 0]] * 4 + [[1, 1, 1]],
        4,
        types=["A", "B", "Not in reference"],
        outputs=["A", "B"],
    )
    check(adata, 150, ["s4"])
    found = estimated(adata, **OWN, checked_key="checked").loc["s4", "Not in reference"]
    assert found["estimate"] == pytest.approx(1 / 3, abs=0.08)
    assert covered(adata, "s4", level=0.99).all()
    cpv.tl.prevalence(adata, **OWN, checked_key="checked", method=["cc", "hierarchical", "em", "rir"])
    assert cpv.get.composition(adata, method="cc").loc["s4", "Not in reference"] == 0


@pytest.mark.parametrize("name", ["Not in reference", "Mono"])
def test_checks_say_what_a_novel_population_is(name):
    atlas, query = two_studies([[80, 80, 80, 0]] * 4, [[60, 60, 60, 120]] * 3)
    reference = cpv.tl.fit_reference(atlas, **KEYS)
    query.obs["truth"] = query.obs["truth"].astype(str).replace("Tumour", name)
    check(query, 60, ["q0", "q1"])
    cpv.tl.prevalence(query, sample_key="sample", reference=reference, checked_key="checked")
    assert error(query, samples=["q0", "q1"]) < 0.06
    assert error(query, samples="q2") < 0.15


def test_picks_serve_their_target_and_beat_random_cells():
    rates = [[0.6, 0.4, 0, 0], [0.4, 0.6, 0, 0], [0, 0, 0.6, 0.4], [0, 0, 0.4, 0.6]]
    adata = black_box(rates, np.ones((6, 4)), 4)
    cpv.tl.prevalence(adata, **OWN)
    cpv.tl.pick_cells(adata, 40, target="A", samples="s5")
    picked = adata.obs.query("to_check")
    assert picked["sample"].tolist() == ["s5"] * 40
    assert picked["predicted"].isin(["A", "B"]).mean() > 0.85

    adata = scored_cohort(np.random.default_rng(0).normal(0, 1, (8, 3)), separation=3)
    samples = [f"q{i}" for i in range(8)]
    cpv.tl.prevalence(adata, **SCORES)
    cpv.tl.pick_cells(adata, 50)
    adata.obs["picked"] = adata.obs["truth"].where(adata.obs["to_check"])
    check(adata, 100, samples)
    widths = {}
    for key in "checked", "picked":
        cpv.tl.prevalence(adata, **SCORES, checked_key=key)
        widths[key] = width(cell_intervals(adata, samples=samples))
    assert widths["picked"] < widths["checked"]
    cpv.tl.pick_cells(adata, 5000)
    assert adata.obs["to_check"].equals(adata.obs["cell_type"].isna() & adata.obs["picked"].isna())


def test_bad_checks_are_named():
    adata = black_box(noisy(3), np.ones((4, 3)), 3)
    with pytest.raises(ValueError, match="Run it first"):
        cpv.tl.pick_cells(adata)
    options = OWN | {"checked_key": "checked"}
    for cell, name, message in (
        (-1, "malignant", "holds 'malignant', but the types"),
        (-1, "?", "may not be"),
        (0, "Z", "one type in"),
    ):
        adata.obs["checked"] = pd.Series({adata.obs_names[cell]: name})
        with pytest.raises(ValueError, match=message):
            cpv.tl.prevalence(adata, **options)
    with pytest.raises(ValueError, match="two or more types"):
        cpv.tl.prevalence(adata, **options | {"label_key": None})
    for checked, message in (np.nan, "No cell has a type"), (adata.obs["cell_type"], "also has a label"):
        adata.obs["checked"] = checked
        with pytest.warns(cpv.CellprevWarning, match=message):
            cpv.tl.prevalence(adata, **options)
    check(adata, 20, ["s3"])
    with pytest.warns(cpv.CellprevWarning, match="`checked_key` has no effect on 'cc'"):
        cpv.tl.prevalence(adata, **options, method="cc")
    for bad, message in (
        ({"n": 0}, "at least 1"),
        ({"target": "Z"}, "types are"),
        ({"key_added": "checked"}, "made from"),
    ):
        with pytest.raises(ValueError, match=message):
            cpv.tl.pick_cells(adata, **bad)
    adata.obs["checked"] = np.nan
    with pytest.raises(ValueError, match="stale"):
        cpv.get.prevalence(adata)
