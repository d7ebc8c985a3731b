"""The layout of results in `uns`, as `docs/stored_fields.md` describes it. The keys in this file are the format."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._input import ONE_BATCH, write
from .._messages import examples
from .._version import __version__
from ..core import Effects, TypicalShares
from .adaptation import NovelPopulation, SampleAdaptation
from .comparison import ComparisonResult, Contrasts, Groups
from .prevalence import ConfusionResult, Merge, MethodResult, PrevalenceResult
from .provenance import Provenance
from .validation import NUMBER_COLUMNS, TEXT_COLUMNS, ValidationResult

FORMAT_VERSION = 4

Entry = dict[str, Any]


@dataclass(frozen=True)
class Stored[R]:
    """A result that was read from `uns`, with how it was made."""

    result: R
    params: dict[str, Any]  # the options, with lists and mappings as JSON
    provenance: Provenance
    cellprev_version: str


def _text(values: Any) -> np.ndarray:
    """Return stored text as an array, whichever type the file gave it."""
    return np.array(list(values), str)


def _encode_confusion(result: ConfusionResult) -> Entry:
    return {"types": result.types, "confusion": {"counts": result.counts, "outputs": result.outputs}}


def _decode_confusion(entry: Entry) -> ConfusionResult:
    return ConfusionResult(_text(entry["types"]), _text(entry["confusion"]["outputs"]), entry["confusion"]["counts"])


def _encode_method(method: MethodResult, order: int) -> Entry:
    return {
        "order": order,  # a file does not keep the order of a dict
        "merge": {"groups": method.merge.groups, "names": method.merge.names, "reasons": method.merge.reasons},
        "estimates": method.estimates,
        "unshrunk": method.unshrunk,
        "draws": method.draws,
        "diagnostics": method.diagnostics,
    }


def _decode_method(entry: Entry) -> MethodResult:
    merge = Merge(entry["merge"]["groups"], _text(entry["merge"]["names"]), _text(entry["merge"]["reasons"]))
    unshrunk = entry.get("unshrunk", entry["estimates"]["cells"])  # before format 4, there were none
    return MethodResult(merge, entry["estimates"], unshrunk, entry["draws"], entry["diagnostics"])


def _encode_adaptation(adaptation: SampleAdaptation) -> Entry:
    # Not every store takes an empty array, or opens one lazily. NaN stands for no offset.
    offsets = (
        adaptation.offsets.ravel() if adaptation.offsets.size else np.full(len(adaptation.batch), np.nan, np.float32)
    )
    return {
        "batch": adaptation.batch,
        "adapted": adaptation.is_adapted,
        "displacement": adaptation.displacement,
        "relabelled": adaptation.relabelled,
        "offsets": offsets,
    }


def _decode_adaptation(entry: Entry | None, n_samples: int) -> SampleAdaptation:
    if entry is None:  # format 1
        return SampleAdaptation.none(np.full(n_samples, ONE_BATCH))
    offsets = np.reshape(entry["offsets"], (n_samples, len(entry["offsets"]) // n_samples))
    return SampleAdaptation(
        _text(entry["batch"]), entry["adapted"], entry["displacement"], entry["relabelled"], offsets
    )


def _encode_populations(populations: list[NovelPopulation]) -> str:
    keys = "batch", "share", "probability", "nearest_type", "genes"
    return json.dumps([dict(zip(keys, population, strict=True)) for population in populations])


def _decode_populations(text: str) -> list[NovelPopulation]:
    return [
        NovelPopulation(entry["batch"], entry["share"], entry["probability"], entry["nearest_type"], entry["genes"])
        for entry in json.loads(text)
    ]


def _encode_prevalence(result: PrevalenceResult) -> Entry:
    return {
        **_encode_confusion(result.confusion),
        "samples": result.samples,
        "n_cells": result.n_cells,
        "n_labelled": result.n_labelled,
        "n_checked": result.n_checked,
        "reasons": result.reasons,
        "unknown_fraction": result.unknown_fraction,
        "reference": {"n_donors": result.reference_n_donors, "n_cells": result.reference_n_cells},
        "methods": {name: _encode_method(method, order) for order, (name, method) in enumerate(result.methods.items())},
        "adaptation": _encode_adaptation(result.adaptation),
        "not_in_reference": _encode_populations(result.populations),
    }


def _decode_prevalence(entry: Entry) -> PrevalenceResult:
    methods = entry["methods"]
    names = sorted(methods, key=lambda name: methods[name]["order"])
    return PrevalenceResult(
        types=_text(entry["types"]),
        samples=_text(entry["samples"]),
        n_cells=entry["n_cells"],
        n_labelled=entry["n_labelled"],
        n_checked=entry.get("n_checked", np.zeros_like(entry["n_cells"])),  # before format 3, there were none
        reasons=_text(entry["reasons"]),
        unknown_fraction=entry["unknown_fraction"],
        confusion=_decode_confusion(entry),
        reference_n_donors=int(entry["reference"]["n_donors"]),
        reference_n_cells=int(entry["reference"]["n_cells"]),
        methods={name: _decode_method(methods[name]) for name in names},
        adaptation=_decode_adaptation(entry.get("adaptation"), len(entry["samples"])),
        populations=_decode_populations(str(entry.get("not_in_reference", "[]"))),
    )


def _encode_effects(effects: Effects) -> Entry:
    return {"effect": effects.effect, "error": effects.error, "df": effects.df}


def _decode_effects(entry: Entry) -> Effects:
    return Effects(entry["effect"], entry["error"], entry["df"])


def _encode_comparison(result: ComparisonResult) -> Entry:
    contrasts, groups = result.contrasts, result.groups
    return {
        "types": result.types,
        "groups": contrasts.groups,
        "baselines": contrasts.baselines,
        "phrases": contrasts.phrases,
        "sides": contrasts.sides,
        "notes": contrasts.notes,
        **_encode_effects(result.effects),
        "shares": _encode_effects(result.share_effects),
        "overall_p_values": result.overall_p_values,
        "typical": {
            "names": groups.names,
            "n_donors": groups.n_donors,
            **_encode_effects(groups.shares.levels),
            "depth": groups.shares.depth,
            "of_rest": groups.shares.is_of_rest,
        },
        "source": result.source_checksum,
    }


def _comparison_as_format_4(entry: Entry) -> Entry:
    """Before format 4, each group was set against one baseline, and no share or number of donors was kept."""
    n_groups, n_types = entry["effect"].shape
    baseline = str(entry["params"]["baseline"])
    confounding = entry["params"].get("confounding")

    def unknown(n_rows: int) -> Entry:
        return _encode_effects(Effects(*np.full((3, n_rows, n_types), np.nan)))

    return entry | {
        "baselines": [baseline] * n_groups,
        "phrases": [f"in {group} than in {baseline}" for group in entry["groups"]],
        "sides": np.c_[np.arange(n_groups) + 1, np.zeros(n_groups, int)],
        "notes": [f"Batch and group cannot be told apart: {confounding}." if confounding else ""] * n_groups,
        "shares": unknown(n_groups),
        "overall_p_values": np.full(n_types, np.nan),
        "typical": {
            "names": [baseline, *entry["groups"]],
            "n_donors": np.full(n_groups + 1, np.nan),
            **unknown(n_groups + 1),
            "depth": np.ones(n_types),
            "of_rest": np.zeros(n_types, bool),
        },
    }


def _decode_comparison(entry: Entry) -> ComparisonResult:
    if entry["format_version"] < 4:
        entry = _comparison_as_format_4(entry)
    typical = entry["typical"]
    shares = TypicalShares(_decode_effects(typical), typical["depth"], typical["of_rest"])
    return ComparisonResult(
        types=_text(entry["types"]),
        contrasts=Contrasts(
            groups=_text(entry["groups"]),
            baselines=_text(entry["baselines"]),
            phrases=_text(entry["phrases"]),
            sides=entry["sides"],
            notes=_text(entry["notes"]),
        ),
        groups=Groups(_text(typical["names"]), typical["n_donors"], shares),
        effects=_decode_effects(entry),
        share_effects=_decode_effects(entry["shares"]),
        overall_p_values=entry["overall_p_values"],
        source_checksum=int(entry["source"]),
    )


def _encode_validation(result: ValidationResult) -> Entry:
    text = {name: _text(result.table[name]) for name in TEXT_COLUMNS}
    numbers = {name: result.table[name].to_numpy() for name in NUMBER_COLUMNS}
    return {"types": result.types, "table": text | numbers, "draws": result.draws}


def _decode_validation(entry: Entry) -> ValidationResult:
    text = {name: _text(entry["table"][name]) for name in TEXT_COLUMNS}
    numbers = {name: entry["table"][name] for name in NUMBER_COLUMNS}
    return ValidationResult(_text(entry["types"]), pd.DataFrame(text | numbers), entry.get("draws"))


class _Kind(NamedTuple):
    name: str  # also that of the tool that makes it
    encode: Callable[[Any], Entry]
    decode: Callable[[Entry], Any]


_KINDS: dict[type, _Kind] = {
    PrevalenceResult: _Kind("prevalence", _encode_prevalence, _decode_prevalence),
    ConfusionResult: _Kind("confusion", _encode_confusion, _decode_confusion),
    ComparisonResult: _Kind("compare", _encode_comparison, _decode_comparison),
    ValidationResult: _Kind("validate", _encode_validation, _decode_validation),
}


def _encode_provenance(provenance: Provenance) -> Entry:
    return {
        "sample_key": provenance.sample_key,
        "keys": {str(number): column for number, column in enumerate(provenance.columns)},
        "samples": provenance.samples,
        "fingerprints": provenance.fingerprints,
    }


def _decode_provenance(entry: Entry, tool: str) -> Provenance:
    columns = [entry["keys"][number] for number in sorted(entry["keys"], key=int)]
    return Provenance(tool, entry.get("sample_key"), columns, _text(entry["samples"]), entry["fingerprints"])


def encode_option(value: Any) -> Any:
    """Return lists and mappings as JSON, since they may hold names that a file could not take as keys."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | bool | int | float):
        return value
    return json.dumps(value, default=lambda other: other.tolist() if hasattr(other, "tolist") else str(other))


