"""Mark the cells that are worth checking."""

import numpy as np
from anndata import AnnData

from .. import core
from .._checks import Seed
from .._input import check_writable, obs, root_seed, write
from .._messages import logger
from .._quantify import Settings
from .._result import PrevalenceResult, load, load_probabilities


def pick_cells(
    adata: AnnData,
    n: int = 50,
    *,
    target: obs.Names = None,
    samples: obs.Names = None,
    key: str = "prevalence",
    rng: Seed = 0,
    key_added: str = "to_check",
) -> None:
    """Mark the cells of each sample whose true types would narrow its result most.

    Find out their types, by genotype, protein or eye, and pass those to :func:`prevalence` as `checked_key`. The picks
    favour doubtful cells, so do not count them as if they were a random sample.

    Parameters
    ----------
    adata
        With a result of :func:`prevalence`. Cells that were labelled or checked in it are not picked.
    n
        Number of cells in each sample.
    target
        The types whose sum matters, such as the malignant ones. By default, every type's share does.
    samples
        Pick only in these.
    key
        Key of that result in `uns`.
    key_added
        Column of `obs` to write.

    Returns
    -------
    Sets `obs[key_added]`, which is true for the picked cells.

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 30, 10]] * 4, n_genes=200)
    >>> cpv.tl.prevalence(adata, sample_key="sample", label_key="cell_type", query_samples="sample 3")
    >>> cpv.tl.pick_cells(adata, n=20)
    >>> adata.obs.groupby("sample", observed=True)["to_check"].sum().tolist()
    [0, 0, 0, 20]
    """
    check_writable(adata, key_added)
    stored = load(adata, key, PrevalenceResult)
    wanted = stored.provenance.check(adata, samples)
    if key_added in [stored.provenance.sample_key, *stored.provenance.columns]:
        raise ValueError(f"`obs[{key_added!r}]` holds data that the result was made from. Change `key_added`.")
    table = load_probabilities(adata, key)
    probabilities = table.to_numpy()
    is_known = np.count_nonzero(probabilities, axis=1) <= 1  # an empty barcode has no probabilities
    if target is not None:
        in_target = np.isin(np.arange(table.shape[1]), obs.located(obs.as_list(target), table.columns, "target"))
        if in_target.all() or not in_target.any():
            raise ValueError("A sum of no types, or of all, is known already. Name some of them.")
        probabilities = probabilities @ np.c_[in_target, ~in_target]

    settings = Settings(n_draws=0, seed=root_seed(rng))
    coded = obs.units(adata, stored.params["sample_key"], "sample_key")
    is_picked = np.zeros(adata.n_obs, bool)
    for name, rows in zip(coded.names, coded.groups(), strict=True):
        candidates = rows[~is_known[rows]]
        if name in wanted and len(candidates):
            is_picked[candidates[core.pick_cells(probabilities[candidates], n, rng=settings.rng("pick", name))]] = True
    write(adata, obs={key_added: is_picked})
    logger.info("Marked %d cells in `obs[%r]`.", is_picked.sum(), key_added)
