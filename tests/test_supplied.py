"""What users make themselves: embeddings, predictions, classifiers, true labels and donors."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import KEYS, OWN, black_box, estimated, noisy, save, simulated
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

import cellprev as cpv


@pytest.fixture(scope="module")
def _embedded():
    adata = simulated(n_donors=9, n_labelled=6, separation=0.8)
    cpv.pp.pca(adata)
    adata.obsm["X_pca"] = adata.obsm["X_pca"][:, :10]
    return adata


@pytest.fixture
def embedded(_embedded):
    """Simulated donors: s0 to s2 are for training a classifier, s3 to s5 are labelled, and the rest are not."""
    return _embedded.copy()


def split(adata):
    is_labelled = adata.obs["cell_type"].notna()
    return adata[is_labelled].copy(), adata[~is_labelled].copy()


def is_refused_or_flagged(query, reference):
    try:
        cpv.tl.prevalence(query, sample_key="sample", reference=reference)
    except ValueError as error:
        return "apart from the reference" in str(error)
    return cpv.get.flags(query)["flagged"].all()


@pytest.mark.parametrize("form", ["joint", "apart", "each sample apart", "centred", "rotated"])
def test_embeddings_that_were_fitted_apart(form):
    adata = simulated(n_donors=7, separation=2)
    cpv.pp.pca(adata)
    atlas, query = split(adata)
    points = query.obsm["X_pca"]
    if form == "apart":
        for adata in atlas, query:
            adata.obsm["X_pca"] = PCA().fit_transform(adata.obsm["X_pca"])
    elif form == "each sample apart":
        query.obsm["X_pca"] = np.vstack([PCA().fit_transform(part) for part in np.split(points, 3)])
    elif form != "joint":
        query.obsm["X_pca"] = points - points.mean(0) if form == "centred" else points[:, ::-1]
    assert is_refused_or_flagged(query, cpv.tl.fit_reference(atlas, **KEYS, use_rep="X_pca")) == (form != "joint")


def classified(adata, trained_on):
    """Return the last six donors, with the outputs of a forest that was trained on three."""
    is_trained = adata.obs["sample"].cat.codes.isin(trained_on).to_numpy()
    points = adata.obsm["X_pca"]
    forest = RandomForestClassifier(40, random_state=0).fit(points[is_trained], adata.obs["truth"][is_trained])
    adata.obsm["scores"] = pd.DataFrame(forest.predict_proba(points), adata.obs_names, forest.classes_)
    adata.obs["predicted"] = forest.predict(points)
    return adata[adata.obs["sample"].cat.codes >= 3].copy()


def test_classifier_that_never_saw_the_labels_is_not_doubted(embedded):
    adata = classified(embedded, [0, 1, 2])
    for options in {"probability_key": "scores"}, {"prediction_key": "predicted"}:
        cpv.tl.prevalence(adata, **KEYS, **options)
        assert not cpv.get.flags(adata)["flagged"].any()


def test_probabilities_that_are_surer_on_the_labelled_cells(embedded):
    adata = classified(embedded, [3, 4, 5])
    adata.obs.loc[adata.obs_names[:60], "cell_type"] = "Tumour"  # so that it is not right on every cell
    with pytest.warns(cpv.CellprevWarning, match="far surer.*probably saw"):
        cpv.tl.prevalence(adata, **KEYS, probability_key="scores")
    assert cpv.get.flags(adata)["flagged"].tolist() == [False] * 3 + [True] * 3


@pytest.mark.parametrize(("known", "n_wrong"), [("expression", 4), ("embedding", 4), ("nothing", 1)])
def test_predictions_that_are_too_good(embedded, known, n_wrong):
    adata = classified(embedded, [3, 4, 5])
    adata.obs.loc[adata.obs_names[:n_wrong], "predicted"] = "Tumour"
    adata = ad.AnnData(
        adata.X if known == "expression" else None,
        obs=adata.obs,
        obsm={"X_pca": adata.obsm["X_pca"]} if known == "embedding" else {},
    )
    with pytest.warns(cpv.CellprevWarning, match="are wrong on.*probably saw"):
        cpv.tl.prevalence(adata, **OWN)


def test_majority_voting_is_advised_against():
    adata = black_box(noisy(2), [[1, 1], [2, 1], [1, 3]], 2)
    adata.obs["majority_voting"] = adata.obs["predicted"]
    with pytest.warns(cpv.CellprevWarning, match="per-cell"):
        cpv.tl.prevalence(adata, **KEYS, prediction_key="majority_voting")


@pytest.mark.parametrize("form", ["TransferData", "assay", "array", "obs"])
@pytest.mark.parametrize("method", ["hierarchical", "cc"])
def test_seurat_score_tables(embedded, form, method):
    adata = classified(embedded, [0, 1, 2])
    expected = estimated(adata, **KEYS, probability_key="scores", method=method)
    scores = adata.obsm.pop("scores")
    assay = scores.assign(max=scores.max(axis=1))
    table = assay.rename(columns=lambda name: "prediction.score." + name.replace("/", "."))
    if form == "obs":
        adata.obs = adata.obs.join(table)
    elif form == "array":
        adata.obsm["prediction.score"] = table.to_numpy()
        adata.uns["prediction.score"] = {"types": list(table)}
    else:
        adata.obsm["prediction.score"] = assay if form == "assay" else table.assign(**{"predicted.id": "B"})
    assert estimated(adata, **KEYS, probability_key="prediction.score", method=method).equals(expected)


class Reversed(LogisticRegression):
    def fit(self, x, y):
        super().fit(x, y)
        self.classes_, self.coef_, self.intercept_ = self.classes_[::-1], self.coef_[::-1], self.intercept_[::-1]
        return self


def test_classes_in_another_order(embedded):
    tables = [
        estimated(embedded, **KEYS, use_rep="X_pca", classifier=kind()) for kind in (LogisticRegression, Reversed)
    ]
    assert_allclose(*tables, atol=1e-4)


@pytest.mark.parametrize("classes", ["names", "numbers"])
def test_frozen_classifier(embedded, classes):
    embedded.obs["cell_type"] = embedded.obs["cell_type"].cat.reorder_categories(["Tumour", "B", "T/NK", "Mono"])
    labels = embedded.obs["cell_type"].iloc[:480]
    model = LogisticRegression().fit(embedded.obsm["X_pca"][:480], labels if classes == "names" else labels.cat.codes)
    adata = embedded[480:].copy()
    reference = cpv.tl.fit_reference(adata, **KEYS, use_rep="X_pca", classifier=FrozenEstimator(model))
    cpv.tl.classify(adata, reference)
    found = adata.obs["predicted_type"]
    assert list(found if classes == "names" else found.cat.codes) == list(model.predict(adata.obsm["X_pca"]))
    with pytest.raises(ValueError, match="features that it was fitted to"):
        cpv.tl.fit_reference(adata, **KEYS, classifier=FrozenEstimator(model))


def test_truth_in_other_words_is_never_zero():
    adata = black_box(noisy(3), [[1, 1, 1], [2, 1, 1], [1, 3, 1]], 2)
    cpv.tl.prevalence(adata, **OWN)
    adata.obs["theirs"] = adata.obs["truth"].cat.rename_categories({"A": "A cell"})
    with pytest.warns(cpv.CellprevWarning, match="has 'A cell', but the result has 'A'"):
        assert set(cpv.get.truth(adata, label_key="theirs")["cell_type"]) == {"B", "C"}
    adata.obs["theirs"] = adata.obs["truth"].astype(str) + " cell"
    for draw in cpv.pl.prevalence, lambda adata, **options: cpv.pl.posterior(adata, sample="s2", **options):
        with pytest.raises(ValueError, match="Rename the true labels"):
            draw(adata, truth_key="theirs")


@pytest.mark.parametrize("word", ["unknown", "NA", None])
def test_unknown_donors_are_not_one_donor(word):
    adata = black_box(noisy(3), np.random.default_rng(0).dirichlet([9, 9, 9], 8), 8, n_cells=200)
    number = adata.obs["sample"].cat.codes
    adata.obs["arm"] = np.where(number % 2, "a", "b")
    adata.obs["donor"] = pd.Series("d0", adata.obs_names, object).where(number < 2, word)
    with pytest.warns(cpv.CellprevWarning, match="not one donor"):
        cpv.tl.prevalence(adata, **OWN, donor_key="donor")
    with pytest.warns(cpv.CellprevWarning, match="not one donor"):
        cpv.tl.compare(adata, group_key="arm")
    assert cpv.get.settings(adata)["reference_n_donors"] == cpv.get.settings(adata, key="comparison")["n_donors"] == 7


def test_columns_of_objects_are_passed_over(cellprev):
    adata = black_box(noisy(2), [[1, 1], [2, 1], [1, 3]], 2)
    adata.obs["chains"] = [[i] for i in range(adata.n_obs)]
    cpv.tl.prevalence(adata, **OWN)
    assert list(cpv.get.samples(adata).obs) == ["sample"]
    save(cpv.tl.gather([adata]), "gathered.h5ad")
    with pytest.raises(ValueError, match="lists or other objects"):
        cpv.tl.prevalence(adata, **OWN, donor_key="chains")
