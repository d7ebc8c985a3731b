"""Facts about samples as the design of a regression."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._messages import examples, warn
from .._spelling import option
from . import obs

MAX_LEVELS = 200


class Design(NamedTuple):
    """A comparison of groups, for the samples that are in one."""

    has_group: np.ndarray  # marks those among the samples that were asked for
    matrix: np.ndarray  # a column for each of `groups`, then the intercept and the covariates
    donors: np.ndarray  # as codes
    groups: np.ndarray  # all but the baseline
    baseline: str


def _indicators(coded: obs.Coded, baseline: int = 0) -> np.ndarray:
    one_hot = np.eye(len(coded.names))[coded.codes]
    return np.delete(one_hot, baseline, axis=1)


def _covariate_columns(values: pd.Series) -> np.ndarray:
    """Standardise numbers, and code anything else as categories. A constant gives no column."""
    if pd.api.types.is_numeric_dtype(values):
        numbers = values.to_numpy(float, na_value=np.nan)
        missing = ~np.isfinite(numbers)
        columns = np.where(missing, 0, numbers)[:, None]
        columns = (columns - columns.mean()) / (columns.std() or 1)
    else:
        coded = obs.encode(values, "covariates", MAX_LEVELS, fold=True)
        missing = coded.codes < 0
        columns = _indicators(coded)
    if missing.any():
        raise ValueError(f"The covariate {values.name!r} is missing in the samples {examples(values.index[missing])}.")
    return columns[:, columns.any(0)]


def read_design(
    adata: AnnData,
    samples: np.ndarray,
    *,
    sample_key: str,
    group_key: str,
    donor_key: str | None,
    covariates: Sequence[str],
    baseline: Any,
) -> Design:
    """Read the named samples' groups, donors and covariates from `obs`."""
    units = obs.units(adata, sample_key, "sample_key")

    def per_sample(key: str, argument: str) -> pd.Series:
        return obs.per_sample(obs.column(adata, key, argument), units).loc[samples]

    groups = obs.encode(per_sample(group_key, "group_key"), "group_key", MAX_LEVELS, fold=True)
    has_group = groups.codes >= 0
    groups = groups.take(has_group)
    if len(groups.names) < 2:
        raise ValueError(
            f"{option('group_key', group_key)} must hold two or more groups, but has {examples(groups.names)}."
        )
    if not has_group.all():
        warn(f"The samples {examples(samples[~has_group])} have no {group_key!r}, and are left out.")
    baseline_code = 0 if baseline is None else int(obs.positions([baseline], groups.names)[0])
    if baseline_code < 0:
        raise ValueError(f"{option('baseline', baseline)} is not among the groups {examples(groups.names, 20)}.")

    donors = np.arange(has_group.sum())
    if donor_key is not None:
        cell_donors = pd.Series(obs.units(adata, donor_key, "donor_key").codes, name=donor_key)
        donors, _ = pd.factorize(obs.per_sample(cell_donors, units).loc[samples[has_group]])

    terms = [_indicators(groups, baseline_code), np.ones((len(donors), 1))]
    terms += [_covariate_columns(per_sample(key, "covariates")[has_group]) for key in covariates]
    matrix = np.hstack(terms)
    if np.linalg.matrix_rank(matrix) < matrix.shape[1]:
        raise ValueError(f"The covariates {examples(covariates)} cannot be told apart from the groups or each other.")
    return Design(has_group, matrix, donors, np.delete(groups.names, baseline_code), str(groups.names[baseline_code]))
