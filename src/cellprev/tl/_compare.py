"""Differences in composition between groups of samples."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import get
from .._checks import proportion
from .._input import check_writable, obs, write
from .._layout import signature, stamp, storable
from .._messages import examples, warn
from ..core import log_ratio_effects

MAX_LEVELS = 200


def _indicators(coded: obs.Coded, first: int = 0) -> np.ndarray:
    return np.delete(np.eye(len(coded.names))[coded.codes], first, 1)


def _covariate(values: pd.Series) -> np.ndarray:
    if pd.api.types.is_numeric_dtype(values):
        numbers = values.to_numpy(float, na_value=np.nan)[:, None]
        missing, columns = ~np.isfinite(numbers[:, 0]), np.nan_to_num(numbers, posinf=0, neginf=0)
        columns = (columns - columns.mean()) / (columns.std() or 1)
    else:
        coded = obs.encode(values, "covariates", MAX_LEVELS, fold=True)
        missing, columns = coded.codes < 0, _indicators(coded)
    if missing.any():
        raise ValueError(f"The covariate {values.name!r} is missing in the samples {examples(values.index[missing])}.")
    return columns[:, columns.any(0)]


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
    each sample's uncertainty, and for the error in the reference, which all samples share.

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
    """
    check_writable(adata, key_added)
    proportion("fdr", fdr)
    draws, settings = (
        get.draws(adata, method=method, samples=samples, groups=groups, key=key),
        get.settings(adata, key=key),
    )
    units, covariates = obs.units(adata, settings["sample_key"], "sample_key"), obs.as_list(covariates)
    donor_key = donor_key or settings["donor_key"]

    def fact(column: str, argument: str) -> pd.Series:
        return obs.per_sample(obs.column(adata, column, argument), units).loc[draws.samples]

    group = obs.encode(fact(group_key, "group_key"), "group_key", MAX_LEVELS, fold=True)
    kept, group = group.codes >= 0, group.take(group.codes >= 0)
    if len(group.names) < 2:
        raise ValueError(f"`group_key={group_key!r}` must hold two or more groups, but has {examples(group.names)}.")
    if not kept.all():
        warn(f"The samples {examples(draws.samples[~kept])} have no {group_key!r}, and are left out.")
    first = 0 if baseline is None else int(obs.positions([baseline], group.names)[0])
    if first < 0:
        raise ValueError(f"`baseline={baseline!r}` is not among the groups {examples(group.names, 20)}.")
    donors = np.arange(kept.sum())
    if donor_key is not None:
        codes = pd.Series(obs.units(adata, donor_key, "donor_key").codes, name=donor_key)
        donors = pd.factorize(obs.per_sample(codes, units).loc[draws.samples[kept]])[0]
    terms = [_indicators(group, first), np.ones((len(donors), 1))]
    design = np.hstack(terms + [_covariate(fact(name, "covariates")[kept]) for name in covariates])
    if np.linalg.matrix_rank(design) < design.shape[1]:
        raise ValueError(f"The covariates {examples(covariates)} cannot be told apart from the groups or each other.")
    values = draws.values[kept][:, ~np.isnan(draws.values[kept]).any((0, 2))]
    if not values.size or min(values.min(), draws.estimates[kept].min()) < -1e-9 or len(draws.types) < 2:
        raise ValueError(f"Log-ratios need two or more types and no negative estimates, which {draws.method!r} lacks.")

    effects = log_ratio_effects(
        draws.estimates[kept].clip(0),
        values.clip(0),
        draws.n_cells[kept],
        design,
        donors,
        n_contrasts=len(group.names) - 1,
        reference=None
        if reference_type is None
        else int(obs.located([reference_type], draws.types, "reference_type")[0]),
    )
    params = {"group_key": group_key, "donor_key": donor_key, "covariates": storable(covariates), "fdr": fdr}
    params |= {"baseline": str(group.names[first]), "reference_type": reference_type, "method": draws.method}
    params |= {"n_samples": len(donors), "n_donors": int(donors.max()) + 1, "groups": storable(groups), "key": key}
    result = {"types": draws.types, "groups": np.delete(group.names, first), **effects._asdict(), "params": params}
    result["source"] = signature(adata.uns[key])
    watched = [settings["sample_key"], settings["label_key"], group_key, donor_key, *covariates]
    write(adata, uns={key_added: result | stamp(adata, "compare", None, watched)})
