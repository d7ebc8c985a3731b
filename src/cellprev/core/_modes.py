"""Find the modes of the collapsed model, and coordinates in which each is close to a standard normal.

Of several types with few labelled cells, any one can explain the cells that the others leave over. Each such choice
is a mode, with a deep valley to the next. What is found here affects speed alone.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from .._compiling import ARITHMETIC, compiled
from ._collapsed import Collapsed, expected_cells, log_density
from ._normals import outer

N_CANDIDATES = 12  # the types with fewest labelled cells, each of which is tried as the one that takes the rest
MAX_MODES = 8
NEGLIGIBLE = 10.0  # a mode that is this much lower in log density than the best
SAME_MODE = 2.0  # a distance, in standard deviations
EVEN_SHARE = 0.1  # of the jumps, which go to any mode whatever its estimated mass
MAX_SHARPNESS = 2.0  # of the softplus's bend, per standard deviation
KNEE_CELLS = 10  # the ratio of a type with fewer labelled cells has a long tail


class Coordinates(NamedTuple):
    """A type's ratio is `knee * expm1(unit * softplus(position))`.

    That is logarithmic near zero, so there is no wall, and far out, so there is no long tail. Between them it is
    linear, which keeps the ridge between similar types straight.
    """

    knees: np.ndarray
    units: np.ndarray


class Frames(NamedTuple):
    """A normal approximation to each mode, in the chains' coordinates."""

    coordinates: Coordinates
    centres: np.ndarray
    roots: np.ndarray  # symmetric, of the covariances
    inverse_roots: np.ndarray
    log_volumes: np.ndarray
    weights: np.ndarray


@compiled(**ARITHMETIC)
def to_ratios(coordinates: Coordinates, position: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the ratios, the slopes of their logs, and the slopes of the logs of those."""
    ratios = np.empty(len(position))
    slopes = np.empty(len(position))
    bends = np.empty(len(position))
    for label in range(len(position)):
        growth = np.exp(min(position[label], 30.0))
        sigmoid = growth / (1 + growth)
        softplus = np.log1p(growth) if position[label] < 30 else position[label]
        stretch = np.expm1(coordinates.units[label] * softplus)
        ratios[label] = coordinates.knees[label] * stretch
        slopes[label] = coordinates.units[label] * sigmoid * (1 + 1 / stretch)
        bends[label] = 1 - sigmoid - coordinates.units[label] * sigmoid / stretch
    return ratios, slopes, bends


@compiled(**ARITHMETIC)
def gradient(model: Collapsed, coordinates: Coordinates, position: np.ndarray) -> np.ndarray:
    """Approximate the gradient of `log_posterior`."""
    ratios, slopes, result = to_ratios(coordinates, position)
    cells = expected_cells(model, ratios)
    for label in range(len(position)):
        surplus = (cells[label] - model.row_totals[label] * ratios[label]) / (1 + ratios[label])
        result[label] += (model.alpha[label] + surplus) * slopes[label]
    return result


@compiled(**ARITHMETIC)
def log_posterior(model: Collapsed, coordinates: Coordinates, position: np.ndarray) -> float:
    """Return the exact log density of a position, up to a constant."""
    ratios, slopes, _ = to_ratios(coordinates, position)
    total = log_density(model, ratios)
    for slope in slopes:
        total += np.log(slope)
    return total


@compiled(**ARITHMETIC)
def _climb(model: Collapsed, ratios: np.ndarray) -> np.ndarray:
    """Move the ratios toward a mode of their logs by EM, in place, and return them."""
    for _ in range(500):
        cells = expected_cells(model, ratios)
        longest = 0.0
        for label in range(len(ratios)):
            new = (model.alpha[label] + cells[label]) / (model.row_totals[label] - model.alpha[label])
            longest = max(longest, abs(new / ratios[label] - 1))
            ratios[label] = new
        if longest < 3e-4:
            break
    return ratios


def _precision(model: Collapsed, ratios: np.ndarray) -> np.ndarray:
    """Return the information about the logs of the ratios, if each count were normal."""
    means = model.columns * ratios
    scores = means / np.sqrt(means @ (1 + ratios))[:, None]
    return scores.T @ scores + np.diag(model.alpha)


def _peaks(model: Collapsed) -> list[np.ndarray]:
    """Return the peaks, best first. The climbs start from even shares, and with a large one for each small type."""
    n_cells = model.counts.sum() + model.alpha.sum()
    even = np.full(len(model.alpha), n_cells / model.row_totals.sum())
    peaks = [_climb(model, n_cells / len(even) / model.row_totals)]
    for label in np.argsort(model.row_totals)[:N_CANDIDATES]:
        start = even.copy()
        start[label] = n_cells / model.row_totals[label]
        peaks.append(_climb(model, start))
    heights = np.array([log_density(model, peak) for peak in peaks])
    distinct: list[np.ndarray] = []
    for number in np.argsort(-heights):
        peak = peaks[number]
        steps = [np.log(peak / other) for other in distinct]
        is_new = all(step @ _precision(model, peak) @ step > SAME_MODE**2 for step in steps)
        if is_new and heights[number] > heights.max() - NEGLIGIBLE:
            distinct.append(peak)
    return distinct[:MAX_MODES]


def find_frames(model: Collapsed) -> Frames:
    """Fit the coordinates, and a normal approximation to each mode."""
    peaks = np.array(_peaks(model))
    precisions = np.array([_precision(model, peak) for peak in peaks])
    covariances = np.linalg.inv(precisions)
    relative_sds = np.sqrt(covariances.diagonal(axis1=1, axis2=2))
    knees = peaks.min(0) * np.maximum(model.row_totals / KNEE_CELLS, 1)
    # The better a ratio is known, and the thinner its ridge, the further up the softplus's linear part it is put.
    thinness = relative_sds * np.sqrt(precisions.diagonal(axis1=1, axis2=2))
    sharpness = np.minimum(1 / relative_sds, MAX_SHARPNESS) * thinness**0.5
    coordinates = Coordinates(knees, units=(peaks * relative_sds / sharpness / (knees + peaks)).min(0))
    softplus = np.log1p(peaks / knees) / coordinates.units
    centres = softplus + np.log(-np.expm1(-softplus))

    slopes = np.array([to_ratios(coordinates, centre)[1] for centre in centres])
    variances, axes = np.linalg.eigh(covariances / outer(slopes))
    variances = variances.clip(1e-12)
    log_volumes = np.log(variances).sum(1) / 2
    masses = softmax([log_posterior(model, coordinates, centre) for centre in centres] + log_volumes)
    return Frames(
        coordinates=coordinates,
        centres=centres,
        roots=axes * variances[:, None] ** 0.5 @ axes.mT,
        inverse_roots=axes * variances[:, None] ** -0.5 @ axes.mT,
        log_volumes=log_volumes,
        weights=(1 - EVEN_SHARE) * masses + EVEN_SHARE / len(masses),
    )
