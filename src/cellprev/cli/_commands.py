"""The commands. Each imports the API late, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import cellprev as cpv

from . import _options as o

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

SHOWN_ROWS = 30


def _version(asked: bool) -> None:
    if asked:
        typer.echo(cpv.__version__)
        raise typer.Exit


@app.callback()
def cellprev(
    version: Annotated[bool, Option("--version", help="Print the version.", callback=_version)] = False,
) -> None:
    """Estimate the cell-type composition of unlabelled biopsies, with intervals, from a few labelled donors."""


def _show(table: Any) -> None:
    typer.echo(table.head(SHOWN_ROWS).to_string(index=False, float_format="{:.3f}".format))
    if len(table) > SHOWN_ROWS:
        typer.echo(f"... and {len(table) - SHOWN_ROWS:,} more rows")


def _publish(adata: Any, out: Path, validation: Any) -> None:
    """Write the report, and what a later `compare` needs to write it again."""
    from ._inputs import write_result

    cpv.report.write(adata, out, validation=validation)
    write_result(adata, out / "result.h5ad")
    if validation is not None and validation is not adata:
        write_result(validation, out / "validation.h5ad")
    flagged = cpv.get.flags(adata).groupby("sample")["flagged"].any()
    typer.echo(f"{flagged.sum()} of {len(flagged)} samples flagged. See {out / 'report.html'}")


@app.command()
def run(
    query: o.Cells,
    out: o.Out,
    reference: Annotated[
        Path | None, Option(help="Labelled cells or a saved reference. By default, QUERY's own labels.")
    ] = None,
    label_key: Annotated[
        str | None, Option(help="Column with cell types. Labelled cells of QUERY count as known.")
    ] = None,
    sample_key: o.SampleKey = "sample",
    donor_key: o.DonorKey = None,
    labels: o.Labels = None,
    samples: o.Samples = None,
    sample_name: Annotated[str | None, Option(help="Take all of QUERY as one sample of this name.")] = None,
    query_sample: Annotated[
        list[str] | None, Option(help="Estimate this sample in spite of its labels. Repeatable.")
    ] = None,
    method: o.Methods = None,
    layer: o.Layer = None,
    use_rep: o.UseRep = None,
    prediction_key: o.PredictionKey = None,
    probability_key: o.ProbabilityKey = None,
    evidence_key: o.EvidenceKey = None,
    classifier: o.Classifier = "blend",
    unlabelled: o.Unlabelled = None,
    group_key: Annotated[str | None, Option(help="Column with each sample's group, to compare groups.")] = None,
    covariate: o.Covariates = None,
    baseline: o.Baseline = None,
    reference_type: o.ReferenceType = None,
    fdr: o.Fdr = 0.05,
    validate: Annotated[bool, Option(help="Check against counting on the labelled donors: four more fits.")] = True,
    validation: o.Validation = None,
    report: Annotated[bool, Option(help="With --no-report, write result.h5ad alone, for 'cellprev gather'.")] = True,
    seed: o.Seed = 0,
) -> None:
    """Estimate each sample's composition, and write tables, figures and report.html."""
    from .._input import obs
    from ._inputs import check_out, is_reference, load, read_cells, write_result

    check_out(out)
    fitted = cpv.read_reference(reference) if reference is not None and is_reference(reference) else None
    if fitted is None and label_key is None:
        raise typer.BadParameter("it is needed unless --reference is a saved reference.", param_hint="--label-key")
    adatas = load(
        [query] if reference is None or fitted is not None else [query, reference],
        sample_key=sample_key,
        labels=labels,
        samples=samples,
        cell_keys=[label_key, prediction_key, evidence_key],
        sample_keys=[donor_key, group_key],
        covariates=covariate or [],
        name=sample_name,
    )
    adata, atlas, checked = adatas[0], adatas[-1], None if validation is None else read_cells(validation)
    for key in filter(None, [group_key, *(covariate or [])]):  # before the long work
        obs.per_sample(
            obs.column(adata, key, "group_key" if key == group_key else "covariates"),
            obs.units(adata, sample_key, "sample_key"),
        )
    for stale in "comparison", "validation":
        adata.uns.pop(stale, None)
    options: dict[str, Any] = {"sample_key": sample_key, "label_key": label_key, "donor_key": donor_key, "layer": layer}
    options |= {"use_rep": use_rep, "prediction_key": prediction_key, "probability_key": probability_key, "rng": seed}
    options |= {"evidence_key": evidence_key, "classifier": classifier, "unlabelled": unlabelled}
    own, methods = options, method or ["hierarchical"]
    if reference is not None:
        own = options | {name: None for name in ("label_key", "donor_key") if options[name] not in adata.obs}
        own |= {"classifier": "blend", "reference": fitted or cpv.tl.fit_reference(atlas, **options)}
    cpv.tl.prevalence(adata, **own, method=methods, query_samples=query_sample)
    if group_key is not None:
        cpv.tl.compare(
            adata, group_key=group_key, covariates=covariate, baseline=baseline, reference_type=reference_type, fdr=fdr
        )
    if not report:
        write_result(adata, out / "result.h5ad")
        return
    if validate and checked is None and fitted is None and cpv.get.settings(adata)["reference_n_donors"] > 1:
        cpv.tl.validate(checked := atlas, **options, method=methods)
    _publish(adata, out, checked)


