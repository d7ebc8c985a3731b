import base64
import csv
import re
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pytest
from helpers import AWKWARD, OWN, black_box, fractions, noisy
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose

import cellprev as cpv
from cellprev.pl import _style

FIGURES = [name for name in cpv.pl.__all__ if not hasattr(_style, name)]


@pytest.fixture(scope="module")
def result():
    adata = black_box(noisy(7), np.random.default_rng(0).dirichlet(np.full(7, 5), 7), 3, types=AWKWARD)
    adata.obs["sample"] = adata.obs["sample"].cat.rename_categories(AWKWARD)
    adata.obs["group"] = np.where(adata.obs["sample"].cat.codes % 2, "<script>alert(1)</script>", "-control")
    adata.obsm["X_pca"] = np.random.default_rng(0).normal(size=(adata.n_obs, 2))
    cpv.tl.prevalence(adata, **OWN, method=["hierarchical", "cc"])
    cpv.tl.validate(adata, **OWN)
    cpv.tl.compare(adata, group_key="group")
    return adata


@pytest.mark.parametrize("name", FIGURES)
def test_every_figure_draws_on_new_or_given_axes(result, name):
    before, draw = dict(mpl.rcParams), getattr(cpv.pl, name)
    axes = np.ravel(draw(result))
    axes[0].figure.canvas.draw()
    given = plt.subplots(1, len(axes), squeeze=False)[1].ravel()
    assert list(np.ravel(draw(result, ax=given if len(given) > 1 else given[0]))) == list(given)
    assert all(ax.has_data() for ax in given)
    assert {key for key, value in mpl.rcParams.items() if before[key] != value} <= {"backend"}


def test_drawn_numbers_are_the_tables(result):
    ax = cpv.pl.prevalence(result, samples="$x^$", method="cc", truth_key="truth", level=0.8)[0]
    table = cpv.get.prevalence(result, samples="$x^$", method="cc", level=0.8)
    intervals, truth = (np.array(lines.get_segments())[..., 0] for lines in ax.collections)
    assert_allclose(ax.lines[0].get_xdata(), table["estimate"])
    assert_allclose(intervals, table[["lower", "upper"]])
    assert_allclose(truth[:, 0], fractions(result).loc["$x^$", AWKWARD])


def test_scanpy_colours_are_used(result):
    adata = result.copy()
    adata.uns["cell_type_colors"] = [f"#0000{i}0" for i in range(7)]
    bars = cpv.pl.composition(adata).collections[:7]
    assert [mpl.colors.to_hex(bar.get_facecolor()[0]) for bar in bars] == adata.uns["cell_type_colors"]


def test_report_keeps_names_as_text(result, tmp_path):
    cpv.report.write(result, tmp_path, title="<i>Mine</i>")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert not re.search('<script|<b>|<i>|src="http|href=', page)
    assert "&lt;b&gt;bold&lt;/b&gt;" in page
    assert "Ziegler A, Czyż P (2024)" in page
    images = [ElementTree.fromstring(base64.b64decode(data)) for data in re.findall('base64,([^"]+)', page)]
    assert len(images) == 6
    assert set(AWKWARD) <= set(images[0].itertext())
    with (tmp_path / "prevalence.csv").open(encoding="utf-8") as file:
        rows = list(csv.reader(file))
    assert rows[0] == list(cpv.get.prevalence(result))
    assert {row[1] for row in rows[1:]} == {name.replace("=", "'=") for name in AWKWARD}
    assert "'-control" in (tmp_path / "comparison.csv").read_text("utf-8")
    assert not plt.get_fignums()


def test_report_puts_flagged_samples_first():
    adata = black_box(noisy(2), np.ones((4, 2)), 2)
    adata.obs["predicted"] = adata.obs["predicted"].astype(object).mask(np.arange(adata.n_obs) >= 2200, "Neuron")
    cpv.tl.prevalence(adata, **OWN)
    assert re.findall(r">(s\d)( †)?</th>", cpv.report.html(adata))[:3] == [("s3", " †"), ("s3", " †"), ("s0", "")]
