"""A fitted reference: everything that is learned from the labelled cells."""

import os
from dataclasses import dataclass

import numpy as np

from .._adapt import Profiles
from .._classify import Classifier
from .._input import Keys
from ..core import Calibration, DonorVariation
from .evidence import Evidence
from .misfit import MisfitBaseline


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
    misfit_baseline: MisfitBaseline | None  # there is none without a classifier
    profiles: Profiles | None  # only the default classifier on expression has them, and can be adapted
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
        return "supplied" if self.classifier is None else self.classifier.model.name

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an HDF5 file of arrays and JSON, which :func:`~cellprev.read_reference` opens.

        It holds the names of samples and donors, but no barcode and no cell's expression. A failed write leaves an
        existing file as it was.
        """
        from .file import write_reference  # the file's schema imports this class

        write_reference(self, path)
