"""Match genes by name, never by position."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._messages import examples
from .obs import folded

ENSEMBL_VERSION = re.compile(r"^(ens[a-z]*g\d+)\.\d+$")


def _spellings(var: pd.DataFrame) -> list[np.ndarray]:
    """Return the index and each column that could name the genes. Row numbers count only if nothing else does."""
    columns = [
        values
        for _, values in var.items()
        if not pd.api.types.is_numeric_dtype(values) and values.nunique() > max(1, len(var) / 2)
    ]
    candidates = columns if columns and numbered(var.index) else [var.index.to_series(), *columns]
    names = [folded(values.astype(object).where(values.notna(), "")) for values in candidates]
    return [np.array([ENSEMBL_VERSION.sub(r"\1", n) if n.startswith("ens") else n for n in some]) for some in names]


def numbered(names: pd.Index | np.ndarray) -> bool:
    """Tell whether the names are merely AnnData's default row numbers."""
    return all(name == str(position) for position, name in enumerate(names))


@dataclass(frozen=True)
class Genes:
    """A reference's genes, under each of the ways that its `var` names them."""

    spellings: np.ndarray  # (n_ways, n_columns)
    slots: np.ndarray  # the gene of each column. Columns with one name are one gene

    @classmethod
    def from_var(cls, var: pd.DataFrame) -> "Genes":
        spellings = np.array(_spellings(var))
        return cls(spellings, np.unique(spellings[0], return_inverse=True)[1])

    def __len__(self) -> int:
        return int(self.slots.max()) + 1

    def match(self, var: pd.DataFrame) -> np.ndarray:
        """Return the gene of each of a query's columns, or -1, by the pair of spellings that matches the most."""
        ways, matches = _spellings(var), []
        for ours in self.spellings:
            index = dict(zip(ours.tolist(), self.slots.tolist(), strict=True)) | {"": -1}
            for theirs in ways:
                if len(ours) == len(theirs) or not (numbered(ours) or numbered(theirs)):
                    matches.append(np.array([index.get(name, -1) for name in theirs.tolist()]))
        return max(matches, key=lambda found: len(np.unique(found[found >= 0])), default=np.full(len(var), -1))

    def mismatch(self, var: pd.DataFrame, found: int, needed: int) -> ValueError:
        """Return the error for a query that has too few of the genes."""
        return ValueError(
            f"The query has only {found:,} of the {needed:,} genes that the reference uses. The reference's genes are "
            f"named like {examples(np.char.upper(self.spellings[0, :4]))} and the query's like "
            f"{examples(var.index[:4])}. If those are two kinds of name, add the other kind as a column of `var`."
        )
