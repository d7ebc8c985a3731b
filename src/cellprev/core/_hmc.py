"""Hamiltonian Monte Carlo on all the parameters of the paper's model, where they cannot be collapsed.

The chains run in the coordinates of `_whitening`, and take their leapfrog steps in lockstep. Every array has one
entry for each chain along its first axis.
"""

# blackjax's kernel has one precision for the energy and the gradient. In double precision it is slower than this one
# from 30 types on, and in single precision it does not converge on large biopsies.

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ._draws import DIVERGENCE_THRESHOLD
from ._whitening import Target, constrain, potential_energy

TRAJECTORY_LENGTH = 2.0  # on average, in posterior standard deviations
MAX_LEAPFROG_STEPS = 32
INITIAL_STEP_SIZE = 0.25
TARGET_REJECTION_RATE = 0.2

_CHAIN_AXES: Any = (0, Target._make([0, 0, 0, None]))  # all chains share the priors
_energies = jax.vmap(potential_energy, _CHAIN_AXES)
_gradients = jax.vmap(jax.grad(potential_energy), _CHAIN_AXES)


class HMCState(NamedTuple):
    """Where the chains are."""

    position: jax.Array
    potential_energy: jax.Array
    log_step_size: jax.Array


class PhasePoint(NamedTuple):
    """A point on a trajectory."""

    position: jax.Array
    momentum: jax.Array


class Noise(NamedTuple):
    """The random numbers of one transition. All but the momentum are uniform between 0 and 1."""

    length: jax.Array  # one for all chains
    step_size: jax.Array
    acceptance: jax.Array
    momentum: jax.Array


class Trace(NamedTuple):
    """What is kept of the chains after warm-up."""

    prevalence: jax.Array
    rates: jax.Array
    n_divergences: jax.Array


def _single_precision(arrays: Any) -> Any:
    return jax.tree.map(lambda array: array.astype(jnp.float32), arrays)


def _draw_noise(key: jax.Array, shape: tuple[int, ...]) -> Noise:
    """Cut all the numbers from one block, since each call to the generator takes time to compile and to run."""
    n_chains, n_types, n_columns = shape
    uniform = jax.random.uniform(key, (n_chains, 3 + n_types * n_columns), jnp.float32)
    centred = 2 * uniform[:, 3:] - 1 + 2**-23  # half a rounding step keeps it above -1
    normal = 2**0.5 * jax.lax.erf_inv(centred)
    return Noise(
        length=uniform[0, 0], step_size=uniform[:, 1], acceptance=uniform[:, 2], momentum=normal.reshape(shape)
    )


def _plan_trajectory(log_step_size: jax.Array, noise: Noise, effort: int) -> tuple[jax.Array, jax.Array]:
    """Return each chain's jittered step size, and the number of steps that all of them take."""
    length = TRAJECTORY_LENGTH * effort * (0.5 + noise.length)
    typical_step_size = jnp.exp(log_step_size.mean())
    n_steps = jnp.minimum(jnp.ceil(length / typical_step_size), MAX_LEAPFROG_STEPS * effort)
    step_size = jnp.minimum(jnp.exp(log_step_size), 1.3 * length / n_steps)
    # From 0.2 to 1.2, and mostly near the top. The occasional short step frees a chain from a narrow spot.
    jitter = 1.2 - noise.step_size**3
    return step_size * jitter, n_steps.astype(int)


def _leapfrog(start: PhasePoint, step_size: jax.Array, n_steps: jax.Array, target: Target) -> PhasePoint:
    """Integrate Hamilton's equations. Starting with half a step in position needs no gradient at either end."""
    step_size = step_size.astype(jnp.float32)[:, None, None]

    def step(_: int, point: PhasePoint) -> PhasePoint:
        momentum = point.momentum - step_size * _gradients(point.position, target)
        return PhasePoint(point.position + step_size * momentum, momentum)

    def drift(point: PhasePoint, time: jax.Array) -> PhasePoint:
        return PhasePoint(point.position + time * point.momentum, point.momentum)

    overshot = jax.lax.fori_loop(0, n_steps, step, drift(start, step_size / 2))
    return drift(overshot, -step_size / 2)


