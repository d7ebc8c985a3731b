"""Mixture models of one measured value, against which the paper tests its discrete model."""

from functools import partial

import jax
import jax.numpy as jnp
import numpyro
from numpyro import distributions as dist
from numpyro.infer.hmc import HMCState, hmc
from numpyro.infer.util import constrain_fn, potential_energy


def mixture_model(labelled: jax.Array, labels: jax.Array, unlabelled: jax.Array, *, student: bool) -> None:
    """Two Gaussian or Student components, with the priors of appendix E.3. `prevalence` is that of label 0."""
    prevalence = numpyro.sample("prevalence", dist.Uniform(0, 1))
    with numpyro.plate("components", 2):
        centre = numpyro.sample("centre", dist.Normal(0, 3))
        scale = numpyro.sample("scale", dist.HalfCauchy(1))
        df = numpyro.sample("df", dist.Gamma(1, 1)) if student else None

    def log_density(label: int, values: jax.Array) -> jax.Array:
        if df is None:
            return dist.Normal(centre[label], scale[label]).log_prob(values)
        return dist.StudentT(df[label], centre[label], scale[label]).log_prob(values)

    numpyro.factor("labelled", jnp.where(labels == 0, log_density(0, labelled), log_density(1, labelled)).sum())
    from_first = jnp.log(prevalence) + log_density(0, unlabelled)
    from_second = jnp.log1p(-prevalence) + log_density(1, unlabelled)
    numpyro.factor("unlabelled", jnp.logaddexp(from_first, from_second).sum())


@partial(jax.jit, static_argnames=("student", "n_warmup", "n_draws"))
def mixture_chain(
    key: jax.Array, data: tuple[jax.Array, ...], *, student: bool, n_warmup: int, n_draws: int
) -> jax.Array:
    """Run one NUTS chain from a random start. Return `(n_draws, n_parameters)`, with the prevalence first."""
    model = partial(mixture_model, student=student)
    start_key, chain_key = jax.random.split(key)
    noise = jax.random.uniform(start_key, (4, 2), minval=-1, maxval=1)
    components = {"centre": noise[1], "scale": noise[2]}
    if student:
        components["df"] = noise[3]
    start = {"prevalence": noise[0, 0], **components}
    init_kernel, sample_kernel = hmc(partial(potential_energy, model, data, {}))
    state = init_kernel(start, n_warmup, dense_mass=True, max_tree_depth=6, rng_key=chain_key)

    def transition(state: HMCState, _: None) -> tuple[HMCState, jax.Array]:
        state = sample_kernel(state)
        prevalence = constrain_fn(model, data, {}, state.z)["prevalence"]
        return state, jnp.hstack([prevalence, *(state.z[name] for name in components)])

    _, draws = jax.lax.scan(transition, state, length=n_warmup + n_draws)
    return draws[n_warmup:]
