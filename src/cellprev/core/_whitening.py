"""Coordinates in which the posterior of the paper's model is close to a standard normal.

The posterior is a thin ridge: the prevalences and the confusion matrix can move a long way together, as long as
they predict the same outputs. The map below whitens its Gaussian approximation, so that a few leapfrog steps cross
it. The approximation affects speed alone: `potential_energy` is the NumPyro model's own density.

A position has the shape `(n_types, 1 + n_outputs)`: a column for the prevalences, then the confusion matrix.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.util import log_density

from ._models import paper_model


class Whitening(NamedTuple):
    """A map from whitened coordinates to the model's, for one sample.

    `abundance_unit * softplus(y)` is a type's abundance, measured on the outputs that are specific to it. That is
    linear in `y` where the type is clearly present, so the ridge stays straight, and logarithmic near zero, so there
    is no wall.
    """

    row_mean: np.ndarray  # centre of the rows' log-gammas
    row_sd: np.ndarray  # their standard deviations before the sample is seen
    directions: np.ndarray  # per column, the one direction among its entries that changes that output's frequency
    contraction: np.ndarray  # how the sample narrows those directions
    prevalence: np.ndarray  # at the centre
    specificity: np.ndarray  # weights of the outputs, high for those that few other types give
    abundance_unit: np.ndarray
    intercept: np.ndarray  # y is `intercept + slopes @ (whitened types, the outputs that the rows predict)`
    slopes: np.ndarray


class Target(NamedTuple):
    """All that defines one sample's posterior density in whitened coordinates."""

    whitening: Whitening
    confusion: np.ndarray
    counts: np.ndarray
    priors: dict[str, np.ndarray]


class Parameters(NamedTuple):
    """The model's parameters on their simplices."""

    prevalence: jax.Array
    rates: jax.Array


def whiten(
    alpha: np.ndarray, row_concentration: np.ndarray, counts: np.ndarray, prevalence: np.ndarray, rates: np.ndarray
) -> Whitening:
    """Return the map around a likely `prevalence` and `rates`.

    `row_concentration` holds the Dirichlet parameters of the rates, given the labelled cells alone.
    """
    n_types, n_outputs = rates.shape
    types = slice(n_types)
    outputs = slice(n_types, None)
    joint = prevalence[:, None] * rates
    frequencies = joint.sum(axis=0)
    row_sd = row_concentration**-0.5
    frequency_sd = np.linalg.norm(joint * row_sd, axis=0)

    # The Gaussian approximation, over the types' log abundances and one direction for each output.
    scores = np.vstack([joint, np.diag(frequency_sd)]) / frequencies
    prior_precision = np.diag(np.concatenate([alpha, np.ones(n_outputs)]))
    precision = prior_precision + (scores * counts) @ scores.T
    # Upper triangular: the rows are drawn first, then the types given them.
    covariance_root = np.linalg.inv(np.linalg.cholesky(precision)).T
    regression = -np.linalg.solve(precision[types, types], precision[types, outputs]) / frequency_sd

    # The better a type's abundance is known, the further up the softplus's linear part it is put.
    signal_to_noise = 1 / np.linalg.norm(covariance_root[types], axis=1)
    softplus_value = signal_to_noise * np.minimum(2 * signal_to_noise, 5)
    softplus_slope = -np.expm1(-softplus_value)
    softplus_argument = softplus_value + np.log(softplus_slope)
    slopes = np.hstack([covariance_root[types, types], regression]) * (softplus_value / softplus_slope)[:, None]

    specificity = (joint / frequencies) ** 2
    return Whitening(
        row_mean=np.log(rates * row_concentration.sum(axis=1, keepdims=True)),
        row_sd=row_sd,
        directions=joint * row_sd / frequency_sd,
        contraction=covariance_root[outputs, outputs] - np.eye(n_outputs),
        prevalence=prevalence,
        specificity=specificity / (specificity * rates).sum(axis=1, keepdims=True),
        abundance_unit=prevalence * alpha.sum() / softplus_value,
        intercept=softplus_argument - slopes[:, outputs] @ frequencies,
        slopes=slopes,
    )


def _sites(position: jax.Array, whitening: Whitening) -> tuple[dict[str, jax.Array], jax.Array]:
    """Map a position to the model's sites. Return them with the log of the Jacobian."""
    white_types = position[:, 0]
    white_rows = position[:, 1:]

    # Matrix products are written as sums, which the compiler fuses with their neighbours.
    projections = (whitening.directions * white_rows).sum(axis=0)
    contracted = white_rows + whitening.directions * (whitening.contraction * projections).sum(axis=1)
    rows = whitening.row_mean + whitening.row_sd * contracted
    gammas = jnp.exp(rows)

    specific_total = (whitening.specificity * gammas).sum(axis=1)
    frequencies = ((whitening.prevalence / specific_total)[:, None] * gammas).sum(axis=0)
    y = whitening.intercept + (whitening.slopes * jnp.concatenate([white_types, frequencies])).sum(axis=1)
    softplus = jax.nn.softplus(y)
    types = jnp.log(whitening.abundance_unit * softplus * gammas.sum(axis=1) / specific_total)

    log_sigmoid = y - softplus
    log_jacobian = (log_sigmoid - jnp.log(softplus)).sum()
    return {"types": types, "rows": rows}, log_jacobian


def potential_energy(position: jax.Array, target: Target) -> jax.Array:
    """Return minus the log posterior density of a position, up to a constant."""
    sites, log_jacobian = _sites(position, target.whitening)
    log_joint, _ = log_density(paper_model, (target.confusion, target.counts), target.priors, sites)
    return -log_joint - log_jacobian


def constrain(position: jax.Array, whitening: Whitening) -> Parameters:
    """Return the prevalences and the rates at a position."""
    sites, _ = _sites(position, whitening)
    return Parameters(prevalence=jax.nn.softmax(sites["types"]), rates=jax.nn.softmax(sites["rows"], axis=1))
