"""Each type's counts with their denominators: the cells of a yardstick, or all the rest."""

from typing import NamedTuple

import numpy as np

from ._labelling import Labelling, LabellingErrors
from ._rarefied import Rarefied, rarefied
from ._yardstick import Yardstick

MAX_LOG_EXPOSURE = 8.0
MIN_CLARITY = 0.1


class Ratios(NamedTuple):
    """Counts and what they are divided by, `(n_types, n_samples)`."""

    counts: np.ndarray
    logs: np.ndarray  # a first estimate of the log-ratios
    exposures: np.ndarray
    base_noise: np.ndarray  # from counting the cells of the denominators
    clarity: np.ndarray  # as in `Labelling`
    errors: LabellingErrors | None  # of the log-ratios
    doubt: np.ndarray  # as in `Yardstick`

    def take(self, rows: np.ndarray) -> Ratios:
        errors = None if self.errors is None else self.errors._replace(draws=self.errors.draws[..., rows])
        arrays = self.counts, self.logs, self.exposures, self.base_noise, self.clarity
        counts, logs, exposures, base_noise, clarity = (values[rows] for values in arrays)
        return Ratios(counts, logs, exposures, base_noise, clarity, errors, self.doubt[rows])

    def noise(self, scale: Rarefied) -> np.ndarray:
        """Return the variance that counting brings to each of `scale.logs`."""
        return scale.noise / self.clarity + self.base_noise


def bounded(logs: np.ndarray) -> np.ndarray:
    """Keep the log of a factor on the exposures from overflowing, where a fit runs wild."""
    return logs.clip(-MAX_LOG_EXPOSURE, MAX_LOG_EXPOSURE)


def log_shares(counts: np.ndarray, n_cells: np.ndarray, weights: np.ndarray) -> Rarefied:
    """Take the logs of the shares, for an estimate with these `weights` of the samples."""
    return rarefied(counts, np.broadcast_to(n_cells, counts.shape), weights)


def _log_errors(draws: np.ndarray, counts: np.ndarray, shares: Rarefied) -> np.ndarray:
    """Return how far draws lie from the `counts`, `(n_types, n_samples)`, on nearly the scale of `shares.logs`."""
    offsets = (np.exp(-np.euler_gamma) * shares.exposures.T / shares.depth)[:, None].astype(np.float32)
    centres = counts.T[:, None].astype(np.float32)
    return np.log((draws.clip(0) + offsets) / (centres + offsets)) / shares.slope.astype(np.float32)


def to_yardstick(counts: np.ndarray, shares: Rarefied, yardstick: Yardstick, labelling: Labelling | None) -> Ratios:
    """Set each type against its base."""
    bases = yardstick.bases @ shares.logs
    clarity, errors = np.ones(counts.shape), None
    if labelling is not None:
        clarity = labelling.clarity.clip(MIN_CLARITY)
        draws = _log_errors(labelling.draws, counts, shares)
        errors = LabellingErrors(draws - draws @ yardstick.bases.T.astype(np.float32), labelling.kinds)
    exposures = counts.sum(0) * np.exp(bounded(bases))
    return Ratios(
        counts, shares.logs - bases, exposures, yardstick.bases**2 @ shares.noise, clarity, errors, yardstick.doubt
    )


def log_shares_around(counts: np.ndarray, expected_logs: np.ndarray, weights: np.ndarray) -> Rarefied:
    """Take the logs of the shares around what is expected of each, so that a rare type's are not flattened."""
    expected_logs = bounded(expected_logs)
    shares = rarefied(counts, counts.sum(0) * np.exp(expected_logs), weights)
    return shares._replace(logs=shares.logs + expected_logs)


def to_rest(counts: np.ndarray, weights: np.ndarray, labelling: Labelling | None) -> tuple[Ratios, np.ndarray]:
    """Set each type against all the rest, or the rest against the type, which is marked.

    The side that gets scarce is on top, since a denominator cannot do without cells.
    """
    n_cells = counts.sum(0)
    is_of_rest = (1 / (n_cells - counts + 0.5) - 1 / (counts + 0.5)) @ np.abs(weights) > 0
    fewer = np.where(is_of_rest[:, None], n_cells - counts, counts)
    above, below = log_shares(fewer, n_cells, weights), log_shares(n_cells - fewer, n_cells, weights)
    clarity, errors = np.ones(counts.shape), None
    if labelling is not None:
        # As many cells are in doubt between a type and the rest, whichever of the two is counted.
        in_doubt = (1 - labelling.clarity) * (counts / n_cells).mean(1, keepdims=True)
        clarity = (1 - in_doubt / (fewer / n_cells).mean(1, keepdims=True)).clip(MIN_CLARITY)
        totals = labelling.draws.sum(2, keepdims=True)
        draws = np.where(is_of_rest, totals - labelling.draws, labelling.draws)
        draws = _log_errors(draws, fewer, above) - _log_errors(totals - draws, n_cells - fewer, below)
        errors = LabellingErrors(draws, labelling.kinds)
    exposures = n_cells * below.rate(np.zeros(len(counts)))[:, None] * np.exp(below.logs)
    return Ratios(
        fewer, above.logs - below.logs, exposures, below.noise, clarity, errors, np.zeros(len(counts))
    ), is_of_rest
