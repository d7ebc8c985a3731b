"""What the true types of some of a sample's cells say about the shift of their logits."""

import numpy as np
from numpy.typing import ArrayLike

from ._normals import NormalMixture, Quadratic, apply, symmetric_root

MAX_STEPS = 40
BLOCK_CELLS = 2000
METROPOLIS_STEPS = 20
STEP_SIZE = 0.5


def checked_labels(labels: ArrayLike, probabilities: np.ndarray, n_types: int) -> np.ndarray:
    """Refuse labels that are not a column number, or -1, for each row of `probabilities`."""
    codes = np.asarray(labels)
    if probabilities.ndim != 2 or probabilities.shape[1] != n_types:
        raise ValueError(f"`probabilities` must be (n_cells, {n_types}), got {probabilities.shape}.")
    if codes.shape != (len(probabilities),) or codes.dtype.kind != "i" or ((codes < -1) | (codes >= n_types)).any():
        raise ValueError(f"Labels must be {len(probabilities)} whole numbers under {n_types}, or -1 where unknown.")
    return codes


def _blocks(probabilities: np.ndarray) -> list[np.ndarray]:
    return [probabilities[start : start + BLOCK_CELLS] for start in range(0, len(probabilities), BLOCK_CELLS)]


def label_likelihood(probabilities: np.ndarray, labels: np.ndarray, shifts: np.ndarray) -> Quadratic:
    """Expand the log-likelihood of the cells' labels around each row of `shifts`."""
    n_cells, n_types = probabilities.shape
    logs = (shifts - shifts.max(1, keepdims=True)).clip(-200)
    weights = np.exp(logs)
    log_totals = np.zeros(len(shifts))
    overlaps = np.zeros((len(shifts), n_types, n_types))
    for block in _blocks(probabilities):
        totals = weights @ block.T
        shifted = block * weights[:, None] / totals[..., None]
        log_totals += np.log(totals).sum(1)
        overlaps += shifted.mT @ shifted
    expected = overlaps.sum(2)
    counts = np.bincount(labels, minlength=n_types)
    unshifted = np.log(probabilities[np.arange(n_cells), labels]).sum()
    return Quadratic(
        point=shifts,
        value=unshifted + logs @ counts - log_totals,
        gradient=counts - expected,
        information=expected[..., None] * np.eye(n_types) - overlaps,
    )


def likelihood_at_modes(prior: NormalMixture, probabilities: np.ndarray, labels: np.ndarray) -> Quadratic:
    """Expand it around the mode of each component's posterior, which Newton's method finds."""
    shifts = prior.means
    for _ in range(MAX_STEPS):
        likelihood = label_likelihood(probabilities, labels, shifts)
        stretch = np.eye(shifts.shape[1]) + prior.covariances @ likelihood.information
        gap = prior.means - shifts + apply(prior.covariances, likelihood.gradient)
        step = np.linalg.solve(stretch, gap[..., None])[..., 0]
        lengths = np.abs(step).max(1, keepdims=True)
        if lengths.max() < 0.01:
            break
        shifts = shifts + step * np.log1p(lengths) / (lengths + 1e-12)  # long steps overshoot
    return likelihood


def refined(
    draws: np.ndarray,
    components: np.ndarray,
    posterior: NormalMixture,
    expansion: Quadratic,
    probabilities: np.ndarray,
    labels: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Move draws toward the exact posterior, by Metropolis steps that leave each one's normal component as it is.

    A type that no checked cell has can be much rarer than the mode says, but not much commoner. The normal misses that.
    """
    counts = np.bincount(labels, minlength=draws.shape[1])
    used = np.unique(components)
    members = [np.flatnonzero(components == component) for component in used]
    roots = symmetric_root(posterior.covariances[used])
    informations = expansion.information[used]
    means = posterior.means[components]
    points = expansion.point[components]
    gradients = expansion.gradient[components]

    def times(vectors: np.ndarray, matrices: np.ndarray) -> np.ndarray:
        """Multiply each row by its component's matrix."""
        products = np.empty_like(vectors)
        for rows, matrix in zip(members, matrices, strict=True):
            products[rows] = vectors[rows] @ matrix
        return products

    def excess(shifts: np.ndarray) -> np.ndarray:
        """Return the exact log-likelihood less its expansion, up to a constant."""
        logs = (shifts - shifts.max(1, keepdims=True)).clip(-200)
        weights = np.exp(logs)
        exact = logs @ counts - sum(np.log(weights @ block.T).sum(1) for block in _blocks(probabilities))
        steps = shifts - points
        return exact - np.vecdot(gradients - times(steps, informations) / 2, steps)

    draws = draws.copy()
    current = excess(draws)
    for _ in range(METROPOLIS_STEPS):
        noise = times(rng.standard_normal(draws.shape), roots)
        proposals = means + np.sqrt(1 - STEP_SIZE**2) * (draws - means) + STEP_SIZE * noise
        proposed = excess(proposals)
        accepted = rng.exponential(size=len(draws)) > current - proposed
        draws[accepted] = proposals[accepted]
        current[accepted] = proposed[accepted]
    return draws
