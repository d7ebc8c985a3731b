"""The commands. Each imports the API late, so that `--help` is quick."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import cellprev as cpv

from .._folder import check_folder
from .._messages import warn
from . import _options as o

if TYPE_CHECKING:
    from anndata import AnnData
    from pandas import DataFrame

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

SHOWN_ROWS = 30
SHOWN_EFFECTS = [
    "cell_type",
    "group",
    "baseline",
    "baseline_share",
    "share",
    "fold_change",
    "fold_lower",
    "fold_upper",
    "q_value",
    "significant",
]


def _version(asked: bool) -> None:
    if asked:
        typer.echo(cpv.__version__)
        raise typer.Exit


@app.callback()
def cellprev(
    version: Annotated[bool, Option("--version", help="Print the version.", callback=_version)] = False,
) -> None:
    """Estimate the cell-type composition of unlabelled biopsies, with intervals, from a few labelled donors."""


def _show(table: DataFrame) -> None:
    typer.echo(table.head(SHOWN_ROWS).to_string(index=False, float_format="{:.3f}".format))
    if len(table) > SHOWN_ROWS:
        typer.echo(f"... and {len(table) - SHOWN_ROWS:,} more rows")


def _read_atlas(
    path: Path, options: Mapping[str, Any], labels: Path | None, samples: Path | None, study_key: str | None = None
) -> AnnData:
    """Read labelled cells, with the columns that `options` names and the two tables hold."""
    from ._inputs import load

    (adata,) = load(
        [path],
        sample_key=options["sample_key"],
        labels=labels,
        samples=samples,
        cell_keys=[options["label_key"], options["prediction_key"], options["evidence_key"]],
        sample_keys=[options["donor_key"], study_key],
        layer=options["layer"],
        values=options["values"],
    )
    return adata


def _query_options(options: Mapping[str, Any], query: AnnData, atlas_columns: Collection[str | None]) -> dict[str, Any]:
    """Return the options for a query whose reference is fitted elsewhere. Only one of the two need have a column."""
    kept = dict(options)
    del kept["classifier"]  # the reference brings its own
    for name in "label_key", "donor_key":
        if kept[name] not in query.obs and kept[name] in atlas_columns:
            kept[name] = None
    return kept


@app.command()
def run(
    context: typer.Context,
    query: o.Cells,
    out: o.Out,
    reference: Annotated[
        Path | None, Option(help="Labelled cells or a saved reference. By default, QUERY's own labels.")
    ] = None,
    label_key: Annotated[
        str | None,
        Option(help="Column with cell types. Labelled cells of QUERY count as known, and teach the reference."),
    ] = None,
    sample_key: o.SampleKey = "sample",
    donor_key: o.DonorKey = None,
    labels: o.Labels = None,
    samples: o.Samples = None,
    sample_name: Annotated[str | None, Option(help="Take all of QUERY as one sample of this name.")] = None,
    query_sample: Annotated[
        list[str] | None, Option(help="Estimate this sample in spite of its labels. Repeatable.")
    ] = None,
    pick: Annotated[
        int | None, Option(help="List this many cells of each sample that are worth checking, in to_check.csv.", min=1)
    ] = None,
    pick_for: Annotated[
        list[str] | None, Option(help="Pick for the sum of these types, such as the malignant ones. Repeatable.")
    ] = None,
    checked: Annotated[list[Path] | None, Option(help="A to_check.csv that you have filled in. Repeatable.")] = None,
    checked_key: Annotated[
        str | None, Option(help="Column with the true types of cells that were picked, or drawn at random.")
    ] = None,
    method: o.Methods = None,
    batch_key: Annotated[str | None, Option(help="Column that says which samples were made alike.")] = None,
    adapt: Annotated[
        bool, Option(help="Adapt the reference to another study, and look for types that it lacks.")
    ] = True,
    orthologues: Annotated[Path | None, Option(help="CSV or TSV of two columns that link two species' genes.")] = None,
    layer: o.Layer = None,
    values: o.Values = None,
    use_rep: o.UseRep = None,
    prediction_key: o.PredictionKey = None,
    probability_key: o.ProbabilityKey = None,
    evidence_key: o.EvidenceKey = None,
    classifier: o.Classifier = "blend",
    unlabelled: o.Unlabelled = None,
    group_key: o.GroupKey = None,
    design: o.Design = None,
    test: o.Test = None,
    covariate: o.Covariates = None,
    baseline: o.Baseline = None,
    pair: o.Pairs = None,
    among: o.Among = None,
    numerator: o.Numerator = None,
    denominator: o.Denominator = None,
    reference_type: o.ReferenceType = None,
    fdr: o.Fdr = 0.05,
    validate: Annotated[bool, Option(help="Check against counting on the labelled donors: four more fits.")] = True,
    validation: o.Validation = None,
    lineages: o.Lineages = None,
    title: o.Title = None,
    report: Annotated[bool, Option(help="With --no-report, write result.h5ad alone, for 'cellprev gather'.")] = True,
    seed: o.Seed = 0,
) -> None:
    """Estimate each sample's composition, and write tables, figures and report.html."""
    from .._input import read_table
    from ._checks import CHECKED, add_checks, write_picks
    from ._comparing import Comparison
    from ._inputs import check_validation, is_reference, load, read_validation
    from ._outputs import publish
    from ._presentation import KEY, present

    inputs = {
        "Cells": query,
        "Reference": reference,
        "Labels": labels,
        "Table of samples": samples,
        "Lineages": lineages,
    }
    check_folder(out, inputs=[*inputs.values(), orthologues, *(checked or ())])
    lineage_table = None if lineages is None else read_table(lineages)
    options = o.reference_options(context.params)
    methods = method or ["hierarchical"]
    comparison = Comparison.from_flags(context.params)
    if comparison.is_wanted:
        comparison.question.tested()  # refuses a faulty design before any long work
    if pick_for and pick is None:
        raise typer.BadParameter("it needs a number of cells in --pick.", param_hint="--pick-for")
    if checked and checked_key is None:
        if reference is None and label_key is None:
            raise typer.BadParameter(
                "picked cells need the --reference or --label-key that they were picked with. If these were drawn at "
                "random, name their column in --checked-key.",
                param_hint="--checked",
            )
        checked_key = CHECKED
    paths = [query]
    saved_reference = None
    if reference is not None and is_reference(reference):
        saved_reference = cpv.read_reference(reference)
    elif reference is not None:
        if not reference.exists():
            raise ValueError(f"There is no file or folder {str(reference)!r}.")
        if label_key is None:
            raise typer.BadParameter("it is needed unless --reference is a saved reference.", param_hint="--label-key")
        paths.append(reference)
    elif not any([label_key, checked_key, prediction_key, probability_key]):
        raise typer.BadParameter(
            "give it, a --reference, or predictions in --prediction-key.", param_hint="--label-key"
        )
    validated = read_validation(validation)

    adatas = load(
        paths,
        sample_key=sample_key,
        labels=labels,
        samples=samples,
        cell_keys=[label_key, prediction_key, evidence_key, checked_key],
        sample_keys=[donor_key, batch_key, *comparison.named],
        covariates=comparison.measured,
        name=sample_name,
        layer=layer,
        values=values,
    )
    adata = adatas[0]
    if checked:
        add_checks(adata, checked, sample_key, checked_key or CHECKED)
    atlas = adatas[-1]  # the query itself, unless --reference names labelled cells
    comparison.check(adata, sample_key)
    for stale in "comparison", "validation", cpv.report.LINEAGE_COMPARISON, KEY:
        adata.uns.pop(stale, None)

    prevalence_options: dict[str, Any] = dict(options)
    if reference is not None:
        atlas_columns = atlas.obs.columns if saved_reference is None else [saved_reference.keys.donor_key]
        prevalence_options = _query_options(options, adata, atlas_columns)
        if donor_key != prevalence_options["donor_key"] and comparison.is_wanted:
            warn(f"Only the reference has the column {donor_key!r}, so each compared sample counts as a donor.")
        prevalence_options["reference"] = saved_reference or cpv.tl.fit_reference(atlas, **options)
        check_validation(validated, prevalence_options["reference"])
    cpv.tl.prevalence(
        adata,
        **prevalence_options,
        checked_key=checked_key,
        method=methods,
        query_samples=query_sample,
        batch_key=batch_key,
        adapt=adapt,
        orthologues=orthologues,
    )
    present(adata, title=title, lineages=lineage_table, inputs=inputs)
    if comparison.is_wanted:
        comparison.run(adata)
    if pick is not None:
        cpv.tl.pick_cells(adata, pick, target=pick_for, rng=seed)
    settings = cpv.get.settings(adata)
    has_labels = saved_reference is None and not settings["learned_from_checks"]
    if report and validate and validated is None and has_labels and settings["reference_n_donors"] > 1:
        try:
            cpv.tl.validate(atlas, **options, method=methods)
            validated = atlas
        except ValueError as error:
            warn(f"The check against counting is left out. {error}")
    publish(adata, out, validated, report=report)
    if pick is not None:
        path = write_picks(adata, sample_key, out)
        typer.echo(f"Fill in the column {CHECKED!r} of {path}, and run again with --checked {path}")


