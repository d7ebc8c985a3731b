"""Labelled samples of the query's own study, beside an atlas from another."""

from functools import cache

import anndata as ad
import numpy as np
import pytest
from helpers import KEYS, OWN, black_box, error, estimated, fractions, noisy, two_studies, width
from numpy.testing import assert_allclose

import cellprev as cpv

TYPES = ["B", "Mono", "CD4 T", "CD8 T", "Tumour"]
QUERY = [[60, 60, 60, 60, 60], [20, 120, 40, 20, 50], [90, 10, 30, 100, 20], [10, 30, 150, 10, 50]]
BIOPSIES = ["q1", "q2", "q3"]


@cache
def _studies():
    return two_studies([[70, 50, 60, 40, 40]] * 3, QUERY, TYPES)


def studies(atlas_words=(), own_words=(), labelled=("q0",)):
    """Return a reference and a query, each with its types renamed. `None` drops a type from the atlas."""
    atlas, query = (adata.copy() for adata in _studies())
    atlas.obs["cell_type"] = atlas.obs["cell_type"].astype(object).replace(dict(atlas_words))
    query.obs["truth"] = query.obs["truth"].astype(object).replace(dict(own_words))
    query.obs["cell_type"] = query.obs["truth"].where(query.obs["sample"].isin(labelled))
    return cpv.tl.fit_reference(atlas, **KEYS), query


T_CELLS = {"CD4 T": "T", "CD8 T": "T"}


@pytest.mark.parametrize(
    ("atlas_words", "own_words"),
    [
        ({}, {}),
        ({}, {name: f"my {name}" for name in TYPES}),
        ({}, T_CELLS),
        (T_CELLS, {}),
        (T_CELLS, {"CD4 T": "T"}),
        ({"Tumour": None}, {}),
    ],
    ids=["same", "renamed", "coarser", "finer", "finer with the same name", "unknown to the atlas"],
)
def test_result_is_in_the_users_words(atlas_words, own_words):
    reference, query = studies(atlas_words, own_words)
    found = estimated(query, **KEYS, reference=reference)
    assert set(cpv.get.composition(query)) == set(query.obs["truth"])
    assert error(query, samples=BIOPSIES) < 0.03
    assert fractions(query).stack().between(found["lower"], found["upper"]).all()
    assert (query.obs["prevalence_type"].astype(str) == query.obs["truth"]).mean() > 0.97


def test_a_type_that_the_labelled_donor_lacks_keeps_the_atlas_name():
    reference, query = studies(own_words=T_CELLS)
    query = query[(query.obs["sample"] != "q0") | (query.obs["truth"] != "B")].copy()
    estimated(query, **KEYS, reference=reference)
    assert_allclose(cpv.get.composition(query)["B"], fractions(query)["B"], atol=0.02)


def test_a_line_that_the_study_draws_elsewhere_is_learned():
    reference, query = studies()
    depth = query.X.sum(1).A1
    markers = np.argsort(query[query.obs["truth"] == "CD8 T"].X.sum(0).A1)[-1]
    level = query.X[:, markers].toarray().ravel() / depth
    is_cd8 = (query.obs["truth"] == "CD8 T").to_numpy()
    query.obs.loc[is_cd8 & (level < np.quantile(level[is_cd8], 0.7)), "truth"] = "CD4 T"
    query.obs["cell_type"] = query.obs["truth"].where(query.obs["sample"] == "q0")
    estimated(query, reference=reference)
    untaught = error(query, samples=BIOPSIES)
    estimated(query, **KEYS, reference=reference)
    assert error(query, samples=BIOPSIES) < 0.7 * untaught


def test_labels_narrow_the_intervals_and_measure_the_errors():
    atlas, query = two_studies([[70, 50, 60, 40, 40]] * 3, QUERY, TYPES, separation=0.9)
    query.obs["cell_type"] = query.obs["truth"].where(query.obs["sample"].isin(["q0", "q1"]))
    reference = cpv.tl.fit_reference(atlas, **KEYS)
    untaught = estimated(query, reference=reference).loc[["q2", "q3"]]
    taught = estimated(query, **KEYS, reference=reference, method=["hierarchical", "bayes", "em", "rir_soft"])
    assert width(cpv.get.prevalence(query, method="hierarchical", samples=["q2", "q3"])) < 0.85 * width(untaught)
    assert taught.notna().all(axis=None)
    assert cpv.get.confusion(query).sum(axis=1).tolist() == np.add(QUERY[0], QUERY[1]).tolist()


def test_the_atlas_own_cells_in_the_query_teach_nothing():
    atlas, query = (adata.copy() for adata in _studies())
    reference = cpv.tl.fit_reference(atlas, **KEYS)
    both = ad.concat([atlas, query], join="outer")
    assert_allclose(estimated(both, **KEYS, reference=reference).loc["q0":], estimated(query, reference=reference))


def test_labels_that_may_have_been_picked_by_type_do_not_teach():
    reference, query = studies(own_words=T_CELLS)
    query.obs["cell_type"] = query.obs["truth"].where(query.obs["truth"] == "T")
    with pytest.raises(ValueError, match="names 'T', but the types are"):
        estimated(query, **KEYS, reference=reference)


def test_own_words_with_every_cell_labelled():
    reference, query = studies(own_words=T_CELLS, labelled=["q0", *BIOPSIES])
    assert_allclose(estimated(query, **KEYS, reference=reference)["estimate"], fractions(query).stack())
    assert cpv.get.confusion(query).index.tolist() == ["B", "Mono", "T", "Tumour"]


def test_own_words_with_the_users_own_classifier():
    adata = black_box(noisy(3, 0.95), [[1, 1, 1]] * 4 + [[1, 2, 5]], 4)
    reference = cpv.tl.fit_reference(adata[:1800], **OWN)
    query = adata[1800:].copy()
    for key in "truth", "cell_type":
        query.obs[key] = query.obs[key].astype(object).replace({"A": "x", "B": "x", "C": "y"})
    estimated(query, **KEYS, reference=reference)
    assert error(query, samples="s4") < 0.03
