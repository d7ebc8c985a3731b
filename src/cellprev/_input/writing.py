"""Put results into an AnnData."""

import warnings
from typing import Any

from anndata import AnnData, ImplicitModificationWarning


def check_writable(adata: AnnData, key: str) -> None:
    """Refuse, before any long work, what could not be stored or saved afterwards."""
    if not isinstance(adata, AnnData):
        raise ValueError(f"Expected an AnnData, got {type(adata).__name__}.")
    if not isinstance(key, str) or not key or "/" in key:
        raise ValueError(f"`key_added` must be a name without '/', got {key!r}.")
    if adata.is_view and adata.isbacked:
        raise ValueError("A slice of a backed AnnData cannot hold results. Call `.to_memory()` on it first.")


def write(adata: AnnData, **slots: dict[str, Any]) -> None:
    """Set entries of `obs`, `obsm`, `layers` or `uns`. A view becomes an AnnData of its own, as in scanpy."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ImplicitModificationWarning)
        warnings.filterwarnings("ignore", ".* names are not unique")
        for slot, entries in slots.items():
            for key, value in entries.items():
                getattr(adata, slot)[key] = value
