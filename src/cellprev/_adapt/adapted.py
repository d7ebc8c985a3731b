"""The classifier that is fitted to one batch of a query: the discriminant and the mixture together."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from .._classify import sparse_product, unsigned
from .._compiling import ARITHMETIC, compiled
from .discriminant import log_likelihoods
from .linear import group_means
from .mixture import Mixture, fit_mixture
from .survey import Survey

DISCRIMINANT_FLOOR = -5.0  # as a prior of the mixture, the discriminant may be overruled by this much evidence
MIXTURE_FLOOR = -30.0  # and it keeps a say about a type that the surveyed cells happened to lack
CLUSTER_VOTES = 3  # the weight of its cluster's types in a cell's first label
INVERSE_TEMPERATURE = 0.25  # both members read the same genes, and take them to be more independent than they are


class AdaptedCells(NamedTuple):
    """What the adapted classifier makes of each of some cells."""

    probabilities: np.ndarray  # of the profiled types, were the cell of one of them
    novelty: np.ndarray  # its chance of being of none
    embedding: np.ndarray


class AdaptedClassifier(NamedTuple):
    """A map from the logs of a survey's genes to the types. The mixture has them first, then the novel clusters."""

    genes: np.ndarray
    loadings: np.ndarray  # the embedding's axes, then the discriminant's weights
    is_marker: np.ndarray
    offset: np.ndarray
    mixture: Mixture
    cluster_centres: np.ndarray
    cluster_novelty: np.ndarray

    def __call__(self, logs: sparse.csr_array) -> AdaptedCells:
        n_dimensions = len(self.offset)
        products = np.asfortranarray(sparse_product(logs, self.loadings))  # sums over few types are fastest so
        lengths = _lengths(logs.indptr, unsigned(logs.indices), logs.data, self.is_marker) + 1e-9
        embedding = products[:, :n_dimensions] / lengths[:, :1] - self.offset
        by_discriminant = log_likelihoods(products[:, n_dimensions:] / lengths[:, 1:])
        n_types = by_discriminant.shape[1]
        log_joint = _mixture_prior(by_discriminant, len(self.mixture.sizes)) + self.mixture.log_joint(embedding)
        by_mixture = _floored(log_joint[:, :n_types], MIXTURE_FLOOR)
        probabilities = softmax(INVERSE_TEMPERATURE * (by_discriminant + by_mixture), axis=1)

        # A cell is as novel as the novel cluster that claims it. Otherwise it shares the doubt about its own cluster.
        is_novel = self.cluster_novelty > 0.5
        claims = softmax(log_joint, axis=1)[:, n_types:]
        closeness = embedding @ self.cluster_centres.T - (self.cluster_centres**2).sum(1) / 2
        doubt = np.where(is_novel, 0, self.cluster_novelty)[closeness.argmax(1)]
        novelty = claims @ self.cluster_novelty[is_novel] + (1 - claims.sum(1)) * doubt
        return AdaptedCells(probabilities.astype(np.float32), novelty.astype(np.float32), embedding.astype(np.float16))


@compiled(**ARITHMETIC)
def _lengths(starts: np.ndarray, genes: np.ndarray, logs: np.ndarray, is_marker: np.ndarray) -> np.ndarray:
    """Return each cell's length on all genes and on the markers, `(n_cells, 2)`."""
    lengths = np.empty((len(starts) - 1, 2), np.float32)
    for cell in range(len(lengths)):
        own_genes = genes[starts[cell] : starts[cell + 1]]
        own_logs = logs[starts[cell] :]
        on_all = on_markers = np.float32(0)
        for entry in range(len(own_genes)):
            square = own_logs[entry] * own_logs[entry]
            on_all += square
            on_markers += square * np.float32(is_marker[own_genes[entry]])
        lengths[cell, 0] = np.sqrt(on_all)
        lengths[cell, 1] = np.sqrt(on_markers)
    return lengths


def _floored(logits: np.ndarray, floor: float) -> np.ndarray:
    """Return log-probabilities that level off at `floor`."""
    return np.log(softmax(logits, axis=1) + np.float32(np.exp(floor)))


def _mixture_prior(by_discriminant: np.ndarray, n_components: int) -> np.ndarray:
    """Return each cell's log-prior of the components. A novel cluster is as likely as the cell's best type."""
    known = _floored(by_discriminant, DISCRIMINANT_FLOOR)
    return np.pad(known, [(0, 0), (0, n_components - known.shape[1])])


def fit_adapted(survey: Survey) -> AdaptedClassifier:
    """Fit the discriminant to the surveyed cells, and then the mixture from its labels."""
    in_novel_cluster = survey.clusters[:, None] == np.flatnonzero(survey.is_novel)
    is_known = ~in_novel_cluster.any(1)
    weights = survey.model.weights()
    if is_known.any():
        # A cluster's markers rule out distant types at the start, which a cell's own noisy genes cannot.
        labels = np.where(survey.is_plausible[survey.clusters], survey.on_markers @ weights, -np.inf).argmax(1)
        weights = survey.model.adapted_weights(survey.on_markers[is_known], labels[is_known])
    by_discriminant = log_likelihoods(survey.on_markers @ weights)
    # A type that starts with stray cells all over another's clusters can grow to take a part of that one.
    cluster_shares = group_means(softmax(by_discriminant, axis=1), survey.clusters, len(survey.novelty))
    start = softmax(by_discriminant + CLUSTER_VOTES * np.log(cluster_shares + 1e-3)[survey.clusters], axis=1)
    start = np.c_[start * is_known[:, None], in_novel_cluster]
    mixture = fit_mixture(survey.embedding, start, _mixture_prior(by_discriminant, start.shape[1]))

    on_all_genes = np.zeros((len(survey.genes), weights.shape[1]), np.float32)
    on_all_genes[survey.is_marker] = weights
    return AdaptedClassifier(
        genes=survey.genes,
        loadings=np.ascontiguousarray(np.c_[survey.axes, on_all_genes], np.float32),
        is_marker=survey.is_marker,
        offset=survey.offset,
        mixture=mixture,
        cluster_centres=group_means(survey.embedding, survey.clusters, len(survey.novelty)),
        cluster_novelty=survey.novelty,
    )