@app.command()
def fit(
    context: typer.Context,
    atlas: o.Cells,
    out: Annotated[Path, Option(help="File to write, such as marrow.ref.h5.", show_default=False)],
    label_key: o.LabelKey,
    sample_key: o.SampleKey = "sample",
    donor_key: o.DonorKey = None,
    labels: o.Labels = None,
    samples: o.Samples = None,
    layer: o.Layer = None,
    values: o.Values = None,
    use_rep: o.UseRep = None,
    prediction_key: o.PredictionKey = None,
    probability_key: o.ProbabilityKey = None,
    evidence_key: o.EvidenceKey = None,
    classifier: o.Classifier = "blend",
    unlabelled: o.Unlabelled = None,
    seed: o.Seed = 0,
) -> None:
    """Fit a reference to labelled cells, and save it."""
    from ._inputs import is_reference

    check_folder(out.parent, names=())
    if out.exists() and not is_reference(out):
        raise ValueError(
            f"{str(out)!r} exists and is not a reference, so it is not replaced. Name a new file in --out."
        )
    options = o.reference_options(context.params)
    adata = _read_atlas(atlas, options, labels, samples)
    reference = cpv.tl.fit_reference(adata, **options)
    out.parent.mkdir(parents=True, exist_ok=True)
    reference.save(out)
    typer.echo(f"{reference}. Wrote {out}")


