"""Survey each batch of a query, and adapt the reference to those that come from another study."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from .._adapt import (
    SharedGenes,
    Survey,
    fit_adapted,
    novel_populations,
    split_overlapping,
    survey_batch,
    surveyed_cells,
)
from .._classify import MAX_LOST_VARIANCE, Scan, order_by_content
from .._input import Coded, Expression, Study
from .._messages import progress
from .._reference import MisfitBaseline, Reference
from .._result import NovelPopulation
from .fit import Settings

STUDY_DISPLACEMENT = 2.0  # a batch that is further from the reference, in typical donors, is of another study
SIZEABLE_CELLS = 20  # of a type whose own displacement is measured
SIZEABLE_SHARE = 0.03
RARE_TYPE_SHARE = 0.1  # of a cluster


class Batch(NamedTuple):
    """Samples that were made alike, and what became of them."""

    name: str
    places: np.ndarray  # of its cells in the scan
    displacement: float = np.nan  # from the reference, as a multiple of a typical donor's
    is_adapted: bool = False  # so its probabilities in the scan are the adapted classifier's
    populations: tuple[NovelPopulation, ...] = ()
    embedding: np.ndarray | None = None  # of its cells, if some of them have labels to learn from


class Adaptation(NamedTuple):
    """The batches of a scan, and each cell's chance of being of no type of the reference."""

    batches: list[Batch]
    novelty: np.ndarray

    def batch_numbers(self) -> np.ndarray:
        """Return each cell's place among the batches."""
        numbers = np.zeros(len(self.novelty), np.int32)
        for number, batch in enumerate(self.batches):
            numbers[batch.places] = number
        return numbers


def unadapted(study: Study, rows: np.ndarray) -> Adaptation:
    """Return the adaptation that changes nothing."""
    coded = study.batches.take(rows)
    batches = [Batch(str(name), places) for name, places in zip(coded.names, coded.groups(), strict=True)]
    return Adaptation(batches, np.zeros(len(rows), np.float32))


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
    """Adapt to each batch of the scanned `rows`, overwriting the scan's probabilities where it is displaced.

    `eligible` marks the samples' cells that take part. A batch's others become a second one of the same name,
    and so do its samples that measured other genes. `teaches` marks the cells whose labels are to be learned.
    """
    assert isinstance(study.cells, Expression)
    assert reference.profiles is not None
    assert reference.misfit_baseline is not None
    batches, novelty = unadapted(study, rows)
    adapter_for = partial(
        _Adapter,
        reference=reference,
        baseline=reference.misfit_baseline,
        scan=scan,
        rows=rows,
        samples=Coded(study.samples.codes[rows], np.arange(len(study.samples.names))),
        teaches=teaches,
        novelty=novelty,
        seed=int(settings.rng("survey").integers(2**31)),
    )
    adapters = [
        adapter_for(shared=SharedGenes.match(study.cells, genes, reference.profiles), lost_variance=lost_variance)
        for genes, lost_variance in scan.gene_sets
    ]
    cell_sets = scan.sample_sets[study.samples.codes[rows]]
    parts = []
    for name, places, *_ in progress(batches, "Batches"):
        members = places[eligible[places]]
        for number in np.unique(cell_sets[members]):
            parts.append(adapters[number].adapt(Batch(name, members[cell_sets[members] == number])))
        parts.append(Batch(name, places[~eligible[places]]))
    return Adaptation([part for part in parts if len(part.places)], novelty)


