"""The main job on a simulated cohort, whose truth is known."""

from pathlib import Path
from typing import Any

import typer
from anndata import AnnData

from .. import datasets, get, pl, tl
from ._outputs import publish
from ._presentation import present


def _show_scores(adata: AnnData) -> None:
    estimated = get.flags(adata, method="cc").query("n_labelled == 0")["sample"].tolist()
    table = get.prevalence(adata, samples=estimated).merge(get.truth(adata, label_key="true_type"))
    table = table.assign(
        method=table["method"].map(pl.method_name),
        error=(table["estimate"] - table["truth"]).abs() / 2 / len(estimated),
        held=table["truth"].between(table["lower"], table["upper"]),
    )
    typer.echo(
        f"Simulated data: {len(estimated)} unlabelled biopsies, and how often their 95% intervals held the truth."
    )
    scores = table.groupby("method", sort=False, as_index=False).agg({"error": "sum", "held": "mean"})
    typer.echo(scores.to_string(index=False, float_format="{:.1%}".format))


def run_demo(out: Path) -> None:
    adata = datasets.simulated_tumours()
    keys: dict[str, Any] = {"sample_key": "sample", "label_key": "cell_type", "donor_key": "donor"}
    tl.prevalence(adata, **keys, method=["hierarchical", "cc"])
    tl.validate(adata, **keys)
    tl.compare(adata, group_key="response")
    present(adata, title="Demo: a simulated trial", lineages="lineage", inputs={})

    _show_scores(adata)
    figure = pl.prevalence(adata, truth_key="true_type")[0].figure
    figure.supxlabel("Share of cells, with 95% intervals. Simulated data", size=pl.FONT)
    publish(adata, out, adata, figures={"demo.png": figure})
    typer.echo(f"Saved the figure as {out / 'demo.png'}")
