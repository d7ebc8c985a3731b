"""A small neural network whose training time hardly grows with the number of cells."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

HIDDEN_UNITS = 64
BATCH = 256
PENALTY = 2.0  # precision of the Gaussian prior on the weights
LEARNING_RATE = 0.01


@dataclass(frozen=True)
class Network:
    """One hidden layer beside a direct linear path, so that it starts out as a logistic regression."""

    hidden: np.ndarray
    hidden_bias: np.ndarray
    output: np.ndarray
    direct: np.ndarray
    bias: np.ndarray

    def forward(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the hidden units' activity and the logits."""
        activity = np.maximum(x @ self.hidden + self.hidden_bias, 0)
        return activity, activity @ self.output + x @ self.direct + self.bias


def fit_network(x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> Network:
    """Train with Adam, lowering the learning rate to zero over the second half of the steps."""
    (n_cells, width), sizes = x.shape, np.bincount(y)
    start = [
        rng.normal(0, 0.5 / np.sqrt(width), (width, HIDDEN_UNITS)),
        np.zeros(HIDDEN_UNITS),
        rng.normal(0, 0.1 / np.sqrt(HIDDEN_UNITS), (HIDDEN_UNITS, len(sizes))),
        np.zeros((width, len(sizes))),
        np.log(sizes / n_cells),
    ]
    flat = np.concatenate([part.ravel() for part in start], dtype=np.float32)
    views = np.split(flat, np.cumsum([part.size for part in start])[:-1])
    network = Network(*(view.reshape(part.shape) for view, part in zip(views, start, strict=True)))
    decay = np.concatenate([np.full(p.size, (p.ndim == 2) * PENALTY / n_cells) for p in start], dtype=np.float32)
    mean, square = np.zeros_like(flat), np.zeros_like(flat)
    steps = max(800, 20 * n_cells // BATCH)
    for step, rows in enumerate(rng.integers(n_cells, size=(steps, BATCH)), start=1):
        batch = x[rows]
        activity, logits = network.forward(batch)
        error = softmax(logits, axis=1)
        error[np.arange(BATCH), y[rows]] -= 1
        inner = error @ network.output.T * (activity > 0)
        parts = [batch.T @ inner, inner.sum(0), activity.T @ error, batch.T @ error, error.sum(0)]
        gradient = np.concatenate([part.ravel() for part in parts]) / BATCH + decay * flat
        mean += 0.1 * (gradient - mean)
        square += 0.01 * (gradient**2 - square)
        rate = LEARNING_RATE * min(1, 2 * (1 - step / steps)) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        flat -= rate * mean / (np.sqrt(square) + 1e-8)
    flat[np.abs(flat) < 1e-10] = 0  # dead units decay to subnormal numbers, which slow every product
    return network
