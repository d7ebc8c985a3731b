"""Results without a reference: labels alone, and predictions alone."""

from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import black_box, fractions, noisy, save
from matplotlib.text import Text
from numpy.testing import assert_allclose

import cellprev as cpv

SOURCES = {
    "labels": {"label_key": "predicted"},
    "predictions": {"prediction_key": "predicted"},
    "probabilities": {"probability_key": "scores"},
}


@pytest.fixture
def adata():
    compositions = np.random.default_rng(0).dirichlet([60, 60, 60, 60], 10) * ([[1, 1, 1, 1], [4, 1, 1, 1]] * 5)
    adata = black_box(noisy(4, 0.95), compositions, 0, n_cells=400)
    codes = adata.obs["predicted"].cat.codes
    adata.obsm["scores"] = pd.DataFrame(noisy(4, 0.6)[codes], adata.obs_names, list("ABCD"))
    adata.obs["arm"] = np.where(adata.obs["sample"].cat.codes % 2, "treated", "control")
    adata.obs["lineage"] = np.where(codes < 2, "AB", "CD")
    return adata


@pytest.mark.parametrize("source", SOURCES)
def test_counts_lineages_and_comparison(adata, source):
    cpv.tl.prevalence(adata, sample_key="sample", **SOURCES[source])
    assert_allclose(cpv.get.composition(adata), fractions(adata, "predicted"))
    for groups in "lineage", {"AB": ["A", "B"], "CD": ["C", "D"]}:
        assert_allclose(cpv.get.composition(adata, groups=groups), fractions(adata, "lineage"))
    cpv.tl.compare(adata, group_key="arm")
    assert cpv.get.comparison(adata).query("significant")["cell_type"].tolist() == ["A"]


@pytest.mark.parametrize("n_cells", [10, 100, 2000])
@pytest.mark.parametrize("shares", [[0.5, 0.3, 0.2], [0.9, 0.08, 0.02]])
def test_sampling_intervals_hold(n_cells, shares):
    adata = black_box(np.eye(3), [shares] * 200, 0, n_cells=n_cells)
    cpv.tl.prevalence(adata, sample_key="sample", prediction_key="predicted", n_draws=400)
    table = cpv.get.prevalence(adata, level=0.9)
    assert 0.85 < pd.Series(shares * 200).between(table["lower"], table["upper"]).mean() < 0.99


@pytest.mark.parametrize("source", SOURCES)
def test_only_predictions_are_marked_as_uncorrected(adata, source, tmp_path):
    cpv.tl.prevalence(adata, sample_key="sample", **SOURCES[source])
    cpv.tl.compare(adata, group_key="arm")
    cpv.report.write(adata, tmp_path)
    figures = [
        cpv.pl.composition(adata),
        cpv.pl.prevalence(adata)[0],
        cpv.pl.prevalence(adata, groupby="arm")[0],
        cpv.pl.posterior(adata, sample="s0"),
        np.ravel(cpv.pl.comparison(adata))[0],
    ]
    texts = [" ".join(text.get_text() for text in ax.figure.findobj(Text)) for ax in figures]
    texts += [path.read_text("utf-8") for path in [*sorted(tmp_path.glob("*.csv")), tmp_path / "report.html"]]
    assert ["uncorrected" in text for text in texts] == [source != "labels"] * 10
    assert ("One fully labelled donor" in texts[-1]) == (source != "labels")


def test_what_needs_labels_says_so(adata):
    with pytest.raises(ValueError, match="'bayes' needs labelled cells"):
        cpv.tl.prevalence(adata, sample_key="sample", prediction_key="predicted", method="bayes")
    cpv.tl.prevalence(adata, sample_key="sample", prediction_key="predicted")
    with pytest.raises(ValueError, match="only counted"):
        cpv.pl.confusion(adata)


@pytest.mark.parametrize("source", SOURCES)
def test_counts_with_other_types_are_gathered(adata, source):
    adata = adata[(adata.obs["sample"] != "s0") | (adata.obs["predicted"] != "D")]
    parts = [adata[(adata.obs["sample"] == "s0") == is_first].copy() for is_first in (True, False)]
    for part in parts:
        cpv.tl.prevalence(part, sample_key="sample", **SOURCES[source])
    gathered = cpv.tl.gather(parts)
    assert_allclose(cpv.get.composition(gathered), fractions(adata, "predicted"))
    assert (cpv.get.prevalence(gathered)["upper"] > 0).all()


def test_one_type_is_counted(adata):
    adata = adata[adata.obs["truth"] == "A"].copy()
    cpv.tl.prevalence(adata, sample_key="sample", label_key="truth")
    assert (cpv.get.composition(adata) == 1).all(axis=None)


@pytest.mark.parametrize("flag", ["--label-key", "--prediction-key"])
def test_on_the_command_line(cellprev, adata, flag):
    save(ad.AnnData(obs=adata.obs), "cells.h5ad")
    assert cellprev(f"run cells.h5ad {flag} predicted --group-key arm --out out") == (0, "")
    assert_allclose(pd.read_csv("out/prevalence.csv")["estimate"], fractions(adata, "predicted").stack(), atol=1e-6)
    assert "How to read this" in Path("out/report.html").read_text("utf-8")
