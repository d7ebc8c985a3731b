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
from scipy.spatial.distance import pdist

import cellprev as cpv
from cellprev.pl import _colours

FIGURES = ["comparison", "composition", "confusion", "pca", "posterior", "prevalence", "tradeoffs", "validation"]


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
    assert not re.search('<script>alert|<b>bold|<i>Mine|src="http|href="[^#]', page)
    assert "&lt;b&gt;bold&lt;/b&gt;" in page
    assert "Ziegler A, Czyż P (2024)" in page
    images = [ElementTree.fromstring(base64.b64decode(data)) for data in re.findall('base64,([^"]+)', page)]
    assert len(images) == 5
    assert set(AWKWARD) <= set(images[0].itertext())
    with (tmp_path / "prevalence.csv").open(encoding="utf-8") as file:
        rows = list(csv.reader(file))
    assert rows[0] == list(cpv.get.prevalence(result))
    assert {row[1] for row in rows[1:]} == {name.replace("=", "'=") for name in AWKWARD}
    assert "'-control" in (tmp_path / "comparison.csv").read_text("utf-8")
    assert not plt.get_fignums()


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        (["G1", "G10", "G2"], ["G1", "G2", "G10"]),
        (["pre", "G10", "G2"], ["pre", "G10", "G2"]),
        (["1", "10", "9"], ["1", "9", "10"]),
    ],
)
def test_names_are_in_natural_order_unless_ordered_on_purpose(given, shown):
    adata = black_box(noisy(3), np.ones((3, 3)), 2, types=given)
    adata.obs["sample"] = adata.obs["sample"].cat.rename_categories(given)
    cpv.tl.prevalence(adata, **OWN)
    ax = cpv.pl.composition(adata)
    assert texts(ax.get_legend().get_texts()) == texts(cpv.pl.confusion(adata).get_xticklabels()) == shown
    assert texts(ax.get_yticklabels()) == [name + " ●" * (name != given[2]) for name in shown]


def texts(labels):
    return [label.get_text() for label in labels]


def test_a_segment_gives_its_own_interval(result):
    ax = cpv.pl.composition(result, samples="$x^$", level=0.8)
    largest = cpv.get.prevalence(result, samples="$x^$", method="hierarchical", level=0.8).nlargest(1, "estimate")
    assert "{:.0f} ({:.0f}–{:.0f})".format(*100 * largest[["estimate", "lower", "upper"]].iloc[0]) in texts(ax.texts)


def test_colours_differ_at_45_types_and_share_a_hue_in_a_lineage(result):
    points = _colours.oklab(mpl.colors.to_rgba_array(_colours.palette(45))[:, :3])
    assert pdist(points).min() > 0.07
    bars = cpv.pl.composition(result, lineages={"x": AWKWARD[::2], "y": AWKWARD[1::2]}).collections
    colours = np.array([bar.get_facecolor()[0, :3] for bar in bars])
    hues = mpl.colors.rgb_to_hsv(colours)[:, 0]
    assert max(np.ptp(hues[:4]), np.ptp(hues[4:])) < 0.02 < abs(hues[0] - hues[4])
    assert pdist(_colours.oklab(colours)).min() > 0.07


def test_a_wild_method_does_not_set_the_axis_and_every_panel_has_names():
    rates = noisy(10, 0.9)
    rates[:2, :2] = [[0.465, 0.446], [0.446, 0.465]]  # two types that are all but the same
    adata = black_box(rates, np.ones((10, 10)), 3, n_cells=400)
    cpv.tl.prevalence(adata, **OWN, method=["hierarchical", "cc", "bbs"], max_condition=1e9)
    upper = cpv.get.prevalence(adata).query("cell_type == 'A'").groupby("method")["upper"].max()
    axes = cpv.pl.prevalence(adata)
    assert upper["hierarchical"] < axes[0].get_ylim()[1] < 0.5 < upper["bbs"]
    assert all(len(ax.get_xticklabels()) == 7 for ax in axes)


def test_pca_takes_genes_and_numbers(query):
    cpv.pp.pca(query)
    query.obs["depth"] = np.asarray(query.X.sum(1)).ravel()
    query.raw = query
    query = query[:, :9].copy()
    axes = cpv.pl.pca(query, color=["depth", "GENE3", "GENE99", "truth"])
    for ax, values in zip(axes, [query.obs["depth"], *query.raw.X[:, [3, 99]].toarray().T], strict=False):
        assert_allclose(ax.collections[0].get_array(), np.sort(values))
    with pytest.raises(ValueError, match="neither a gene nor a column"):
        cpv.pl.pca(query, color="CD3")
