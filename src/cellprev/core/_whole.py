"""Chains on all the parameters of the paper's model, several samples at a time."""

import math

import jax
import numpy as np
from numpy.typing import ArrayLike

from ._draws import Chains, Schedule
from ._hmc import run_chains
from ._joint_em import joint_em
from ._whitening import Target, Whitening, whiten

BATCH_ENTRIES = 2**15  # of the confusion matrices of a batch's chains; more would not stay in the processor's cache
MAX_BATCH_SIZE = 4


class WholeSampler:
    """Runs the samples' chains in batches of one shape, and remembers where each chain stopped."""

    def __init__(
        self, confusions: np.ndarray, counts: np.ndarray, priors: dict[str, np.ndarray], schedule: Schedule
    ) -> None:
        _, n_types, n_outputs = confusions.shape
        self.confusions = confusions
        self.counts = counts
        self.priors = priors
        self.schedule = schedule
        self.position_shape = (schedule.n_chains, n_types, 1 + n_outputs)
        self.positions: dict[int, np.ndarray] = {}
        room = np.clip(BATCH_ENTRIES / (schedule.n_chains * n_types * n_outputs), 1, MAX_BATCH_SIZE)
        self.batch_size = 2 ** math.floor(math.log2(room))  # a power of two, so that few shapes are compiled

    def batches(self, samples: np.ndarray) -> list[np.ndarray]:
        """Split samples into those that run together."""
        return np.split(samples, np.arange(self.batch_size, len(samples), self.batch_size))

    def run(self, samples: np.ndarray, effort: int, rng: np.random.Generator) -> list[Chains]:
        """Run the chains of one batch."""
        schedule = self.schedule
        target = self._target(samples)
        for sample in samples:
            self.positions.setdefault(sample, rng.normal(0, 0.5, self.position_shape).astype(np.float32))
        with jax.enable_x64(True):
            key = jax.random.key(rng.integers(2**31))
            start = self._pack(np.stack([self.positions[sample] for sample in samples]))
            end, trace = run_chains(
                key, start, target, schedule.n_warmup, effort, n_draws=schedule.n_draws, spacing=schedule.spacing
            )
            self.positions.update(zip(samples, self._unpack(end, len(samples)), strict=True))
            by_sample = zip(*(self._unpack(field, len(samples)) for field in trace), strict=True)
            return [Chains(draws.astype(float), rates, int(diverged.sum())) for draws, rates, diverged in by_sample]

    def _target(self, samples: np.ndarray) -> Target:
        alpha = self.priors["alpha"]
        counts = self.counts[samples]
        row_concentrations = self.confusions[samples] + self.priors["beta"]
        centre = joint_em(alpha, row_concentrations, counts, tolerance=1e-6, max_iter=300)
        whitenings = [
            whiten(alpha, row_concentrations[i], counts[i], centre.prevalence[i], centre.rates[i])
            for i in range(len(samples))
        ]
        return Target(
            whitening=Whitening._make(self._pack_per_sample(field) for field in zip(*whitenings, strict=True)),
            confusion=self._pack_per_sample(self.confusions[samples]),
            counts=self._pack_per_sample(counts),
            priors=self.priors,
        )

    def _pack(self, array: np.ndarray) -> np.ndarray:
        """Join the axes `(samples, chains)` into one, filling the batch with repeats."""
        return np.resize(array, (self.batch_size * self.schedule.n_chains, *array.shape[2:]))

    def _pack_per_sample(self, array: ArrayLike) -> np.ndarray:
        """Pack an array that is the same for all the chains of a sample."""
        return self._pack(np.repeat(np.asarray(array)[:, None], self.schedule.n_chains, axis=1))

    def _unpack(self, array: np.ndarray, n_samples: int) -> np.ndarray:
        """Undo `_pack`."""
        return np.asarray(array).reshape(self.batch_size, self.schedule.n_chains, *array.shape[1:])[:n_samples]
