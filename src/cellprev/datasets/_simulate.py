"""Simulated data with a known truth."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import softmax

from .._checks import Seed, non_negative

# Cells per patient and type in the published metadata of Darmanis and others (2017), under the paper's names.
GLIOBLASTOMA = pd.DataFrame(
    [
        [3, 123, 268, 0, 24, 48, 21],
        [26, 391, 531, 20, 180, 20, 1],
        [51, 1121, 163, 1, 179, 12, 13],
        [8, 208, 129, 0, 22, 5, 16],
    ],
    index=["BT_S1", "BT_S2", "BT_S4", "BT_S6"],
    columns=["Astrocyte", "Myeloid", "Malignant", "Neuron", "OPC", "Oligodendrocyte", "Vascular"],
)
TUMOUR_LINEAGES = {
    "Malignant": "Tumour",
    "CD4 T": "Lymphoid",
    "CD8 T": "Lymphoid",
    "B": "Lymphoid",
    "Macrophage": "Myeloid",
}
N_STATES = 8  # axes along which cells of one type differ
BLOCK_ENTRIES = 2**22  # of the dense matrix that is simulated at a time


def simulate_cohort(
    counts: pd.DataFrame | ArrayLike,
    *,
    n_genes: int = 1000,
    depth: float = 1000,
    separation: float = 1.0,
    donor_effect: float = 0.2,
    rng: Seed = 0,
) -> AnnData:
    """Simulate UMI counts for a cohort with one sample per donor.

    Each type raises its own twentieth of the genes. Each donor moves all genes at random, and each of its types a
    little toward the others, which is what makes a classifier's errors vary between donors.

    Parameters
    ----------
    counts
        Numbers of cells, `(n_samples, n_types)`. A DataFrame also gives their names.
    depth
        Median counts per cell.
    separation, donor_effect
        Sizes of the differences between types and between donors, in log expression.

    Returns
    -------
    Counts, with `sample`, `donor` and `cell_type` in `obs`, and `uns["simulated"]` set.

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 40], [30, 70]], n_genes=200)
    >>> adata.shape
    (200, 200)
    >>> adata.obs["cell_type"].value_counts().to_dict()
    {'type 1': 110, 'type 0': 90}
    """
    generator = np.random.default_rng(rng)
    table = pd.DataFrame(counts)
    if not isinstance(counts, pd.DataFrame):
        table = table.rename(index="sample {}".format, columns="type {}".format)
    sizes = non_negative("counts", table).astype(int)
    n_samples, n_types = sizes.shape

    baseline = generator.normal(0, 1.2, n_genes)
    is_marker = generator.random((n_types, n_genes)) < 0.05
    markers = separation * is_marker * generator.gamma(4, 0.25, (n_types, n_genes))
    states = generator.normal(0, 0.1, (N_STATES, n_genes))
    labels = [np.repeat(np.arange(n_types), row) for row in sizes]
    blocks = []
    for donor_labels in labels:
        drift = generator.normal(0, donor_effect / n_types**0.5, (n_types, n_types)) @ markers
        means = baseline + markers + drift + generator.normal(0, donor_effect, n_genes)
        n_blocks = len(donor_labels) * n_genes // BLOCK_ENTRIES + 1
        for block_labels in np.array_split(donor_labels, n_blocks):
            n_cells = len(block_labels)
            # Each cell is also somewhat like the other types.
            admixture = generator.normal(0, 0.35 / n_types**0.5, (n_cells, n_types)) @ markers
            state = generator.normal(size=(n_cells, N_STATES)) @ states
            shares = softmax(means[block_labels] + admixture + state, axis=1)
            library_sizes = depth * generator.lognormal(0, 0.3, (n_cells, 1))
            blocks.append(sparse.csr_matrix(generator.poisson(shares * library_sizes), dtype=np.float32))

    samples = pd.Categorical.from_codes(np.repeat(np.arange(n_samples), sizes.sum(axis=1)), table.index.astype(str))
    types = pd.Categorical.from_codes(np.concatenate(labels), table.columns.astype(str))
    barcodes = [f"cell{i}" for i in range(len(types))]
    cells = pd.DataFrame({"sample": samples, "donor": samples, "cell_type": types}, index=barcodes)
    genes = pd.DataFrame(index=[f"GENE{i}" for i in range(n_genes)])
    return AnnData(sparse.vstack(blocks, format="csr"), obs=cells, var=genes, uns={"simulated": True})


def simulated_glioblastoma(*, rng: Seed = 0) -> AnnData:
    """Simulate a cohort with the numbers of cells of the paper's four glioblastomas. The expression is not real.

    `obs["true_type"]` has every cell's type. In `obs["cell_type"]`, the patient BT_S6 has none.

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulated_glioblastoma()
    >>> adata.n_obs, int(adata.obs["cell_type"].isna().sum())
    (3584, 388)
    """
    adata = simulate_cohort(GLIOBLASTOMA, separation=1.5, donor_effect=0.4, rng=rng)
    adata.obs["true_type"] = adata.obs["cell_type"]
    adata.obs["cell_type"] = adata.obs["cell_type"].where(adata.obs["sample"] != "BT_S6")
    return adata


def simulated_tumours(*, rng: Seed = 0) -> AnnData:
    """Simulate a small trial, with cell types that are easily confused. Nothing in it is real.

    Six of the 18 patients have labels in `obs["cell_type"]`, and `obs["true_type"]` has every cell's type. The patients
    whose `obs["response"]` is "responder" have more B cells. `obs["lineage"]` sums the types to three.

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulated_tumours()
    >>> adata.n_obs, int(adata.obs["cell_type"].count())
    (9000, 3000)
    """
    generator = np.random.default_rng(rng)
    responds = np.arange(18) % 2 == 1
    typical = np.where(responds[:, None], [3, 2, 2, 4, 2], [3, 2, 2, 1, 2])
    counts = [generator.multinomial(500, generator.dirichlet(2 * row)) for row in typical]
    table = pd.DataFrame(counts, [f"P{number}" for number in range(1, 19)], list(TUMOUR_LINEAGES))
    adata = simulate_cohort(table, n_genes=600, separation=0.45, donor_effect=0.05, rng=generator)
    patients = adata.obs["sample"].cat.codes
    adata.obs["response"] = pd.Categorical(np.where(responds[patients], "responder", "non-responder"))
    adata.obs["true_type"] = adata.obs["cell_type"]
    adata.obs["lineage"] = pd.Categorical(
        adata.obs["true_type"].map(TUMOUR_LINEAGES), ["Tumour", "Lymphoid", "Myeloid"]
    )
    adata.obs["cell_type"] = adata.obs["cell_type"].where(patients < 6)
    return adata


class BlackBoxData(NamedTuple):
    """What the core's estimators take, for several repeats."""

    confusion: np.ndarray
    counts: np.ndarray


