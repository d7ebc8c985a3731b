"""Imports point against the flow of the data, and enter each package through its front door."""

import ast
import subprocess
import sys
from importlib import import_module
from importlib.util import resolve_name

import pytest
from helpers import ROOT

SOURCE = ROOT / "src" / "cellprev"
UTILITIES = ["_version", "_spelling", "_messages", "_checks", "_files", "_parallel", "_compiling", "_folder"]
ENGINE = ["_classify", "_adapt", "_reference", "_quantify"]
PACKAGES = [
    *["core", "_input", "_classify", "_read", "_adapt", "_reference", "_result", "_quantify"],
    *["pp", "get", "tl", "pl", "datasets", "report", "paper", "cli"],
]
LAYERS = UTILITIES + PACKAGES  # each may import only those before it
# What a layer may not import although it could: arrays stay free of tables, and tables and figures never fit anything.
FORBIDDEN = {
    "core": {"anndata", "matplotlib", "pandas", "scanpy"},
    "_classify": {"anndata", "matplotlib", "pandas"},
    "_adapt": {"anndata", "matplotlib", "pandas"},
    "_result": set(ENGINE),
    "get": {*ENGINE, "pp"},
    "pl": {*ENGINE, "tl"},
}


def imports(layer):
    """Yield the parts of each name that a layer imports, such as `["cellprev", "core", "rates"]`."""
    for path in [*SOURCE.glob(f"{layer}/**/*.py"), *SOURCE.glob(f"{layer}.py")]:
        package = ".".join(path.relative_to(SOURCE.parent).parts[:-1])
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".") for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}".split(".") for alias in node.names)


def own_imports(layer):
    """Return what a layer imports from the rest of cellprev, without the leading `cellprev`."""
    return [name[1:] for name in imports(layer) if name[0] == "cellprev" and name[1:] and name[1] != layer]


def test_every_module_has_a_layer():
    modules = {path.stem for path in SOURCE.glob("*.py")} | {path.parent.name for path in SOURCE.glob("*/*.py")}
    assert modules - {"__init__", "__main__"} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_layer_imports_only_those_below(layer):
    own = {name[0] for name in own_imports(layer)}
    libraries = {name[0] for name in imports(layer)}
    assert not own & set(LAYERS[LAYERS.index(layer) :])
    assert not (own | libraries) & {"snakemake", "pickle", *FORBIDDEN.get(layer, ())}


@pytest.mark.parametrize("layer", PACKAGES)
def test_other_packages_are_entered_through_their_front_doors(layer):
    names = own_imports(layer)
    assert names
    for package, *inside in names:
        if package in PACKAGES and inside:
            assert len(inside) == 1, f"{layer} reaches into {package}.{inside[0]}"
            assert inside[0] in import_module(f"cellprev.{package}").__all__


def test_import_loads_nothing_slow():
    code = "import sys, cellprev, cellprev.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not set(loaded) & {"anndata", "jax", "matplotlib", "numba", "numpy", "pandas", "scanpy"}
