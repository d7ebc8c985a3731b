"""Hamiltonian Monte Carlo for the paper's model, on many samples and chains at once.

The posterior is a thin ridge: the prevalences and the confusion matrix can move a long way together, as long as
they predict the same outputs. The chains therefore run in coordinates in which its Gaussian approximation is a
standard normal. A few leapfrog steps then cross the posterior, and all chains take them in lockstep. The
approximation affects speed alone: each move is accepted or rejected on the NumPyro model's own density.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.util import log_density

from ._models import paper_model

TRAJECTORY = 2.0  # mean length, in posterior standard deviations
REJECTION = 0.2  # the share of rejected moves that warm-up aims at
MAX_LEAPFROGS = 32
DIVERGENT = 1000.0  # error in the energy


class Frame(NamedTuple):
    """A map from whitened coordinates to the model's, for one sample.

    `unit * softplus(y)` is the number of cells that a type sends to its telling outputs. That is linear where the type
    is clearly present, so the ridge stays straight, and logarithmic near zero, so there is no wall.
    """

    rows: np.ndarray  # centre of the rows' log-gammas
    spread: np.ndarray  # their standard deviations before the sample is seen
    axes: np.ndarray  # per column, the one direction among its entries that changes that output's frequency
    squeeze: np.ndarray  # how the sample narrows those directions
    prevalence: np.ndarray  # at the centre
    telling: np.ndarray  # weights of the outputs that tell most about each type
    unit: np.ndarray
    types: np.ndarray  # y is `types + factor @ (whitened types, the outputs that the rows predict at the centre)`
    factor: np.ndarray


def whiten(
    alpha: np.ndarray, shape: np.ndarray, counts: np.ndarray, prevalence: np.ndarray, rates: np.ndarray
) -> Frame:
    """Return the frame around a likely `prevalence` and `rates`, where `shape` holds the rows' gamma shapes."""
    n, joint, spread = len(alpha), prevalence[:, None] * rates, shape**-0.5
    lengths, outputs = np.linalg.norm(joint * spread, axis=0), joint.sum(0)
    scores = np.vstack([joint, np.diag(lengths)]) / outputs
    precision = np.diag(np.r_[alpha, np.ones(len(counts))]) + (scores * counts) @ scores.T
    root = np.linalg.inv(np.linalg.cholesky(precision)).T  # upper triangular: the rows first, then the types given them
    certainty = 1 / np.linalg.norm(root[:n], axis=1)  # each type's size over its standard deviation
    size = certainty * np.minimum(2 * certainty, 5)  # in units of the softplus's knee
    sigmoid = -np.expm1(-size)
    response = -np.linalg.solve(precision[:n, :n], precision[:n, n:]) / lengths
    factor = np.c_[root[:n, :n], response] * (size / sigmoid)[:, None]
    telling = (joint / outputs) ** 2
    return Frame(
        rows=np.log(rates * shape.sum(1, keepdims=True)),
        spread=spread,
        axes=joint * spread / lengths,
        squeeze=root[n:, n:] - np.eye(len(counts)),
        prevalence=prevalence,
        telling=telling / (telling * rates).sum(1, keepdims=True),
        unit=prevalence * alpha.sum() / size,
        types=size + np.log(sigmoid) - factor[:, n:] @ outputs,
        factor=factor,
    )


def _sites(z: jax.Array, frame: Frame) -> tuple[dict[str, jax.Array], jax.Array]:
    """Map `(n_types, 1 + n_outputs)` whitened coordinates to the model's sites, with the log of the Jacobian."""
    along = (frame.axes * z[:, 1:]).sum(0)
    rows = frame.rows + frame.spread * (z[:, 1:] + frame.axes * (frame.squeeze * along).sum(1))
    gammas = jnp.exp(rows)
    told = (frame.telling * gammas).sum(1)
    outputs = ((frame.prevalence / told)[:, None] * gammas).sum(0)
    y = frame.types + (frame.factor * jnp.concatenate([z[:, 0], outputs])).sum(1)
    softplus = jax.nn.softplus(y)
    return {"types": jnp.log(frame.unit * softplus * gammas.sum(1) / told), "rows": rows}, (
        y - softplus - jnp.log(softplus)
    ).sum()


