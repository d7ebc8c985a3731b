"""Generalised least squares with an intercept for each donor, and a variance that does not rest on that model.

Each array of values has a row for each type and a column for each sample, and each type is fitted on its own.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

TINY = 1e-6


@dataclass(frozen=True)
class Replicates:
    """The samples of a regression."""

    matrix: np.ndarray  # of full rank, with an intercept
    donors: np.ndarray  # as codes
    strata: np.ndarray  # codes of the groups, which may differ in how much they vary

    @cached_property
    def _to_donors(self) -> sparse.csr_array:
        return sparse.csr_array((np.ones(len(self.donors)), (self.donors, np.arange(len(self.donors)))))

    @cached_property
    def n_donors(self) -> int:
        return int(self.donors.max()) + 1

    @property
    def residual_df(self) -> int:
        """The degrees of freedom in donors, since repeated samples are not further donors."""
        _, first_samples = np.unique(self.donors, return_index=True)
        scaled = self.matrix / np.linalg.norm(self.matrix, axis=0)
        n_within = np.linalg.matrix_rank(scaled - scaled[first_samples][self.donors], 1e-9)
        n_samples, n_terms = self.matrix.shape
        return int(min(self.n_donors - (n_terms - n_within), n_samples - n_terms))

    @cached_property
    def orthogonal(self) -> tuple[np.ndarray, np.ndarray]:
        """The matrix as an orthonormal basis times a triangle."""
        basis, triangle = np.linalg.qr(self.matrix)
        return basis, triangle

    def plain_weights(self, contrast: np.ndarray) -> np.ndarray:
        """Return each sample's weight in a contrast of the coefficients, under ordinary least squares."""
        basis, triangle = self.orthogonal
        return basis @ np.linalg.solve(triangle.T, contrast)

    def fitted(self, values: np.ndarray, without: np.ndarray | None = None) -> np.ndarray:
        """Fit by ordinary least squares, with a contrast held at zero if its `plain_weights` are given."""
        basis, _ = self.orthogonal
        fitted = values @ basis @ basis.T
        return fitted if without is None else fitted - np.outer(values @ without, without) / (without @ without)

    def donor_sums(self, values: np.ndarray) -> np.ndarray:
        """Give each sample the sum over its donor's, along the last axis."""
        if self.n_donors == len(self.donors):
            return values
        sums = self._to_donors @ values.reshape(-1, len(self.donors)).T
        return sums[self.donors].T.reshape(values.shape)


class Scatter(NamedTuple):
    """An estimate of the variance of one contrast, for each type."""

    variance: np.ndarray
    df: np.ndarray


