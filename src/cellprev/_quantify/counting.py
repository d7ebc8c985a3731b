"""A result without a reference: counts of labels, or of predictions whose errors nobody has measured."""

from dataclasses import replace

import numpy as np

from .._input import Coded, Study, obs
from .._messages import examples
from .._result import UNCORRECTED, UNCORRECTED_REASON, ConfusionResult, PrevalenceResult, SampleAdaptation
from .._spelling import option
from .cohort import Quantified, add_labelled, empty_fit, sample_batches
from .fit import Settings

COUNTING_METHODS = ("hierarchical", "cc")  # the default, which has nothing else to go on, and counting by its own name


def _counted(study: Study, types: Coded, methods: list[str], settings: Settings) -> PrevalenceResult:
    n_samples, n_types = len(study.samples.names), len(types.names)
    counts = obs.tally(study.samples.codes, types.codes, (n_samples, n_types))
    none = np.zeros(n_samples, int)
    counted = add_labelled(empty_fit(types.names, settings.n_draws), counts, none, settings)
    return PrevalenceResult(
        types=types.names,
        samples=study.samples.names,
        n_cells=counts.sum(1),
        n_labelled=counts.sum(1),
        n_checked=none,
        reasons=np.full(n_samples, ""),
        unknown_fraction=np.zeros(n_samples),
        confusion=ConfusionResult(types.names, types.names, np.zeros((n_types, n_types), int)),
        reference_n_donors=0,
        reference_n_cells=0,
        methods=dict.fromkeys(methods, counted),
        adaptation=SampleAdaptation.none(sample_batches(study)),
        populations=[],
    )


def _one_hot(types: Coded) -> np.ndarray:
    return np.eye(len(types.names), dtype=np.float32)[types.codes]


def count_labels(study: Study, methods: list[str], settings: Settings) -> Quantified:
    """Count a study in which every cell has a label. All methods agree on that."""
    return Quantified(_counted(study, study.labels, methods, settings), _one_hot(study.labels))


def count_outputs(study: Study, methods: list[str], settings: Settings) -> Quantified:
    """Count each cell's likeliest output, and mark the result as uncorrected."""
    if refused := [name for name in methods if name not in COUNTING_METHODS]:
        raise ValueError(
            f"{examples(refused)} needs labelled cells, in {option('label_key')} or a {option('reference')}. "
            f"Leave out {option('method')} to count the predictions."
        )
    outputs = study.outputs
    assert outputs is not None
    types = Coded(outputs.codes, outputs.names)
    result = _counted(study, types, [UNCORRECTED], settings)
    n_samples = len(result.samples)
    result = replace(result, n_labelled=np.zeros(n_samples, int), reasons=np.full(n_samples, UNCORRECTED_REASON))
    return Quantified(result, _one_hot(types) if outputs.probabilities is None else outputs.probabilities)
