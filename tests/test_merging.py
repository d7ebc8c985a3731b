import numpy as np
import pytest
from helpers import OWN, black_box, fractions, noisy
from numpy.testing import assert_allclose

import cellprev as cpv


def twins(*pairs, sizes=(1, 1, 1, 1, 1)):
    """In each pair, the second type is never predicted and looks like the first."""
    rates = noisy(len(sizes), 0.95)
    for first, second in pairs:
        rates[:, first] += rates[:, second]
        rates[:, second] = 0
        rates[second] = rates[first]
        rates[second, second] = 0
    return black_box(rates / rates.sum(1, keepdims=True), [sizes, sizes[::-1]], 1, n_cells=4000)


def merged(adata, **options):
    cpv.tl.prevalence(adata, **OWN, **{"method": "bbs"} | options)
    return dict(cpv.get.merges(adata)[["cell_type", "members"]].to_numpy())


def test_nothing_is_merged_without_need():
    assert merged(twins(sizes=(50, 50, 50, 1, 1))) == {}


def test_each_group_of_common_types_gets_its_name():
    adata = twins((0, 1), (3, 4))
    assert merged(adata, method=["rir", "hierarchical"]) == {"A + B": "A + B", "D + E": "D + E"}
    assert "singular" in cpv.get.merges(adata)["reason"][0]
    assert cpv.get.diagnostics(adata, samples="s1")["merged"].tolist() == ["A + B; D + E", ""]
    assert cpv.get.composition(adata, method="hierarchical").shape == (2, 5)
    truth = fractions(adata).loc["s1"].to_numpy()
    for method in "rir", "hierarchical":
        found = cpv.get.composition(adata, method=method, merged=True).loc["s1"]
        assert_allclose(found[["A + B", "C", "D + E"]], [truth[:2].sum(), truth[2], truth[3:].sum()], atol=0.02)
    with pytest.raises(ValueError, match="would split"):
        cpv.get.ratio(adata, "A", method="rir")


def test_rare_types_go_into_other_and_no_more_than_needed():
    assert merged(twins((0, 5), sizes=(100, 100, 100, 5, 2, 0.5))) == {"Other": "E + F"}


def test_boundary_is_never_crossed():
    adata = twins((0, 1))
    found = merged(adata, merge_within={"malignant": ["B", "C"]})
    assert found
    assert all(set(members.split(" + ")) <= {"B", "C"} or not set(members) & {"B", "C"} for members in found.values())
    with pytest.raises(cpv.core.SingularMatrixError, match="every merge that is allowed"):
        merged(adata, merge_within=dict(zip("ABCDE", "vwxyz", strict=True)))


def test_own_merge_and_no_merge():
    adata = twins((0, 1))
    assert merged(adata, merge={"Lymphoid": ["A", "B", "C"]}) == {"Lymphoid": "A + B + C"}
    for merge in False, {"Late": ["D", "E"]}:
        with pytest.raises(cpv.core.SingularMatrixError, match="merge=True"):
            merged(adata, merge=merge)


@pytest.mark.parametrize("method", ["bbs", "rir", "rir_soft", "uir"])
def test_a_useless_classifier_leaves_one_group(method):
    adata = black_box(np.full((2, 2), 0.5), np.ones((2, 2)), 1, n_cells=20_000)
    assert merged(adata, method=method) == {"A + B": "A + B"}
    assert_allclose(cpv.get.composition(adata), 1)


def test_infeasible_estimate_is_flagged_not_clipped():
    adata = black_box(noisy(2, 0.8), [[1, 1], [1, 0]], 1)
    adata.obs.loc[adata.obs["sample"] == "s1", "predicted"] = "A"
    cpv.tl.prevalence(adata, **OWN, method="bbs")
    assert cpv.get.composition(adata).loc["s1", "B"] < -0.2
    assert "infeasible" in cpv.get.diagnostics(adata)["reason"][1]
