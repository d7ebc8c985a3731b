"""Figures. Each draws on the axes that it is given, or on a new figure, and returns them. None shows or saves."""

from ._cells import confusion, pca
from ._checks import comparison, validation
from ._estimates import composition, prevalence
from ._posterior import posterior, tradeoffs

__all__ = ["comparison", "composition", "confusion", "pca", "posterior", "prevalence", "tradeoffs", "validation"]
