"""Train a classifier on its own."""

from typing import Any

import numpy as np
from anndata import AnnData

from .._checks import Seed
from .._classify import Classifier, TrainingSet, recipe_for
from .._input import obs, read_cells
from .._parallel import thread_map
from .._reference import check_labels


def fit_classifier(
    adata: AnnData,
    *,
    label_key: str,
    classifier: Any = "blend",
    layer: str | None = None,
    values: str | None = None,
    use_rep: str | None = None,
    unlabelled: obs.Names = None,
    rng: Seed = 0,
) -> Classifier:
    """Train a classifier on the labelled cells, without measuring its errors.

    The options are those of :func:`fit_reference`. `classifier="paper"` gives the paper's 50 principal components and
    20 trees.

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 30, 10]] * 4, n_genes=200, separation=3)
    >>> cpv.tl.fit_classifier(adata, label_key="cell_type")
    Classifier of 3 types, from 400 cells
    """
    labels = obs.labels(adata, label_key, unlabelled)
    recipe = recipe_for(classifier, use_rep)
    check_labels(adata, labels)
    generator = np.random.default_rng(rng)
    one_sample = np.zeros(adata.n_obs, int)
    training = TrainingSet.read(
        read_cells(adata, use_rep, layer, values), labels, one_sample, recipe, use_rep, generator
    )
    (fitted,) = thread_map(lambda cells: training.fit(cells, generator), [labels.codes >= 0], "Training")
    return fitted