def store(
    adata: AnnData,
    key: str,
    result: PrevalenceResult | ConfusionResult | ComparisonResult | ValidationResult,
    *,
    params: dict[str, Any] | None = None,
    columns: Iterable[str | None],
    sample_key: str | None = None,
) -> None:
    """Write a result to `uns[key]`.

    It goes stale when the cells or their values in `columns` change: sample by sample if there is a `sample_key`, and
    otherwise as a whole.
    """
    kind = _KINDS[type(result)]
    entry = kind.encode(result) | {
        "kind": kind.name,
        "format_version": FORMAT_VERSION,
        "cellprev_version": __version__,
        "made_from": _encode_provenance(Provenance.record(adata, kind.name, sample_key, columns)),
    }
    if params is not None:
        entry["params"] = {name: encode_option(value) for name, value in params.items()}
    write(adata, uns={key: entry})


def _in_memory(value: Any) -> Any:
    """Compute the arrays of an entry that was read lazily."""
    if isinstance(value, dict):
        return {name: _in_memory(inner) for name, inner in value.items()}
    return value.compute() if hasattr(value, "compute") else value


def load[R](adata: AnnData, key: str, *classes: type[R]) -> Stored[R]:
    """Read the result in `uns[key]`, which must be of one of these classes. Its `provenance` tells if it is stale."""
    kinds = {_KINDS[cls].name: _KINDS[cls] for cls in classes}
    entry = _in_memory(adata.uns.get(key))
    if not isinstance(entry, dict) or str(entry.get("kind")) not in kinds:
        raise ValueError(
            f"`uns[{key!r}]` holds no result of `cellprev.tl.{_KINDS[classes[0]].name}`. Run it first, or pass the "
            f"`key` that it wrote. `uns` has: {examples(adata.uns, 20)}."
        )
    if entry["format_version"] > FORMAT_VERSION:
        raise ValueError(f"`uns[{key!r}]` was written by the newer cellprev {entry['cellprev_version']}. Upgrade.")
    kind = kinds[entry["kind"]]
    return Stored(
        result=kind.decode(entry),
        params={name: np.asarray(value).tolist() for name, value in entry.get("params", {}).items()},
        provenance=_decode_provenance(entry["made_from"], kind.name),
        cellprev_version=str(entry["cellprev_version"]),
    )


