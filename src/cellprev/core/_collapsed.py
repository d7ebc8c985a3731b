"""The paper's model with its confusion matrix integrated out.

Write each type's row of the matrix as gamma variables over their sum, and its abundance as that sum times a `ratio`:
roughly the sample's cells of the type for each labelled one. Given the ratios, the outputs are independent, and each
one's count is a sum of negative binomial variables, one for each type. So one number a type is left to sample.
`docs/methods.md` has the derivation.
"""

from typing import NamedTuple

import numpy as np

from .._compiling import ARITHMETIC, compiled, padded
from ._coefficients import by_integration, by_recursion
from ._mixture import TINY

MAX_CELLS = 1_000_000  # of a sample, since the exact density can take a step for each
SADDLE_TOLERANCE = 0.01  # in an output's expected count, before a last Newton step


class Collapsed(NamedTuple):
    """One sample's model. A type's `chance` is its `ratio / (1 + ratio)`."""

    alpha: np.ndarray
    row_totals: np.ndarray
    columns: np.ndarray  # the Dirichlet parameters of the rates given the labelled cells, `(n_outputs, n_types)`
    counts: np.ndarray
    seen_rows: np.ndarray  # the same parameters for the outputs that have cells, `(n_types, n_seen)`
    seen_columns: np.ndarray  # their transpose, padded with zeros
    seen_counts: np.ndarray


def can_collapse(alpha: np.ndarray, row_concentration: np.ndarray, counts: np.ndarray) -> bool:
    """Tell whether the ratios have a proper prior without too long a tail, and the counts are fit to be summed over."""
    has_prior = (row_concentration.sum(1) >= alpha + 1).all()
    return bool(has_prior and not (counts % 1).any() and counts.sum() <= MAX_CELLS)


def collapse(alpha: np.ndarray, row_concentration: np.ndarray, counts: np.ndarray) -> Collapsed:
    """Lay a sample's model out for the compiled code."""
    is_seen = counts > 0
    arrays = (
        alpha,
        row_concentration.sum(1),
        row_concentration.T,
        counts,
        row_concentration[:, is_seen],
        padded(row_concentration.T[is_seen]),
        counts[is_seen],
    )
    return Collapsed._make(np.array(array, float, order="C") for array in arrays)


