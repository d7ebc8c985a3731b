"""The commands. Each imports the API late, so that `--help` is quick."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import cellprev as cpv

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


def _show(table: "DataFrame") -> None:
    typer.echo(table.head(SHOWN_ROWS).to_string(index=False, float_format="{:.3f}".format))
    if len(table) > SHOWN_ROWS:
        typer.echo(f"... and {len(table) - SHOWN_ROWS:,} more rows")


def _publish(adata: "AnnData", out: Path, validation: "AnnData | None") -> None:
    """Write the report, and what a later `compare` needs to write it again."""
    from ._inputs import write_result

    cpv.report.write(adata, out, validation=validation)
    write_result(adata, out / "result.h5ad")
    if validation is not None and validation is not adata:
        write_result(validation, out / "validation.h5ad")
    flagged = cpv.get.flags(adata).groupby("sample")["flagged"].any()
    typer.echo(f"{flagged.sum()} of {len(flagged)} samples flagged. See {out / 'report.html'}")


def _read_atlas(
    path: Path, options: Mapping[str, Any], labels: Path | None, samples: Path | None, study_key: str | None = None
) -> "AnnData":
    """Read labelled cells, with the columns that `options` names and the two tables hold."""
    from ._inputs import load

    (adata,) = load(
        [path],
        sample_key=options["sample_key"],
        labels=labels,
        samples=samples,
        cell_keys=[options["label_key"], options["prediction_key"], options["evidence_key"]],
        sample_keys=[options["donor_key"], study_key],
    )
    return adata


def _query_options(options: Mapping[str, Any], query: "AnnData") -> dict[str, Any]:
    """Return the options for a query whose reference is fitted elsewhere."""
    kept = dict(options)
    del kept["classifier"]  # the reference brings its own
    for name in "label_key", "donor_key":
        if kept[name] not in query.obs:  # only the atlas need have these columns
            kept[name] = None
    return kept


@app.command()
def run(
    context: typer.Context,
    query: Annotated[
        Path,
        Argument(
            help="An .h5ad file, a zarr store, 10x output, a 3CA folder, or a sample sheet of such.", show_default=False
        ),
    ],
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
    report: Annotated[bool, Option(help="With --no-report, write result.h5ad alone, for 'cellprev gather'.")] = True,
    seed: o.Seed = 0,
) -> None:
    """Estimate each sample's composition, and write tables, figures and report.html."""
    from .._input import Keys
    from ._checks import CHECKED, add_checks, write_picks
    from ._comparing import Comparison
    from ._inputs import check_out, is_reference, load, read_cells, write_result
    from ._sheet import is_sheet, join_sheet

    check_out(out)
    options = o.ReferenceOptions(
        sample_key=sample_key,
        label_key=label_key,
        donor_key=donor_key,
        layer=layer,
        use_rep=use_rep,
        prediction_key=prediction_key,
        probability_key=probability_key,
        evidence_key=evidence_key,
        classifier=classifier,
        unlabelled=unlabelled,
        rng=seed,
    )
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
    elif label_key is None and (reference is not None or checked_key is None):
        raise typer.BadParameter("it is needed unless --reference is a saved reference.", param_hint="--label-key")
    elif reference is not None:
        paths.append(reference)
    if is_sheet(query):
        keys = Keys(use_rep, prediction_key, probability_key)
        if saved_reference is not None and keys == Keys():
            keys = saved_reference.keys
        paths[0] = Path(context.with_resource(TemporaryDirectory(ignore_cleanup_errors=True)), "cohort.h5ad")
        join_sheet(query, paths[0], sample_key=sample_key, keys=keys, layer=layer, covariates=comparison.measured)

    adatas = load(
        paths,
        sample_key=sample_key,
        labels=labels,
        samples=samples,
        cell_keys=[label_key, prediction_key, evidence_key, checked_key],
        sample_keys=[donor_key, batch_key, *comparison.named],
        covariates=comparison.measured,
        name=sample_name,
    )
    adata = adatas[0]
    if checked:
        add_checks(adata, checked, sample_key, checked_key or CHECKED)
    atlas = adatas[-1]  # the query itself, unless --reference names labelled cells
    validated = None if validation is None else read_cells(validation)
    comparison.check(adata, sample_key)
    for stale in "comparison", "validation":
        adata.uns.pop(stale, None)

    prevalence_options: dict[str, Any] = dict(options)
    if reference is not None:
        prevalence_options = _query_options(options, adata)
        prevalence_options["reference"] = saved_reference or cpv.tl.fit_reference(atlas, **options)
    if is_sheet(query):
        prevalence_options["layer"] = None  # it has become the joined file's X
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
    if comparison.is_wanted:
        comparison.run(adata)
    if pick is not None:
        cpv.tl.pick_cells(adata, pick, target=pick_for, rng=seed)
        path = write_picks(adata, sample_key, out)
        typer.echo(f"Fill in the column {CHECKED!r} of {path}, and run again with --checked {path}")
    if not report:
        write_result(adata, out / "result.h5ad")
        return
    settings = cpv.get.settings(adata)
    has_labels = saved_reference is None and not settings["learned_from_checks"]
    can_validate = has_labels and settings["reference_n_donors"] > 1
    if validate and can_validate and validated is None:
        cpv.tl.validate(atlas, **options, method=methods)
        validated = atlas
    _publish(adata, out, validated)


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
    options = o.ReferenceOptions(
        sample_key=sample_key,
        label_key=label_key,
        donor_key=donor_key,
        layer=layer,
        use_rep=use_rep,
        prediction_key=prediction_key,
        probability_key=probability_key,
        evidence_key=evidence_key,
        classifier=classifier,
        unlabelled=unlabelled,
        rng=seed,
    )
    adata = _read_atlas(atlas, options, labels, samples)
    reference = cpv.tl.fit_reference(adata, **options)
    out.parent.mkdir(parents=True, exist_ok=True)
    reference.save(out)
    typer.echo(f"{reference}. Wrote {out}")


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
    study_key: Annotated[str | None, Option(help="Column with each sample's study, to leave whole ones out.")] = None,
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
    options = o.ReferenceOptions(
        sample_key=sample_key,
        label_key=label_key,
        donor_key=donor_key,
        layer=layer,
        use_rep=use_rep,
        prediction_key=prediction_key,
        probability_key=probability_key,
        evidence_key=evidence_key,
        classifier=classifier,
        unlabelled=unlabelled,
        rng=seed,
    )
    adata = _read_atlas(atlas, options, labels, samples, study_key)
    cpv.tl.validate(adata, **options, method=method or "hierarchical", n_folds=folds, study_key=study_key)
    cpv.report.write_csv(cpv.get.validation(adata), out / "validation.csv")
    cpv.report.write_csv(cpv.get.validation(adata, by="cell_type"), out / "validation_by_type.csv")
    cpv.report.write_figure(cpv.pl.validation(adata)[0].figure, out / "validation.svg")
    write_result(adata, out / "validation.h5ad")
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
) -> None:
    """Test which cell types differ between groups of samples, and write the report with the answer."""
    from ._comparing import Comparison
    from ._inputs import add_sample_metadata, check_out, read_cells, read_result

    check_out(out)
    comparison = Comparison.from_flags(context.params)
    adata = read_result(result)
    settings = cpv.get.settings(adata)
    comparison = comparison._replace(donor_key=donor_key or settings["donor_key"])
    if samples is not None:
        keys = [*filter(None, [donor_key]), *comparison.named]
        add_sample_metadata([adata], samples, settings["sample_key"], keys, comparison.measured)
    comparison.run(adata, donor_key)
    _show(cpv.get.comparison(adata).sort_values("p_value")[SHOWN_EFFECTS])
    validation = result / "validation.h5ad"
    validated = read_cells(validation) if validation.is_file() else None
    _publish(adata, out, validated)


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
    adata = cpv.tl.gather([read_result(path) for path in results])
    validated = None if validation is None else read_cells(validation)
    _publish(adata, out, validated)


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