def store_probabilities(adata: AnnData, key: str, probabilities: np.ndarray, types: np.ndarray) -> str:
    """Write the cells' probabilities that go with `key`, and return their key in `obsm`."""
    name = f"{key}_probabilities"
    write(adata, obsm={name: probabilities}, uns={name: {"types": types}})
    return name


def store_labels(adata: AnnData, key: str, probabilities: np.ndarray, types: np.ndarray) -> list[str]:
    """Write each cell's likeliest type and its probability, and return their columns. An empty barcode has none."""
    confidence = probabilities.max(1)
    is_cell = confidence > 0
    columns = {
        f"{key}_type": pd.Categorical.from_codes(np.where(is_cell, probabilities.argmax(1), -1), types.tolist()),
        f"{key}_confidence": np.where(is_cell, confidence, np.float32("nan")),
    }
    write(adata, obs=columns)
    return list(columns)


def load_probabilities(adata: AnnData, key: str) -> pd.DataFrame:
    """Read what `store_probabilities` wrote, as a table of cells by types."""
    name = f"{key}_probabilities"
    if name not in adata.obsm or name not in adata.uns:
        raise ValueError(f"There are no probabilities for `key={key!r}`. `obsm` has: {examples(adata.obsm, 20)}.")
    return pd.DataFrame(np.array(adata.obsm[name]), adata.obs_names, _text(_in_memory(adata.uns[name]["types"])))
