"""The methods that read the confusion matrix and how often each output occurs."""

from functools import partial

import numpy as np

from .._messages import progress
from .._parallel import thread_map
from .._result import Merge
from ..core import ESTIMATORS, membership, merged, posterior, rates, resample, solve_replicates
from .bootstrap import batch_sizes, fit_from_matrix, with_prior
from .chains import fit_from_chains, thinned
from .fit import Fit, Settings
from .merging import choose_merge
from .query import Query

ESTIMATES_AT_ONCE = 4000  # biopsies times types


def fit_bayes(query: Query, settings: Settings) -> Fit:
    """Sample the paper's model, on few enough biopsies at a time that their whole chains fit in memory."""
    options = settings.options
    sample = partial(
        posterior,
        query.confusion,
        alpha=options.alpha,
        beta=options.beta,
        prior=options.prior,
        sigma=options.sigma,
        rng=settings.rng("bayes"),
    )
    counts = query.counts()
    groups = np.array_split(counts, len(counts) * len(query.confusion) // ESTIMATES_AT_ONCE + 1)
    parts = [thinned(sample(group), settings.n_draws) for group in progress(groups, "Biopsies")]
    return fit_from_chains(parts, query.reference.types)


def _type_of_each_output(query: Query) -> np.ndarray:
    """An output stands for the type of its name or else, as when clusters are named by hand, for its commonest type."""
    tie_break = rates(query.reference.sizes)[:, None] / 2
    support = np.where(query.same_name.any(0), query.same_name, query.confusion + tie_break)
    return support.argmax(0)


def fit_point_estimator(method: str, query: Query, settings: Settings) -> Fit:
    """Bootstrap one of `core.ESTIMATORS`, merging types first if it must invert the matrix."""
    reference = query.reference
    n_types = len(reference.types)
    confusion = query.confusion
    counts = query.counts()
    merge = Merge.none(reference.types)
    if method == "cc":
        confusion = np.eye(n_types)
        counts = counts @ np.eye(n_types)[_type_of_each_output(query)]
    elif ESTIMATORS[method].inverts:
        square = query.outputs_are_types
        merge = choose_merge(method, confusion, reference, settings.options, square=square)
        confusion = merged(confusion, merge.groups, square=square)
        if square:
            counts = counts @ membership(merge.groups)
    estimator = "bbs" if method == "acc" and n_types == 2 else method  # which also works once the two are merged

    def solve_batch(job: tuple[int, np.random.Generator]) -> np.ndarray:
        size, rng = job
        return solve_replicates(resample(confusion, size, rng), resample(counts, size, rng), estimator)

    sizes = batch_sizes(settings)
    jobs = list(zip(sizes, settings.rng(method).spawn(len(sizes)), strict=True))
    replicates = np.concatenate(list(thread_map(solve_batch, jobs, "Resampling")), axis=1)
    return fit_from_matrix(estimator, merge, confusion, counts, with_prior(replicates, query, settings))
