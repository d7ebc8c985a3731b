"""Check the estimates on the user's own labelled donors."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._checks import Seed, choice, proportion
from .._input import Keys, Study, check_writable, obs, write
from .._layout import stamp
from .._messages import progress
from ..core import membership
from ..get._results import method_draws
from ._estimating import MOST_DRAWS, estimate, method_names
from ._fitting import fit
from ._merging import MAX_CONDITION, Merger
from ._methods import Settings
from ._prevalence import root_seed
from ._roles import check_labels, donor_folds, fully_labelled

SHIFT_SD, SHIFT_CELLS = 2.0, 50


def _redrawn(study: Study, cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Mark a third of each sample's cells, favouring types at random, as sorting or a lesion would."""
    kept, rows = np.zeros(len(cells), bool), np.flatnonzero(cells)
    for index in study.samples.take(rows).groups():
        labels = study.labels.codes[rows[index]]
        log_weights = rng.normal(0, SHIFT_SD, labels.max() + 1)[labels] - np.log(np.bincount(labels)[labels]) / 2
        kept[
            rows[index[np.argsort(-log_weights - rng.gumbel(size=len(index)))[: max(SHIFT_CELLS, len(index) // 3)]]]
        ] = True
    return kept


def _scored(study: Study, result: dict[str, Any], cells: np.ndarray, level: float) -> Iterator[pd.DataFrame]:
    """Yield each method's estimates beside the truth. A type that the reference lacked is estimated as zero."""
    names, samples = study.labels.names, study.samples.take(cells)
    counts = obs.tally(samples.codes, study.labels.codes[cells], (len(samples.names), len(names)))
    truth, places = counts / counts.sum(1, keepdims=True), obs.positions(result["types"], names)
    lacking = np.setdiff1d(np.arange(len(names)), places)
    for method, stored in result["methods"].items():
        draws = method_draws(result, method, "cells", samples.names)
        padding = [(0, 0), (0, len(lacking))]
        draws = draws._replace(
            types=np.concatenate([draws.types, names[lacking]]),
            estimates=np.pad(draws.estimates, padding),
            values=np.pad(draws.values, [(0, 0), *padding]),
        )
        table = draws.table(level, "equal-tailed")
        table["truth"] = np.c_[truth[:, places] @ membership(stored["merge"]["groups"]), truth[:, lacking]].ravel()
        table["n_cells"] = np.repeat(counts.sum(1), len(draws.types))
        table["flagged"] = np.repeat(result["reasons"] != "", len(draws.types))
        table["merged"] = len(draws.types) < len(names)
        yield table


def validate(
    adata: AnnData,
    *,
    label_key: str,
    sample_key: str,
    donor_key: str | None = None,
    method: str | Sequence[str] = "hierarchical",
    level: float = 0.9,
    regime: str | Sequence[str] = "natural",
    n_folds: int = 4,
    n_reference_donors: int | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    prediction_key: str | None = None,
    probability_key: str | None = None,
    evidence_key: str | None = None,
    classifier: Any = "blend",
    unlabelled: obs.Names = None,
    rng: Seed = 0,
    key_added: str = "validation",
) -> None:
    """Leave donors out, estimate their samples from the other donors, and compare with their labels.

    Counting the same classifier's labels (`"cc"`) is always included. The intervals are for `scope="cells"`, which is
    what labels can check. Only samples that are labelled in full are scored, if there are any.

    Parameters
    ----------
    adata
        Labelled cells of two or more donors.
    method
        The methods to check.
    level
        Of the intervals.
    regime
        `"natural"` takes the held-out samples as they are. `"shifted"` redraws a third of each sample's cells to a
        very different composition. Both can be given.
    n_folds
        Donors are left out in this many groups. With as many folds as donors, they are left out one at a time.
    n_reference_donors
        Fit each reference to only this many of the other donors, to see what fewer labels would cost.
    key_added
        Key of `uns` to write. The other options are those of :func:`fit_reference`.

    Returns
    -------
    Sets `uns[key_added]`, which :func:`cellprev.get.validation` and :func:`cellprev.pl.validation` read.
    """
    check_writable(adata, key_added)
    methods, seed = method_names([*method_names(method), "cc"]), root_seed(rng)
    proportion("level", level)
    for name in (regimes := obs.as_list(regime)):
        choice("regime", name, ("natural", "shifted"))
    keys = Keys(use_rep, prediction_key, probability_key, evidence_key, donor_key)
    study = Study.read(adata, keys, sample_key=sample_key, label_key=label_key, unlabelled=unlabelled, layer=layer)
    check_labels(adata, study.labels)
    labelled = study.labels.codes >= 0
    folds = donor_folds(study.donors, labelled, max(n_folds, 1))
    if folds.max() < 1 or (n_reference_donors is not None and n_reference_donors < 1):
        raise ValueError("Leaving donors out needs two or more labelled donors and folds, and a donor to learn from.")
    complete = labelled & fully_labelled(study.samples, labelled)
    scored = complete if complete.any() else labelled
    prior = {"alpha": 1.0}
    settings = Settings(MOST_DRAWS, seed, Merger(True, None, MAX_CONDITION), calibrate=False, prior=prior)

    tables = []
    for fold in progress(np.unique(folds[scored]), "Leaving donors out"):
        held, generator = scored & (folds == fold), np.random.default_rng([seed, fold])
        others = np.unique(study.donors.codes[labelled & (folds != fold)])
        usable = np.isin(study.donors.codes, generator.permutation(others)[:n_reference_donors])
        reference = fit(study, usable, classifier, generator)
        for name in regimes:
            cells = held if name == "natural" else _redrawn(study, held, generator)
            result = estimate(study, reference, methods, settings, cells=cells, hidden=cells, separate=False)[0]
            tables += [table.assign(regime=name) for table in _scored(study, result, cells, level)]
    table = pd.concat(tables)
    columns = {name: values.to_numpy(None if values.dtype.kind in "bif" else str) for name, values in table.items()}
    params: dict[str, Any] = {
        "level": level,
        "n_folds": int(folds.max()) + 1,
        "n_reference_donors": n_reference_donors,
        "rng": seed,
    }
    params |= {"label_key": label_key, "n_donors": len(np.unique(study.donors.codes[scored]))}
    result = {"table": columns, "types": study.labels.names, "params": params}
    write(
        adata,
        uns={key_added: result | stamp(adata, "validate", None, [sample_key, label_key, donor_key, prediction_key])},
    )
