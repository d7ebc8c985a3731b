"""Preprocessing."""

from ._log_tpm import log_tpm
from ._pca import pca

__all__ = ["log_tpm", "pca"]
