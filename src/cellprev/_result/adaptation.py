"""How a reference was fitted to a query, and what it was found to lack."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

NOT_IN_REFERENCE = "Not in reference"


class NovelPopulation(NamedTuple):
    """Cells of one batch that are of no type of the reference."""

    batch: str
    share: float  # of the batch's surveyed cells
    probability: float  # that it is new, and not a state of a known type
    nearest_type: str
    genes: str  # that mark it, best first, separated by commas


class SampleAdaptation(NamedTuple):
    """Arrays with an entry for each sample."""

    batch: np.ndarray
    is_adapted: np.ndarray
    displacement: np.ndarray  # of its batch before adapting, as a multiple of a typical donor's; or NaN
    relabelled: np.ndarray  # the share of its unlabelled cells whose likeliest type adapting changed
    offsets: np.ndarray  # of its types in the classifier's features, (n_samples, n_features); or NaN

    @classmethod
    def none(cls, batch: np.ndarray, n_features: int = 0) -> SampleAdaptation:
        n_samples = len(batch)
        offsets = np.full((n_samples, n_features), np.nan, np.float32)
        return cls(batch, np.zeros(n_samples, bool), np.full(n_samples, np.nan), np.zeros(n_samples), offsets)

    def take(self, rows: np.ndarray) -> SampleAdaptation:
        return SampleAdaptation(*(values[rows] for values in self))

    @classmethod
    def concatenate(cls, parts: Sequence[SampleAdaptation]) -> SampleAdaptation:
        n_features = max(part.offsets.shape[1] for part in parts)
        padded = [
            part
            if part.offsets.shape[1] == n_features
            else part._replace(offsets=cls.none(part.batch, n_features).offsets)
            for part in parts
        ]
        return cls(*map(np.concatenate, zip(*padded, strict=True)))
