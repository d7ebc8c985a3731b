"""Maps from a black box's scores to calibrated probabilities."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize
from scipy.special import softmax

from .._checks import non_negative

FLOOR = 1e-7  # added to probabilities before their logarithm is taken
LEAST_LOG = -40.0  # keeps single precision clear of subnormal numbers, which slow every product
TYPICAL_CURVATURE = 0.02  # of a cell's loss in a logit. It affects speed alone


@dataclass(frozen=True)
class Calibration:
    """An affine map of log-probabilities. Call it on probabilities of shape `(n_cells, n_outputs)`."""

    slopes: np.ndarray
    """Shape `(n_outputs, n_types)`."""
    bias: np.ndarray
    """Shape `(n_types,)`."""
    floor: float = FLOOR

    def __call__(self, probabilities: np.ndarray) -> np.ndarray:
        logs = np.log(probabilities + self.floor)
        logits = np.asfortranarray(logs @ self.slopes.astype(logs.dtype))  # sums over few types are fastest so
        return softmax(logits + self.bias.astype(logs.dtype), axis=1)


def reweighted(probabilities: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """Add `logits`, one per type, to the logits of every cell."""
    weights = np.exp((logits - logits.max()).clip(-60)).astype(probabilities.dtype)
    return probabilities * weights / (probabilities @ weights)[:, None]


def overlap_at(probabilities: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Return the sum of the outer products of the cells' shifted probabilities. Its rows add up to expected counts."""
    shifted = reweighted(probabilities, shift)
    return (shifted.T @ shifted).astype(float)


def tempered(probabilities: np.ndarray, sharpness: float) -> np.ndarray:
    """Multiply every cell's logits by `sharpness`. No type is left impossible."""
    powers = (probabilities + np.float32(1e-12)) ** np.float32(sharpness)
    return powers / powers.sum(1, keepdims=True)


