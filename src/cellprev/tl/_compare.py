"""Differences in composition between groups of samples."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from anndata import AnnData

from .. import get
from .._checks import proportion
from .._input import Pairs, Question, check_writable, obs, read_design
from .._messages import examples, warn
from .._quantify import compare_counts
from .._result import Draws, PrevalenceResult, load, store
from .._spelling import option


def compare(
    adata: AnnData,
    *,
    group_key: str | None = None,
    design: str | None = None,
    test: str | None = None,
    donor_key: str | None = None,
    covariates: str | Sequence[str] | None = None,
    baseline: Any = None,
    pairs: Pairs = None,
    reference_type: str | None = None,
    among: obs.Names = None,
    ratio: Sequence[str | Sequence[str]] | None = None,
    fdr: float = 0.05,
    method: str | None = None,
    samples: obs.Names = None,
    groups: obs.Grouping | str | None = None,
    key: str = "prevalence",
    key_added: str = "comparison",
) -> None:
    """Test which types differ between groups of samples, follow a trend, or change differently in two arms.

    Shares sum to one, so when one type rises all others fall. The effect is therefore the change in the natural log of
    a type's ratio to the median type, or to `reference_type`. With two types, it is the ratio to the other. The changes
    in share are given beside it.

    The test allows for groups that differ in size, spread and numbers of cells, for repeated donors, and for the
    classifier's errors. Where batch, misfit or being labelled goes with the groups, it widens the intervals and warns.

    Parameters
    ----------
    adata
        With a result of :func:`prevalence`. The columns of `obs` are read as they are now.
    group_key
        Column of `obs` with each sample's group. Samples without one are left out, with a warning. A column of more
        than two numbers is a trend, unless it is categorical, or `baseline` or `pairs` names its values.
    design
        A formula of columns of `obs`, such as `"~ arm * visit + np.log(age)"`. `C(dose)` takes numbers as groups, and
        a name with spaces goes in backticks.
    test
        The term of `design` to test, such as `"arm:visit"`. A term that is part of an interaction is averaged over the
        samples. A trend's effect is per unit, from its lowest value to its highest.
    donor_key
        Column of `obs` with each sample's donor, for paired or repeated samples. By default it is the one that
        :func:`prevalence` used. Without one, the samples are taken to be independent. It may be in `design` too.
    covariates
        Columns of `obs` to adjust for. Numbers are taken as linear, and anything else as categories.
    baseline
        The group that the others are compared with, or a list of one for each column of an interaction. By default it
        is the one that is named like a control, such as "healthy", "ctrl", "pre" or "day 0", or else the first.
    pairs
        `"all"`, or pairs of a group and its baseline, such as `[("severe", "mild")]`. The limit is 300.
    reference_type
        A type that is taken to be unchanged.
    among
        Compare the composition of these types or groups alone, such as the immune cells.
    ratio
        Test only the ratio of two types, or of two lists of them, such as `("CD4 T", "CD8 T")`.
    fdr
        The false discovery rate, over all types and pairs of groups.
    method, samples, groups, key
        As in :func:`cellprev.get.draws`. `groups` compares lineages.
    key_added
        Key of `uns` to write.

    Returns
    -------
    Sets `uns[key_added]`, which :func:`cellprev.get.comparison` and :func:`cellprev.get.group_shares` read.

    Examples
    --------
    >>> import cellprev as cpv
    >>> control = [[100, 100, 100], [110, 95, 100], [95, 105, 100]]
    >>> treated = [[400, 100, 100], [380, 105, 95], [420, 95, 105]]
    >>> adata = cpv.datasets.simulate_cohort(control + treated, n_genes=100)
    >>> adata.obs["arm"] = ["placebo"] * 905 + ["drug"] * 1800
    >>> cpv.tl.prevalence(adata, sample_key="sample", label_key="cell_type")
    >>> cpv.tl.compare(adata, group_key="arm")
    >>> cpv.get.comparison(adata).query("significant").set_index("cell_type")["direction"].to_dict()
    {'type 0': 'higher in drug than in placebo'}
    """
    check_writable(adata, key_added)
    proportion("fdr", fdr)
    if ratio is not None:
        if isinstance(ratio, str) or len(ratio) != 2:
            raise ValueError(f"{option('ratio')} takes a numerator and a denominator, got {ratio!r}.")
        if among is not None or reference_type is not None:
            raise ValueError(f"A {option('ratio')} takes neither {option('among')} nor {option('reference_type')}.")
    source = load(adata, key, PrevalenceResult)
    sample_key = source.params["sample_key"]
    question = Question(group_key, design, test, covariates, donor_key or source.params["donor_key"], baseline, pairs)

    counts, sums = get.compared_counts(
        adata, source, method=method, samples=samples, groups=groups, among=among, ratio=ratio
    )
    counts = _usable(counts)
    laid_out = read_design(adata, counts.samples, sample_key, question)
    counts = counts.take(np.isin(counts.samples, laid_out.samples))
    reference = None
    if reference_type is not None:
        reference = int(obs.located([reference_type], counts.types, "reference_type")[0])
    result, confounding = compare_counts(counts, sums, source.result, laid_out, reference=reference, fdr=fdr)
    if ratio is not None:
        result = result.as_one_ratio()

    params = question._asdict() | {
        "covariates": obs.as_list(covariates),
        "tested": list(question.tested()),
        "baseline": laid_out.contrasts[0].baseline,
        "reference_type": reference_type,
        "among": None if among is None else obs.as_list(among),
        "ratio": ratio,
        "fdr": fdr,
        "method": counts.method,
        "groups": groups,
        "key": key,
        "confounding": confounding,
        "samples": counts.samples.tolist(),
        "n_samples": len(counts.samples),
        "n_donors": laid_out.replicates.n_donors,
    }
    columns = [sample_key, source.params["label_key"], question.donor_key, *question.columns()]
    store(adata, key_added, result, params=params, columns=columns)


def _usable(counts: Draws) -> Draws:
    """Leave out the samples that have none of the compared cells, and the bootstrap draws that failed."""
    values = counts.values[:, ~np.isnan(counts.values).any((0, 2))]
    if not values.size or min(values.min(), counts.estimates.min()) < -1e-3 or len(counts.types) < 2:
        raise ValueError(f"Log-ratios need two or more types and no negative estimates, which {counts.method!r} lacks.")
    is_empty = counts.estimates.sum(1) < 0.5
    if is_empty.all():
        raise ValueError(f"No sample has a cell of {examples(counts.types)}.")
    if is_empty.any():
        names = examples(counts.samples[is_empty])
        warn(f"The samples {names} have no cell of {examples(counts.types)}, and are left out.")
    return counts._replace(estimates=counts.estimates.clip(0), values=values).take(~is_empty)
