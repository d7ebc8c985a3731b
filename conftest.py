"""What both the tests and the examples in the docstrings need."""

import os
from importlib import import_module

os.environ["TQDM_DISABLE"] = "1"
os.environ["MPLBACKEND"] = "Agg"

import pytest
from matplotlib import pyplot as plt

# pytest would load a second copy of a module that it collects before the module's package has been imported.
for package in "cli", "core", "datasets", "get", "paper", "pl", "pp", "report", "tl":
    import_module(f"cellprev.{package}")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")
