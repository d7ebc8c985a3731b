"""An AnnData with the keys that say what is what in it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from anndata import AnnData

from .._spelling import option
from . import obs, outputs
from .droplets import are_cells
from .expression import Expression, NoExpressionError, find_expression
from .genes import Orthologues, read_orthologues

ONE_BATCH = "all"


@dataclass(frozen=True)
class Keys:
    """Where a reference and its queries keep their data. At most one of the first three is set."""

    use_rep: str | None = None
    prediction_key: str | None = None
    probability_key: str | None = None
    evidence_key: str | None = None
    donor_key: str | None = None


@dataclass(frozen=True)
class Study:
    """The checked columns of an AnnData. The per-cell data are read when they are first needed."""

    adata: AnnData
    keys: Keys
    layer: str | None
    values: str | None
    samples: obs.Coded
    donors: obs.Coded
    labels: obs.Coded
    checked: obs.Coded
    batches: obs.Coded
    orthologues: pd.DataFrame | None

    @classmethod
    def read(
        cls,
        adata: AnnData,
        keys: Keys,
        *,
        sample_key: str,
        label_key: str | None,
        unlabelled: obs.Names,
        layer: str | None,
        values: str | None,
        checked_key: str | None = None,
        batch_key: str | None = None,
        orthologues: Orthologues | None = None,
    ) -> Study:
        sources = [layer, keys.use_rep, keys.prediction_key, keys.probability_key]
        if sum(key is not None for key in sources) > 1:
            raise ValueError(
                f"Give only one of {option('layer')}, {option('use_rep')}, {option('prediction_key')} "
                f"and {option('probability_key')}."
            )
        samples = donors = obs.units(adata, sample_key, "sample_key")
        if keys.donor_key is not None:
            donors = obs.donors(adata, keys.donor_key, samples)
        batches = obs.Coded(np.zeros(adata.n_obs, np.int8), np.array([ONE_BATCH]))
        if batch_key is not None:
            batches = obs.units(adata, batch_key, "batch_key")
            obs.per_sample(pd.Series(batches.codes, name=batch_key), samples)  # refuses a sample that is in two
        blank = obs.Coded(np.full(adata.n_obs, -1), np.array([], str))
        labels = blank if label_key is None else obs.labels(adata, label_key, unlabelled)
        checked = blank if checked_key is None else obs.labels(adata, checked_key, unlabelled, "checked_key")
        table = None if orthologues is None else read_orthologues(orthologues)
        return cls(adata, keys, layer, values, samples, donors, labels, checked, batches, table)

    @cached_property
    def cells(self) -> Expression | np.ndarray:
        """What a built-in classifier reads."""
        cells = read_cells(self.adata, self.keys.use_rep, self.layer, self.values)
        return cells._replace(orthologues=self.orthologues) if isinstance(cells, Expression) else cells

    @property
    def can_be_classified(self) -> bool:
        """Whether there is more to know of the cells than their labels."""
        try:
            return self.outputs is not None or self.cells is not None
        except NoExpressionError:
            return False

    @cached_property
    def is_cell(self) -> np.ndarray:
        """Marks all barcodes but the empty ones."""
        is_known = (self.labels.codes >= 0) | (self.checked.codes >= 0)
        if is_known.all() or self.outputs is not None or not isinstance(self.cells, Expression):
            return np.ones(self.adata.n_obs, bool)
        return are_cells(self.cells, self.samples, is_known)

    @cached_property
    def outputs(self) -> outputs.Outputs | None:
        """What the user's own classifier said, if there is one."""
        if self.keys.prediction_key is not None:
            return outputs.predictions(self.adata, self.keys.prediction_key)
        if self.keys.probability_key is not None:
            return outputs.probabilities(self.adata, self.keys.probability_key)
        return None

    @cached_property
    def evidence(self) -> pd.Series | None:
        """A further call or score for each cell."""
        key = self.keys.evidence_key
        return None if key is None else obs.column(self.adata, key, "evidence_key")


def read_cells(adata: AnnData, use_rep: str | None, layer: str | None, values: str | None) -> Expression | np.ndarray:
    """Return the embedding, if one is named, or else the expression."""
    return find_expression(adata, layer, values) if use_rep is None else outputs.embedding(adata, use_rep)
