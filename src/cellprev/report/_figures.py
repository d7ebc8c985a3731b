"""The figures of a result, as vector images."""

import io
import json
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib import pyplot as plt
from matplotlib import rc_context

from .. import get, pl
from .._messages import logger, progress
from ..pl import TooLargeError
from ._groups import LINEAGE_COMPARISON

DRAWN_SAMPLES = 60


def drawn_samples(adata: AnnData, key: str) -> list[str] | None:
    """Return None if all samples fit in a figure. Otherwise choose some: flagged first, then unlabelled."""
    table = get.flags(adata, method=get.settings(adata, key=key)["methods"][0], key=key)
    if len(table) <= DRAWN_SAMPLES:
        return None
    order = np.lexsort((table["n_labelled"] == table["n_cells"], ~table["flagged"]))
    chosen = set(table["sample"].iloc[order[:DRAWN_SAMPLES]])
    return [name for name in pl.natural(table["sample"]) if name in chosen]


def _by_group(adata: AnnData, key: str, comparison_key: str) -> Callable[[], Any] | None:
    """Return the figure of the compared samples, where there is a comparison whose settings are enough to draw it."""
    if comparison_key not in adata.uns:
        return None
    test = get.settings(adata, key=comparison_key)
    if "tested" not in test or test["key"] != key or test["ratio"]:
        return None
    options = {"groupby": json.loads(test["tested"]), "among": json.loads(test["among"] or "null")}
    groups = json.loads(test["groups"]) if str(test["groups"]).startswith("{") else test["groups"]
    return partial(
        pl.prevalence, adata, method=test["method"], groups=groups, key=key, comparison_key=comparison_key, **options
    )


def render(adata: AnnData, key: str, validation: AnnData | None, lineages: pd.DataFrame | None) -> dict[str, str]:
    """Return each figure as SVG. One that would be too large to read is left out."""
    shown: dict[str, Any] = {"samples": drawn_samples(adata, key), "key": key}
    drawers: dict[str, Callable[[], Any]] = {}
    if (get.draws(adata, key=key).estimates > -1e-9).all():
        drawers["composition"] = partial(pl.composition, adata, lineages=lineages, **shown)
    drawers["prevalence"] = partial(pl.prevalence, adata, **shown)
    if get.settings(adata, key=key)["classifier"] != "none":
        drawers["confusion"] = partial(pl.confusion, adata, key=key)
    if validation is not None:
        drawers["validation"] = partial(pl.validation, validation)
    if "comparison" in adata.uns:
        drawers["comparison"] = partial(pl.comparison, adata)
    for name, comparison_key in ("groups", "comparison"), ("lineages", LINEAGE_COMPARISON):
        if (draw := _by_group(adata, key, comparison_key)) is not None:
            drawers[name] = draw
    images = {}
    # Text stays text, and the same result gives the same bytes.
    with plt.ioff(), rc_context({"svg.fonttype": "none", "svg.hashsalt": "cellprev"}):
        for name, draw in progress(drawers.items(), "Drawing"):
            try:
                figure = np.ravel(draw())[0].figure
            except TooLargeError as error:
                logger.warning("The %s figure is left out. %s", name, error)
                continue
            plt.close(figure)
            image = io.StringIO()
            figure.savefig(image, format="svg", metadata={"Date": None})
            images[name] = image.getvalue()
    return images
