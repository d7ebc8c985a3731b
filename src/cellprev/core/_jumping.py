"""Hamiltonian Monte Carlo on the collapsed model, with jumps between its modes.

A chain's state is a position and the mode whose coordinates it moves in (Pompe, Holmes and Łatuszyński, 2020).
"""

import numpy as np

from .._compiling import ARITHMETIC, compiled
from ._collapsed import Collapsed, draw_joint
from ._draws import DIVERGENCE_THRESHOLD, Chains, Schedule
from ._modes import Coordinates, Frames, find_frames, gradient, log_posterior, to_ratios

TRAJECTORY_LENGTH = 3.0  # on average, in posterior standard deviations
MAX_LEAPFROG_STEPS = 64
INITIAL_STEP_SIZE = 0.3
MIN_STEP_SIZE = 0.15  # below this, moves are rejected for the gradient's error, which shorter steps do not mend
TARGET_ACCEPTANCE = 0.85
SHARE_SOFTNESS = 4.0  # lets a trajectory pass between modes that touch


@compiled(**ARITHMETIC)
def _add_product(out: np.ndarray, factor: float, symmetric: np.ndarray, vector: np.ndarray) -> None:
    for row in range(len(out)):
        total = 0.0
        for column in range(len(out)):
            total += symmetric[row, column] * vector[column]
        out[row] += factor * total


@compiled(**ARITHMETIC)
def _whitened(frames: Frames, mode: int, position: np.ndarray) -> np.ndarray:
    offset = np.empty(len(position))
    for label in range(len(position)):
        offset[label] = position[label] - frames.centres[mode, label]
    white = np.zeros(len(position))
    _add_product(white, 1.0, frames.inverse_roots[mode], offset)
    return white


@compiled(**ARITHMETIC)
def _half_square(vector: np.ndarray) -> float:
    total = 0.0
    for value in vector:
        total += value * value
    return total / 2


@compiled(**ARITHMETIC)
def _log_target(model: Collapsed, frames: Frames, mode: int, position: np.ndarray) -> float:
    """Share the posterior density of a position among the modes, by nearness. Return the log of one's share."""
    own = total = -np.inf
    for other in range(len(frames.weights)):
        nearness = np.log(frames.weights[other]) - frames.log_volumes[other]
        nearness -= _half_square(_whitened(frames, other, position))
        nearness /= SHARE_SOFTNESS
        total = np.logaddexp(total, nearness)
        if other == mode:
            own = nearness
    return log_posterior(model, frames.coordinates, position) + own - total


