"""The estimated compositions of a cohort."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._checks import choice
from .._input import positions
from .adaptation import NOT_IN_REFERENCE, NovelPopulation, SampleAdaptation
from .draws import Draws

SCOPES = ("population", "cells")
UNCORRECTED = "uncorrected"  # the method of a result for which no cell had a label
UNCORRECTED_REASON = "uncorrected: the classifier's errors were not measured, so the intervals cover sampling alone"


class Merge(NamedTuple):
    """The group of each type, and each group's name and the reason for it. A type on its own has no reason."""

    groups: np.ndarray
    names: np.ndarray
    reasons: np.ndarray

    @classmethod
    def none(cls, types: np.ndarray) -> Merge:
        return cls(np.arange(len(types)), types, np.full(len(types), ""))


@dataclass(frozen=True)
class ConfusionResult:
    """Labelled cells by their true type and the classifier's output."""

    types: np.ndarray
    outputs: np.ndarray
    counts: np.ndarray  # (n_types, n_outputs)


@dataclass(frozen=True)
class MethodResult:
    """What one method estimated, for the groups of types that its `merge` leaves."""

    merge: Merge
    estimates: dict[str, np.ndarray]  # by scope, (n_samples, n_groups)
    unshrunk: np.ndarray  # the estimates for comparing groups, which do not lean toward the reference
    draws: dict[str, np.ndarray]  # by scope, (n_samples, n_draws, n_groups)
    diagnostics: dict[str, np.ndarray]  # by name, (n_samples,)

    def diagnostic(self, name: str) -> np.ndarray:
        """Return a diagnostic of each sample, which is NaN where it does not apply."""
        return self.diagnostics.get(name, np.full(len(self.estimates["cells"]), np.nan))

    def take(self, rows: np.ndarray) -> MethodResult:
        """Keep some samples."""
        return MethodResult(
            merge=self.merge,
            estimates={scope: values[rows] for scope, values in self.estimates.items()},
            unshrunk=self.unshrunk[rows],
            draws={scope: values[rows] for scope, values in self.draws.items()},
            diagnostics={name: values[rows] for name, values in self.diagnostics.items()},
        )

    def with_empty_type(self, name: str) -> MethodResult:
        """Add a last type that no sample has."""
        groups, names, reasons = self.merge
        return MethodResult(
            merge=Merge(np.append(groups, len(names)), np.append(names, name), np.append(reasons, "")),
            estimates={scope: np.pad(values, [(0, 0), (0, 1)]) for scope, values in self.estimates.items()},
            unshrunk=np.pad(self.unshrunk, [(0, 0), (0, 1)]),
            draws={scope: np.pad(values, [(0, 0), (0, 0), (0, 1)]) for scope, values in self.draws.items()},
            diagnostics=self.diagnostics,
        )


@dataclass(frozen=True)
class PrevalenceResult:
    """Every method's estimates of every sample, and how well the reference fits each."""

    types: np.ndarray
    samples: np.ndarray
    n_cells: np.ndarray
    n_labelled: np.ndarray
    n_checked: np.ndarray  # among the others
    reasons: np.ndarray  # why each sample is flagged, or ""
    unknown_fraction: np.ndarray
    confusion: ConfusionResult  # of the reference's held-out cells
    reference_n_donors: int
    reference_n_cells: int
    methods: dict[str, MethodResult]  # in the order in which they were asked for
    adaptation: SampleAdaptation
    populations: list[NovelPopulation]

    @property
    def checksum(self) -> int:
        """A number that changes with the estimates."""
        return sum(zlib.crc32(method.estimates["population"].tobytes()) for method in self.methods.values())

    def method_names(self, wanted: str | Sequence[str] | None = None) -> list[str]:
        """Return the wanted methods, or all of them."""
        if wanted is None:
            return list(self.methods)
        names = [wanted] if isinstance(wanted, str) else list(wanted)
        for name in names:
            choice("method", name, self.methods)
        return names

    def places(self, labels: np.ndarray) -> np.ndarray:
        """Return each label's place among the types. Any other is that of the novel cells, or -1 if there is none."""
        places = positions(labels, self.types)
        return np.where(places < 0, positions([NOT_IN_REFERENCE], self.types), places)

    def rows(self, samples: np.ndarray) -> np.ndarray:
        """Return where the named samples stand."""
        return pd.Index(self.samples).get_indexer(samples)

    def draws(self, method: str, scope: str, samples: np.ndarray) -> Draws:
        """Return one method's draws for the named samples."""
        choice("scope", scope, SCOPES)
        fit = self.methods[method]
        rows = self.rows(samples)
        return Draws(
            method=method,
            samples=samples,
            types=fit.merge.names,
            estimates=fit.estimates[scope][rows],
            values=fit.draws[scope][rows],
            n_cells=self.n_cells[rows],
        )

    def take(self, samples: np.ndarray) -> PrevalenceResult:
        """Keep the named samples."""
        rows = self.rows(samples)
        return replace(
            self,
            samples=self.samples[rows],
            n_cells=self.n_cells[rows],
            n_labelled=self.n_labelled[rows],
            n_checked=self.n_checked[rows],
            reasons=self.reasons[rows],
            unknown_fraction=self.unknown_fraction[rows],
            methods={name: method.take(rows) for name, method in self.methods.items()},
            adaptation=self.adaptation.take(rows),
        )

    def with_novel_type(self) -> PrevalenceResult:
        """Add the type of the novel cells, with none in it, unless it is there."""
        if NOT_IN_REFERENCE in self.types:
            return self
        types = np.append(self.types, NOT_IN_REFERENCE)
        outputs = np.append(self.confusion.outputs, NOT_IN_REFERENCE)
        confusion = ConfusionResult(types, outputs, np.pad(self.confusion.counts, (0, 1)))
        methods = {name: method.with_empty_type(NOT_IN_REFERENCE) for name, method in self.methods.items()}
        return replace(self, types=types, confusion=confusion, methods=methods)


def _concatenate_method(parts: Sequence[MethodResult]) -> MethodResult:
    n_draws = {scope: min(part.draws[scope].shape[1] for part in parts) for scope in SCOPES}
    # A part whose samples are all labelled in full has no diagnostics.
    diagnostics = dict.fromkeys(name for part in parts for name in part.diagnostics)
    return MethodResult(
        merge=parts[0].merge,
        estimates={scope: np.concatenate([part.estimates[scope] for part in parts]) for scope in SCOPES},
        unshrunk=np.concatenate([part.unshrunk for part in parts]),
        draws={scope: np.concatenate([part.draws[scope][:, : n_draws[scope]] for part in parts]) for scope in SCOPES},
        diagnostics={name: np.concatenate([part.diagnostic(name) for part in parts]) for name in diagnostics},
    )


def concatenate(parts: Sequence[PrevalenceResult]) -> PrevalenceResult:
    """Join results that share a reference, methods and merges. Each keeps as many draws as the one with the fewest."""
    return replace(
        parts[0],
        samples=np.concatenate([part.samples for part in parts]),
        n_cells=np.concatenate([part.n_cells for part in parts]),
        n_labelled=np.concatenate([part.n_labelled for part in parts]),
        n_checked=np.concatenate([part.n_checked for part in parts]),
        reasons=np.concatenate([part.reasons for part in parts]),
        unknown_fraction=np.concatenate([part.unknown_fraction for part in parts]),
        methods={name: _concatenate_method([part.methods[name] for part in parts]) for name in parts[0].methods},
        adaptation=SampleAdaptation.concatenate([part.adaptation for part in parts]),
        populations=[population for part in parts for population in part.populations],
    )
