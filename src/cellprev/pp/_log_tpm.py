"""The paper's normalisation."""

import numpy as np
from anndata import AnnData
from scipy import sparse

from .._classify import read_normalised
from .._input import check_writable, find_expression, write


def log_tpm(adata: AnnData, *, layer: str | None = None, target_sum: float = 1e6, key_added: str | None = None) -> None:
    """Scale each cell to a million and take `log(1 + x)`. Values that are logged already are not logged twice.

    No other function needs this step: each normalises what it reads. Gene length is not corrected for, so counts
    become counts per million.

    Parameters
    ----------
    adata
        Counts or TPM, logged or not.
    layer
        Read this layer in place of `X`.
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
    source = find_expression(adata, layer)
    destination = key_added or layer
    if source.name == "raw.X":
        raise ValueError("`X` holds negative values, so it is scaled. Call this on `adata.raw.to_adata()`.")
    if destination is None and (adata.isbacked or adata.is_view):
        raise ValueError("`X` belongs to a file or to another AnnData. Pass `key_added`, or work on a copy.")
    scaled = read_normalised(source, np.arange(adata.n_obs), np.arange(adata.n_vars), target_sum)
    result = sparse.csr_matrix(scaled.log1p())
    if isinstance(source.matrix, np.ndarray):
        result = result.toarray()
    if destination is None:
        adata.X = result
        adata.uns["log1p"] = {"base": None}  # scanpy's mark
    else:
        write(adata, layers={destination: result})
