"""Find samples in which genes are zero because they were not measured, as after an outer join.

A marker may be truly absent from a sample. A gene that every type expresses is not, so those give the padding away.
"""

import numpy as np
from scipy import sparse

from .._input import tally
from .sums import detections

BROAD_GENES = 1000  # those that the least expressing type has most often
MIN_TYPE_CELLS = 10  # of a type that has a say in that
TELLING_CELLS = 15  # a gene that is expected in this many cells is not zero by chance
PADDED_SHARE = 0.03  # of those genes. Biology, such as sex or a stimulus, silences about 1% at most
MIN_PADDED_GENES = 5
LEAK = 0.02  # of the expected cells, which a sample may have in the genes that its group lacks
NOTICED_CELLS = 3  # a gene that is expected in fewer cells of a padded group may as well stay in the reference


def _telling_zeros(detected: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Mark the zeros that give a sample away, or none if they are too few."""
    is_seen = (expected >= TELLING_CELLS) & (detected > 0)
    depth = min(1.0, np.median(detected[is_seen] / expected[is_seen])) if is_seen.any() else 0.0
    is_telling = depth * expected >= TELLING_CELLS
    is_zero = is_telling & (detected == 0)
    return is_zero & (is_zero.sum() >= max(MIN_PADDED_GENES, PADDED_SHARE * is_telling.sum()))


def padded_groups(detected: np.ndarray, expected: np.ndarray) -> list[np.ndarray]:
    """Return the groups of samples that lack the same genes.

    Both arrays count the cells that express each broad gene, `(n_samples, n_genes)`.
    """
    groups = []
    is_free = expected.sum(1) > 0
    can_tell = np.flatnonzero((expected >= TELLING_CELLS).sum(1) >= MIN_PADDED_GENES)
    zeros = {sample: _telling_zeros(detected[sample], expected[sample]) for sample in can_tell}
    # Those that lack most go first, or they would join a group that lacks only some of their genes.
    for seed in sorted(zeros, key=lambda sample: -zeros[sample].sum()):
        lacking = zeros[seed]
        if is_free[seed] and lacking.any():
            is_member = is_free & (detected[:, lacking].sum(1) <= LEAK * expected[:, lacking].sum(1))
            groups.append(np.flatnonzero(is_member))
            is_free &= ~is_member
    if _telling_zeros(detected[is_free].sum(0), expected[is_free].sum(0)).any():  # samples too small to tell alone
        groups.append(np.flatnonzero(is_free))
    return groups


def broad_genes(floor: np.ndarray) -> np.ndarray:
    """Choose genes by `floor`, the share of cells that express each in the type that does so least."""
    return np.argsort(-floor, kind="stable")[:BROAD_GENES]


def sizeable(sizes: np.ndarray) -> np.ndarray:
    """Mark the types whose detection rates count."""
    return sizes >= min(MIN_TYPE_CELLS, sizes.max())


def padded_in_training(x: sparse.csr_array, labels: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Mark the genes that some labelled samples did not measure, judging by the same types in the others."""
    samples = np.unique(samples, return_inverse=True)[1]
    n_samples, n_types = int(samples.max()) + 1, int(labels.max()) + 1
    counts = tally(samples, labels, (n_samples, n_types))
    detected = detections(x, samples, n_samples)
    cells_beside = counts.T.astype(np.float32) @ (detected > 0)  # of each type, in the samples that have each gene
    rates = detections(x, labels, n_types) / cells_beside.clip(1)
    has_say = cells_beside >= MIN_TYPE_CELLS
    floor = np.where(has_say, rates, 1).min(0) * (has_say.sum(0) > 1)
    broad = broad_genes(floor)
    is_padded = np.zeros(x.shape[1], bool)
    for group in padded_groups(detected[:, broad], counts @ has_say[:, broad] * floor[broad]):
        is_padded |= ~detected[group].any(0) & (counts[group].sum(0) @ rates >= NOTICED_CELLS)
    return is_padded
