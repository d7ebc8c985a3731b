"""Mixture models of one measured value, against which the paper tests its discrete model."""

from functools import partial

import jax
import jax.numpy as jnp
import numpyro
from numpyro import distributions as dist
from numpyro.infer.hmc import hmc
from numpyro.infer.util import constrain_fn, potential_energy


def mixture_model(labelled: jax.Array, labels: jax.Array, unlabelled: jax.Array, *, student: bool) -> None:
    """Two Gaussian or Student components, with the priors of appendix E.3. `prevalence` is that of label 0."""
    prevalence = numpyro.sample("prevalence", dist.Uniform(0, 1))
    with numpyro.plate("components", 2):
        centre, scale = numpyro.sample("centre", dist.Normal(0, 3)), numpyro.sample("scale", dist.HalfCauchy(1))
        df = numpyro.sample("df", dist.Gamma(1, 1)) if student else None

    def density(label: int, values: jax.Array) -> jax.Array:
        shape = centre[label], scale[label]
        return (dist.Normal(*shape) if df is None else dist.StudentT(df[label], *shape)).log_prob(values)

    numpyro.factor("labelled", jnp.where(labels == 0, density(0, labelled), density(1, labelled)).sum())
    parts = jnp.log(prevalence) + density(0, unlabelled), jnp.log1p(-prevalence) + density(1, unlabelled)
    numpyro.factor("unlabelled", jnp.logaddexp(*parts).sum())


@partial(jax.jit, static_argnames=("student", "n_warmup", "n_draws"))
def mixture_chain(
    key: jax.Array, data: tuple[jax.Array, ...], *, student: bool, n_warmup: int, n_draws: int
) -> jax.Array:
    """Run one NUTS chain from a random start. Return `(n_draws, n_parameters)`, with the prevalence first."""
    model, (first, second) = partial(mixture_model, student=student), jax.random.split(key)
    noise = jax.random.uniform(first, (4, 2), minval=-1, maxval=1)
    start = {"prevalence": noise[0, 0], "centre": noise[1], "scale": noise[2]} | ({"df": noise[3]} if student else {})
    begin, step = hmc(partial(potential_energy, model, data, {}))
    state = begin(start, n_warmup, dense_mass=True, max_tree_depth=6, rng_key=second)

    def advance(state: object, _: None) -> tuple[object, jax.Array]:
        moved = step(state)
        return moved, jnp.hstack(
            [constrain_fn(model, data, {}, moved.z)["prevalence"], *(moved.z[name] for name in list(start)[1:])]
        )

    return jax.lax.scan(advance, state, length=n_warmup + n_draws)[1][n_warmup:]
