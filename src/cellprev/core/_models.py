"""The Bayesian models, in NumPyro."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import distributions as dist

from ._shift import (
    TAIL_DF,
    TOTAL_VARIANCE,
    VISIBLE,
    DonorVariation,
    Kind,
    reference_error_root,
    selected_power,
    small_type_sd,
)


class LogGamma(dist.Distribution):
    """The log of a gamma variable, up to a constant. The softmax of several is a Dirichlet variable."""

    support = dist.constraints.real
    pytree_data_fields = ("concentration",)

    def __init__(self, concentration: jax.Array) -> None:
        self.concentration = concentration
        super().__init__(batch_shape=jnp.shape(concentration))

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        return jax.random.loggamma(key, self.concentration, sample_shape + self.batch_shape)

    def log_prob(self, value: jax.Array) -> jax.Array:
        return self.concentration * value - jnp.exp(value)


def paper_model(
    confusion: jax.Array, counts: jax.Array, alpha: jax.Array, beta: jax.Array, sigma: jax.Array | None = None
) -> None:
    """Ziegler and Czyż's discrete model for one sample.

    The labelled cells' `confusion` counts update the rates' Dirichlet prior `beta` in closed form. The reference's
    own prevalences are independent of the rest, and are left out. With `sigma`, the Dirichlet priors are divided out
    and logistic-normal ones take their place.
    """
    types = numpyro.sample("types", LogGamma(alpha).to_event(1))
    rows = numpyro.sample("rows", LogGamma(confusion + beta).to_event(2))
    log_totals = jnp.log(jnp.exp(rows).sum(1))
    # Poisson counts with a free total give the prevalences the same posterior as multinomial counts do.
    expected = (jnp.exp(types - log_totals)[:, None] * jnp.exp(rows)).sum(0) * (counts.sum() / alpha.sum())
    numpyro.factor("counts", (counts * jnp.log(expected + 1e-30) - expected).sum())
    if sigma is not None:
        _swap_in_logistic_normal("types_prior", jax.nn.log_softmax(types), alpha, sigma)
        _swap_in_logistic_normal("rows_prior", rows - log_totals[:, None], beta, sigma)


def _swap_in_logistic_normal(name: str, logs: jax.Array, concentration: jax.Array, sigma: jax.Array) -> None:
    """Add a logistic-normal prior on these log-proportions and take out their Dirichlet prior, up to constants."""
    log_ratios = logs - jnp.log(concentration)
    centred = log_ratios - log_ratios.mean(-1, keepdims=True)
    log_normal = -(centred**2).sum() / (2 * sigma**2)
    log_dirichlet = (concentration * logs).sum()
    numpyro.factor(name, log_normal - log_dirichlet)


def hierarchical_model(probabilities: np.ndarray, checked: np.ndarray, variation: DonorVariation, kind: Kind) -> None:
    """The default method's model for one sample of one kind, with the scale of its bias summed out.

    `hierarchical` approximates its posterior, and the tests hold that approximation against NUTS on this model.
    `checked` holds each cell's checked type, or -1. The power is taken as known, and the sharpness as one.
    """
    n_cells, n_types = probabilities.shape

    def standard(name: str, prior: dist.Distribution) -> jax.Array:
        return numpyro.sample(name, prior.expand([n_types]).to_event(1))

    natural = variation.spread * standard("natural", dist.Normal() if kind.variance else dist.StudentT(TAIL_DF))
    selection = kind.mean + kind.variance**0.5 * standard("selection", dist.Normal())
    change = natural + selection
    # The total is left free, and is sampled on the scale of its posterior.
    total = numpyro.sample("total", dist.Normal(0, (TOTAL_VARIANCE * n_cells) ** 0.5)) / n_cells**0.5
    free = total - jax.nn.logsumexp(change, b=variation.prevalence)
    expected = n_cells * variation.prevalence * jnp.exp(change + free)

    bias_root = np.linalg.cholesky(variation.shape)
    in_cells = VISIBLE**0.5 * variation.typical_scale * bias_root @ standard("in_cells", dist.Normal())
    bias = numpyro.sample("in_labels", dist.ImproperUniform(dist.constraints.real, (), (n_types,)))
    of_scales = dist.Normal(0, variation.scales[:, None]).log_prob(bias).sum(1)
    numpyro.factor("scales", jax.nn.logsumexp(of_scales, b=variation.scale_weights))
    in_labels = (1 - VISIBLE) ** 0.5 * bias_root @ bias

    reference_error = reference_error_root(probabilities, variation) @ standard("reference", dist.Normal())
    visible = variation.power * natural + selected_power(variation) * selection + reference_error + in_cells

    # Under the right shift, the cells' probabilities add up to what the composition expects.
    shifted = jax.nn.softmax(np.log(probabilities) + visible)
    found = shifted.sum(0)
    extra_cell = jnp.minimum((found + 1) / (probabilities.sum(0) + 1), 1)
    residual = 2 * (jnp.sqrt(found) - jnp.sqrt(expected)) * jnp.sqrt(found + extra_cell)
    numpyro.factor("cells", -residual @ jnp.linalg.solve(shifted.T @ shifted + jnp.diag(extra_cell**2), residual) / 2)

    missed = small_type_sd(variation) * standard("small_types", dist.Normal())
    shift = numpyro.deterministic("shift", visible + in_labels + missed)
    is_checked = checked >= 0
    log_chances = jax.nn.log_softmax(np.log(probabilities) + shift)
    numpyro.factor("checked", log_chances[is_checked, checked[is_checked]].sum())
