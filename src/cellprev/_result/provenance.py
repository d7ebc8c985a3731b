"""Which cells a result was made from, so that a stale one is noticed."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from anndata import AnnData

from .._input import obs
from .._messages import examples


def _samples(adata: AnnData, sample_key: str | None) -> obs.Coded:
    if sample_key is None:
        return obs.Coded(np.zeros(adata.n_obs, int), np.array(["all cells"]))
    return obs.units(adata, sample_key, "sample_key")


@dataclass(frozen=True)
class Provenance:
    """A fingerprint of each sample's barcodes, and of its values in some columns of `obs`."""

    tool: str  # the function of `tl` that made the result
    sample_key: str | None  # without one, all cells count as one sample
    columns: list[str]
    samples: np.ndarray
    fingerprints: np.ndarray

    @classmethod
    def record(cls, adata: AnnData, tool: str, sample_key: str | None, columns: Iterable[str | None]) -> Provenance:
        given = [column for column in columns if column is not None]
        samples = _samples(adata, sample_key)
        return cls(tool, sample_key, given, samples.names, obs.fingerprints(adata, samples, given))

    def check(self, adata: AnnData, wanted: obs.Names = None) -> np.ndarray:
        """Return the names of the `wanted` samples, or of all that remain, having checked that none has changed."""
        advice = f"Run `cellprev.tl.{self.tool}` again"
        if gone := [column for column in self.columns if column not in adata.obs]:
            raise ValueError(
                f"This result was made from the columns {examples(gone)}, which `obs` no longer has. {advice}."
            )
        current = Provenance.record(adata, self.tool, self.sample_key, self.columns)
        now = dict(zip(current.samples.tolist(), current.fingerprints, strict=True))
        then = dict(zip(self.samples.tolist(), self.fingerprints, strict=True))
        if wanted is None:
            names = [name for name in then if name in now] + [name for name in now if name not in then]
        else:
            names = obs.as_list(wanted)
            if not names or not now.keys() >= set(names):
                raise ValueError(f"`samples` must be among {examples(now, 20)}, got {examples(names)}.")
        if changed := [name for name in names if now[name] != then.get(name)]:
            raise ValueError(
                f"This result is stale: cells of {examples(changed, 10)} were added, removed, renamed or relabelled "
                f"since. {advice}, or ask only for samples that have not changed."
            )
        return np.array(names)
