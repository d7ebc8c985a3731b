"""Every function in the manual has an example, which pytest runs as a doctest."""

import doctest
import inspect
import re
import subprocess
import sys
from operator import attrgetter

import pandas as pd
import pytest
from helpers import ROOT, shared

import cellprev as cpv

MANUAL = (ROOT / "docs" / "api.md").read_text("utf-8")
PUBLIC = {name: attrgetter(name)(cpv) for name in re.findall(r"^ +cellprev\.([\w.]+)$", MANUAL, re.MULTILINE)}
FUNCTIONS = [name for name, value in PUBLIC.items() if not inspect.isclass(value)]


def test_the_manual_is_read():
    assert {"tl.prevalence", "core.estimate", "read_reference"} <= set(FUNCTIONS)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_public_function_has_an_example(name):
    _, _, section = inspect.getdoc(PUBLIC[name]).partition("\nExamples\n--------\n")
    examples = doctest.DocTestParser().get_examples(section)
    assert any(example.want for example in examples)
    assert not any(example.options.get(doctest.SKIP) for example in examples)


@pytest.mark.slow
def test_the_pancreas_guide_runs_and_its_claims_hold(tmp_path):
    script = ROOT / "docs" / "guides" / "pancreas.py"
    subprocess.run(
        [sys.executable, script, shared("transfer/pancreas.h5ad"), tmp_path], check=True, capture_output=True
    )
    committed = (ROOT / "docs" / "_static" / "guides").glob("pancreas_*")
    assert {path.name for path in tmp_path.iterdir()} == {path.name for path in committed}
    counting, adapted, taught = pd.read_csv(tmp_path / "pancreas_scores.csv", index_col=0).to_numpy()
    assert adapted[0] < counting[0] / 2  # the error
    assert taught[1] < adapted[1]  # the width
    assert "KRT7" in (tmp_path / "pancreas_found.csv").read_text("utf-8")
