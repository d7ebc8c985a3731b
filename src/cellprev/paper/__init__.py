"""The experiments of Ziegler and Czyż (2024). Each module has `run`, which gives a tidy table, and `figures`."""

from . import benchmark, glioblastoma, identifiability, mixtures, prior_sensitivity

__all__ = ["benchmark", "glioblastoma", "identifiability", "mixtures", "prior_sensitivity"]
