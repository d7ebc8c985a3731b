"""Whether a validation describes the reference of a result."""

import json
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
    result = load(adata, key, PrevalenceResult)
    validation = load(validated, "validation", ValidationResult)
    if result.params["classifier"] == "none":
        return "the result has no reference"
    if not result.params.get("reference_cells") or not validation.params.get("reference_cells"):  # as from 0.1
        is_shared = obs.positions(validation.result.types, result.result.types) >= 0
        return "" if is_shared.mean() > 0.5 else f"its types are {examples(validation.result.types)}"
    if validation.params["classifier"] != result.params["classifier"]:
        return (
            f"its classifier is {validation.params['classifier']!r}, and the result's {result.params['classifier']!r}"
        )
    ours, theirs = (json.loads(stored.params["reference_cells"]) for stored in (result, validation))
    # Either may have been given only some of the samples.
    part, whole = sorted([ours, theirs], key=lambda cells: len(cells["samples"]))
    if not set(part["samples"]) <= set(whole["samples"]):
        return f"its samples are {examples(theirs['samples'])}, and the reference's {examples(ours['samples'])}"
    if len(part["samples"]) == len(whole["samples"]):
        fits = part["sizes"] == whole["sizes"]
    else:
        fits = all(size <= whole["sizes"].get(name, 0) for name, size in part["sizes"].items())
    return "" if fits else "its samples have other labelled cells than the reference's"
