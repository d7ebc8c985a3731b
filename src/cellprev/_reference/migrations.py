"""From each old format of a saved reference to the next. These depend on no constant of today's model."""

from collections.abc import Callable
from typing import Any

import numpy as np

Tree = dict[str, Any]


def _without_profiles(tree: Tree) -> Tree:
    """Such a reference is not adapted."""
    return tree | {"profiles": None}


def _with_bias_as_scale_and_shape(tree: Tree) -> Tree:
    """Format 2 has draws of each type's scale, the biases' correlations, and one distance between compositions."""
    old = tree["variation"]
    log_scales = np.log(old["bias_scales"])
    common = np.median(log_scales, axis=1)
    root = np.exp(log_scales.mean(0) - common.mean())[:, None] * old["bias_root"]
    steps = np.linspace(-3, 3, 13)
    weights = np.exp(-(steps**2) / 2)
    student_sd = 0.35  # of the log of the scale that makes a normal variable a Student one, with 5 degrees of freedom
    variation = {
        "class": "DonorVariation",
        "prevalence": old["sizes"] / old["sizes"].sum(),
        "sizes": old["sizes"],
        # That distance is a quarter of the mean squared log fold change. A rare type's is as unsure as its few cells.
        "spread": np.sqrt(4 * old["typical_distance"] + 3 / old["sizes"]),
        "power": old["power"],
        "power_sd": 0.2,
        "scales": np.exp(common.mean() + np.hypot(common.std(), student_sd) * steps),
        "scale_weights": weights / weights.sum(),
        "shape": root @ root.T,
        "n_donors": round(1 / old["shared"]) - 1,
    }
    return tree | {"variation": variation}


# Under each old version, the function that turns its tree into one of the next version.
MIGRATIONS: dict[int, Callable[[Tree], Tree]] = {1: _without_profiles, 2: _with_bias_as_scale_and_shape}
