"""What the experiments share."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..pl import FONT, panels

TITLES = {"bayes": "Posterior", "cc": "CC", "bbs": "BBS", "uir": "UIR", "rir": "RIR"}


def grid(rows: int, columns: int, title: str, **options: Any) -> tuple[Figure, np.ndarray]:
    """Return a figure with a title, and its axes of shape `(rows, columns)`."""
    axes = panels(None, rows * columns, columns, (2.4, 1.9), (0.5, 0.7), **options).reshape(rows, columns)
    figure = axes[0, 0].figure
    figure.suptitle(title, size=FONT + 1)
    for ax in axes.flat:
        for text in ax.xaxis.label, ax.yaxis.label:
            text.set_size(FONT)
    return figure, axes


def diagonal_rates(n_types: int, n_outputs: int, quality: float) -> np.ndarray:
    """Return rates of `quality` on the diagonal and equal errors. A type without an output of its own is uniform."""
    rates = np.where(np.eye(n_types, n_outputs), quality, (1 - quality) / (n_outputs - 1))
    rates[n_outputs:] = 1 / n_outputs
    return rates
