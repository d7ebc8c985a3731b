"""Outside evidence about each cell, such as a call from copy numbers."""

from dataclasses import dataclass

import numpy as np

from ..core import matching_bias


@dataclass(frozen=True)
class Evidence:
    """What each category or bin of an outside call says about a cell's type, beyond the classifier."""

    levels: np.ndarray
    logits: np.ndarray  # a row for each category or bin. The last row is zero, for cells without a call

    def update(self, probabilities: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Return the cells' probabilities given their evidence."""
        weighted = probabilities * np.exp(self.logits, dtype=np.float32)[codes]
        return weighted / weighted.sum(1, keepdims=True)


def fit_evidence(levels: np.ndarray, codes: np.ndarray, probabilities: np.ndarray, truth: np.ndarray) -> Evidence:
    """Learn from held-out cells how each level shifts the logits."""
    logits = np.zeros((len(levels) + 2, probabilities.shape[1]))  # there is one bin more than there are edges
    for level in np.unique(codes[codes >= 0]):
        cells = codes == level
        logits[level] = matching_bias(probabilities[cells], truth[cells], shrinkage=0, precision=0.5)
    return Evidence(levels, logits)
