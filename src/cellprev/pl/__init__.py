"""Figures. Each draws on the axes that it is given, or on a new figure, and returns them. None shows or saves."""

from ._cells import confusion, pca
from ._comparison import comparison
from ._composition import composition
from ._estimates import prevalence
from ._order import Legend, natural, type_legend
from ._posterior import posterior, tradeoffs
from ._style import FONT, METHOD_COLOURS, TooLargeError, legend, method_name, method_style, panels
from ._validation import validation

__all__ = ["comparison", "composition", "confusion", "pca", "posterior", "prevalence", "tradeoffs", "validation"]

# What the report and the paper's figures build on. The manual does not list these, so they may change.
__all__ += [
    "FONT",
    "METHOD_COLOURS",
    "Legend",
    "TooLargeError",
    "legend",
    "method_name",
    "method_style",
    "natural",
    "panels",
    "type_legend",
]
