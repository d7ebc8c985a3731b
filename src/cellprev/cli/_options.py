"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Cells = Annotated[Path, Argument(help="An .h5ad file, a zarr store, 10x output or a 3CA folder.", show_default=False)]
Out = Annotated[Path, Option(help="Folder to write to.", show_default=False)]
LabelKey = Annotated[str, Option(help="Column with each cell's type.", show_default=False)]
SampleKey = Annotated[str, Option(help="Column with each cell's sample.")]
DonorKey = Annotated[str | None, Option(help="Column with each sample's donor. Without it, each sample is one.")]
Labels = Annotated[
    Path | None, Option(help="CSV or TSV with a row per cell: its barcode, and columns such as its type.")
]
Samples = Annotated[Path | None, Option(help="CSV or TSV with a row per sample, and columns such as its group.")]
Layer = Annotated[str | None, Option(help="Read this layer in place of X.")]
UseRep = Annotated[str | None, Option(help="Read this embedding in obsm in place of expression.")]
PredictionKey = Annotated[str | None, Option(help="Column with your own classifier's labels.")]
ProbabilityKey = Annotated[str | None, Option(help="Table in obsm with your own classifier's probabilities.")]
EvidenceKey = Annotated[str | None, Option(help="Column with an outside call for each cell, such as copy number.")]
Classifier = Annotated[str, Option(help="'blend', or 'paper' for 20 trees on 50 components.")]
Unlabelled = Annotated[
    list[str] | None, Option(help="A label that means 'no label'. Repeat it for several. '' keeps all.")
]
Methods = Annotated[list[str] | None, Option(help="Estimator; by default 'hierarchical'. Repeat it for several.")]
Covariates = Annotated[list[str] | None, Option(help="Column to adjust the comparison for. Repeat it for several.")]
Baseline = Annotated[str | None, Option(help="The group that the others are compared with.")]
ReferenceType = Annotated[str | None, Option(help="A type taken to be unchanged. By default, the median type.")]
Fdr = Annotated[float, Option(help="False discovery rate of the comparison.")]
Validation = Annotated[Path | None, Option(help="A validation.h5ad from 'cellprev validate', to show in the report.")]
Seed = Annotated[int, Option(help="The same seed gives the same result.")]
