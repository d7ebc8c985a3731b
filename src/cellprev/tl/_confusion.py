"""Count a classifier's errors."""

from anndata import AnnData

from .._input import check_writable, obs, outputs
from .._reference import check_labels, supplied_outputs
from .._result import ConfusionResult, store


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

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 30, 30]] * 4, n_genes=10)
    >>> adata.obs["coarse"] = adata.obs["cell_type"] == "type 0"  # cannot tell types 1 and 2 apart
    >>> cpv.tl.confusion(adata, label_key="cell_type", prediction_key="coarse")
    >>> cpv.get.confusion(adata).to_numpy().tolist()
    [[0, 240], [120, 0], [120, 0]]
    """
    check_writable(adata, key_added)
    labels = obs.labels(adata, label_key, unlabelled)
    check_labels(adata, labels)
    labelled = labels.codes >= 0
    predicted = supplied_outputs(outputs.predictions(adata, prediction_key), labels, labelled)
    counts = obs.tally(labels.codes[labelled], predicted.codes, (len(labels.names), len(predicted.names)))
    store(adata, key_added, ConfusionResult(labels.names, predicted.names, counts), columns=[label_key, prediction_key])
