"""The folders that the command line writes."""

from collections.abc import Mapping
from pathlib import Path

import typer
from anndata import AnnData
from matplotlib.figure import Figure

from .. import get, pl
from .. import report as reporting
from .._folder import own_files, replacing_folder
from .._read import repeated_names_allowed, write_store
from .._result import UNCORRECTED, PrevalenceResult, load, other_reference
from ._inputs import read_result
from ._presentation import KEY, presentation

RESULT_KEYS = (
    "prevalence",
    "prevalence_probabilities",
    "comparison",
    "validation",
    "simulated",
    KEY,
    reporting.LINEAGE_COMPARISON,
)


@repeated_names_allowed()
def _write_result(adata: AnnData, path: Path) -> None:
    """Save cellprev's results and `obs`, without the expression."""
    uns = {name: value for name, value in adata.uns.items() if name in RESULT_KEYS or name.endswith("_colors")}
    obsm = {name: adata.obsm[name] for name in RESULT_KEYS if name in adata.obsm}
    write_store(AnnData(obs=adata.obs, obsm=obsm, uns=uns), path)


def _write_validation(validation: AnnData, folder: Path) -> None:
    reporting.write_csv(get.validation(validation), folder / "validation.csv")
    reporting.write_csv(get.validation(validation, by="cell_type"), folder / "validation_by_type.csv")
    _write_result(validation, folder / "validation.h5ad")


def publish(
    adata: AnnData,
    out: Path,
    validation: AnnData | None,
    *,
    report: bool = True,
    figures: Mapping[str, Figure] | None = None,
) -> None:
    """Replace the run in `out` with the report, and with what a later `compare` needs to write it again."""
    checksum = load(adata, "prevalence", PrevalenceResult).result.checksum
    with replacing_folder(out, result=checksum) as draft:
        if report:
            reporting.write(adata, draft, validation=validation, **presentation(adata))
        if report and validation is not None:
            _write_validation(validation, draft)
        _write_result(adata, draft / "result.h5ad")
        for name, figure in (figures or {}).items():
            reporting.write_figure(figure, draft / name)
    if report:
        method = get.settings(adata)["methods"][0]  # which is the one that the report describes
        flagged = get.flags(adata, method=method)["flagged"]
        state = "uncorrected" if method == UNCORRECTED else "flagged"
        typer.echo(f"{flagged.sum()} of {len(flagged)} samples {state}. See {out / 'report.html'}")


def publish_validation(validation: AnnData, out: Path) -> None:
    """Write a validation. In the folder of a run with its reference, it joins that run's report."""
    if "result.h5ad" in own_files(out):
        result = read_result(out)
        if why_not := other_reference(result, validation):
            raise ValueError(f"{str(out)!r} holds a run with another reference: {why_not}. Choose another folder.")
        publish(result, out, validation)
        return
    with replacing_folder(out) as draft:
        _write_validation(validation, draft)
        reporting.write_figure(pl.validation(validation)[0].figure, draft / "validation.svg")
