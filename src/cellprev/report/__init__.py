"""Results as files for other people."""

from ._files import write, write_csv, write_figure
from ._page import html, methods_text

__all__ = ["html", "methods_text", "write", "write_csv", "write_figure"]
