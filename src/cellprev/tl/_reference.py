"""A fitted reference: everything that is learned from the labelled cells."""

import os
from dataclasses import dataclass

import numpy as np

from .._input import Genes, Keys, Outputs, positions
from .._learn.blend import Blend
from .._learn.forest import Forest
from .._learn.network import Network
from .._learn.projection import Projection
from ..core import Calibration, DonorVariation, Landmarks, Norms, rates
from . import _store
from ._classifier import Borrowed, Classifier


def namesakes(types: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Return a matrix, `(n_types, n_outputs)`, with a one wherever an output has a type's name."""
    return (positions(outputs, types) == np.arange(len(types))[:, None]).astype(float)


def are_the_types(named: np.ndarray) -> bool:
    """Tell from their `namesakes` whether the outputs are the types, in order."""
    return np.array_equal(named, np.eye(len(named)))


def label_table(confusion: np.ndarray, named: np.ndarray) -> np.ndarray:
    """Return the probability of each type given each output, `(n_outputs, n_types)`, with two imagined cells each."""
    spread = (rates(confusion.sum(1)) + 1 / len(confusion)) / 2
    return rates((confusion + named + spread[:, None]).T).astype(np.float32)


@dataclass(frozen=True)
class Evidence:
    """What each category or bin of an outside call says about a cell's type, beyond the classifier."""

    levels: np.ndarray
    logits: np.ndarray  # (n_levels + 1, n_types); the last row is for cells without a call

    def applied(self, probabilities: np.ndarray, codes: np.ndarray) -> np.ndarray:
        weighted = probabilities * np.exp(self.logits, dtype=np.float32)[codes]
        return weighted / weighted.sum(1, keepdims=True)


@dataclass(frozen=True, repr=False)
class Reference:
    """A classifier with its errors on held-out donors, from :func:`~cellprev.tl.fit_reference`."""

    types: np.ndarray
    """Names of the cell types."""
    outputs: np.ndarray
    """Names of the classifier's outputs."""
    confusion: np.ndarray
    """Held-out cells by true type and output, `(n_types, n_outputs)`."""
    sizes: np.ndarray
    """Number of labelled cells of each type."""
    classifier: Classifier | None
    """The built-in or scikit-learn classifier. There is none where the user supplies predictions."""
    samples: np.ndarray
    """Names of the labelled samples."""
    donors: np.ndarray
    """Names of their donors."""
    keys: Keys
    calibration: Calibration | None  # there is none for hard labels
    evidence: Evidence | None
    variation: DonorVariation
    norms: Norms | None
    prior: np.ndarray  # the composition that the uncalibrated probabilities assume
    held_out_labels: np.ndarray
    held_out_probabilities: np.ndarray
    selectively_labelled: bool  # no sample was labelled in full

    def __repr__(self) -> str:
        return (
            f"Reference of {len(self.types)} types, from {int(self.sizes.sum()):,} cells of {len(self.donors)} donors"
        )

    @property
    def classifier_name(self) -> str:
        """What kind of classifier this is."""
        model = self.classifier and self.classifier.model
        if isinstance(model, Borrowed):
            return type(model.estimator).__name__
        return "supplied" if model is None else "blend" if isinstance(model, Blend) else "paper"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an HDF5 file of arrays and JSON, which :func:`~cellprev.read_reference` opens.

        It holds the names of samples and donors, but no barcode and no cell's expression. A failed write leaves an
        existing file as it was.
        """
        _store.save(self, path, SAVED)


# The names of these classes and of their fields are the file format. To change one, raise its version and migrate.
SAVED = (
    *(Reference, Keys, Calibration, Evidence, DonorVariation, Norms),
    *(Classifier, Landmarks, Genes, Projection, Blend, Network, Forest),
)


def read_reference(path: str | os.PathLike[str]) -> Reference:
    """Open a file that :meth:`~cellprev.tl.Reference.save` wrote. A damaged one raises `ValueError`."""
    return _store.load(path, SAVED)


def calibrated(outputs: Outputs, calibration: Calibration | None, table: np.ndarray) -> np.ndarray:
    """Return each cell's calibrated probabilities of the types. `table` serves where there are only hard labels."""
    if calibration is None or outputs.probabilities is None:
        return table[outputs.codes]
    return calibration(outputs.probabilities)