@compiled(**ARITHMETIC)
def _trajectory(
    model: Collapsed, frames: Frames, mode: int, start: np.ndarray, step_size: float, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """Take leapfrog steps with a new momentum. Return their end, and the gain in kinetic energy."""
    length = TRAJECTORY_LENGTH * (0.5 + rng.random())
    n_steps = min(int(length / step_size) + 1, MAX_LEAPFROG_STEPS)
    # From 0.2 to 1.2, and mostly near the top. The occasional short step frees a chain from a narrow spot.
    jitter = 1.2 - rng.random() ** 3
    step = jitter * min(step_size, length / n_steps)
    momentum = np.empty(len(start))
    for label in range(len(start)):
        momentum[label] = rng.standard_normal()
    kinetic_energy = _half_square(momentum)
    position = start.copy()
    root = frames.roots[mode]
    for number in range(n_steps):
        _add_product(position, step if number else step / 2, root, momentum)
        _add_product(momentum, step, root, gradient(model, frames.coordinates, position))
    _add_product(position, step / 2, root, momentum)
    return position, _half_square(momentum) - kinetic_energy


@compiled(**ARITHMETIC)
def _draw_mode(weights: np.ndarray, rng: np.random.Generator) -> int:
    left = rng.random()
    for mode in range(len(weights)):
        left -= weights[mode]
        if left < 0:
            break
    return mode


@compiled(**ARITHMETIC)
def _run_chain(
    model: Collapsed,
    frames: Frames,
    mode: int,
    position: np.ndarray,
    n_warmup: int,
    effort: int,
    rng: np.random.Generator,
    out: np.ndarray,
) -> int:
    """Fill `out` with a chain's positions, `effort` transitions apart. Return its number of divergences."""
    height = _log_target(model, frames, mode, position)
    step_size = INITIAL_STEP_SIZE
    n_divergences = 0
    for iteration in range(-n_warmup * effort, len(out) * effort):
        end, kinetic_gain = _trajectory(model, frames, mode, position, step_size, rng)
        end_height = _log_target(model, frames, mode, end)
        error = kinetic_gain + height - end_height
        if not -np.inf < error < DIVERGENCE_THRESHOLD:
            error = np.inf
            n_divergences += iteration >= 0
        if np.log(rng.random()) < -error:
            position = end
            height = end_height
        if iteration < 0:  # a Robbins-Monro step
            surplus = np.exp(-max(error, 0.0)) - TARGET_ACCEPTANCE
            step_size *= np.exp(2 * surplus / (iteration + n_warmup * effort + 10) ** 0.75)
            step_size = min(max(step_size, MIN_STEP_SIZE / effort**0.5), 1.0)

        other = _draw_mode(frames.weights, rng)
        if other != mode:  # a jump keeps the chain's place relative to its mode
            end = frames.centres[other].copy()
            _add_product(end, 1.0, frames.roots[other], _whitened(frames, mode, position))
            end_height = _log_target(model, frames, other, end)
            gain = end_height - height + frames.log_volumes[other] - frames.log_volumes[mode]
            if np.log(rng.random() * frames.weights[other] / frames.weights[mode]) < gain < np.inf:
                position = end
                height = end_height
                mode = other
        if iteration >= 0:
            for label in range(len(position)):
                out[iteration // effort, label] = position[label]
    return n_divergences


@compiled(**ARITHMETIC)
def _draw_parameters(
    model: Collapsed,
    coordinates: Coordinates,
    positions: np.ndarray,
    spacing: int,
    rng: np.random.Generator,
    abundances: np.ndarray,
    rates: np.ndarray,
) -> None:
    """Fill in the abundances at each position, and the rates at the last of each stretch of `spacing`."""
    n_outputs, n_types = model.columns.shape
    joint = np.empty((n_outputs, n_types))
    for draw in range(len(positions)):
        draw_joint(model, to_ratios(coordinates, positions[draw])[0], rng, joint)
        for output in range(n_outputs):
            for label in range(n_types):
                abundances[draw, label] += joint[output, label]
        if (draw + 1) % spacing == 0 or draw + 1 == len(positions):
            for label in range(n_types):
                for output in range(n_outputs):
                    rates[draw // spacing, label, output] = joint[output, label] / abundances[draw, label]


def sample_collapsed(model: Collapsed, schedule: Schedule, effort: int, rng: np.random.Generator) -> Chains:
    """Run one sample's chains. They start in different modes, so that R-hat shows whether the jumps succeed."""
    frames = find_frames(model)
    n_outputs, n_types = model.columns.shape
    abundances = np.zeros((schedule.n_chains, schedule.n_draws, n_types))
    rates = np.empty((schedule.n_chains, len(schedule.kept), n_types, n_outputs), np.float32)
    positions = np.empty((schedule.n_draws, n_types))
    n_divergences = 0
    for chain in range(schedule.n_chains):
        mode = chain % len(frames.weights)
        start = frames.centres[mode] + frames.roots[mode] @ rng.normal(0, 0.5, n_types)
        n_divergences += _run_chain(model, frames, mode, start, schedule.n_warmup, effort, rng, positions)
        _draw_parameters(model, frames.coordinates, positions, schedule.spacing, rng, abundances[chain], rates[chain])
    return Chains(abundances, rates, n_divergences)