def simulate_black_box(
    rates: ArrayLike,
    *,
    reference: ArrayLike,
    prevalence: ArrayLike,
    n_labelled: int,
    n_unlabelled: int,
    query_rates: ArrayLike | None = None,
    n_repeats: int = 1,
    rng: Seed = 0,
) -> BlackBoxData:
    """Simulate a black box that gives each type's cells their outputs at fixed `rates`, `(n_types, n_outputs)`.

    `reference` and `prevalence` are the compositions of the labelled and unlabelled cells. `query_rates` gives the
    unlabelled ones other rates, against the paper's assumption.

    Returns
    -------
    `confusion`, `(n_repeats, n_types, n_outputs)`, and `counts`, `(n_repeats, n_outputs)`.

    Examples
    --------
    >>> import cellprev as cpv
    >>> confusion, counts = cpv.datasets.simulate_black_box(
    ...     [[0.8, 0.2], [0.2, 0.8]], reference=[0.5, 0.5], prevalence=[0.7, 0.3], n_labelled=9000, n_unlabelled=9000
    ... )
    >>> cpv.core.estimate(confusion[0], counts).prevalence.round(1)
    array([[0.7, 0.3]])
    """
    generator = np.random.default_rng(rng)
    matrix = non_negative("rates", rates)
    query_matrix = matrix if query_rates is None else np.asarray(query_rates)
    labelled_per_type = generator.multinomial(n_labelled, non_negative("reference", reference), n_repeats)
    confusion = generator.multinomial(labelled_per_type, matrix)
    frequencies = non_negative("prevalence", prevalence) @ query_matrix
    return BlackBoxData(confusion, counts=generator.multinomial(n_unlabelled, frequencies, n_repeats))


def simulate_student_mixture(
    shape: int | tuple[int, ...], *, prevalence: float, rng: Seed = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return values and labels from the paper's two Student distributions. `prevalence` is that of label 0.

    They have a scale of 0.5, centres at 0 and 1, and 3 and 4 degrees of freedom.

    Examples
    --------
    >>> import cellprev as cpv
    >>> values, labels = cpv.datasets.simulate_student_mixture(10_000, prevalence=0.2)
    >>> print(values.shape, (labels == 0).mean().round(1))
    (10000,) 0.2
    """
    generator = np.random.default_rng(rng)
    labels = (generator.random(shape) >= prevalence).astype(int)
    return labels + 0.5 * generator.standard_t(3 + labels), labels
