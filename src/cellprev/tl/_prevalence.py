"""The main job: estimate each sample's composition."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from anndata import AnnData

from .._checks import Seed, choice
from .._input import Keys, Orthologues, Study, check_writable, obs, root_seed
from .._messages import logger, warn
from .._quantify import (
    MAX_CONDITION,
    MergeOption,
    Options,
    Settings,
    check_size,
    count_labels,
    count_outputs,
    draws_to_keep,
    fit_to_checks,
    method_names,
    quantify,
    refuse_conflicts,
    warn_of_unread_options,
)
from .._reference import Reference, fit_reference, sample_cells
from .._result import describe_adaptation, describe_cells, store, store_labels, store_probabilities
from .._spelling import option


def prevalence(
    adata: AnnData,
    *,
    sample_key: str,
    label_key: str | None = None,
    reference: Reference | AnnData | None = None,
    checked_key: str | None = None,
    method: str | Sequence[str] = "hierarchical",
    batch_key: str | None = None,
    adapt: bool = True,
    orthologues: Orthologues | None = None,
    donor_key: str | None = None,
    layer: str | None = None,
    values: str | None = None,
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
    labelled cells. A reference from another study is adapted to the query, and cells of no type that it knows are
    counted as "Not in reference". `X` is left as it is, and a call that fails changes nothing. An option that is set
    to something other than its default gets a warning if none of the chosen methods reads it.

    If every cell has a label, no expression is needed. With `prediction_key` or `probability_key` and no labels at
    all, the predictions are counted, and the result's method is `"uncorrected"`.

    Parameters
    ----------
    adata
        Counts or TPM, logged or not.
    sample_key, label_key
        Columns of `obs` with each cell's sample and, where it is known, its type. Beside a `reference`, samples that
        are labelled in full correct its classifier for their study. If their labels are in words of their own, so is
        the result.
    reference
        From :func:`fit_reference` or :func:`~cellprev.read_reference`. It brings its own keys, such as `use_rep`. Or
        labelled cells, to which one is fitted with the same keys.
    checked_key
        Column of `obs` with the true types of some cells of the biopsies, chosen at random or by :func:`pick_cells`.
        They correct the estimate of their biopsy's other cells, and inform its batch. Cells that were chosen by their
        type belong in `label_key`. With no reference and no labels, the classifier is fitted to the checked cells.
    method
        One or several of `"hierarchical"`, `"bayes"`, `"cc"`, `"pcc"`, `"acc"`, `"bbs"`, `"uir"`, `"rir"`,
        `"rir_soft"`, `"em"`, `"gibbs"`, `"ml"` and `"cls"`.
    batch_key
        Column of `obs` that says which samples were made alike. Each batch is adapted to on its own. By default all
        samples are one batch.
    adapt
        `False` takes the reference's classifier as it is, and looks for no cells that it lacks.
    orthologues
        For a reference of another species: a mapping, a table of two columns or its file, which links the genes.
    donor_key, layer, values, use_rep, prediction_key, probability_key, evidence_key, classifier, unlabelled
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
        Draws kept per sample. By default 1,000, falling to 250 in large cohorts and to 79 in the largest. The
        bootstrap makes 400 at most.
    rng
        Seed or generator.
    key_added
        Key of `uns` to write.

    Returns
    -------
    Sets `uns[key_added]`, which :func:`cellprev.get.prevalence` reads, and `obsm[key_added + "_probabilities"]`. Each
    cell's likeliest type and its probability go to `obs[key_added + "_type"]` and `obs[key_added + "_confidence"]`.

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
    concentrations = dict(alpha.items()) if hasattr(alpha, "items") else alpha
    options = Options(merge, merge_within, max_condition, calibrate, concentrations, beta, prior, sigma)
    warn_of_unread_options(methods, options, evidence_key=evidence_key, checked_key=checked_key)
    seed = root_seed(rng)
    keys = Keys(use_rep, prediction_key, probability_key, evidence_key, donor_key)
    separate = reference is not None
    if isinstance(reference, AnnData):
        if label_key is None:
            raise ValueError(f"Name the column with the reference's cell types in {option('label_key')}.")
        atlas = _read_atlas(
            reference,
            keys,
            sample_key=sample_key,
            label_key=label_key,
            unlabelled=unlabelled,
            layer=layer,
            values=values,
        )
        # Only the atlas need have these.
        label_key = label_key if label_key in adata.obs else None
        if donor_key in reference.obs and donor_key not in adata.obs:
            keys = replace(keys, donor_key=None)
        layer = layer if layer in adata.layers or layer not in reference.layers else None
    elif separate:
        if atlas_samples is not None or labelled_samples is not None or classifier != "blend":
            raise ValueError(
                f"{option('classifier')}, `atlas_samples` and `labelled_samples` "
                f"are settled by the {option('reference')}."
            )
        keys = _query_keys(adata, keys, reference)
    study = Study.read(
        adata,
        keys,
        sample_key=sample_key,
        label_key=label_key,
        unlabelled=unlabelled,
        layer=layer,
        values=values,
        checked_key=checked_key,
        batch_key=batch_key,
        orthologues=orthologues,
    )
    hidden = sample_cells(query_samples, study.samples, "query_samples")
    labelled = ~hidden & (study.labels.codes >= 0)
    if isinstance(reference, Reference):
        check_size(study, len(reference.types), methods, n_draws)
    else:
        check_size(study, len((atlas if separate else study).labels.names), methods, n_draws)

    has_outputs = prediction_key is not None or probability_key is not None
    learned_checks = None
    if not separate and has_outputs and label_key is None and checked_key is None:
        assert study.outputs is not None
        settings = Settings(draws_to_keep(n_draws, len(study.samples.names), len(study.outputs.names)), seed)
        result, probabilities = count_outputs(study, methods, settings)
    elif not separate and labelled.all() and (len(study.labels.names) < 2 or not study.can_be_classified):
        settings = Settings(draws_to_keep(n_draws, len(study.samples.names), len(study.labels.names)), seed)
        result, probabilities = count_labels(study, methods, settings)
    else:
        generator = np.random.default_rng(seed)
        if checked_key is not None and not separate and not labelled.any():
            reference, learned_checks = fit_to_checks(study, classifier, generator)
        elif checked_key is not None:
            refuse_conflicts(study, labelled)
        if not isinstance(reference, Reference):
            source, usable = (atlas, np.ones(atlas.adata.n_obs, bool)) if separate else (study, ~hidden)
            reference = fit_reference(source, usable, classifier, generator, atlas_samples, labelled_samples)
        has_genes = reference.classifier is not None and reference.classifier.genes is not None
        if orthologues is not None and not (separate and has_genes):
            warn(f"{option('orthologues')} has no effect: only a {option('reference')} fitted to expression reads it.")
        settings = Settings(
            draws_to_keep(n_draws, len(study.samples.names), len(reference.types)), seed, options, adapt
        )
        result, probabilities = quantify(
            study,
            reference,
            methods,
            settings,
            cells=study.is_cell,
            hidden=hidden,
            separate=separate,
            learned_checks=learned_checks,
        )

    params = {
        **asdict(keys),
        **options._asdict(),
        "sample_key": sample_key,
        "label_key": label_key,
        "checked_key": checked_key,
        "learned_from_checks": learned_checks is not None,
        "batch_key": batch_key,
        "adapt": adapt,
        "layer": layer,
        "values": values,
        **_reference_settings(reference),
        "unlabelled": unlabelled,
        "atlas_samples": atlas_samples,
        "labelled_samples": labelled_samples,
        "query_samples": query_samples,
        "n_draws": settings.n_draws,
        "rng": seed,
    }
    columns = [label_key, checked_key, keys.prediction_key, keys.evidence_key]
    store(adata, key_added, result, params=params, columns=columns, sample_key=sample_key)
    obsm_key = store_probabilities(adata, key_added, probabilities, result.types)
    obs_keys = store_labels(adata, key_added, probabilities, result.types)
    for finding in describe_adaptation(result):
        logger.warning("%s", finding)
    logger.info("Wrote `uns[%r]`, `obsm[%r]` and `obs[%r]`.", key_added, obsm_key, obs_keys)


def _reference_settings(reference: Reference | None) -> dict[str, Any]:
    if reference is None:
        return {"classifier": "none", "reference_cells": None}
    cells = describe_cells(reference.samples, reference.types, reference.sizes)
    return {"classifier": reference.classifier_name, "reference_cells": cells}


def _read_atlas(atlas: AnnData, keys: Keys, *, layer: str | None, **columns: Any) -> Study:
    """Read a reference that is given as labelled cells. Only the query need have the layer or the donors."""
    if keys.donor_key not in atlas.obs:
        keys = replace(keys, donor_key=None)
    try:
        return Study.read(atlas, keys, layer=layer if layer in atlas.layers else None, **columns)
    except ValueError as error:
        raise ValueError(f"In the reference: {error}") from None


def _query_keys(adata: AnnData, given: Keys, reference: object) -> Keys:
    """Return the reference's keys, under the names that the caller gives them in this query."""
    if not isinstance(reference, Reference):
        raise ValueError(
            "`reference` must be a labelled AnnData, or must come from `tl.fit_reference` or `read_reference`. "
            f"Got {type(reference).__name__}."
        )
    renamed = {name: key for name, key in asdict(given).items() if key is not None}
    for name in renamed:
        if name != "donor_key" and getattr(reference.keys, name) is None:
            raise ValueError(f"The reference was fitted without {option(name)}, so a query cannot use it.")
    keys = reference.keys
    if keys.donor_key not in adata.obs:
        keys = replace(keys, donor_key=None)
    return replace(keys, **renamed)
