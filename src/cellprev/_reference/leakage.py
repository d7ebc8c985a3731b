"""Signs that the user's own classifier saw the labelled cells, which would hide its errors."""

import numpy as np

from .._classify import TrainingSet, recipe_for, subsample
from .._input import Coded, Outputs, Study, positions, read_cells
from .._messages import warn

SUSPECT_ERROR = 0.05  # below this, predictions are set against what the cells allow
IMPLAUSIBLE_ERROR = 0.005  # where nothing but the predictions is known of the cells
ERROR_RATIO = 2.5  # no classifier that has not seen the cells beats the built-in one by this much
TRIAL_CELLS = 4000
ADVICE = (
    "so the classifier probably saw these cells in training. Its errors are then understated, and so are the "
    "intervals. Use cells that it never saw."
)


def error_rate(outputs: Outputs, types: np.ndarray, truth: np.ndarray) -> float:
    """Return the share of cells whose output is not the name of their type."""
    return float((positions(outputs.names, types)[outputs.codes] != truth).mean())


def warn_if_flawless(error: float) -> None:
    if not error:
        warn(f"The predictions equal the labels on every labelled cell, {ADVICE}")


def _attainable_error(study: Study, labels: Coded, cells: np.ndarray) -> float | None:
    """Return a lower bound on the built-in classifier's error on cells that it has not seen, if it can be trained."""
    rng = np.random.default_rng(0)
    rows = np.flatnonzero(cells)
    rows = rng.permutation(rows[subsample(labels.codes[rows], TRIAL_CELLS, rng)])
    tested, trained = np.sort(rows[::4]), np.delete(rows, np.s_[::4])
    is_trained = np.isin(np.arange(len(cells)), trained)
    use_rep = "X_pca" if "X_pca" in study.adata.obsm else None
    try:
        source = read_cells(study.adata, use_rep, None, study.values)
        training_labels = Coded(np.where(is_trained, labels.codes, -1), labels.names)
        training = TrainingSet.read(
            source, training_labels, study.samples.codes, recipe_for("blend", use_rep), use_rep, rng
        )
        predicted = training.fit(is_trained, rng).scan(source, tested, study.samples.codes).cells.predicted
    except ValueError:  # the predictions stand in for any expression, so there need be none
        return None
    n_errors = (predicted != labels.codes[tested]).sum()
    return (n_errors - 2 * np.sqrt(n_errors)) / len(tested)


def warn_if_too_good(study: Study, labels: Coded, cells: np.ndarray, error: float) -> None:
    """Warn of predictions that are wrong on some of the marked cells, but on far fewer than is to be expected."""
    if not 0 < error < SUSPECT_ERROR:
        return
    attainable = _attainable_error(study, labels, cells)
    if attainable is None and error < IMPLAUSIBLE_ERROR:
        warn(f"The predictions are wrong on only {error:.2%} of the labelled cells, {ADVICE}")
    elif attainable is not None and ERROR_RATIO * error < attainable:
        warn(
            f"The predictions are wrong on {error:.1%} of the labelled cells, but cellprev's own classifier on "
            f"{attainable:.1%} or more of those that it has not seen, {ADVICE}"
        )
