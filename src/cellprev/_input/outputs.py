"""What users supply for each cell in place of expression: an embedding, predictions, probabilities or evidence."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._messages import examples
from .._spelling import option
from . import obs

MAX_LEVELS = 50  # of evidence in categories
N_BINS = 8  # of evidence that is a measurement
SEURAT_PREFIX = re.compile(r"^prediction[._]score[._]")
SEURAT_SUMMARY = re.compile(r"(prediction[._]score[._])?max|predicted[._].+|mapping[._]score")


class Outputs(NamedTuple):
    """What a black box says of each cell: the code of an output, and perhaps the probabilities of all of them."""

    names: np.ndarray
    codes: np.ndarray
    probabilities: np.ndarray | None

    def take(self, rows: np.ndarray) -> Outputs:
        return Outputs(self.names, self.codes[rows], None if self.probabilities is None else self.probabilities[rows])

    def used(self) -> Outputs:
        """Drop the hard labels that no cell has."""
        if self.probabilities is not None:
            return self
        codes, names = obs.Coded(self.codes, self.names).used()
        return Outputs(names, codes, None)

    def spelled_as(self, names: np.ndarray) -> Outputs:
        """Undo what R does to a column's name, as in "CD4.T" for "CD4 T", wherever that leaves no doubt."""
        ours, theirs = _as_r_names(self.names), _as_r_names(names)
        lookup = dict(zip(theirs, names, strict=True))
        is_clear = [ours.count(name) == theirs.count(name) == 1 for name in ours]
        renamed = [
            lookup[r_name] if clear else name for name, r_name, clear in zip(self.names, ours, is_clear, strict=True)
        ]
        return self._replace(names=np.array(renamed))

    def ordered(self, names: np.ndarray) -> Outputs:
        """Put the outputs in the order of `names`. Any others follow."""
        places = obs.positions(self.names, names)
        extra = self.names[places < 0]
        places[places < 0] = len(names) + np.arange(len(extra))
        probabilities = None
        if self.probabilities is not None:
            probabilities = np.zeros((len(self.codes), len(names) + len(extra)), np.float32)
            probabilities[:, places] = self.probabilities
        return Outputs(np.concatenate([names, extra]), places[self.codes], probabilities)


def _as_r_names(names: np.ndarray) -> list[str]:
    return [re.sub(r"[\W_]", ".", name) for name in obs.folded(names)]


class _Table(NamedTuple):
    values: np.ndarray
    columns: Any  # None for an array


def _stored(adata: AnnData, key: str, argument: str) -> Any:
    if key not in adata.obsm:
        raise ValueError(f"{option(argument, key)} is not in `obsm`. It has: {examples(adata.obsm, 20)}.")
    table = adata.obsm[key]
    return table.to_memory() if hasattr(table, "to_memory") else table


def _scores(adata: AnnData, key: str) -> Any:
    """Return `obsm[key]`, or the columns of `obs` that start with `key`, without Seurat's and Azimuth's summaries."""
    cells = obs.frame(adata.obs)
    prefixed = [name for name in cells if str(name).startswith(f"{key}.")]
    if prefixed and key not in adata.obsm:
        table = cells[prefixed].rename(columns=lambda name: name.removeprefix(f"{key}."))
    else:
        table = _stored(adata, key, "probability_key")
    if not isinstance(table, pd.DataFrame):
        names = adata.uns.get(key, {}).get("types", ())
        if np.ndim(table) != 2 or len(names) != table.shape[1]:
            return table
        table = pd.DataFrame(table.toarray() if sparse.issparse(table) else np.asarray(table), columns=list(names))
    is_score = [not SEURAT_SUMMARY.fullmatch(str(name)) for name in table]
    return table.loc[:, is_score].rename(columns=lambda name: SEURAT_PREFIX.sub("", obs.text(name)))


def _table(table: Any, key: str, dtype: type) -> _Table:
    try:
        values: np.ndarray = np.asarray(table.toarray() if sparse.issparse(table) else table, dtype)
    except (TypeError, ValueError) as error:
        raise ValueError(f"`obsm[{key!r}]` must hold numbers only: {error}.") from None
    if values.ndim != 2 or not values.shape[1] or not np.isfinite(values).all():
        raise ValueError(f"`obsm[{key!r}]` must be a table of numbers with no NaN or infinite values.")
    return _Table(values, getattr(table, "columns", None))


def embedding(adata: AnnData, key: str) -> np.ndarray:
    """Return `obsm[key]` as floats."""
    return _table(_stored(adata, key, "use_rep"), key, np.float32).values


def predictions(adata: AnnData, key: str) -> Outputs:
    """Return a column of predicted labels or clusters. Having no prediction is an output too."""
    codes, names = obs.labels(adata, key, [], "prediction_key")
    if (codes < 0).any():
        codes = np.where(codes < 0, len(names), codes)
        names = np.append(names, "(no prediction)")
    return Outputs(names, codes, None)


def probabilities(adata: AnnData, key: str) -> Outputs:
    """Return a table of probabilities with rows scaled to one. An array takes its names from `uns[key]["types"]`."""
    values, columns = _table(_scores(adata, key), key, float)
    if (values < 0).any() or values.shape[1] < 2:
        raise ValueError(
            f"{option('probability_key', key)} must hold probabilities of two or more outputs, with no negative "
            "values. Turn logits or decision scores into probabilities with a softmax."
        )
    if columns is None:
        columns = adata.uns.get(key, {}).get("types", [f"column {i}" for i in range(values.shape[1])])
    if not len(set(obs.folded(columns))) == len(columns) == values.shape[1] <= obs.MAX_TYPES:
        raise ValueError(
            f"`obsm[{key!r}]` needs one distinct name for each of its {values.shape[1]:,} columns, and may have "
            f"{obs.MAX_TYPES:,} at most. Got {examples(columns)}."
        )
    values = values + 1e-300  # scores that are not scaled can be too small for single precision
    shares = (values / values.sum(1, keepdims=True)).astype(np.float32)
    return Outputs(np.array([obs.text(name) for name in columns]), values.argmax(1), shares)


def evidence_levels(values: pd.Series) -> np.ndarray:
    """Return the names of a column's categories or, for a measurement, the edges between its bins."""
    values = values.dropna()
    if pd.api.types.is_numeric_dtype(values) and values.nunique() > N_BINS:
        return np.unique(np.quantile(values.to_numpy(float), np.arange(1, N_BINS) / N_BINS))
    names = obs.encode(values, "evidence_key", MAX_LEVELS, fold=True).names
    if len(names) < 2:
        raise ValueError(
            f"{option('evidence_key', values.name)} must vary among the labelled cells, to learn what it means."
        )
    return names


def evidence_codes(values: pd.Series, levels: np.ndarray) -> np.ndarray:
    """Return each cell's category or bin, or -1 where it has no evidence."""
    if levels.dtype.kind == "f":
        numbers = pd.to_numeric(values).to_numpy(float, na_value=np.nan)
        return np.where(np.isnan(numbers), -1, np.searchsorted(levels, numbers))
    codes, names = obs.encode(values, "evidence_key", MAX_LEVELS, fold=True)
    places = obs.positions(names, levels)
    if (places < 0).any():
        raise ValueError(
            f"{option('evidence_key', values.name)} holds {examples(names[places < 0])}, which no labelled cell has. "
            f"Use the labelled cells' values ({examples(levels)}), or leave those cells empty."
        )
    return np.r_[places, -1][codes]