def matching_shift(probabilities: np.ndarray, counts: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Return a shift of the logits at which the probabilities add up to about `counts`, by Newton's method."""
    shift = start
    for _ in range(50):
        overlap = overlap_at(probabilities, shift)
        found = overlap.sum(1)
        if np.abs(found - counts).max() < 0.02 + 1e-4 * len(probabilities):
            break
        step = np.linalg.solve(np.diag(found + 0.01) - overlap, counts - found)
        shift = shift + step / max(1, np.abs(step).max())
    return shift


def recalibrate(probabilities: ArrayLike, *, reference: ArrayLike, prevalence: ArrayLike) -> np.ndarray:
    """Move probabilities, `(n_cells, n_types)`, from the `reference` composition to another, by Bayes' rule.

    Examples
    --------
    >>> from cellprev import core
    >>> core.recalibrate([[0.5, 0.5]], reference=[0.5, 0.5], prevalence=[0.9, 0.1]).round(2).tolist()
    [[0.9, 0.1]]
    """
    before = non_negative("reference", reference)
    after = non_negative("prevalence", prevalence)
    ratio = np.divide(after, before, out=np.zeros(len(before)), where=before > 0)
    return reweighted(non_negative("probabilities", probabilities), np.log(ratio + 1e-30))


def cross_entropy(logits: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the loss, and its gradient in the logits. Sums over few types are fastest in Fortran order."""
    hits = (np.arange(len(labels)), labels)
    gradient = logits - logits.max(1, keepdims=True)
    of_labels = gradient[hits]
    np.exp(np.maximum(gradient, LEAST_LOG, out=gradient), out=gradient)
    totals = gradient.sum(1)
    gradient *= (1 / totals)[:, None]
    gradient[hits] -= 1
    return (np.log(totals) - of_labels).sum(dtype=float), gradient


def temperature_scaling(probabilities: ArrayLike, labels: ArrayLike) -> Calibration:
    """Fit bias-corrected temperature scaling (Alexandari and others, 2020) by maximum likelihood.

    Parameters
    ----------
    probabilities
        Shape `(n_cells, n_types)`, for cells that the classifier never saw.
    labels
        Each cell's true type, as a column number.

    Examples
    --------
    >>> import numpy as np
    >>> from cellprev import core
    >>> overconfident = np.repeat([[0.99, 0.01], [0.01, 0.99]], 100, axis=0)
    >>> labels = np.repeat([0, 1, 0, 1], [80, 20, 20, 80])  # it is right four times in five
    >>> calibration = core.temperature_scaling(overconfident, labels)
    >>> calibration(overconfident[:1]).round(2).tolist()
    [[0.8, 0.2]]
    """
    logs = np.log(non_negative("probabilities", probabilities) + FLOOR)
    labels = np.asarray(labels)
    start = np.r_[1.0, np.zeros(logs.shape[1])]

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = cross_entropy(weights[0] * logs + weights[1:], labels)
        pull = 0.01 * (weights - start)  # keeps the bias of a type without cells finite
        penalty = pull @ (weights - start) / 2
        weight_gradient = np.r_[(gradient * logs).sum(), gradient.sum(0)]
        return value + penalty, weight_gradient + pull

    weights = optimize.minimize(loss, start, jac=True, method="L-BFGS-B").x
    return Calibration(weights[0] * np.eye(logs.shape[1]), weights[1:])


def fit_logistic(
    x: np.ndarray,
    labels: np.ndarray,
    n_types: int,
    *,
    offsets: np.ndarray | float = 0.0,
    intercept_precision: float = 0.01,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the slopes and intercepts of a multinomial regression with standard normal priors on the slopes.

    Unlike scikit-learn's, it has one column per type even with one or two types, or with types that have no cells.
    It can also start from `offsets` in each cell's logits.
    """
    design = np.c_[x, np.ones(len(x))].astype(np.float32)
    precision = np.r_[np.ones(x.shape[1]), intercept_precision][:, None]

    # Correlated columns would take L-BFGS hundreds of steps, so it works on whitened ones.
    curvature = TYPICAL_CURVATURE * (design.T.astype(float) @ design) + np.diagflat(precision)
    whitener = np.linalg.inv(np.linalg.cholesky(curvature / len(x))).T

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = whitener @ flat.reshape(-1, n_types)
        logits = (weights.T.astype(np.float32) @ design.T).T
        logits += offsets
        value, gradient = cross_entropy(logits, labels)
        penalised = value + (precision * weights**2).sum() / 2
        weight_gradient = design.T @ gradient + precision * weights
        return penalised / len(x), (whitener.T @ weight_gradient).ravel() / len(x)

    start = np.zeros(design.shape[1] * n_types)
    found = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 200, "gtol": 1e-3})
    weights = (whitener @ found.x.reshape(-1, n_types)).astype(np.float32)
    return weights[:-1], weights[-1]


def fit_inverse_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """Return the multiple of the logits with the lowest Brier score. A few wrong labels would rule the likelihood."""

    def brier_score(log_factor: float) -> float:
        probabilities = softmax(float(np.exp(log_factor)) * logits, axis=1)
        of_true_type = probabilities[np.arange(len(labels)), labels]
        penalty = log_factor**2
        return (probabilities**2).sum(dtype=float) - 2 * of_true_type.sum(dtype=float) + penalty

    best = optimize.minimize_scalar(brier_score, bounds=(-3, 3), options={"xatol": 0.01})
    return float(np.exp(best.x))


def matching_bias(probabilities: np.ndarray, labels: np.ndarray, *, shrinkage: float, precision: float) -> np.ndarray:
    """Return the biases at which the probabilities add up to the labels' counts, shrunk toward zero.

    `precision` is that of their normal prior. They shrink by a further factor of `1 + shrinkage`.
    """
    counts = np.bincount(labels, minlength=probabilities.shape[1])
    bias = np.zeros(len(counts))
    for _ in range(25):
        adjusted = reweighted(probabilities, bias)
        information = (adjusted * (1 - adjusted)).sum(0, dtype=float)
        prior_precision = shrinkage * information + precision
        gradient = counts - adjusted.sum(0, dtype=float) - prior_precision * bias
        damped_newton_step = 0.7 * gradient / (information + prior_precision)
        bias += damped_newton_step.clip(-1, 1)
    return bias
