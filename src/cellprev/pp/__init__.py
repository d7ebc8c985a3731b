"""Preprocessing."""

from ._log_tpm import log_tpm

__all__ = ["log_tpm"]