@dataclass(frozen=True)
class _Adapter:
    """Adapts to the batches of one scan. Its arrays have an entry for each scanned cell."""

    reference: Reference
    baseline: MisfitBaseline
    shared: SharedGenes
    lost_variance: float
    scan: Scan
    rows: np.ndarray
    samples: Coded
    teaches: np.ndarray
    novelty: np.ndarray
    seed: int

    def adapt(self, batch: Batch) -> Batch:
        """Survey a batch. Classify its cells anew if it is displaced, or if some of them are novel or labelled."""
        places = batch.places[~self.scan.cells.is_empty[batch.places]]
        if not len(places):
            return batch
        surveyed, survey = self._survey(places)
        known = surveyed[~survey.is_novel[survey.clusters]]
        displacement = self._displacement(known)
        limit = self._displacement_limit(len(self.samples.take(surveyed).names))
        is_displaced = displacement > limit and not self._some_type_is_in_place(known)
        is_adapted = is_displaced or self.lost_variance > MAX_LOST_VARIANCE
        if not is_adapted:
            survey = self._without_rare_types(survey, surveyed)
        batch = batch._replace(
            displacement=displacement, is_adapted=is_adapted, populations=self._populations(batch, survey, surveyed)
        )
        if self.teaches[places].any():
            batch = batch._replace(embedding=np.zeros((len(batch.places), survey.embedding.shape[1]), np.float16))
        if batch.is_adapted or batch.populations or batch.embedding is not None:
            self._classify(batch, places, survey)
        return batch

    def _survey(self, places: np.ndarray) -> tuple[np.ndarray, Survey]:
        """Return the places of the surveyed cells, in the order of their survey, and the survey."""
        n_types = len(self.reference.types)
        surveyed = places[surveyed_cells(self.samples.codes[places], self.scan.cells.hashes[places], n_types)]
        x = self.shared.read(self.rows[surveyed])
        order = order_by_content(x)
        x = x[order]
        return surveyed[order], survey_batch(x, self.shared.profiles, self.seed)

    def _displacement(self, places: np.ndarray) -> float:
        samples = self.samples.take(places)
        groups = zip(samples.names, samples.groups(), strict=True)
        return self.baseline.pooled_displacement([self.scan.residuals(code, places[index]) for code, index in groups])

    def _displacement_limit(self, n_samples: int) -> float:
        """Return the displacement that donors of the reference's own study would hardly reach on average."""
        if len(self.reference.donors) < 2:
            return STUDY_DISPLACEMENT
        return max(STUDY_DISPLACEMENT, self.baseline.displacement_limit ** (n_samples**-0.5))

    def _some_type_is_in_place(self, places: np.ndarray) -> bool:
        """A platform moves every type. If one lies as a typical donor's does, the rest hold cells of other kinds."""
        predicted = self.scan.cells.predicted[places]
        sizeable = np.flatnonzero(np.bincount(predicted) >= max(SIZEABLE_CELLS, SIZEABLE_SHARE * len(places)))
        return any(self._displacement(places[predicted == label]) < 1 for label in sizeable)

    def _without_rare_types(self, survey: Survey, surveyed: np.ndarray) -> Survey:
        """Do not call a cluster novel if the classifier takes much of it for a type too small to have a profile."""
        has_no_profile = ~np.isin(self.scan.cells.predicted[surveyed], survey.profiles.types)
        shares = np.bincount(survey.clusters, has_no_profile) / np.bincount(survey.clusters)
        return survey._replace(novelty=survey.novelty * (shares < RARE_TYPE_SHARE))

    def _populations(self, batch: Batch, survey: Survey, surveyed: np.ndarray) -> tuple[NovelPopulation, ...]:
        if not survey.is_novel.any():
            return ()
        return tuple(
            NovelPopulation(
                batch=batch.name,
                share=found.n_cells / len(surveyed),
                probability=found.probability,
                nearest_type=str(self.reference.types[survey.profiles.types[found.nearest]]),
                genes=", ".join(map(str, self.shared.source.var.index[found.markers])),
            )
            for found in novel_populations(survey, self.shared.read_whole(self.rows[surveyed]), self.shared.columns)
        )

    def _classify(self, batch: Batch, places: np.ndarray, survey: Survey) -> None:
        """Stream the batch's cells through its own classifier, and write down what that says."""
        probabilities = self.scan.cells.probabilities
        start = 0
        for block in self.shared.classify(fit_adapted(survey), self.rows[places]):
            index = places[start : start + len(block.novelty)]
            start += len(index)
            self.novelty[index] = block.novelty
            if batch.embedding is not None:
                batch.embedding[np.searchsorted(batch.places, index)] = block.embedding
            if batch.is_adapted:
                # A type too small to have a profile keeps what the reference's classifier gave it.
                adapted = probabilities[index]
                profiled = survey.profiles.types
                adapted[:, profiled] = block.probabilities * adapted[:, profiled].sum(1, keepdims=True)
                probabilities[index] = split_overlapping(adapted, probabilities[index], self.reference.confusion)
