"""Leave types that shade into each other to the reference's own classifier.

Stages of a lineage, or a leukaemia and its normal counterpart, form no clusters, so a query's structure cannot find
the lines between them. Such types show in how often the reference's held-out cells are confused.
"""

import numpy as np

PRECISIONS = (0.65, 0.8)  # a type is left wholly to that classifier below the first, and not at all above the second
RIVAL_RATE = 0.02  # of confusion in either direction, beyond which two types overlap
PRIOR_CELLS = 5  # of each type, taken to be classified rightly


def split_overlapping(adapted: np.ndarray, own: np.ndarray, confusion: np.ndarray) -> np.ndarray:
    """Share the `adapted` probability of each overlapping type among it and its rivals, as `own` probabilities do."""
    counts = confusion + PRIOR_CELLS * np.eye(len(confusion))
    precision = (counts / counts.sum(0)).T
    recall = counts / counts.sum(1, keepdims=True)
    share = np.interp(precision.diagonal(), PRECISIONS, (1, 0)).astype(np.float32)
    if not share.any():
        return adapted
    rivals = (np.maximum(precision, recall) > RIVAL_RATE).astype(np.float32)
    own = own + np.float32(1e-9)
    return adapted * (1 - share) + own * ((adapted * share / (own @ rivals.T)) @ rivals)