@app.command()
def fit(
    atlas: o.Cells,
    out: Annotated[Path, Option(help="File to write, such as marrow.ref.h5.", show_default=False)],
    label_key: o.LabelKey,
    sample_key: o.SampleKey = "sample",
    donor_key: o.DonorKey = None,
    labels: o.Labels = None,
    samples: o.Samples = None,
    layer: o.Layer = None,
    use_rep: o.UseRep = None,
    prediction_key: o.PredictionKey = None,
    probability_key: o.ProbabilityKey = None,
    evidence_key: o.EvidenceKey = None,
    classifier: o.Classifier = "blend",
    unlabelled: o.Unlabelled = None,
    seed: o.Seed = 0,
) -> None:
    """Fit a reference to labelled cells, and save it."""
    from ._inputs import check_out, is_reference

    check_out(out.parent)
    if out.exists() and not is_reference(out):
        raise ValueError(
            f"{str(out)!r} exists and is not a reference, so it is not replaced. Name a new file in --out."
        )
    adata, options = _labelled(locals())
    reference = cpv.tl.fit_reference(adata, **options)
    out.parent.mkdir(parents=True, exist_ok=True)
    reference.save(out)
    typer.echo(f"{reference}. Wrote {out}")


def _labelled(given: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Return the atlas of `fit` or `validate`, and the options that both pass on."""
    from ._inputs import load

    per_cell = "label_key", "prediction_key", "evidence_key"
    passed = *per_cell, "sample_key", "donor_key", "layer", "use_rep", "probability_key", "classifier", "unlabelled"
    files = {name: given[name] for name in ("sample_key", "labels", "samples")}
    adata = load(
        [given["atlas"]], **files, cell_keys=[given[key] for key in per_cell], sample_keys=[given["donor_key"]]
    )[0]
    return adata, {name: given[name] for name in passed} | {"rng": given["seed"]}


@app.command()
def validate(
    atlas: o.Cells,
    out: o.Out,
    label_key: o.LabelKey,
    sample_key: o.SampleKey = "sample",
    donor_key: o.DonorKey = None,
    labels: o.Labels = None,
    samples: o.Samples = None,
    method: o.Methods = None,
    folds: Annotated[int, Option(help="Leave donors out in this many groups.")] = 4,
    layer: o.Layer = None,
    use_rep: o.UseRep = None,
    prediction_key: o.PredictionKey = None,
    probability_key: o.ProbabilityKey = None,
    evidence_key: o.EvidenceKey = None,
    classifier: o.Classifier = "blend",
    unlabelled: o.Unlabelled = None,
    seed: o.Seed = 0,
) -> None:
    """Leave labelled donors out, and report error and coverage beside plain counting."""
    from ._inputs import check_out, write_result

    check_out(out)
    adata, options = _labelled(locals())
    cpv.tl.validate(adata, **options, method=method or "hierarchical", n_folds=folds)
    cpv.report.write_csv(cpv.get.validation(adata), out / "validation.csv")
    cpv.report.write_csv(cpv.get.validation(adata, by="cell_type"), out / "validation_by_type.csv")
    cpv.report.write_figure(cpv.pl.validation(adata)[0].figure, out / "validation.svg")
    write_result(adata, out / "validation.h5ad")
    _show(cpv.get.validation(adata)[["method", "error", "error_ratio", "level", "coverage", "width"]])


@app.command()
def compare(
    result: Annotated[
        Path, Argument(help="The folder that 'cellprev run' wrote, or an .h5ad with a result.", show_default=False)
    ],
    out: o.Out,
    group_key: Annotated[str, Option(help="Column with each sample's group.", show_default=False)],
    donor_key: o.DonorKey = None,
    samples: o.Samples = None,
    covariate: o.Covariates = None,
    baseline: o.Baseline = None,
    reference_type: o.ReferenceType = None,
    fdr: o.Fdr = 0.05,
) -> None:
    """Test which cell types differ between groups of samples, and write the report with the answer."""
    from ._inputs import add_facts, check_out, read_cells, read_result

    check_out(out)
    adata = read_result(result)
    if samples is not None:
        keys = [key for key in (group_key, donor_key) if key]
        add_facts([adata], samples, cpv.get.settings(adata)["sample_key"], keys, covariate or [])
    test: dict[str, Any] = {"covariates": covariate, "baseline": baseline, "reference_type": reference_type, "fdr": fdr}
    cpv.tl.compare(adata, group_key=group_key, donor_key=donor_key, **test)
    _show(cpv.get.comparison(adata).sort_values("p_value").drop(columns="p_value"))
    checked = result / "validation.h5ad"
    _publish(adata, out, read_cells(checked) if checked.is_file() else None)


@app.command()
def gather(
    results: Annotated[
        list[Path], Argument(help="Folders that 'cellprev run' wrote with one reference.", show_default=False)
    ],
    out: o.Out,
    validation: o.Validation = None,
) -> None:
    """Join the results of separate runs into one table and report."""
    from ._inputs import check_out, read_cells, read_result

    check_out(out)
    _publish(
        cpv.tl.gather([read_result(path) for path in results]),
        out,
        None if validation is None else read_cells(validation),
    )


@app.command()
def demo(out: Annotated[Path, Option(help="Folder to write to.")] = Path("results/demo")) -> None:
    """Run the main job on a simulated glioblastoma cohort, offline."""
    from ._inputs import check_out

    check_out(out)
    adata = cpv.datasets.simulated_glioblastoma()
    cpv.tl.prevalence(adata, sample_key="sample", label_key="cell_type", method=["hierarchical", "cc"])
    table = cpv.get.prevalence(adata, samples="BT_S6").merge(cpv.get.truth(adata, label_key="true_type"))
    typer.echo("Simulated data, with the cell counts of Darmanis et al. (2017). BT_S6 has no labels. 95% intervals:")
    _show(table.sort_values("cell_type", kind="stable"))
    figure = cpv.pl.prevalence(adata, truth_key="true_type")[0].figure
    figure.axes[0].set_title("BT_S6 (simulated)", size=9)
    cpv.report.write_figure(figure, out / "demo.png")
    typer.echo(f"Saved the figure as {out / 'demo.png'}")
    _publish(adata, out, None)
