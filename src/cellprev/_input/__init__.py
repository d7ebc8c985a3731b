"""Input as users bring it, checked and brought into one form. Every public function reads AnnData through here."""

from . import obs, outputs
from .expression import BLOCK_CELLS, Expression, find_expression
from .genes import Genes, numbered
from .obs import Coded, positions, tally
from .outputs import Outputs
from .study import Keys, Study, cells
from .tables import read_table
from .writing import check_writable, write

__all__ = [
    "BLOCK_CELLS",
    "Coded",
    "Expression",
    "Genes",
    "Keys",
    "Outputs",
    "Study",
    "cells",
    "check_writable",
    "find_expression",
    "numbered",
    "obs",
    "outputs",
    "positions",
    "read_table",
    "tally",
    "write",
]
