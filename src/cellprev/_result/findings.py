"""What a result says about its reference, in words."""

import numpy as np

from .._messages import examples
from .adaptation import NOT_IN_REFERENCE
from .prevalence import UNCORRECTED, PrevalenceResult

SHOWN_GENES = 8
SHOWN_POPULATIONS = 5
UNCORRECTED_FINDING = (
    "These shares are uncorrected counts of a classifier's predictions. Their intervals cover the sampling of cells, "
    "but not the classifier's errors, which are often larger. One fully labelled donor that it never saw would measure "
    "those errors, correct the shares for them, and widen the intervals to include them."
)


def describe_adaptation(result: PrevalenceResult) -> list[str]:
    """Return a sentence for the batches that were adapted to, and one for each of the largest novel populations."""
    if UNCORRECTED in result.methods:
        return [UNCORRECTED_FINDING]
    findings = []
    adaptation = result.adaptation
    n_unlabelled = (result.n_cells - result.n_labelled) * adaptation.is_adapted
    if n_unlabelled.any():
        batches = list(dict.fromkeys(adaptation.batch[adaptation.is_adapted]))
        if len(set(adaptation.batch)) == 1:
            subject = "The query is"
        else:
            subject = (
                f"The batch {examples(batches)} is" if len(batches) == 1 else f"The batches {examples(batches)} are"
            )
        displacement = np.average(np.nan_to_num(adaptation.displacement), weights=n_unlabelled)
        relabelled = np.average(adaptation.relabelled, weights=n_unlabelled)
        findings.append(
            f"{subject} from another study, platform or panel of genes. The cells lay {displacement:.1f} times as far "
            f"from their types as those of the reference's own donors do. Adapting to them changed the type of "
            f"{relabelled:.0%}."
        )
    if NOT_IN_REFERENCE in result.types:
        for population in sorted(result.populations, key=lambda found: -found.share)[:SHOWN_POPULATIONS]:
            where = "" if len(set(adaptation.batch)) == 1 else f" of the batch {population.batch!r}"
            genes = ", ".join(population.genes.split(", ")[:SHOWN_GENES])
            findings.append(
                f"About {population.share:.0%} of the cells{where} are counted as {NOT_IN_REFERENCE!r}. They express "
                f"{genes or 'no gene of their own'}, and their nearest type is {population.nearest_type!r}."
            )
    return findings