class Fit:
    """A regression under given variances: each sample's `own`, and that of the intercept `shared` by its donor's."""

    def __init__(self, values: np.ndarray, replicates: Replicates, own: np.ndarray, shared: np.ndarray) -> None:
        self.replicates = replicates
        self.variances = own + shared
        self._roots = np.sqrt(own)
        # Scaled by their own variances, a donor's samples are stretched along one direction, which whitening undoes.
        precision = replicates.donor_sums(1 / own)
        self._intercept = 1 / np.sqrt(own * precision)
        self._kept = 1 / np.sqrt(1 + shared * precision)
        basis, self._triangle = np.linalg.qr(self._shrunk(replicates.matrix.T / self._roots[:, None]).mT)
        self._basis = basis.mT  # (n_types, n_terms, n_samples)
        whitened = self._shrunk((values / self._roots)[:, None])
        residuals = whitened - whitened @ basis @ self._basis
        self._vectors = np.concatenate([residuals, self._basis], axis=1)
        self._between = self._along(self._intercept, self._vectors)

    def _along(self, direction: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Project each donor's part of `vectors`, `(n_types, n_vectors, n_samples)`, on a direction of length one."""
        return direction[:, None] * self.replicates.donor_sums(direction[:, None] * vectors)

    def _shrunk(self, vectors: np.ndarray) -> np.ndarray:
        return vectors - (1 - self._kept)[:, None] * self._along(self._intercept, vectors)

    def _whitened_weights(self, contrast: np.ndarray) -> np.ndarray:
        return np.linalg.solve(self._triangle.mT, contrast[None, :, None]).mT @ self._basis

    def weights(self, contrast: np.ndarray) -> np.ndarray:
        """Return each sample's weight in the estimate of a contrast of the coefficients."""
        return self._shrunk(self._whitened_weights(contrast))[:, 0] / self._roots

    def model_variance(self, contrast: np.ndarray) -> np.ndarray:
        """Return the variance of that estimate, were the given variances right."""
        return (self._whitened_weights(contrast) ** 2).sum((1, 2))

    def squares(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the squares of the whitened residuals, and their means under the model.

        Each has a first axis of two: between donors, and within them.
        """
        parts = np.stack([self._between, self._vectors - self._between]) ** 2
        before_fitting = np.stack([self._intercept**2, 1 - self._intercept**2])
        return parts[:, :, 0], (before_fitting - parts[:, :, 1:].sum(2)).clip(0)

    def scatter(self, contrast: np.ndarray) -> tuple[Scatter, Scatter]:
        """Estimate a contrast's variance from each donor by its part in the contrast, and from all donors alike.

        The first is a sandwich estimate, corrected for each donor's leverage. The second pools the residuals between
        donors and those within them, in the shares in which the contrast draws on the two.
        """
        sums = self.replicates.donor_sums
        model_variance = self.model_variance(contrast)
        weights = self._whitened_weights(contrast) / np.sqrt(model_variance)[:, None, None]
        parts = sums(weights[:, 0] ** 2)  # each donor's share of the variance
        direction = weights[:, 0] / np.sqrt(parts + 1e-300)
        left_by_fit = 1 - (sums(direction[:, None] * self._basis) ** 2).sum(1)
        is_seen = left_by_fit > TINY  # a donor who is a group alone has no residual
        sandwich = is_seen * parts / left_by_fit.clip(TINY)
        unseen = (weights[:, 0] ** 2 * ~is_seen).sum(1, keepdims=True)

        dfs = self.squares()[1].sum(2, keepdims=True)
        between = (self._along(self._intercept, weights) ** 2).sum(2)
        shares = np.stack([between, 1 - between]) * (dfs > TINY) + 1e-12 * dfs
        pooled = shares / shares.sum(0) / dfs.clip(TINY)
        forms = (
            self._quadratic_form(direction, sandwich, *(unseen * pooled)),
            self._quadratic_form(direction, np.zeros(parts.shape), *pooled),
        )
        own, alike = (Scatter(model_variance * form.variance, form.df) for form in forms)
        return own, alike

    def _quadratic_form(
        self, direction: np.ndarray, on_direction: np.ndarray, on_between: np.ndarray, on_within: np.ndarray
    ) -> Scatter:
        """Sum the residuals' squared projections, with weights that give a mean of one. The df are Satterthwaite's."""
        mapped = on_direction[:, None] * self._along(direction, self._vectors)
        mapped += on_between[:, None] * self._between + on_within[:, None] * (self._vectors - self._between)
        aligned = self.replicates.donor_sums(direction * self._intercept) ** 2
        overlap = on_between * aligned + on_within * (1 - aligned)
        # The trace of the form's square, and then what fitting the terms takes from it.
        trace = (on_between**2 * self._intercept**2 + on_within**2 * (1 - self._intercept**2)).sum(1)
        trace += (direction**2 * on_direction * (on_direction + 2 * overlap)).sum(1)
        trace += ((mapped[:, 1:] @ self._basis.mT) ** 2).sum((1, 2)) - 2 * (mapped[:, 1:] ** 2).sum((1, 2))
        return Scatter((mapped[:, 0] * self._vectors[:, 0]).sum(1), 1 / trace.clip(TINY, 1))
