"""Match genes by name, never by position."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._messages import examples
from .._spelling import option
from .obs import folded, holds_text
from .tables import read_table

ENSEMBL_VERSION = re.compile(r"^(ens[a-z]*g\d+)\.\d+$")
TWO_PARTS = re.compile(r"(.+?)(?:[_|:; ]+|-{2,})(.+)")
SEPARATORS = "_|:; -."

type Orthologues = pd.DataFrame | pd.Series | Mapping[str, str] | str | os.PathLike[str]


def _spellings(var: pd.DataFrame) -> list[np.ndarray]:
    """Return the index and each column that could name the genes. Row numbers count only if nothing else does."""
    columns = [values for _, values in var.items() if holds_text(values) and values.nunique() > max(1, len(var) / 2)]
    candidates = columns if columns and are_row_numbers(var.index) else [var.index.to_series(), *columns]
    return [_comparable(values) for values in candidates]


def _comparable(names: pd.Series) -> np.ndarray:
    """Drop letter case and the versions of Ensembl IDs. A missing name becomes empty."""
    plain = folded(names.astype(object).where(names.notna(), "").tolist())
    return np.array([ENSEMBL_VERSION.sub(r"\1", name) if name.startswith("ens") else name for name in plain])


def _affix_length(names: list[str]) -> int:
    """Return the length of the start that all names share, up to its last separator."""
    first, last = min(names, default=""), max(names, default="")
    ends = [end for end, letter in enumerate(first, start=1) if letter in SEPARATORS and first[:end] == last[:end]]
    return max(ends, default=0)


def _undecorated(names: np.ndarray) -> list[np.ndarray]:
    """Return the names without a prefix or suffix that all share, and each half of names such as "ENSG…|CD3E"."""
    given = [name for name in names.tolist() if name]
    start = _affix_length(given)
    n_trailing = _affix_length([name[::-1] for name in given])
    bare = [name[start : len(name) - n_trailing] for name in names.tolist()]
    found = [bare] if start or n_trailing else []
    halves = [match.groups() for match in map(TWO_PARTS.fullmatch, bare) if match]
    if len(halves) == len(bare):
        heads, tails = map(list, zip(*halves, strict=True))
        if len(set(heads)) > len(bare) / 2:  # a few heads may be genomes, whose genes must not be summed
            found += [heads, tails]
    # What is left of "gene_1" is no name.
    return [_comparable(pd.Series(rest)) for rest in found if not any(name.isdigit() for name in rest[:1])]


def read_orthologues(table: Orthologues) -> pd.DataFrame:
    """Interpret the `orthologues` option as two columns of names."""
    if isinstance(table, str | os.PathLike):
        table = read_table(table)
    elif isinstance(table, Mapping | pd.Series):
        table = pd.DataFrame(list(table.items()))
    if not isinstance(table, pd.DataFrame) or table.shape[1] != 2:
        found = f"the columns {examples(table.columns, 10)}" if isinstance(table, pd.DataFrame) else repr(table)
        raise ValueError(
            f"{option('orthologues')} must be a mapping or a table of two columns, with a gene's name in the query "
            f"and in the reference. Got {found}."
        )
    return table


def _translated(names: np.ndarray, table: pd.DataFrame) -> np.ndarray:
    """Look names up in a table's first column. One with several orthologues is dropped, and one with none is kept."""
    pairs = pd.DataFrame({"own": _comparable(table.iloc[:, 0]), "other": _comparable(table.iloc[:, 1])})
    pairs = pairs[(pairs != "").all(axis=1)].drop_duplicates()
    others = pairs["other"].mask(pairs["own"].duplicated(keep=False), "")
    lookup = dict(zip(pairs["own"], others, strict=True))
    return np.array([lookup.get(name, name) for name in names.tolist()])


def are_row_numbers(names: pd.Index | np.ndarray) -> bool:
    """Tell whether the names are merely AnnData's default row numbers."""
    return all(name == str(position) for position, name in enumerate(names))


def _n_matched(genes: np.ndarray) -> int:
    return len(np.unique(genes[genes >= 0]))


@dataclass(frozen=True)
class Genes:
    """A reference's genes, under each of the ways that its `var` names them."""

    spellings: np.ndarray  # (n_ways, n_columns)
    column_genes: np.ndarray  # the gene of each column. Columns with one name are one gene

    @classmethod
    def from_var(cls, var: pd.DataFrame) -> Genes:
        spellings = np.array(_spellings(var))
        _, column_genes = np.unique(spellings[0], return_inverse=True)
        return cls(spellings, column_genes)

    def __len__(self) -> int:
        return int(self.column_genes.max()) + 1

    def match(self, var: pd.DataFrame, orthologues: pd.DataFrame | None = None) -> np.ndarray:
        """Return the gene of each of a query's columns, or -1, by the pair of spellings that matches the most."""
        query_spellings = _spellings(var)
        found = self._best_match(list(self.spellings), query_spellings, orthologues)
        if 2 * _n_matched(found) >= min(len(self), len(var)):
            return found
        ours = [rest for names in self.spellings for rest in (names, *_undecorated(names))]
        theirs = [rest for names in query_spellings for rest in (names, *_undecorated(names))]
        return self._best_match(ours, theirs, orthologues)

    def _best_match(
        self, spellings: list[np.ndarray], query_spellings: list[np.ndarray], orthologues: pd.DataFrame | None
    ) -> np.ndarray:
        matches = [np.full(len(query_spellings[0]), -1)]
        if orthologues is not None:
            query_spellings = [
                _translated(names, orthologues.iloc[:, ::step]) for names in query_spellings for step in (1, -1)
            ]
        for ours in spellings:
            index = dict(zip(ours.tolist(), self.column_genes.tolist(), strict=True)) | {"": -1}
            for theirs in query_spellings:
                if len(ours) == len(theirs) or not (are_row_numbers(ours) or are_row_numbers(theirs)):
                    matches.append(np.array([index.get(name, -1) for name in theirs.tolist()]))
        return max(matches, key=_n_matched)

    def mismatch(self, var: pd.DataFrame, found: int, needed: int) -> ValueError:
        """Return the error for a query that has too few of the genes."""
        return ValueError(
            f"The query has only {found:,} of the {needed:,} genes that the reference uses. The reference's genes are "
            f"named like {examples(np.char.upper(self.spellings[0, :4]))} and the query's like "
            f"{examples(var.index[:4])}. If those are two kinds of name, add the other kind as a column of `var`. "
            f"For two species, pass {option('orthologues')}."
        )
