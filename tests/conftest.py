import pytest
from helpers import KEYS, simulated
from hypothesis import settings

import cellprev as cpv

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
