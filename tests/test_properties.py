import numpy as np
import pytest
from helpers import KEYS, OWN, black_box, estimated, fractions, noisy, simulated
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose

import cellprev as cpv

POINT = ["cc", "bbs", "uir", "rir", "ml", "cls"]


@st.composite
def problems(draw):
    size = draw(st.integers(2, 6))
    confusion = draw(arrays(int, (size, size), elements=st.integers(0, 9))) + 60 * np.eye(size)
    return confusion, draw(arrays(int, (2, size), elements=st.integers(0, 500))) + np.eye(2, size)


@given(problems(), st.sampled_from(["rir", "ml", "cls"]))
def test_constrained_estimates_lie_on_the_simplex(problem, method):
    prevalence = cpv.core.estimate(*problem, method=method).prevalence
    assert (prevalence >= 0).all()
    assert_allclose(prevalence.sum(1), 1)


@given(problems(), st.sampled_from(POINT), st.randoms(use_true_random=False))
def test_order_of_types_does_not_matter(problem, method, random):
    (confusion, counts), order = problem, random.sample(range(len(problem[0])), len(problem[0]))
    moved = cpv.core.estimate(confusion[order][:, order], counts[:, order], method=method).prevalence
    assert_allclose(moved, cpv.core.estimate(confusion, counts, method=method).prevalence[:, order], atol=1e-5)


@given(problems(), st.sampled_from(POINT))
def test_perfect_classifier_gives_the_observed_fractions(problem, method):
    confusion, counts = problem
    found = cpv.core.estimate(np.diag(confusion.sum(1)), counts, method=method).prevalence
    assert_allclose(found, counts / counts.sum(1, keepdims=True), atol=1e-8)


@given(
    arrays(float, (30, 2), elements=st.floats(0, 1)),
    st.floats(0.05, 0.9),
    st.floats(0, 0.09),
    st.sampled_from(["hdi", "equal-tailed"]),
)
def test_higher_level_gives_a_wider_interval(draws, level, more, kind):
    narrow, wide = (cpv.core.interval(draws, level=one, kind=kind) for one in (level, level + more))
    assert (wide.upper - wide.lower >= narrow.upper - narrow.lower).all()
    assert (((draws >= narrow.lower) & (draws <= narrow.upper)).mean(0) >= level).all()


@settings(max_examples=8)
@given(st.permutations(["é", "b/c", "Z", "a"]), st.integers(0, 100))
def test_renaming_types_and_shuffling_cells_changes_nothing(names, seed):
    adata = black_box(noisy(4), np.random.default_rng(0).dirichlet(np.full(4, 4), 5), 4, n_cells=300)
    other, renamed = (
        adata[np.random.default_rng(seed).permutation(adata.n_obs)].copy(),
        dict(zip("ABCD", names, strict=True)),
    )
    for key in "cell_type", "predicted":
        other.obs[key] = other.obs[key].astype(object).map(renamed)
    expected, found = estimated(adata, **OWN).rename(index=renamed).sort_index(), estimated(other, **OWN)
    assert_allclose(found["estimate"], expected["estimate"], atol=1e-4)
    assert_allclose(found, expected, atol=0.025)


@settings(max_examples=2)
@given(seed=st.integers(0, 100))
def test_reordering_and_renaming_the_reference_changes_little(seed):
    cohort = simulated()
    rng = np.random.default_rng(seed)
    other = cohort[rng.permutation(cohort.n_obs), rng.permutation(cohort.n_vars)].copy()
    other.var_names = [f"other{i}" for i in range(other.n_vars)]
    other.obs["cell_type"] = other.obs["cell_type"].cat.reorder_categories(
        rng.permutation(other.obs["cell_type"].cat.categories)
    )
    assert_allclose(estimated(other, **KEYS)["estimate"], estimated(cohort, **KEYS)["estimate"], atol=0.01)


@pytest.mark.parametrize("method", ["pcc", "em", "rir_soft"])
def test_perfect_probabilities_give_the_observed_fractions(method):
    adata = black_box(np.eye(3), [[1, 1, 1], [6, 3, 1]], 1)
    adata.obsm["scores"], adata.uns["scores"] = np.eye(3)[adata.obs["truth"].cat.codes], {"types": list("ABC")}
    with pytest.warns(cpv.CellprevWarning, match="probably saw these cells"):
        found = estimated(adata, **KEYS, probability_key="scores", method=method)
    assert_allclose(found["estimate"], fractions(adata).stack(), atol=1e-5)
