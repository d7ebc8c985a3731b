import shlex
import sys
import warnings

import pytest
from helpers import KEYS, simulated
from hypothesis import settings

import cellprev as cpv
from cellprev.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def _cohort():
    return simulated()


@pytest.fixture
def cohort(_cohort):
    """Six simulated donors. s4 and s5 have no `cell_type`, and `truth` has every label."""
    return _cohort.copy()


@pytest.fixture(scope="session")
def reference(_cohort):
    return cpv.tl.fit_reference(_cohort, **KEYS)


@pytest.fixture
def query(_cohort):
    return _cohort[_cohort.obs["cell_type"].isna()].copy()


@pytest.fixture
def cellprev(monkeypatch, capsys, tmp_path):
    """Run a command line in a scratch folder. Return its exit code and what it wrote to stderr."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["cellprev", *shlex.split(line)])
        with warnings.catch_warnings(), pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, capsys.readouterr().err

    return run
