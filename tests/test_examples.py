"""Every function in the manual has an example, which pytest runs as a doctest."""

import doctest
import inspect
import re
from operator import attrgetter

import pytest
from helpers import ROOT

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
