"""Results as files for other people."""

from ._files import write, write_csv, write_figure
from ._groups import LINEAGE_COMPARISON
from ._methods import methods_text
from ._page import html

__all__ = ["html", "methods_text", "write", "write_csv", "write_figure"]

# What the command line builds on. The manual does not list this, so it may change.
__all__ += ["LINEAGE_COMPARISON"]