def _accept_or_reject(state: HMCState, end: PhasePoint, noise: Noise, target: Target) -> tuple[HMCState, jax.Array]:
    """Take the Metropolis step. Return the new state, and the trajectory's error in the total energy."""
    end_energy = _energies(end.position.astype(float), target)
    kinetic_change = (end.momentum**2 - noise.momentum**2).sum(axis=(1, 2)) / 2
    energy_error = jnp.nan_to_num(end_energy - state.potential_energy + kinetic_change, nan=jnp.inf)
    accepted = jnp.log(noise.acceptance) < -energy_error
    moved = state._replace(
        position=jnp.where(accepted[:, None, None], end.position, state.position),
        potential_energy=jnp.where(accepted, end_energy, state.potential_energy),
    )
    return moved, energy_error


def _adapt_step_size(log_step_size: jax.Array, energy_error: jax.Array, iteration: jax.Array, effort: int) -> jax.Array:
    """Take a Robbins-Monro step toward the target acceptance rate. The step size stays at most one."""
    acceptance_probability = jnp.exp(-energy_error.clip(0))
    target_acceptance = 1 - TARGET_REJECTION_RATE / effort**0.5
    learning_rate = 2 / (iteration + 10) ** 0.75
    return jnp.minimum(log_step_size + learning_rate * (acceptance_probability - target_acceptance), 0)


@partial(jax.jit, static_argnames=("n_draws", "spacing"))
def run_chains(
    key: jax.Array, position: jax.Array, target: Target, n_warmup: int, effort: int, *, n_draws: int, spacing: int
) -> tuple[jax.Array, Trace]:
    """Advance one chain for each row of `position`. More `effort` gives longer, finer trajectories.

    Returns
    -------
    The last position, and a trace of every draw of the prevalences and every `spacing`-th draw of the rates.
    """
    n_chains, n_types, n_outputs = target.confusion.shape
    # Rounding in the gradient only bends the path. The energy decides what is accepted, so it has double precision.
    single_target = _single_precision(target)

    def transition(iteration: jax.Array, carry: tuple[HMCState, Trace]) -> tuple[HMCState, Trace]:
        state, trace = carry
        noise = _draw_noise(jax.random.fold_in(key, iteration), position.shape)
        step_size, n_steps = _plan_trajectory(state.log_step_size, noise, effort)
        # The first transition only measures the energy, which saves compiling the model once more.
        step_size = jnp.where(iteration > 0, step_size, 0)
        end = _leapfrog(PhasePoint(state.position, noise.momentum), step_size, n_steps, single_target)
        state, energy_error = _accept_or_reject(state, end, noise, target)

        in_warmup = iteration < n_warmup
        adapted = _adapt_step_size(state.log_step_size, energy_error, iteration, effort)
        state = state._replace(log_step_size=jnp.where(in_warmup, adapted, state.log_step_size))

        draw = jnp.maximum(iteration - n_warmup, 0)  # warm-up writes to the first slot, which is then overwritten
        parameters = jax.vmap(constrain)(state.position, single_target.whitening)
        diverged = ~in_warmup & (energy_error > DIVERGENCE_THRESHOLD)
        return state, Trace(
            prevalence=trace.prevalence.at[:, draw].set(parameters.prevalence),
            rates=trace.rates.at[:, draw // spacing].set(parameters.rates),
            n_divergences=trace.n_divergences + diverged,
        )

    state = HMCState(
        position=position,
        potential_energy=jnp.full(n_chains, jnp.inf),
        log_step_size=jnp.full(n_chains, np.log(INITIAL_STEP_SIZE)),
    )
    trace = Trace(
        prevalence=jnp.zeros((n_chains, n_draws, n_types), jnp.float32),
        rates=jnp.zeros((n_chains, len(range(0, n_draws, spacing)), n_types, n_outputs), jnp.float32),
        n_divergences=jnp.zeros(n_chains, int),
    )
    state, trace = jax.lax.fori_loop(0, n_warmup + n_draws, transition, (state, trace))
    return state.position, trace
