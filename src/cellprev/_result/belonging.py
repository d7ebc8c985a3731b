"""Whether a validation describes the reference of a result."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
from anndata import AnnData

from .._input import obs
from .._messages import examples
from .layout import load
from .prevalence import PrevalenceResult
from .validation import ValidationResult


def describe_cells(samples: np.ndarray, types: np.ndarray, sizes: np.ndarray) -> dict[str, Any]:
    """Return the setting by which a result and a validation are known to come from the same labelled cells."""
    return {"samples": samples.tolist(), "sizes": dict(zip(obs.folded(types), sizes.tolist(), strict=True))}


def other_reference(adata: AnnData, validated: AnnData, key: str = "prevalence") -> str:
    """Say why the validation in `validated` is not of the reference of the result in `adata`. Return "" if it is."""
    stored = load(adata, key, PrevalenceResult)
    if stored.params["classifier"] == "none":
        return "the result has no reference"
    if stored.params.get("reference_cells"):
        return other_cells(json.loads(stored.params["reference_cells"]), stored.params["classifier"], validated)
    return _other_types(stored.result.types, load(validated, "validation", ValidationResult).result.types)


def _other_types(ours: Iterable[str], theirs: np.ndarray) -> str:
    """Compare all that version 0.1 kept of a reference's cells."""
    return "" if (obs.positions(theirs, ours) >= 0).mean() > 0.5 else f"its types are {examples(theirs)}"


def other_cells(ours: dict[str, Any], classifier: str, validated: AnnData) -> str:
    """Do as `other_reference` does, for a reference whose cells `describe_cells` has described."""
    validation = load(validated, "validation", ValidationResult)
    if not validation.params.get("reference_cells"):
        return _other_types(ours["sizes"], validation.result.types)
    if validation.params["classifier"] != classifier:
        return f"its classifier is {validation.params['classifier']!r}, and the reference's {classifier!r}"
    theirs = json.loads(validation.params["reference_cells"])
    # Either may have been given only some of the samples.
    part, whole = sorted([ours, theirs], key=lambda cells: len(cells["samples"]))
    if not set(part["samples"]) <= set(whole["samples"]):
        return f"its samples are {examples(theirs['samples'])}, and the reference's {examples(ours['samples'])}"
    if len(part["samples"]) == len(whole["samples"]):
        fits = part["sizes"] == whole["sizes"]
    else:
        fits = all(size <= whole["sizes"].get(name, 0) for name, size in part["sizes"].items())
    return "" if fits else "its samples have other labelled cells than the reference's"
