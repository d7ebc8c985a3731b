"""The `rng` option."""

import numpy as np

from .._checks import Seed


def root_seed(rng: Seed) -> int:
    """Turn the `rng` option into the one number that all randomness comes from."""
    if isinstance(rng, int | np.integer) and 0 <= rng < 2**63:
        return int(rng)
    return int(np.random.default_rng(rng).integers(2**63))
