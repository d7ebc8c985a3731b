"""Input as users bring it, checked and brought into one form. Every public function reads AnnData through here."""

from . import obs, outputs
from .contrasts import Pairs
from .controls import control
from .design import MAX_NUMBERED_GROUPS, Design, Question, design_of, numbers_or_groups, read_design, sample_values
from .expression import BLOCK_CELLS, Expression, find_expression
from .genes import Genes, Orthologues, are_row_numbers
from .obs import Coded, positions, tally
from .outputs import Outputs
from .seed import root_seed
from .study import ONE_BATCH, Keys, Study, read_cells
from .tables import read_table
from .writing import check_writable, write

__all__ = [
    "BLOCK_CELLS",
    "MAX_NUMBERED_GROUPS",
    "ONE_BATCH",
    "Coded",
    "Design",
    "Expression",
    "Genes",
    "Keys",
    "Orthologues",
    "Outputs",
    "Pairs",
    "Question",
    "Study",
    "are_row_numbers",
    "check_writable",
    "control",
    "design_of",
    "find_expression",
    "numbers_or_groups",
    "obs",
    "outputs",
    "positions",
    "read_cells",
    "read_design",
    "read_table",
    "root_seed",
    "sample_values",
    "tally",
    "write",
]
