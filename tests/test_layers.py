"""Imports point against the flow of the data."""

import ast
import subprocess
import sys
from importlib.util import resolve_name

import pytest
from helpers import ROOT

SOURCE = ROOT / "src"
LAYERS = ["core", "_learn", "_input", "_layout", "pp", "get", "tl", "pl", "datasets", "report", "paper", "cli"]
ARRAYS_ONLY = {"anndata", "matplotlib", "pandas", "scanpy"}


def imports(path):
    package = ".".join(path.relative_to(SOURCE).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_layer_imports_only_those_below(layer):
    paths = [*SOURCE.glob(f"cellprev/{layer}/*.py"), *SOURCE.glob(f"cellprev/{layer}.py")]
    found = [name.split(".") for path in paths for name in imports(path)]
    assert found
    assert not {name[1] for name in found if name[0] == "cellprev" and name[1:]} & set(
        LAYERS[LAYERS.index(layer) + 1 :]
    )
    assert not {name[0] for name in found} & {"snakemake", "pickle", *(ARRAYS_ONLY if layer in LAYERS[:2] else ())}


def test_import_loads_nothing_slow():
    code = "import sys, cellprev, cellprev.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not set(loaded) & {"numpy", "jax", "numba", *ARRAYS_ONLY}