@compiled(**ARITHMETIC)
def _saddle_points(model: Collapsed, ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the chances and, for each output with cells, their divisor at which its count is the expected one."""
    rows = model.seen_rows
    counts = model.seen_counts
    n_types, n_seen = rows.shape
    chances = np.empty(n_types)
    divisors = np.zeros(n_seen)
    means = np.zeros(n_seen)
    variances = np.zeros(n_seen)
    # Two lower bounds: from any one type, and from Jensen's inequality. Newton's method climbs from the greater.
    for label in range(n_types):
        chances[label] = ratios[label] / (1 + ratios[label])
        for output in range(n_seen):
            weight = rows[label, output] * chances[label]
            divisors[output] = max(divisors[output], chances[label] * counts[output] + weight)
            means[output] += weight
            variances[output] += weight * chances[label]
    for output in range(n_seen):
        jensen = variances[output] / means[output] + means[output] / counts[output]
        divisors[output] = max(divisors[output] / counts[output], jensen)

    for _ in range(20):
        for output in range(n_seen):
            means[output] = 0
            variances[output] = 0
        for label in range(n_types):
            for output in range(n_seen):
                odds = chances[label] / (divisors[output] - chances[label])
                means[output] += rows[label, output] * odds
                variances[output] += rows[label, output] * odds * (1 + odds)
        worst = 0.0
        for output in range(n_seen):
            excess = means[output] / counts[output] - 1
            divisors[output] *= 1 + excess * means[output] / variances[output]
            worst = max(worst, excess)
        if worst < SADDLE_TOLERANCE:
            break
    return chances, divisors


@compiled(**ARITHMETIC)
def log_density(model: Collapsed, ratios: np.ndarray) -> float:
    """Return the exact log posterior density of the logs of the ratios, up to a constant."""
    chances, divisors = _saddle_points(model, ratios)
    padded_chances = np.zeros(model.seen_columns.shape[1])
    total = 0.0
    for label in range(len(ratios)):
        padded_chances[label] = chances[label]
        total += model.alpha[label] * np.log(ratios[label]) - model.row_totals[label] * np.log1p(ratios[label])
    for output in range(len(divisors)):
        shapes = model.seen_columns[output]
        count = int(model.seen_counts[output])
        term = by_integration(shapes, chances, count, divisors[output])
        total += by_recursion(shapes, padded_chances, count) if np.isnan(term) else term
    return total


@compiled(**ARITHMETIC)
def expected_cells(model: Collapsed, ratios: np.ndarray) -> np.ndarray:
    """Approximate each type's expected cells given the ratios, at a cost that does not grow with the counts.

    This is the gradient of the saddle-point approximation. It steers the chains, and has no say in what they accept.
    """
    rows = model.seen_rows
    n_types, n_seen = rows.shape
    chances, divisors = _saddle_points(model, ratios)
    odds = np.empty(rows.shape)
    precisions = np.zeros(n_seen)
    skews = np.zeros(n_seen)
    for label in range(n_types):
        for output in range(n_seen):
            own = chances[label] / (divisors[output] - chances[label])
            odds[label, output] = own
            precisions[output] += rows[label, output] * own * (1 + own)
            skews[output] += rows[label, output] * own * (1 + own) * own
    for output in range(n_seen):
        precisions[output] = 1 / precisions[output]
        skews[output] *= precisions[output]
    cells = np.empty(n_types)
    for label in range(n_types):
        total = 0.0
        for output in range(n_seen):
            own = odds[label, output]
            total += rows[label, output] * own * (1 - (1 + own) * (own - skews[output]) * precisions[output])
        cells[label] = max(total, 0.0)
    return cells


@compiled(**ARITHMETIC, inline="always")
def _gamma(shape: float, rng: np.random.Generator) -> float:
    """Draw by Marsaglia and Tsang's method. Inlined, it takes half the time of the generator's own."""
    if shape < 1:
        return rng.standard_gamma(shape) + TINY
    scale = shape - 1 / 3
    spread = 1 / np.sqrt(9 * scale)
    while True:
        normal = rng.standard_normal()
        uniform = rng.random()
        cube = (1 + spread * normal) ** 3
        is_squeezed = uniform < 1 - 0.0331 * normal**4
        if cube > 0 and (is_squeezed or np.log(uniform) < normal**2 / 2 + scale * (1 - cube + np.log(cube))):
            return scale * cube


@compiled(**ARITHMETIC)
def draw_joint(model: Collapsed, ratios: np.ndarray, rng: np.random.Generator, out: np.ndarray) -> None:
    """Draw each type's abundance times its rates into `out`, `(n_outputs, n_types)`, exactly, given the ratios.

    For each output, gamma variables tilted to the saddle point are proposed, and accepted by rejection sampling.
    """
    n_outputs, n_types = model.columns.shape
    chances, divisors = _saddle_points(model, ratios)
    n_passed = 0
    for output in range(n_outputs):
        column = model.columns[output]
        count = model.counts[output]
        if count == 0:
            for label in range(n_types):
                out[output, label] = chances[label] * _gamma(column[label], rng)
            continue
        divisor = divisors[n_passed]
        n_passed += 1
        while True:
            shape = plain = tilted = 0.0
            for label in range(n_types):
                gamma = _gamma(column[label], rng)
                out[output, label] = gamma * chances[label] / (divisor - chances[label])
                shape += column[label]
                plain += gamma
                tilted += out[output, label]
            share = tilted / (plain + tilted)
            best = count / (shape + count)
            log_acceptance = count * np.log(share / best) + shape * np.log((1 - share) / (1 - best))
            if not np.log(rng.random()) > log_acceptance:
                break
        scale = rng.standard_gamma(shape + count) * divisor / (plain + tilted)
        for label in range(n_types):
            out[output, label] *= scale