@app.command()
def validate(
    context: typer.Context,
    atlas: o.Cells,
    out: o.Out,
    label_key: o.LabelKey,
    sample_key: o.SampleKey = "sample",
    donor_key: o.DonorKey = None,
    labels: o.Labels = None,
    samples: o.Samples = None,
    method: o.Methods = None,
    folds: Annotated[int, Option(help="Leave donors out in this many groups.")] = 4,
    study_key: Annotated[str | None, Option(help="Column with each sample's study, to leave whole ones out.")] = None,
    layer: o.Layer = None,
    values: o.Values = None,
    use_rep: o.UseRep = None,
    prediction_key: o.PredictionKey = None,
    probability_key: o.ProbabilityKey = None,
    evidence_key: o.EvidenceKey = None,
    classifier: o.Classifier = "blend",
    unlabelled: o.Unlabelled = None,
    seed: o.Seed = 0,
) -> None:
    """Leave labelled donors out, and report error and coverage beside plain counting."""
    from ._outputs import publish_validation

    check_folder(out, inputs=[atlas, labels, samples])
    options = o.reference_options(context.params)
    adata = _read_atlas(atlas, options, labels, samples, study_key)
    cpv.tl.validate(adata, **options, method=method or "hierarchical", n_folds=folds, study_key=study_key)
    publish_validation(adata, out)
    _show(cpv.get.validation(adata)[["method", "error", "error_ratio", "level", "coverage", "width"]])


@app.command()
def compare(
    context: typer.Context,
    result: Annotated[
        Path, Argument(help="The folder that 'cellprev run' wrote, or an .h5ad with a result.", show_default=False)
    ],
    out: o.Out,
    group_key: o.GroupKey = None,
    design: o.Design = None,
    test: o.Test = None,
    donor_key: o.DonorKey = None,
    samples: o.Samples = None,
    covariate: o.Covariates = None,
    baseline: o.Baseline = None,
    pair: o.Pairs = None,
    among: o.Among = None,
    numerator: o.Numerator = None,
    denominator: o.Denominator = None,
    reference_type: o.ReferenceType = None,
    fdr: o.Fdr = 0.05,
    lineages: o.Lineages = None,
    title: o.Title = None,
) -> None:
    """Test which cell types differ between groups of samples, and write the report with the answer."""
    from .._read import add_sample_metadata
    from ._comparing import Comparison
    from ._inputs import read_result, validation_beside
    from ._outputs import publish
    from ._presentation import present

    check_folder(out, inputs=[samples, lineages])
    comparison = Comparison.from_flags(context.params)
    adata = read_result(result)
    settings = cpv.get.settings(adata)
    comparison = comparison._replace(donor_key=donor_key or settings["donor_key"])
    if samples is not None:
        keys = [*filter(None, [donor_key]), *comparison.named]
        add_sample_metadata([adata], samples, settings["sample_key"], keys, comparison.measured)
    present(adata, title=title, lineages=lineages, inputs={"Table of samples": samples, "Lineages": lineages})
    comparison.run(adata, donor_key)
    _show(cpv.get.comparison(adata).sort_values("p_value")[SHOWN_EFFECTS])
    publish(adata, out, validation_beside(result, adata))


@app.command()
def gather(
    results: Annotated[
        list[Path], Argument(help="Folders that 'cellprev run' wrote with one reference.", show_default=False)
    ],
    out: o.Out,
    validation: o.Validation = None,
    lineages: o.Lineages = None,
    title: o.Title = None,
) -> None:
    """Join the results of separate runs into one table and report."""
    from ._inputs import read_result, read_validation
    from ._outputs import publish
    from ._presentation import present

    check_folder(out, inputs=[lineages, *results, *(path / "result.h5ad" for path in results)])
    adata = cpv.tl.gather([read_result(path) for path in results])
    inputs = {f"Result {number}": path for number, path in enumerate(results, start=1)}
    present(adata, title=title, lineages=lineages, inputs=inputs | {"Lineages": lineages})
    publish(adata, out, read_validation(validation))


@app.command()
def demo(out: Annotated[Path, Option(help="Folder to write to.")] = Path("results/demo")) -> None:
    """Run the main job on a simulated cohort of tumours, offline."""
    from ._demo import run_demo

    check_folder(out)
    run_demo(out)
