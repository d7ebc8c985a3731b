"""Check the estimates on the user's own labelled donors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from anndata import AnnData

from .._checks import Seed, choice, proportion
from .._input import Keys, Study, check_writable, obs, root_seed
from .._quantify import MAX_DRAWS, REGIMES, Settings, cross_validate, method_names, warn_of_unread_options
from .._result import describe_cells, store


def validate(
    adata: AnnData,
    *,
    label_key: str,
    sample_key: str,
    donor_key: str | None = None,
    study_key: str | None = None,
    method: str | Sequence[str] = "hierarchical",
    level: float = 0.9,
    regime: str | Sequence[str] = "natural",
    n_folds: int = 4,
    n_reference_donors: int | None = None,
    layer: str | None = None,
    values: str | None = None,
    use_rep: str | None = None,
    prediction_key: str | None = None,
    probability_key: str | None = None,
    evidence_key: str | None = None,
    classifier: Any = "blend",
    unlabelled: obs.Names = None,
    rng: Seed = 0,
    key_added: str = "validation",
) -> None:
    """Leave donors out, estimate their samples from the other donors, and compare with their labels.

    Counting the same classifier's labels (`"cc"`), without adapting it, is always included. The intervals are for
    `scope="cells"`, which is what labels can check. Only samples that are labelled in full are scored, if there are
    any.

    Parameters
    ----------
    adata
        Labelled cells of two or more donors.
    study_key
        Column of `obs` with each sample's study. Whole studies are then left out in place of donors, which checks
        the adaptation to a new one. Each is a batch of its own.
    method
        The methods to check.
    level
        Of the intervals.
    regime
        `"natural"` takes the held-out samples as they are. `"shifted"` redraws a third of each sample's cells to a
        very different composition. Both can be given.
    n_folds
        Donors are left out in this many groups. With as many folds as donors, they are left out one at a time.
    n_reference_donors
        Fit each reference to only this many of the other donors, to see what fewer labels would cost.
    key_added
        Key of `uns` to write. The other options are those of :func:`fit_reference`.

    Returns
    -------
    Sets `uns[key_added]`, which :func:`cellprev.get.validation` and :func:`cellprev.pl.validation` read.

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 30, 10]] * 4, n_genes=200, separation=3)
    >>> cpv.tl.validate(adata, sample_key="sample", label_key="cell_type", n_folds=2)
    >>> cpv.get.validation(adata)["method"].tolist()
    ['hierarchical', 'cc']
    """
    check_writable(adata, key_added)
    methods = method_names([*method_names(method), "cc"])
    proportion("level", level)
    regimes = obs.as_list(regime)
    for name in regimes:
        choice("regime", name, REGIMES)
    settings = Settings(MAX_DRAWS, root_seed(rng))
    warn_of_unread_options(methods, settings.options, evidence_key=evidence_key)
    if study_key is not None:
        obs.column(adata, study_key, "study_key")
    keys = Keys(use_rep, prediction_key, probability_key, evidence_key, donor_key)
    study = Study.read(
        adata,
        keys,
        sample_key=sample_key,
        label_key=label_key,
        unlabelled=unlabelled,
        layer=layer,
        values=values,
        batch_key=study_key,
    )

    validation = cross_validate(
        study,
        classifier,
        methods,
        settings,
        regimes=regimes,
        level=level,
        n_folds=n_folds,
        by_study=study_key is not None,
        n_reference_donors=n_reference_donors,
    )

    labelled = study.labels.codes >= 0
    sizes = np.bincount(study.labels.codes[labelled])
    params = {
        "classifier": validation.classifier_name,
        "reference_cells": describe_cells(study.samples.take(labelled).names, study.labels.names, sizes),
        "label_key": label_key,
        "study_key": study_key,
        "level": level,
        "n_folds": validation.n_folds,
        "n_donors": validation.n_donors,
        "n_reference_donors": n_reference_donors,
        "rng": settings.seed,
    }
    columns = [sample_key, label_key, donor_key, study_key, prediction_key]
    store(adata, key_added, validation.result, params=params, columns=columns)
