"""Options that several commands share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypedDict, cast

from typer import Argument, Option

# The flag that sets each of the API's arguments. Messages name these in their place.
FLAGS = {
    "among": "--among",
    "baseline": "--baseline",
    "batch_key": "--batch-key",
    "checked_key": "--checked-key",
    "classifier": "--classifier",
    "covariates": "--covariate",
    "design": "--design",
    "donor_key": "--donor-key",
    "evidence_key": "--evidence-key",
    "fdr": "--fdr",
    "group_key": "--group-key",
    "label_key": "--label-key",
    "labels": "--labels",
    "layer": "--layer",
    "lineages": "--lineages",
    "method": "--method",
    "n_folds": "--folds",
    "orthologues": "--orthologues",
    "pairs": "--pair",
    "prediction_key": "--prediction-key",
    "probability_key": "--probability-key",
    "query_samples": "--query-sample",
    "ratio": "--numerator",
    "reference": "--reference",
    "reference_type": "--reference-type",
    "sample_key": "--sample-key",
    "sample_name": "--sample-name",
    "samples": "--samples",
    "study_key": "--study-key",
    "target": "--pick-for",
    "test": "--test",
    "unlabelled": "--unlabelled",
    "use_rep": "--use-rep",
    "values": "--values",
}


class ReferenceOptions(TypedDict):
    """The arguments that `tl.fit_reference`, `tl.prevalence` and `tl.validate` have in common."""

    sample_key: str
    label_key: Any  # None only beside a saved reference, where `tl.prevalence` alone is called
    donor_key: str | None
    layer: str | None
    values: str | None
    use_rep: str | None
    prediction_key: str | None
    probability_key: str | None
    evidence_key: str | None
    classifier: str
    unlabelled: list[str] | None
    rng: int


def reference_options(flags: Mapping[str, Any]) -> ReferenceOptions:
    """Take them from a command's flags."""
    given = {**flags, "rng": flags["seed"], "unlabelled": list(flags["unlabelled"] or ()) or None}
    return cast(ReferenceOptions, {name: given[name] for name in ReferenceOptions.__annotations__})


Cells = Annotated[
    Path,
    Argument(
        help="A file of cells (.h5ad, zarr, 10x, text), a folder of runs or of GEO's files, or a sample sheet.",
        show_default=False,
    ),
]
Out = Annotated[Path, Option(help="Folder to write to. An earlier run in it is replaced whole.", show_default=False)]
LabelKey = Annotated[str, Option(help="Column with each cell's type.", show_default=False)]
SampleKey = Annotated[str, Option(help="Column with each cell's sample.")]
DonorKey = Annotated[str | None, Option(help="Column with each sample's donor. Without it, each sample is one.")]
Labels = Annotated[
    Path | None, Option(help="CSV or TSV with a row per cell: its barcode, and columns such as its type.")
]
Samples = Annotated[Path | None, Option(help="CSV or TSV with a row per sample, and columns such as its group.")]
Layer = Annotated[str | None, Option(help="Read this layer in place of X.")]
Values = Annotated[str | None, Option(help="What the matrix holds, if the guess is wrong: counts, log, log2 or log10.")]
UseRep = Annotated[str | None, Option(help="Read this embedding in obsm in place of expression.")]
PredictionKey = Annotated[str | None, Option(help="Column with your own classifier's labels.")]
ProbabilityKey = Annotated[
    str | None, Option(help="Table in obsm with your classifier's probabilities, or their columns' prefix.")
]
EvidenceKey = Annotated[str | None, Option(help="Column with an outside call for each cell, such as copy number.")]
Classifier = Annotated[str, Option(help="'blend', or 'paper' for 20 trees on 50 components.")]
Unlabelled = Annotated[
    list[str] | None, Option(help="A label that means 'no label'. Repeat it for several. '' keeps all.")
]
Methods = Annotated[list[str] | None, Option(help="Estimator; by default 'hierarchical'. Repeat it for several.")]
Covariates = Annotated[list[str] | None, Option(help="Column to adjust the comparison for. Repeat it for several.")]
GroupKey = Annotated[str | None, Option(help="Column with each sample's group. Numbers are a trend.")]
Design = Annotated[str | None, Option(help="A formula of the samples' columns, such as '~ arm * visit + age'.")]
Test = Annotated[str | None, Option(help="The term of --design to test, such as 'arm:visit'.")]
Baseline = Annotated[
    list[str] | None,
    Option(help="The group that the others are compared with. By default, one named like a control. Repeatable."),
]
Pairs = Annotated[list[str] | None, Option(help="'all', or groups to compare, such as 'severe vs mild'. Repeatable.")]
Among = Annotated[list[str] | None, Option(help="Compare the composition of these types alone. Repeatable.")]
Numerator = Annotated[list[str] | None, Option(help="Test only this type's ratio to --denominator. Repeatable.")]
Denominator = Annotated[list[str] | None, Option(help="The other side of that ratio. Repeatable.")]
ReferenceType = Annotated[str | None, Option(help="A type taken to be unchanged. By default, the median type.")]
Fdr = Annotated[float, Option(help="False discovery rate of the comparison.")]
Validation = Annotated[Path | None, Option(help="A validation.h5ad from 'cellprev validate', to show in the report.")]
Lineages = Annotated[
    Path | None, Option(help="CSV or TSV with the columns cell_type and lineage. Their sums lead the report.")
]
Title = Annotated[str | None, Option(help="The report's heading.")]
Seed = Annotated[int, Option(help="The same seed gives the same result.", min=0)]
