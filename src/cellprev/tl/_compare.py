"""Differences in composition between groups of samples."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from anndata import AnnData

from .. import get
from .._checks import proportion
from .._input import check_writable, obs, read_design
from .._messages import warn
from .._quantify import batch_confounding
from .._result import ComparisonResult, PrevalenceResult, load, store
from ..core import log_ratio_effects


def compare(
    adata: AnnData,
    *,
    group_key: str,
    donor_key: str | None = None,
    covariates: str | Sequence[str] | None = None,
    baseline: Any = None,
    reference_type: str | None = None,
    fdr: float = 0.05,
    method: str | None = None,
    samples: obs.Names = None,
    groups: obs.Grouping | str | None = None,
    key: str = "prevalence",
    key_added: str = "comparison",
) -> None:
    """Test which types differ between groups of samples.

    Fractions sum to one, so when one type rises all others fall. The effect is therefore the change in the natural log
    of a type's ratio to the median type, or to `reference_type`. The test allows for the scatter between donors, for
    each sample's uncertainty, and for the error in the reference, which all samples share. It warns where batch
    and group cannot be told apart.

    Parameters
    ----------
    adata
        With a result of :func:`prevalence`. The groups, donors and covariates are read from `obs` as it is now.
    group_key
        Column of `obs` with each sample's group. Samples without one are left out, with a warning.
    donor_key
        Column of `obs` with each sample's donor, for paired or repeated samples. By default it is the one that
        :func:`prevalence` used. Without one, the samples are taken to be independent.
    covariates
        Columns of `obs` to adjust for. Numbers are taken as linear, and anything else as categories.
    baseline
        The group that each of the others is compared with. By default it is the first category.
    reference_type
        A type that is taken to be unchanged.
    fdr
        The false discovery rate, over all types and groups.
    method, samples, groups, key
        As in :func:`cellprev.get.draws`. `groups` compares lineages.
    key_added
        Key of `uns` to write.

    Returns
    -------
    Sets `uns[key_added]`, which :func:`cellprev.get.comparison` reads.

    Examples
    --------
    >>> import cellprev as cpv
    >>> control = [[100, 100, 100], [110, 95, 100], [95, 105, 100]]
    >>> treated = [[400, 100, 100], [380, 105, 95], [420, 95, 105]]
    >>> adata = cpv.datasets.simulate_cohort(control + treated, n_genes=100)
    >>> adata.obs["treated"] = adata.obs["sample"].cat.codes >= 3
    >>> cpv.tl.prevalence(adata, sample_key="sample", label_key="cell_type")
    >>> cpv.tl.compare(adata, group_key="treated")
    >>> cpv.get.comparison(adata).query("significant")["cell_type"].tolist()
    ['type 0']
    """
    check_writable(adata, key_added)
    proportion("fdr", fdr)
    source = load(adata, key, PrevalenceResult)
    draws = get.draws(adata, method=method, samples=samples, groups=groups, key=key)
    sample_key = source.params["sample_key"]
    donor_key = donor_key or source.params["donor_key"]
    covariates = obs.as_list(covariates)
    design = read_design(
        adata,
        draws.samples,
        sample_key=sample_key,
        group_key=group_key,
        donor_key=donor_key,
        covariates=covariates,
        baseline=baseline,
    )
    estimates = draws.estimates[design.has_group]
    values = draws.values[design.has_group]
    values = values[:, ~np.isnan(values).any((0, 2))]  # a bootstrap draw whose matrix was singular is NaN
    if not values.size or min(values.min(), estimates.min()) < -1e-9 or len(draws.types) < 2:
        raise ValueError(f"Log-ratios need two or more types and no negative estimates, which {draws.method!r} lacks.")
    reference = None
    if reference_type is not None:
        reference = int(obs.located([reference_type], draws.types, "reference_type")[0])

    effect, standard_error, df = log_ratio_effects(
        estimates.clip(0),
        values.clip(0),
        draws.n_cells[design.has_group],
        design.matrix,
        design.donors,
        n_contrasts=len(design.groups),
        reference=reference,
    )

    compared = source.result.take(draws.samples[design.has_group])
    confounding = batch_confounding(compared.adaptation, design)
    if confounding:
        warn(
            f"Batch and group cannot be told apart: {confounding}. That can move the classifier's errors, and pass "
            "for a change in composition. A labelled sample from each group would measure it."
        )

    result = ComparisonResult(draws.types, design.groups, effect, standard_error, df, source.result.checksum)
    params = {
        "group_key": group_key,
        "donor_key": donor_key,
        "covariates": covariates,
        "baseline": design.baseline,
        "reference_type": reference_type,
        "fdr": fdr,
        "method": draws.method,
        "groups": groups,
        "key": key,
        "confounding": confounding,
        "n_samples": len(design.donors),
        "n_donors": int(design.donors.max()) + 1,
    }
    columns = [sample_key, source.params["label_key"], group_key, donor_key, *covariates]
    store(adata, key_added, result, params=params, columns=columns)
