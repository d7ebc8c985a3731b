"""Survey each batch of a query, and adapt the reference to those that come from another study."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._adapt import (
    AdaptedCells,
    AdaptedClassifier,
    Survey,
    fit_adapted,
    group_sums,
    novel_populations,
    split_overlapping,
    survey_batch,
)
from .._classify import MAX_LOST_VARIANCE, TARGET_SUM, Classifier, Scan, normalised, order_by_content, read_normalised
from .._input import BLOCK_CELLS, Coded, Expression, Study
from .._messages import progress
from .._reference import Reference
from .._result import NovelPopulation
from .fit import Settings

SURVEYED_CELLS = 5000  # of each batch, spread evenly over its samples
SURVEYED_SAMPLES = 100  # so that each gives enough cells to show how far it is displaced
STUDY_DISPLACEMENT = 2.0  # a batch that is further from the reference, in typical donors, is of another study
RARE_TYPE_SHARE = 0.1  # of a cluster


class Batch(NamedTuple):
    """Samples that were made alike, and what became of them."""

    name: str
    places: np.ndarray  # of its cells in the scan
    displacement: float = np.nan  # from the reference, as a multiple of a typical donor's
    is_adapted: bool = False
    populations: tuple[NovelPopulation, ...] = ()


@dataclass(frozen=True)
class Adaptation:
    """What adapting adds to a scan, whose probabilities and residuals it overwrites in the adapted batches."""

    batches: list[Batch]
    novelty: np.ndarray  # each cell's chance of being of no type of the reference
    is_relabelled: np.ndarray  # marks the cells whose likeliest type has changed
    embeddings: dict[str, np.ndarray]  # of the cells of each batch that has labelled cells


class _SharedGenes(NamedTuple):
    """The genes that a query has in common with the reference."""

    genes: np.ndarray  # the reference's numbers
    column_places: np.ndarray  # each of the query's columns among them, or -1
    target_sum: float

    def scaled(self, block: sparse.csr_array, column_places: np.ndarray) -> sparse.csr_array:
        """Scale cells over the shared genes, and move each column to its place, or drop it for a place of -1."""
        return normalised(block, column_places, self.column_places >= 0, column_places.max() + 1, self.target_sum)


def _classified_block(
    shared: _SharedGenes, places: np.ndarray, adapted: AdaptedClassifier, block: sparse.csr_array, _rows: np.ndarray
) -> AdaptedCells:
    logs = shared.scaled(block, places)
    np.log1p(logs.data, out=logs.data)
    return adapted(logs)


def _surveyed(samples: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """Choose cells from each sample in turn, by their hashes, so that the choice does not depend on their order."""
    _, distinct = np.unique(hashes, return_index=True)  # copies of a cell would pass for a population
    present, sizes = np.unique(samples[distinct], return_counts=True)
    n_samples = min(len(present), max(SURVEYED_SAMPLES, int(np.ceil(SURVEYED_CELLS / sizes.mean()))))
    chosen = present[np.linspace(0, len(present) - 1, n_samples).round().astype(int)]
    candidates = distinct[np.isin(samples[distinct], chosen)]
    priority = hashes.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing spreads the bits
    order = candidates[np.lexsort((priority[candidates], samples[candidates]))]
    rank_in_sample = np.arange(len(order)) - np.searchsorted(samples[order], samples[order])
    return np.sort(order[np.lexsort((priority[order], rank_in_sample))[:SURVEYED_CELLS]])


@dataclass(frozen=True)
class _Adapter:
    """Adapts the batches of one scan, one by one."""

    source: Expression
    reference: Reference
    classifier: Classifier
    scan: Scan
    rows: np.ndarray
    samples: np.ndarray  # of the scanned cells
    shared: _SharedGenes
    result: Adaptation

    def adapt(self, batch: Batch, eligible: np.ndarray, seed: int, *, keep_embedding: bool) -> Batch:
        """Survey a batch. Classify its cells anew if it is displaced, or if some of them are novel."""
        assert self.reference.profiles is not None
        assert self.reference.misfit_baseline is not None
        places = batch.places[eligible[batch.places]]
        if not len(places):
            return batch
        surveyed = places[_surveyed(self.samples[places], self.scan.cells.hashes[places])]
        x = read_normalised(self.source, self.rows[surveyed], np.arange(len(self.source.var)), TARGET_SUM)
        on_shared = self.shared.scaled(x, self.shared.column_places)
        order = order_by_content(on_shared)
        surveyed = surveyed[order]
        survey = survey_batch(on_shared[order], self.reference.profiles.on_genes(self.shared.genes), seed)

        displacement = self._displacement(surveyed[~survey.is_novel[survey.clusters]])
        is_displaced = displacement > self._displacement_limit(len(np.unique(self.samples[surveyed])))
        batch = batch._replace(
            displacement=displacement, is_adapted=is_displaced or self.scan.lost_variance > MAX_LOST_VARIANCE
        )
        if not batch.is_adapted:
            survey = self._without_rare_types(survey, surveyed)
        if survey.is_novel.any():
            batch = batch._replace(populations=self._populations(batch.name, survey, x[order]))
        if batch.is_adapted or batch.populations or keep_embedding:
            self._classify(batch, places, survey, keep_embedding=keep_embedding)
        return batch

    def _displacement(self, places: np.ndarray) -> float:
        assert self.reference.misfit_baseline is not None
        samples = Coded(self.samples, np.arange(self.samples.max() + 1)).take(places)
        residuals = [
            self.scan.residuals(sample, places[index])
            for sample, index in zip(samples.names, samples.groups(), strict=True)
        ]
        return self.reference.misfit_baseline.pooled_displacement(residuals)

    def _displacement_limit(self, n_samples: int) -> float:
        """Return the displacement that donors of the reference's own study would hardly reach on average."""
        assert self.reference.misfit_baseline is not None
        if len(self.reference.donors) < 2:
            return STUDY_DISPLACEMENT
        return max(STUDY_DISPLACEMENT, self.reference.misfit_baseline.displacement_limit ** (n_samples**-0.5))

    def _without_rare_types(self, survey: Survey, surveyed: np.ndarray) -> Survey:
        """Do not call a cluster novel if the classifier takes much of it for a type too small to have a profile."""
        has_no_profile = ~np.isin(self.scan.cells.probabilities[surveyed].argmax(1), survey.profiles.types)
        shares = np.bincount(survey.clusters, has_no_profile) / np.bincount(survey.clusters)
        return survey._replace(novelty=survey.novelty * (shares < RARE_TYPE_SHARE))

    def _populations(self, name: str, survey: Survey, x: sparse.csr_array) -> tuple[NovelPopulation, ...]:
        shared_columns = np.flatnonzero(self.shared.column_places >= 0)
        to_reference_scale = self.shared.target_sum / x[:, shared_columns].sum(axis=1)
        x = sparse.diags_array(to_reference_scale) @ x
        _, first = np.unique(self.shared.column_places[shared_columns], return_index=True)
        return tuple(
            NovelPopulation(
                batch=name,
                share=population.n_cells / len(survey.clusters),
                probability=population.probability,
                nearest_type=str(self.reference.types[survey.profiles.types[population.nearest]]),
                genes=", ".join(map(str, self.source.var.index[population.markers])),
            )
            for population in novel_populations(survey, x, shared_columns[first])
        )

    def _classify(self, batch: Batch, places: np.ndarray, survey: Survey, *, keep_embedding: bool) -> None:
        """Stream the batch's cells through its own classifier, and write what that says into the scan."""
        cells = self.scan.cells
        place_in_survey = np.full(len(self.shared.genes) + 1, -1)
        place_in_survey[survey.genes] = np.arange(len(survey.genes))
        work = partial(_classified_block, self.shared, place_in_survey[self.shared.column_places], fit_adapted(survey))
        embedding = np.zeros((len(batch.places) if keep_embedding else 0, survey.embedding.shape[1]), np.float16)
        centroids = self.classifier.centroids.means @ self.classifier.centroids.whitener
        sums = np.zeros(centroids.shape)
        sizes = np.zeros(len(centroids))
        start = 0
        for block in self.source.map(work, self.rows[places], "Adapting"):
            index = places[start : start + len(block.novelty)]
            start += len(index)
            self.result.novelty[index] = block.novelty
            if keep_embedding:
                embedding[np.searchsorted(batch.places, index)] = block.embedding
            if not batch.is_adapted:
                continue
            own = cells.probabilities[index]
            adapted = np.zeros_like(own)
            adapted[:, survey.profiles.types] = block.probabilities
            adapted = split_overlapping(adapted, own, self.reference.confusion)
            cells.probabilities[index] = adapted
            before = own.argmax(1)
            after = adapted.argmax(1)
            self.result.is_relabelled[index] = before != after
            residuals = cells.residuals[index] + centroids[before] - centroids[after]
            cells.residuals[index] = residuals
            is_known = block.novelty <= 0.5
            sums += group_sums(residuals[is_known], after[is_known], len(centroids))
            sizes += np.bincount(after[is_known], minlength=len(centroids))
        if keep_embedding:
            self.result.embeddings[batch.name] = embedding
        if batch.is_adapted:  # from now on, a sample is judged by how it differs from its batch
            type_offsets = sums / sizes.clip(1)[:, None]
            for index in np.array_split(places, len(places) // BLOCK_CELLS + 1):
                cells.residuals[index] -= type_offsets[cells.probabilities[index].argmax(1)].astype(np.float16)


def unadapted(study: Study, rows: np.ndarray) -> Adaptation:
    """Return the adaptation that changes nothing."""
    coded = study.batches.take(rows)
    batches = [Batch(str(name), places) for name, places in zip(coded.names, coded.groups(), strict=True)]
    return Adaptation(batches, np.zeros(len(rows), np.float32), np.zeros(len(rows), bool), {})


def adapt_batches(
    study: Study,
    reference: Reference,
    scan: Scan,
    rows: np.ndarray,
    settings: Settings,
    *,
    eligible: np.ndarray,
    teaches: np.ndarray,
) -> Adaptation:
    """Adapt to each batch of the scanned `rows`.

    Parameters
    ----------
    eligible
        Marks the scanned cells that take part.
    teaches
        Marks those whose labels are to be learned, for which their batch's embedding is kept.
    """
    source = study.cells
    classifier = reference.classifier
    assert isinstance(source, Expression)
    assert classifier is not None
    assert reference.profiles is not None
    column_genes = scan.column_genes
    assert column_genes is not None
    genes = np.unique(column_genes[column_genes >= 0])
    column_places = np.where(column_genes >= 0, np.searchsorted(genes, column_genes), -1)
    shared = _SharedGenes(genes, column_places, reference.profiles.target_sum(genes))

    result = unadapted(study, rows)
    adapter = _Adapter(source, reference, classifier, scan, rows, study.samples.codes[rows], shared, result)
    eligible = eligible & ~scan.cells.is_empty
    seed = int(settings.rng("survey").integers(2**31))
    result.batches[:] = [
        adapter.adapt(batch, eligible, seed, keep_embedding=bool(teaches[batch.places].any()))
        for batch in progress(result.batches, "Batches")
    ]
    return result