def _energy(z: jax.Array, frame: Frame, data: tuple[jax.Array, ...], priors: dict[str, jax.Array]) -> jax.Array:
    sites, log_jacobian = _sites(z, frame)
    return -log_density(paper_model, data, priors, sites)[0] - log_jacobian


def _simplices(z: jax.Array, frame: Frame) -> tuple[jax.Array, jax.Array]:
    sites = _sites(z, frame)[0]
    return jax.nn.softmax(sites["types"]), jax.nn.softmax(sites["rows"], axis=1)


@partial(jax.jit, static_argnames=("n_draws", "spacing"))
def run_chains(
    key: jax.Array,
    z: jax.Array,
    frames: Frame,
    data: tuple[jax.Array, ...],
    priors: dict[str, jax.Array],
    n_warmup: int,
    effort: int,
    *,
    n_draws: int,
    spacing: int,
) -> tuple[jax.Array, ...]:
    """Advance one chain for each row of `z`, `frames` and `data`, which holds the confusion matrices and the counts.

    More `effort` gives longer, finer trajectories.

    Returns
    -------
    Per chain: the last position, the prevalence draws, every `spacing`-th draw of the rates, and the number of
    divergences.
    """
    single = partial(jax.tree.map, lambda array: array.astype(jnp.float32))
    energy_of, force_of = (jax.vmap(f, (0, 0, 0, None)) for f in (_energy, jax.grad(_energy)))
    rough = single((frames, data, priors))
    n_chains, n_types, width = z.shape

    def advance(step: jax.Array, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        z, energy, log_size, prevalence, rates, divergences = state
        uniform = jax.random.uniform(jax.random.fold_in(key, step), (n_chains, 3 + n_types * width), jnp.float32)
        momentum = 2**0.5 * jax.lax.erf_inv(2 * uniform[:, 3:] - 1 + 2**-23).reshape(z.shape)
        length = TRAJECTORY * effort * (0.5 + uniform[0, 0])
        leaps = jnp.minimum(jnp.ceil(length / jnp.exp(log_size.mean())), MAX_LEAPFROGS * effort)
        # The occasional short step frees a chain from a narrow spot. The first step only measures the energy.
        size = jnp.minimum(jnp.exp(log_size), 1.3 * length / leaps) * (1.2 - uniform[:, 1] ** 3) * (step > 0)
        size = single(size[:, None, None])

        def leap(_: int, point: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            velocity = point[1] - size * force_of(point[0], *rough)
            return point[0] + size * velocity, velocity

        end, velocity = jax.lax.fori_loop(0, leaps.astype(int), leap, (z + size / 2 * momentum, momentum))
        end = end - size / 2 * velocity
        # Rounding in the force only bends the path. The energy decides what is accepted, so it has double precision.
        end_energy = energy_of(end.astype(float), frames, data, priors)
        error = jnp.nan_to_num(end_energy - energy + (velocity**2 - momentum**2).sum((1, 2)) / 2, nan=jnp.inf)
        accepted = jnp.log(uniform[:, 2]) < -error
        z, energy = jnp.where(accepted[:, None, None], end, z), jnp.where(accepted, end_energy, energy)

        warming, draw = step < n_warmup, jnp.maximum(step - n_warmup, 0)
        surplus = jnp.exp(-error.clip(0)) - 1 + REJECTION / effort**0.5
        log_size = jnp.minimum(log_size + warming * surplus * 2 / (step + 10) ** 0.75, 0)
        now = jax.vmap(_simplices)(z, rough[0])
        prevalence, rates = prevalence.at[draw].set(now[0]), rates.at[draw // spacing].set(now[1])
        return z, energy, log_size, prevalence, rates, divergences + (~warming & (error > DIVERGENT))

    state = (
        z,
        jnp.full(n_chains, jnp.inf),
        jnp.full(n_chains, np.log(0.25)),
        jnp.zeros((n_draws, n_chains, n_types), jnp.float32),
        jnp.zeros((-(-n_draws // spacing), n_chains, n_types, width - 1), jnp.float32),
        jnp.zeros(n_chains, int),
    )
    z, _, _, prevalence, rates, divergences = jax.lax.fori_loop(0, n_warmup + n_draws, advance, state)
    return z, prevalence.swapaxes(0, 1), rates.swapaxes(0, 1), divergences
