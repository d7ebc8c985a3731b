"""Learn from the labelled cells once, for any number of queries."""

from typing import Any

import numpy as np
from anndata import AnnData

from .. import _reference
from .._checks import Seed
from .._input import Keys, Study, obs, root_seed
from .._reference import Reference


def fit_reference(
    adata: AnnData,
    *,
    label_key: str,
    sample_key: str,
    donor_key: str | None = None,
    layer: str | None = None,
    values: str | None = None,
    use_rep: str | None = None,
    prediction_key: str | None = None,
    probability_key: str | None = None,
    evidence_key: str | None = None,
    classifier: Any = "blend",
    unlabelled: obs.Names = None,
    atlas_samples: obs.Names = None,
    labelled_samples: obs.Names = None,
    rng: Seed = 0,
) -> Reference:
    """Train a classifier, and measure its errors on donors that it has not seen.

    By default every labelled donor serves both ends: donors are held out in four folds to measure the errors, and
    the final classifier learns from all of them. `adata` is not changed.

    Parameters
    ----------
    adata
        Counts or TPM, logged or not. Cells without a label are left out.
    label_key, sample_key
        Columns of `obs` with each cell's type and sample.
    donor_key
        Column of `obs` with each cell's donor. Without it, each sample is taken to be a donor of its own.
    layer
        Read this layer in place of `X`.
    values
        What the matrix holds, where cellprev would guess wrong: `"counts"` for anything that is not logged, `"log"`,
        `"log2"` or `"log10"`. A cell of whole numbers is never taken for logs.
    use_rep
        Read this embedding in `obsm` in place of expression. Queries must lie in the same embedding.
    prediction_key, probability_key
        Use your own classifier's labels (in `obs`) or probabilities (in `obsm`), and train none. Its outputs need not
        be the types: clusters will do. It must not have been trained on the labelled cells.
    evidence_key
        Column of `obs` with an outside call or score for each cell, such as one from copy numbers. What it says
        about the types is learned from the labelled cells. The `"hierarchical"` method uses it.
    classifier
        `"blend"`: a neural network, a logistic regression and a forest on principal components. `"paper"`: 20 trees
        on 50 components of log-TPM. Or any scikit-learn classifier, which gets 50 components and cannot be saved.
    unlabelled
        Labels that mean "no label", such as `"Unknown"`. Missing values and empty text always do.
    atlas_samples, labelled_samples
        The paper's split: train on the first alone, and measure errors on the second (by default, all the rest).
    rng
        Seed or generator.

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 30, 10]] * 4, n_genes=200, separation=3)
    >>> cpv.tl.fit_reference(adata, sample_key="sample", label_key="cell_type")
    Reference of 3 types, from 400 cells of 4 donors
    """
    keys = Keys(use_rep, prediction_key, probability_key, evidence_key, donor_key)
    study = Study.read(
        adata, keys, sample_key=sample_key, label_key=label_key, unlabelled=unlabelled, layer=layer, values=values
    )
    generator = np.random.default_rng(root_seed(rng))
    all_cells = np.ones(adata.n_obs, bool)
    return _reference.fit_reference(study, all_cells, classifier, generator, atlas_samples, labelled_samples)
