"""What the report says, and that it is true of the result."""

import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import KEYS, OWN, black_box, error, noisy, save
from numpy.testing import assert_allclose

import cellprev as cpv

LINEAGES = {"Tumour": ["A", "B"], "Immune": ["C"]}


@pytest.fixture(autouse=True)
def _without_figures(monkeypatch):
    monkeypatch.setattr("cellprev.report._page.render", lambda *_: {})


def words(page):
    """Return what a reader sees."""
    body = re.sub(r"<(style|script)>.*?</\1>", "", page, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", body)).split())


def trial(n_labelled=6, accuracy=0.8):
    shares = np.random.default_rng(0).dirichlet([12] * 5, 12) * ([[1, 1, 1, 1, 1], [1, 1, 0.15, 1, 1]] * 6)
    adata = black_box(noisy(5, accuracy), shares, n_labelled)
    adata.obs["arm"] = np.where(adata.obs["sample"].cat.codes % 2, "treated", "control")
    adata.obs["donor"] = adata.obs["sample"]
    cpv.tl.prevalence(adata, **OWN, donor_key="donor", n_draws=200)
    return adata


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (None, "Yes: in a check on 6 labelled donors"),
        ("error", "With care: .*plain counting did better"),
        ("intervals", "With care: .*held the truth .* so they are too narrow"),
    ],
)
def test_verdict_follows_the_check(spoil, said):
    adata = trial(accuracy=0.9)
    cpv.tl.validate(adata, **OWN, n_folds=2)
    table = adata.uns["validation"]["table"]
    is_ours = table["method"] == "hierarchical"
    if spoil == "error":
        table["estimate"] = np.where(is_ours, 0.2, table["truth"])
    if spoil == "intervals":
        table["lower"] = table["upper"] = table["estimate"]
    text = words(cpv.report.html(adata))
    assert re.search(said, text)
    assert f"off by {cpv.get.validation(adata)['error'].iloc[0]:.1%} of the cells" in text


@pytest.mark.parametrize(
    ("n_labelled", "said"),
    [
        (1, "Not checked: the reference has one donor"),
        (6, "Not checked: the estimates have not been tested"),
        (12, "shares are counts"),
    ],
)
def test_verdict_without_a_check_gives_the_true_reason(n_labelled, said):
    assert said in words(cpv.report.html(trial(n_labelled)))


def test_flags_labelled_samples_and_poor_types():
    rates = noisy(3, 0.9)
    rates[2] = [0.1, 0.7, 0.2]
    adata = black_box(rates, np.ones((4, 3)), 2)
    adata.obs["predicted"] = adata.obs["predicted"].astype(object).mask(np.arange(adata.n_obs) >= 2200, "Neuron")
    cpv.tl.prevalence(adata, **OWN)
    text = words(cpv.report.html(adata))
    assert "1 of 4 samples is flagged" in text
    assert text.index("s3 † 33% of its cells") < text.index("These are shares")
    assert "2 samples were labelled in full, and counted: s0 and s1. 2 samples were estimated: s2 and s3." in text
    assert "least certain: C ." in text


def test_comparison_is_told_from_the_side_that_has_more():
    adata = trial()
    cpv.tl.compare(adata, group_key="arm")
    row = cpv.get.comparison(adata).set_index("cell_type").loc["C"]
    text = words(cpv.report.html(adata))
    assert row["fold_change"] < 1
    shares = f"{row['baseline_share']:.1%} against {row['share']:.1%}"
    factor = f"× {1 / row['fold_change']:.2f} {1 / row['fold_upper']:.2f} to"
    assert f"C more in control (6 donors) than in treated (6 donors) {shares} {factor}" in text
    assert "q is the share of false findings" in text
    assert not re.search(r"\bcc\b|simplex|\b(get|tl|pl)\.|`|_key", text)


def test_methods_name_what_the_comparison_used():
    adata = trial()
    cpv.tl.prevalence(adata, **OWN, method=["hierarchical", "cc"])
    cpv.tl.compare(adata, group_key="arm", method="cc")
    assert "The comparison used estimates from counts of the predicted labels" in cpv.report.methods_text(adata)
    cpv.tl.compare(adata, group_key="arm", samples=[f"s{i}" for i in range(6)])
    assert "The comparison used the counts of the cells' labels" in cpv.report.methods_text(adata)


