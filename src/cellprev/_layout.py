"""What `tl` writes into `uns` and `get` reads back have in common: a version, and a record of the cells used."""

import json
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from anndata import AnnData

from ._input import obs
from ._messages import examples
from ._version import __version__

FORMAT_VERSION = 1


def _samples(adata: AnnData, sample_key: str | None) -> obs.Coded:
    if sample_key is None:
        return obs.Coded(np.zeros(adata.n_obs, int), np.array(["all cells"]))
    return obs.units(adata, sample_key, "sample_key")


def stamp(adata: AnnData, kind: str, sample_key: str | None, watched: Iterable[str | None]) -> dict[str, Any]:
    """Return the entries that tell later what a result is, and whether it still describes these cells."""
    keys, samples = [key for key in watched if key is not None], _samples(adata, sample_key)
    made_from = {
        "sample_key": sample_key,
        "keys": {str(number): key for number, key in enumerate(keys)},
        "samples": samples.names,
        "fingerprints": obs.fingerprints(adata, samples, keys),
    }
    return {"kind": kind, "format_version": FORMAT_VERSION, "cellprev_version": __version__, "made_from": made_from}


def storable(value: Any) -> Any:
    """Return lists and mappings as JSON, since they may hold names that a file could not take as keys."""
    if value is None or isinstance(value, str | bool | int | float):
        return value
    return json.dumps(value, default=lambda other: other.tolist() if hasattr(other, "tolist") else str(other))


def signature(result: dict[str, Any]) -> int:
    """Return a number that changes with a result's estimates."""
    return sum(zlib.crc32(method["estimates"]["population"].tobytes()) for method in result["methods"].values())


def stored(adata: AnnData, key: str, *kinds: str) -> dict[str, Any]:
    """Return the result under `key`, which must be of one of these kinds."""
    result = adata.uns.get(key)
    if not isinstance(result, dict) or result.get("kind") not in kinds:
        raise ValueError(
            f"`uns[{key!r}]` holds no result of `cellprev.tl.{kinds[0]}`. Run it first, or pass the `key` that it "
            f"wrote. `uns` has: {examples(adata.uns, 20)}."
        )
    if result["format_version"] > FORMAT_VERSION:
        raise ValueError(f"`uns[{key!r}]` was written by the newer cellprev {result['cellprev_version']}. Upgrade.")
    return result


def current_samples(adata: AnnData, result: dict[str, Any], wanted: obs.Names = None) -> np.ndarray:
    """Return the names of the `wanted` samples, or of all that remain, having checked that none has changed."""
    made_from, again = result["made_from"], f"Run `cellprev.tl.{result['kind']}` again"
    keys = [made_from["keys"][number] for number in sorted(made_from["keys"])]
    if gone := [key for key in keys if key not in adata.obs]:
        raise ValueError(f"This result was made from the columns {examples(gone)}, which `obs` no longer has. {again}.")
    samples = _samples(adata, made_from.get("sample_key"))
    now = dict(zip(samples.names.tolist(), obs.fingerprints(adata, samples, keys), strict=True))
    then = dict(zip(map(str, made_from["samples"]), made_from["fingerprints"], strict=True))
    names = [name for name in then if name in now] + [name for name in now if name not in then]
    if wanted is not None:
        names = obs.as_list(wanted)
        if not names or not now.keys() >= set(names):
            raise ValueError(f"`samples` must be among {examples(now, 20)}, got {examples(names)}.")
    if changed := [name for name in names if now[name] != then.get(name)]:
        raise ValueError(
            f"This result is stale: cells of {examples(changed, 10)} were added, removed, renamed or relabelled since. "
            f"{again}, or ask only for samples that have not changed."
        )
    return np.array(names)
