"""From the samples' counts and a design to a comparison, with what its reader must be told."""

from dataclasses import replace

import numpy as np

from .._input import Design
from .._messages import examples, warn
from .._result import UNCORRECTED, ComparisonResult, Contrasts, Draws, Groups, PrevalenceResult
from ..core import (
    Effects,
    Labelling,
    RatioEffects,
    TypicalShares,
    clarity,
    log_odds_effects,
    log_ratio_effects,
    q_values,
    typical_shares,
)
from .confounding import confounding

USED_DRAWS = 400  # enough for a variance
RIVAL_SHARE = 0.2  # this many of the types, moving one way, could as well be the unchanged ones
UNCORRECTED_NOTE = (
    "The counts are uncorrected. A classifier's errors shrink true changes, and spread them to the types that it "
    "confuses."
)


def compare_counts(
    counts: Draws, sums: np.ndarray, source: PrevalenceResult, design: Design, *, reference: int | None, fdr: float
) -> tuple[ComparisonResult, str]:
    """Test each type that has a cell. Return the result, and why batch and group cannot be told apart, if so.

    `sums` makes the `counts` from what their method estimated.
    """
    has_cells = counts.estimates.sum(0) >= 0.5
    if has_cells.sum() < 2 or (reference is not None and not has_cells[reference]):
        raise ValueError(
            f"Ratios need cells of two types, and these samples have no {examples(counts.types[~has_cells])}."
        )
    if reference is not None:
        reference = int(has_cells[:reference].sum())
    estimates = counts.estimates[:, has_cells]
    replicates, rows = design.replicates, design.contrast_rows
    n_reported = len(design.contrasts)

    compared = source.take(design.samples)
    is_uncorrected = counts.method == UNCORRECTED
    if is_uncorrected:  # nothing is known of the classifier's errors, so its labels are taken at their word
        compared = replace(compared, n_labelled=compared.n_cells)
    confounded = confounding(compared, replicates, rows)
    labelling = None
    if (compared.n_labelled < compared.n_cells).any():
        worth = _clarity(compared, counts.method, sums[:, has_cells])
        labelling = Labelling(counts.values[:, :USED_DRAWS, has_cells], worth, confounded.kinds, confounded.unlikeness)
    ratios = log_ratio_effects(estimates, replicates, rows, labelling, reference)
    effects = ratios.effects.take(slice(n_reported))
    share_effects = log_odds_effects(estimates, replicates, rows[:n_reported], labelling)
    reasons = confounded.reasons[:n_reported]
    if labelling is not None and not any(reasons):  # a group's level is doubted only where its contrasts are
        labelling = labelling._replace(kinds=np.full(len(estimates), -1))
    shares = typical_shares(estimates, replicates, design.group_rows, labelling)

    notes = [_confounding_note(reason) if reason else "" for reason in reasons]
    warnings = list(filter(None, notes))
    if is_uncorrected:
        notes = [UNCORRECTED_NOTE] * n_reported
    if reference is None and has_cells.sum() > 2:
        for number, is_found in enumerate(q_values(effects.p_values) <= fdr):
            note, is_doubtful = _yardstick_note(ratios, number, is_found)
            notes[number] = f"{notes[number]} {note}".strip()
            if is_doubtful:
                warnings.append(note)
    for message in dict.fromkeys(warnings):
        warn(message)

    result = ComparisonResult(
        types=counts.types,
        contrasts=Contrasts(
            groups=np.array([contrast.group for contrast in design.contrasts]),
            baselines=np.array([contrast.baseline for contrast in design.contrasts]),
            phrases=np.array([contrast.phrase for contrast in design.contrasts]),
            sides=np.array([contrast.sides for contrast in design.contrasts]),
            notes=np.array(notes),
        ),
        groups=Groups(design.groups, design.n_donors, _with_absent_types(shares, has_cells)),
        effects=effects.among(has_cells, np.nan),
        share_effects=share_effects.among(has_cells, np.nan),
        overall_p_values=_overall(ratios.effects.among(has_cells)),
        source_checksum=source.checksum,
    )
    return result, "; ".join(dict.fromkeys(filter(None, reasons)))


def _clarity(result: PrevalenceResult, method: str, sums: np.ndarray) -> np.ndarray:
    """Return what a cell of each sum is worth in each sample, at the samples' mean composition."""
    fit = result.methods[method]
    groups = fit.merge.groups
    prevalence = (fit.unshrunk.mean(0).clip(0) / np.bincount(groups))[groups]
    of_estimated = clarity(result.confusion.counts, prevalence, sums[groups])
    return 1 - np.outer(1 - of_estimated, 1 - (result.n_labelled + result.n_checked) / result.n_cells)


def _overall(effects: Effects) -> np.ndarray:
    """Combine each type's tests of all pairs of groups, by Simes's rule."""
    ordered = np.sort(effects.p_values, axis=0)
    return (ordered * len(ordered) / np.arange(1, len(ordered) + 1)[:, None]).min(0)


def _with_absent_types(shares: TypicalShares, has_cells: np.ndarray) -> TypicalShares:
    depth, is_of_rest = np.ones(len(has_cells)), np.zeros(len(has_cells), bool)
    depth[has_cells], is_of_rest[has_cells] = shares.depth, shares.is_of_rest
    return TypicalShares(shares.levels.among(has_cells), depth, is_of_rest)


def _confounding_note(reason: str) -> str:
    return (
        f"Batch and group cannot be told apart: {reason}. The classifier may then err differently in each group, so "
        "the intervals were widened by that error. Labelled or checked cells from each group would narrow them."
    )


def _yardstick_note(ratios: RatioEffects, number: int, is_found: np.ndarray) -> tuple[str, bool]:
    """Say if the discoveries of one contrast could be read the other way round, and whether that is likely."""
    effects, change = ratios.effects.effect[number], ratios.yardstick_change.take(number)
    n_types = len(effects)
    n_rivals = max((is_found & (effects > 0)).sum(), (is_found & (effects < 0)).sum())
    has_majority = (ratios.yardstick_weights[number] > 0).sum() > n_types / 2
    is_doubtful = bool(n_rivals >= max(2, RIVAL_SHARE * n_types) or (is_found.sum() > 1 and not has_majority))
    advice = "See the changes in share, or name a reference type that you know to be unchanged."
    if is_doubtful:
        return (
            "Many types changed, and the effects are measured from the median one. If most types changed, it is "
            f"the unchanged ones that are reported. {advice}"
        ), True
    if is_found.any() and change.p_values < 0.05:
        return (
            f"Most types' shares {'rose' if change.effect > 0 else 'fell'} together, which is taken to follow from the "
            f"changes that are reported. Shares alone cannot rule out the reverse. {advice}"
        ), False
    return "", False