@pytest.mark.parametrize(
    "content",
    [
        "cell_type,lineage\nA,Tumour\nB,Tumour\nC,Immune\n",
        "\ufeffMy lineages\r\n\r\nLineage;Type;Note\r\nTumour;a;x\r\ntumour ;B;\r\n"
        "Immune;C;\r\n;D;\r\n;E;\r\nStroma;Z;\r\n",
        "type\tgroup\nA\tTumour\nB\tTumour\nC\tImmune\n",
    ],
)
def test_lineages_lead_with_intervals_of_their_own(tmp_path, content):
    adata = trial()
    (tmp_path / "lineages.txt").write_bytes(content.encode())
    cpv.report.write(adata, tmp_path / "out", lineages=tmp_path / "lineages.txt")
    expected = cpv.get.prevalence(adata, groups=LINEAGES | {"All other types": ["D", "E"]})
    written = pd.read_csv(tmp_path / "out" / "lineages.csv")
    assert written["lineage"].tolist() == expected["cell_type"].tolist()
    assert_allclose(written[["estimate", "lower", "upper"]], expected[["estimate", "lower", "upper"]], atol=1e-5)
    row = expected.query("sample == 's9'").iloc[0]
    text = words((tmp_path / "out" / "report.html").read_text("utf-8"))
    assert text.index(f"s9 {row['estimate']:.1%} {row['lower']:.1%} to {row['upper']:.1%}") < text.index("Cell types")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("type,lineage\nA,x\nBB,x\n", "lists 'BB'.*not its 'B'"),
        ("a,b\nx,y\n", "needs a column with the types"),
        ("t,lineage\nA,x\nA,y\n", "two groups"),
    ],
)
def test_faulty_lineages(tmp_path, content, message):
    (tmp_path / "t.csv").write_text(content)
    with pytest.raises(ValueError, match=message):
        cpv.report.html(trial(), lineages=tmp_path / "t.csv")


def test_title_inputs_and_lineages_reach_a_later_compare(cellprev, tmp_path):
    save(trial(), "cells.h5ad")
    Path("sums.csv").write_text("cell_type,lineage\nA,Tumour\nB,Tumour\nC,Immune\n")
    flags = "--label-key cell_type --prediction-key predicted --no-report --lineages sums.csv --title 'My trial'"
    assert cellprev(f"run {tmp_path / 'cells.h5ad'} {flags} --out first") == (0, "")
    assert cellprev("compare first --group-key arm --out second") == (0, "")
    text = words(Path("second/report.html").read_text("utf-8"))
    assert text.startswith("My trial")
    assert "Cells cells.h5ad Lineages sums.csv" in text
    assert str(tmp_path) not in text
    assert pd.read_csv("second/lineage_comparison.csv").query("significant")["cell_type"].tolist() == ["Immune"]


def test_terminal_and_page_count_the_same_flags(cellprev, monkeypatch):
    said = []
    monkeypatch.setattr("typer.echo", lambda message, **_: said.append(message))
    save(black_box(noisy(3, 0.6), [[1, 1, 1]] * 2 + [[1, 1, 0]] * 8, 2), "cells.h5ad")
    flags = "--label-key cell_type --prediction-key predicted --method hierarchical --method bbs --no-validate"
    assert cellprev(f"run cells.h5ad {flags} --out out")[0] == 0
    flagged = pd.read_csv("out/diagnostics.csv").groupby("method")["flagged"].sum()
    assert flagged["bbs"] > flagged["hierarchical"] == 0
    assert said[-1].startswith("0 of 10 samples flagged")
    assert "flagged" not in words(Path("out/report.html").read_text("utf-8")).lower()


def test_the_demos_cohort_shows_a_gain_over_counting():
    adata = cpv.datasets.simulated_tumours()
    cpv.tl.prevalence(adata, **KEYS, method=["hierarchical", "cc"], n_draws=100)
    assert error(adata, "true_type", method="hierarchical") < 0.75 * error(adata, "true_type", method="cc")
    assert "These data are simulated" in cpv.report.html(adata)
