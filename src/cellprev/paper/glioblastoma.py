"""The paper's single-cell analysis, on any cohort with an atlas, a labelled and an unlabelled part (4.4, E.4)."""

from collections.abc import Mapping

import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure

from .. import get, pl, pp, tl
from ..pl import FONT

METHODS = ["bayes", "cc", "em", "bbs", "rir", "rir_soft"]


def run(adata: AnnData, *, roles: Mapping[str, str], seed: int) -> pd.DataFrame:
    """Estimate the unlabelled samples with the paper's classifier, and return the estimates beside the truth.

    `adata` needs `sample` and `cell_type` in `obs`, and gets the result. `roles` maps each sample to `"atlas"`,
    `"labelled"` or `"unlabelled"`. As in the paper, types are merged only if the confusion matrix is singular.
    """
    atlas, labelled, query = (
        [name for name in roles if roles[name] == role] for role in ("atlas", "labelled", "unlabelled")
    )
    tl.prevalence(
        adata,
        sample_key="sample",
        label_key="cell_type",
        method=METHODS,
        classifier="paper",
        atlas_samples=atlas,
        labelled_samples=labelled,
        query_samples=query,
        max_condition=1e8,
        rng=seed,
    )
    pp.pca(adata, rng=seed)
    views = {"all types": False, "merged types": True}
    return pd.concat(
        get.prevalence(adata, samples=query, merged=merged)
        .merge(get.truth(adata, merged=merged), how="left")
        .assign(view=view)
        for view, merged in views.items()
    )


def figures(adata: AnnData, *, title: str) -> dict[str, Figure]:
    """Draw the result that `run` stored. `title` says what the data are."""
    axes = {
        "estimates": pl.prevalence(adata)[0],
        "estimates_merged": pl.prevalence(adata, merged=True)[0],
        "posterior": pl.posterior(adata, method="bayes"),
        "confusion": pl.confusion(adata),
        "pca_1_2": pl.pca(adata)[0],
        "pca_3_4": pl.pca(adata, components=(3, 4))[0],
    }
    for ax in axes.values():
        ax.figure.text(0.5, 0, title, ha="center", va="top", size=FONT, style="italic")
    return {name: ax.figure for name, ax in axes.items()}
