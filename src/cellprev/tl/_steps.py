"""The paper's steps, one by one."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._checks import Seed
from .._input import cells, check_writable, obs, outputs, write
from .._layout import stamp
from ._classifier import Classifier
from ._held_out import supplied_errors
from ._reference import Reference
from ._roles import check_labels
from ._training import Training, recipe


def fit_classifier(
    adata: AnnData,
    *,
    label_key: str,
    classifier: Any = "blend",
    layer: str | None = None,
    use_rep: str | None = None,
    unlabelled: obs.Names = None,
    rng: Seed = 0,
) -> Classifier:
    """Train a classifier on the labelled cells, without measuring its errors.

    The options are those of :func:`fit_reference`. `classifier="paper"` gives the paper's 50 principal components and
    20 trees.
    """
    labels, generator, how = obs.labels(adata, label_key, unlabelled), np.random.default_rng(rng), recipe(classifier)
    check_labels(adata, labels)
    return Training.read(cells(adata, use_rep, layer), labels, how, use_rep, generator).fit(
        labels.codes >= 0, generator
    )


def classify(
    adata: AnnData, classifier: Classifier | Reference, *, layer: str | None = None, key_added: str = "predicted_type"
) -> None:
    """Classify each cell. Its result does not depend on the other cells.

    Parameters
    ----------
    adata
        Counts or TPM, logged or not, or the embedding that the classifier was trained on.
    classifier
        From :func:`fit_classifier`, or a reference.
    layer
        Read this layer in place of `X`.
    key_added
        Column of `obs` to write.

    Returns
    -------
    Sets `obs[key_added]`, and `obsm[key_added + "_probabilities"]`, which :func:`cellprev.get.probabilities` reads.
    Either can be passed on to :func:`prevalence`.
    """
    check_writable(adata, key_added)
    model = classifier.classifier if isinstance(classifier, Reference) else classifier
    if not isinstance(model, Classifier):
        raise ValueError("`classifier` must come from `tl.fit_classifier`, or be a reference that trained one.")
    if not adata.n_obs:
        raise ValueError("The AnnData has no cells.")
    scan = model.scan(cells(adata, model.use_rep, layer), np.arange(adata.n_obs), np.zeros(adata.n_obs, int))
    probabilities, table = scan.cells.probabilities, f"{key_added}_probabilities"
    predicted = pd.Categorical.from_codes(probabilities.argmax(1), model.types.tolist())
    write(adata, obs={key_added: predicted}, obsm={table: probabilities}, uns={table: {"types": model.types}})


def confusion(
    adata: AnnData, *, label_key: str, prediction_key: str, unlabelled: obs.Names = None, key_added: str = "confusion"
) -> None:
    """Count how the labelled cells of each type were classified.

    The counts describe new samples only if the classifier was not trained on these cells.

    Parameters
    ----------
    adata
        Classified cells. Those without a label are left out.
    label_key, prediction_key
        Columns of `obs` with each cell's true type and the classifier's output.
    unlabelled
        Labels that mean "no label".
    key_added
        Key of `uns` to write.

    Returns
    -------
    Sets `uns[key_added]`, which :func:`cellprev.get.confusion` reads.
    """
    check_writable(adata, key_added)
    labels = obs.labels(adata, label_key, unlabelled)
    check_labels(adata, labels)
    labelled = labels.codes >= 0
    found = supplied_errors(outputs.predictions(adata, prediction_key), labels, labelled)
    counts = obs.tally(labels.codes[labelled], found.codes, (len(labels.names), len(found.names)))
    result = {"types": labels.names, "confusion": {"counts": counts, "outputs": found.names}}
    write(adata, uns={key_added: result | stamp(adata, "confusion", None, [label_key, prediction_key])})
