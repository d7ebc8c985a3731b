"""A small neural network whose training time hardly grows with the number of cells."""

from dataclasses import dataclass

import numpy as np

from ..core import cross_entropy

HIDDEN_UNITS = 64
BATCH = 256
EPOCHS = 20
MIN_STEPS = 800
PENALTY = 2.0  # precision of the Gaussian prior on the weights
LEARNING_RATE = 0.01
BETA_1 = 0.9  # Adam's decay rates, for the gradient and its square
BETA_2 = 0.99


@dataclass(frozen=True)
class Network:
    """One hidden layer beside a direct linear path, so that it starts out as a logistic regression."""

    hidden: np.ndarray
    hidden_bias: np.ndarray
    output: np.ndarray
    direct: np.ndarray
    bias: np.ndarray

    def logits(self, x: np.ndarray) -> np.ndarray:
        """Return the logits of the types, `(n_cells, n_types)`."""
        return self._read_out(x, self._activations(x))

    def gradient(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the mean cross-entropy's gradient, flattened in the order of the fields."""
        activations = self._activations(x)
        _, error = cross_entropy(np.asfortranarray(self._read_out(x, activations)), y)
        error *= np.float32(1 / len(y))
        hidden_error = error @ self.output.T
        hidden_error *= activations > 0
        ones = np.ones(len(y), np.float32)
        parts = [x.T @ hidden_error, ones @ hidden_error, activations.T @ error, x.T @ error, ones @ error]
        return np.concatenate([part.ravel() for part in parts])

    def _activations(self, x: np.ndarray) -> np.ndarray:
        activations = x @ self.hidden
        activations += self.hidden_bias
        return np.maximum(activations, 0, out=activations)

    def _read_out(self, x: np.ndarray, activations: np.ndarray) -> np.ndarray:
        return activations @ self.output + x @ self.direct + self.bias


def fit_network(x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> Network:
    """Train with Adam, lowering the learning rate to zero over the second half of the steps."""
    n_cells, n_features = x.shape
    sizes = np.bincount(y)
    initial = [
        rng.normal(0, 0.5 / np.sqrt(n_features), (n_features, HIDDEN_UNITS)),
        np.zeros(HIDDEN_UNITS),
        rng.normal(0, 0.1 / np.sqrt(HIDDEN_UNITS), (HIDDEN_UNITS, len(sizes))),
        np.zeros((n_features, len(sizes))),
        np.log(sizes / n_cells),
    ]
    # The network's arrays are views of one vector, which the optimiser updates in place.
    parameters = np.concatenate([part.ravel() for part in initial], dtype=np.float32)
    views = np.split(parameters, np.cumsum([part.size for part in initial])[:-1])
    network = Network(*(view.reshape(part.shape) for view, part in zip(views, initial, strict=True)))
    is_weight = np.concatenate([np.full(part.size, part.ndim == 2) for part in initial])
    weight_decay = (is_weight * PENALTY / n_cells).astype(np.float32)

    # Adam is written out because the libraries are slower on a network this small. optax compiles anew for each
    # fold's shapes, which takes five times as long as training, and scikit-learn's network takes twice as long.
    first_moment = np.zeros_like(parameters)
    second_moment = np.zeros_like(parameters)
    n_steps = max(MIN_STEPS, EPOCHS * n_cells // BATCH)
    for step, rows in enumerate(rng.integers(n_cells, size=(n_steps, BATCH)), start=1):
        gradient = network.gradient(x.take(rows, axis=0), y[rows]) + weight_decay * parameters
        first_moment += (1 - BETA_1) * (gradient - first_moment)
        second_moment += (1 - BETA_2) * (gradient**2 - second_moment)
        schedule = min(1, 2 * (1 - step / n_steps))
        bias_correction = (1 - BETA_2**step) ** 0.5 / (1 - BETA_1**step)
        parameters -= LEARNING_RATE * schedule * bias_correction * first_moment / (np.sqrt(second_moment) + 1e-8)
    parameters[np.abs(parameters) < 1e-10] = 0  # dead units decay to subnormal numbers, which slow every product
    return network
