"""Input as users bring it, checked and brought into one form. Every public function reads AnnData through here."""

from . import obs, outputs
from .blocks import BLOCK_CELLS, compressed_rows
from .contrasts import Pairs
from .controls import control
from .design import (
    MAX_NUMBERED_GROUPS,
    Design,
    Question,
    design_of,
    numbers_or_groups,
    read_design,
    sample_donors,
    sample_values,
)
from .expression import Expression, NoExpressionError, find_expression, matrix_of
from .features import are_genes
from .genes import Genes, Orthologues, are_row_numbers
from .obs import Coded, in_order, positions, tally
from .outputs import Outputs
from .seed import root_seed
from .study import ONE_BATCH, Keys, Study, read_cells
from .tables import DELIMITERS, HEADER_LINES, opened_text, read_table, split_line
from .writing import check_writable, write

__all__ = [
    "BLOCK_CELLS",
    "DELIMITERS",
    "HEADER_LINES",
    "MAX_NUMBERED_GROUPS",
    "ONE_BATCH",
    "Coded",
    "Design",
    "Expression",
    "Genes",
    "Keys",
    "NoExpressionError",
    "Orthologues",
    "Outputs",
    "Pairs",
    "Question",
    "Study",
    "are_genes",
    "are_row_numbers",
    "check_writable",
    "compressed_rows",
    "control",
    "design_of",
    "find_expression",
    "in_order",
    "matrix_of",
    "numbers_or_groups",
    "obs",
    "opened_text",
    "outputs",
    "positions",
    "read_cells",
    "read_design",
    "read_table",
    "root_seed",
    "sample_donors",
    "sample_values",
    "split_line",
    "tally",
    "write",
]
