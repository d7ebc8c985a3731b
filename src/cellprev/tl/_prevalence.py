"""The main job: estimate each sample's composition."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from anndata import AnnData

from .._checks import Seed, choice
from .._input import Keys, Study, check_writable, obs, root_seed
from .._messages import logger
from .._quantify import (
    MAX_CONDITION,
    MergeOption,
    Options,
    Settings,
    draws_to_keep,
    method_names,
    quantify,
    warn_of_unread_options,
)
from .._reference import Reference, fit_reference, sample_cells
from .._result import store, store_probabilities
from .._spelling import option


def prevalence(
    adata: AnnData,
    *,
    sample_key: str,
    label_key: str | None = None,
    reference: Reference | None = None,
    method: str | Sequence[str] = "hierarchical",
    donor_key: str | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    prediction_key: str | None = None,
    probability_key: str | None = None,
    evidence_key: str | None = None,
    classifier: Any = "blend",
    unlabelled: obs.Names = None,
    atlas_samples: obs.Names = None,
    labelled_samples: obs.Names = None,
    query_samples: obs.Names = None,
    merge: MergeOption = True,
    merge_within: obs.Grouping | None = None,
    max_condition: float = MAX_CONDITION,
    calibrate: bool = False,
    alpha: float | Sequence[float] | Mapping[str, float] = 1.0,
    beta: float = 1.0,
    prior: str = "dirichlet",
    sigma: float = 1.0,
    n_draws: int | None = None,
    rng: Seed = 0,
    key_added: str = "prevalence",
) -> None:
    """Estimate the cell-type composition of each sample.

    Cells with a label count as known, and the rest are estimated. Without a `reference`, one is fitted to the
    labelled cells. `X` is left as it is, and a call that fails changes nothing. An option that is set to
    something other than its default gets a warning if none of the chosen methods reads it.

    Parameters
    ----------
    adata
        Counts or TPM, logged or not.
    sample_key, label_key
        Columns of `obs` with each cell's sample and, where it is known, its type.
    reference
        From :func:`fit_reference` or :func:`~cellprev.read_reference`. It brings its own keys, such as `use_rep`.
    method
        One or several of `"hierarchical"`, `"bayes"`, `"cc"`, `"pcc"`, `"acc"`, `"bbs"`, `"uir"`, `"rir"`,
        `"rir_soft"`, `"em"`, `"gibbs"`, `"ml"` and `"cls"`.
    donor_key, layer, use_rep, prediction_key, probability_key, evidence_key, classifier, unlabelled
        As in :func:`fit_reference`.
    atlas_samples, labelled_samples
        The paper's split, as in :func:`fit_reference`.
    query_samples
        Estimate these samples as if they had no labels.
    merge
        What a method that inverts the confusion matrix does when it is badly conditioned. `True` merges as few types
        as will do, and `False` raises an error. A mapping, such as `{"Other": ["Neuron", "Vascular"]}`, is always
        applied. The other methods keep every type.
    merge_within
        Sides that no merge may cross, such as `{"malignant": [...]}`. Types that it leaves out form one side.
    max_condition
        The largest condition number that counts as well conditioned.
    calibrate
        Apply bias-corrected temperature scaling before `"pcc"`, `"em"`, `"gibbs"` and `"rir_soft"`.
    alpha
        Dirichlet prior of the prevalences in `"bayes"`, `"em"` and `"gibbs"`: a number, or numbers by type.
    beta, prior, sigma
        Further priors of `"bayes"`, as in :func:`cellprev.core.posterior`.
    n_draws
        Draws kept per sample. By default 1,000, falling to 250 in large cohorts. The bootstrap makes 400 at most.
    rng
        Seed or generator.
    key_added
        Key of `uns` to write.

    Returns
    -------
    Sets `uns[key_added]`, which :func:`cellprev.get.prevalence` reads, and `obsm[key_added + "_probabilities"]`.

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 30, 10]] * 4, n_genes=200, separation=3)
    >>> cpv.tl.prevalence(adata, sample_key="sample", label_key="cell_type", query_samples="sample 3")
    >>> cpv.get.prevalence(adata, samples="sample 3")["estimate"].round(1).tolist()
    [0.6, 0.3, 0.1]
    """
    check_writable(adata, key_added)
    methods = method_names(method)
    choice("prior", prior, ("dirichlet", "logistic-normal"))
    options = Options(merge, merge_within, max_condition, calibrate, alpha, beta, prior, sigma)
    warn_of_unread_options(methods, options, evidence_key)
    seed = root_seed(rng)
    keys = Keys(use_rep, prediction_key, probability_key, evidence_key, donor_key)
    separate = reference is not None
    if separate:
        if atlas_samples is not None or labelled_samples is not None or classifier != "blend":
            raise ValueError(
                f"{option('classifier')}, `atlas_samples` and `labelled_samples` "
                f"are settled by the {option('reference')}."
            )
        keys = _query_keys(adata, keys, reference)
    study = Study.read(adata, keys, sample_key=sample_key, label_key=label_key, unlabelled=unlabelled, layer=layer)
    hidden = sample_cells(query_samples, study.samples, "query_samples")

    if reference is None:
        generator = np.random.default_rng(seed)
        reference = fit_reference(study, ~hidden, classifier, generator, atlas_samples, labelled_samples)
    options = options._replace(alpha=_alpha_by_type(alpha, reference.types))
    settings = Settings(draws_to_keep(n_draws, len(study.samples.names), len(reference.types)), seed, options)
    all_cells = np.ones(adata.n_obs, bool)
    result, probabilities = quantify(
        study, reference, methods, settings, cells=all_cells, hidden=hidden, separate=separate
    )

    params = {
        **asdict(keys),
        **options._asdict(),
        "sample_key": sample_key,
        "label_key": label_key,
        "layer": layer,
        "classifier": reference.classifier_name,
        "unlabelled": unlabelled,
        "atlas_samples": atlas_samples,
        "labelled_samples": labelled_samples,
        "query_samples": query_samples,
        "n_draws": settings.n_draws,
        "rng": seed,
    }
    columns = [label_key, keys.prediction_key, keys.evidence_key]
    store(adata, key_added, result, params=params, columns=columns, sample_key=sample_key)
    obsm_key = store_probabilities(adata, key_added, probabilities, reference.types)
    logger.info("Wrote `uns[%r]` and `obsm[%r]`.", key_added, obsm_key)


def _query_keys(adata: AnnData, given: Keys, reference: Reference | None) -> Keys:
    """Return the reference's keys, under the names that the caller gives them in this query."""
    if not isinstance(reference, Reference):
        raise ValueError(
            f"`reference` must come from `tl.fit_reference` or `read_reference`, got {type(reference).__name__}."
        )
    renamed = {name: key for name, key in asdict(given).items() if key is not None}
    for name in renamed:
        if name != "donor_key" and getattr(reference.keys, name) is None:
            raise ValueError(f"The reference was fitted without {option(name)}, so a query cannot use it.")
    keys = reference.keys
    if keys.donor_key not in adata.obs:
        keys = replace(keys, donor_key=None)
    return replace(keys, **renamed)


def _alpha_by_type(alpha: Any, types: np.ndarray) -> Any:
    """Put a mapping or a Series in the order of the types. Those that it leaves out get 1."""
    if not hasattr(alpha, "items"):
        return alpha
    given = dict(alpha.items())
    values = np.ones(len(types))
    values[obs.located(given, types, "alpha")] = list(given.values())
    return values
