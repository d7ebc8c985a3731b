"""The paper's normalisation."""

import numpy as np
from anndata import AnnData
from scipy import sparse

from .._classify import read_normalised
from .._input import check_writable, find_expression, write


def log_tpm(
    adata: AnnData,
    *,
    layer: str | None = None,
    values: str | None = None,
    target_sum: float = 1e6,
    key_added: str | None = None,
) -> None:
    """Scale each cell to a million and take `log(1 + x)`. Values that are logged already are not logged twice.

    No other function needs this step: each normalises what it reads. Gene length is not corrected for, so counts
    become counts per million. Antibodies and other features that are not genes keep their values.

    Parameters
    ----------
    adata
        Counts or TPM, logged or not.
    layer, values
        As in :func:`cellprev.tl.fit_reference`.
    target_sum
        Each cell's total before the logarithm.
    key_added
        Write to this layer, and leave the input as it is.

    Returns
    -------
    Replaces `X` or `layer`, or sets `layers[key_added]`. The result is in memory, and dense if the input was.

    Examples
    --------
    >>> import numpy as np
    >>> from anndata import AnnData
    >>> import cellprev as cpv
    >>> adata = AnnData(np.array([[1.0, 3.0], [5.0, 5.0]]))
    >>> cpv.pp.log_tpm(adata, target_sum=100)
    >>> np.expm1(adata.X).round().tolist()
    [[25.0, 75.0], [50.0, 50.0]]
    """
    check_writable(adata, key_added or "X")
    if not 0 < target_sum < np.inf:
        raise ValueError(f"`target_sum` must be positive, got {target_sum!r}.")
    source = find_expression(adata, layer, values)
    destination = key_added or layer
    if source.name == "raw.X":
        raise ValueError("`X` is scaled or filtered. Call this on `adata.raw.to_adata()`.")
    if destination is None and (adata.isbacked or adata.is_view):
        raise ValueError("`X` belongs to a file or to another AnnData. Pass `key_added`, or work on a copy.")
    scaled = read_normalised(source, np.arange(adata.n_obs), source.columns, target_sum)
    result = sparse.csr_matrix(scaled.log1p())
    if len(source.columns) < adata.n_vars:
        result.resize(adata.shape)
        others = source._replace(columns=np.setdiff1d(np.arange(adata.n_vars), source.columns))
        blocks = others.blocks(np.arange(adata.n_obs), "Reading", plain=False)
        result += sparse.vstack(list(blocks)) @ sparse.eye_array(adata.n_vars, format="csr", dtype="f")[others.columns]
    if isinstance(source.matrix, np.ndarray):
        result = result.toarray()
    if destination is None:
        adata.X = result
        adata.uns["log1p"] = {"base": None}  # scanpy's mark
    else:
        write(adata, layers={destination: result})
