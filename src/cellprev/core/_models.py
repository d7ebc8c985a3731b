"""The Bayesian models, in NumPyro."""

import jax
import jax.numpy as jnp
import numpyro
from numpyro import distributions as dist

from ._hierarchical import POWER_SD, SHIFT_SD, TAIL_DF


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


def hierarchical_model(probabilities: jax.Array, prevalence: jax.Array, power: float, bias_scale: jax.Array) -> None:
    """The default method's model for one sample, with the cells' types summed out.

    `composition` approximates its posterior, and the tests hold that approximation against NUTS on this model.
    `bias_scale` is a square root of the scale matrix of the donor's biases.
    """
    n_cells, n_types = probabilities.shape
    shift = numpyro.sample("shift", dist.Normal(jnp.zeros(n_types), SHIFT_SD).to_event(1))
    implied = n_cells * prevalence * jnp.exp(shift / power)
    numpyro.factor("cells", jnp.log(probabilities @ jnp.exp(shift)).sum() - power * implied.sum())
    bias = numpyro.sample("bias", dist.MultivariateStudentT(TAIL_DF, jnp.zeros(n_types), bias_scale))
    power_noise = numpyro.sample("power_noise", dist.Normal(0, POWER_SD))
    numpyro.deterministic("logits", shift * (1 + power_noise / power) + bias)
