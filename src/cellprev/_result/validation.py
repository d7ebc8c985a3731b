"""Estimates of held-out samples, beside the truth."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

TEXT_COLUMNS = ("regime", "method", "sample", "cell_type")
NUMBER_COLUMNS = ("truth", "estimate", "lower", "upper", "n_cells", "flagged", "merged")


@dataclass(frozen=True)
class ValidationResult:
    """A row for each regime, method, sample and type, with the `TEXT_COLUMNS` and the `NUMBER_COLUMNS`."""

    types: np.ndarray
    table: pd.DataFrame
    draws: np.ndarray | None  # for each row, filled up with NaN. Results before format 3 have none
