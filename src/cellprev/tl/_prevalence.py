"""The main job: fit a reference, and estimate each sample's composition."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from anndata import AnnData

from .._checks import Seed, choice
from .._input import Keys, Study, check_writable, obs, write
from .._layout import stamp, storable
from .._messages import logger
from ._estimating import draws_to_keep, estimate, method_names
from ._fitting import fit
from ._merging import MAX_CONDITION, MergeOption, Merger
from ._methods import Settings
from ._reference import Reference
from ._roles import Names, cells_of


def root_seed(rng: Seed) -> int:
    """Turn the `rng` option into the one number that all randomness comes from."""
    return (
        int(rng)
        if isinstance(rng, int | np.integer) and 0 <= rng < 2**63
        else int(np.random.default_rng(rng).integers(2**63))
    )


def fit_reference(
    adata: AnnData,
    *,
    label_key: str,
    sample_key: str,
    donor_key: str | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    prediction_key: str | None = None,
    probability_key: str | None = None,
    evidence_key: str | None = None,
    classifier: Any = "blend",
    unlabelled: obs.Names = None,
    atlas_samples: Names = None,
    labelled_samples: Names = None,
    rng: Seed = 0,
) -> Reference:
    """Train a classifier, and measure its errors on donors that it has not seen.

    By default every labelled donor serves both ends: donors are held out in four folds to measure the errors, and
    the final classifier learns from all of them. `adata` is not changed.

    Parameters
    ----------
    adata
        Counts or TPM, logged or not. Cells without a label are left out.
    label_key, sample_key
        Columns of `obs` with each cell's type and sample.
    donor_key
        Column of `obs` with each cell's donor. Without it, each sample is taken to be a donor of its own.
    layer
        Read this layer in place of `X`.
    use_rep
        Read this embedding in `obsm` in place of expression. Queries must lie in the same embedding.
    prediction_key, probability_key
        Use your own classifier's labels (in `obs`) or probabilities (in `obsm`), and train none. Its outputs need not
        be the types: clusters will do. It must not have been trained on the labelled cells.
    evidence_key
        Column of `obs` with an outside call or score for each cell, such as one from copy numbers. What it says
        about the types is learned from the labelled cells. The `"hierarchical"` method uses it.
    classifier
        `"blend"`: a neural network, a logistic regression and a forest on principal components. `"paper"`: 20 trees
        on 50 components of log-TPM. Or any scikit-learn classifier, which gets 50 components and cannot be saved.
    unlabelled
        Labels that mean "no label", such as `"Unknown"`. Missing values and empty text always do.
    atlas_samples, labelled_samples
        The paper's split: train on the first alone, and measure errors on the second (by default, all the rest).
    rng
        Seed or generator.
    """
    keys = Keys(use_rep, prediction_key, probability_key, evidence_key, donor_key)
    study = Study.read(adata, keys, sample_key=sample_key, label_key=label_key, unlabelled=unlabelled, layer=layer)
    generator = np.random.default_rng(root_seed(rng))
    return fit(study, np.ones(adata.n_obs, bool), classifier, generator, atlas_samples, labelled_samples)


def _query_keys(adata: AnnData, given: Keys, reference: Reference | None) -> Keys:
    """Return the reference's keys, under the names that the caller gives them in this query."""
    if not isinstance(reference, Reference):
        raise ValueError(
            f"`reference` must come from `tl.fit_reference` or `read_reference`, got {type(reference).__name__}."
        )
    renamed = {name: key for name, key in asdict(given).items() if key is not None}
    if foreign := [name for name in renamed if getattr(reference.keys, name) is None and name != "donor_key"]:
        raise ValueError(f"The reference was fitted without `{foreign[0]}`, so a query cannot use it.")
    donor_key = reference.keys.donor_key if reference.keys.donor_key in adata.obs else None
    return replace(reference.keys, **{"donor_key": donor_key} | renamed)


def _per_type(alpha: float | Sequence[float] | Mapping[str, float], types: np.ndarray) -> Any:
    if not hasattr(alpha, "items"):
        return alpha
    values = np.ones(len(types))
    values[obs.located(alpha.keys(), types, "alpha")] = [value for _, value in alpha.items()]  # type: ignore[union-attr]
    return values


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
    atlas_samples: Names = None,
    labelled_samples: Names = None,
    query_samples: Names = None,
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
    labelled cells. `X` is left as it is, and a call that fails changes nothing.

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
    """
    check_writable(adata, key_added)
    methods, seed = method_names(method), root_seed(rng)
    choice("prior", prior, ("dirichlet", "logistic-normal"))
    keys = Keys(use_rep, prediction_key, probability_key, evidence_key, donor_key)
    if separate := reference is not None:
        if atlas_samples is not None or labelled_samples is not None or classifier != "blend":
            raise ValueError("`classifier`, `atlas_samples` and `labelled_samples` are settled by the `reference`.")
        keys = _query_keys(adata, keys, reference)
    study = Study.read(adata, keys, sample_key=sample_key, label_key=label_key, unlabelled=unlabelled, layer=layer)
    hidden = cells_of(query_samples, study.samples, "query_samples")
    if reference is None:
        reference = fit(study, ~hidden, classifier, np.random.default_rng(seed), atlas_samples, labelled_samples)

    settings = Settings(
        n_draws=draws_to_keep(n_draws, len(study.samples.names), len(reference.types)),
        seed=seed,
        merger=Merger(merge, merge_within, max_condition),
        calibrate=calibrate,
        prior={"alpha": _per_type(alpha, reference.types), "beta": beta, "prior": prior, "sigma": sigma},
    )
    everything = np.ones(adata.n_obs, bool)
    result, cells = estimate(study, reference, methods, settings, cells=everything, hidden=hidden, separate=separate)
    options = {"unlabelled": unlabelled, "merge": merge, "merge_within": merge_within, **settings.prior}
    options |= {"atlas_samples": atlas_samples, "labelled_samples": labelled_samples, "query_samples": query_samples}
    result["params"] = {
        **asdict(keys),
        **{"sample_key": sample_key, "label_key": label_key, "layer": layer, "classifier": reference.classifier_name},
        **{"max_condition": max_condition, "calibrate": calibrate, "n_draws": settings.n_draws, "rng": seed},
        **{name: storable(value) for name, value in options.items()},
    }
    result |= stamp(adata, "prevalence", sample_key, [label_key, keys.prediction_key, keys.evidence_key])
    table = f"{key_added}_probabilities"
    write(adata, obsm={table: cells}, uns={key_added: result, table: {"types": reference.types}})
    logger.info("Wrote `uns[%r]` and `obsm[%r]`.", key_added, table)
