"""The report's first question: can I trust this?"""

from typing import Any, NamedTuple

import pandas as pd
from anndata import AnnData

from .. import get, pl
from .._input import obs
from .._result import UNCORRECTED, PrevalenceResult, describe_adaptation, load
from ._words import count, listed, percent

LARGE_ERROR = 0.1  # of the cells
COVERAGE_SLACK = 0.05  # by which intervals may fall short of their level before they are called too narrow
TIE = 0.05  # errors that differ by less than this share of counting's are called the same
POOR_RECALL = 0.5


class Verdict(NamedTuple):
    """An answer in a word or two, and a sentence that gives the grounds."""

    tone: str  # "good", "care" or "unknown"
    answer: str
    sentence: str


class Score(NamedTuple):
    """How one method did on the labelled samples that were left out."""

    name: str
    samples: str
    error: float
    level: float
    coverage: float
    width: float


def _scores(validation: AnnData) -> list[Score]:
    return [
        Score(
            name=pl.method_name(row.method),
            samples="as they are" if row.regime == "natural" else "redrawn to other compositions",
            error=row.error,
            level=row.level,
            coverage=row.coverage,
            width=row.width,
        )
        for row in get.validation(validation).itertuples()
    ]


def _of_check(validation: AnnData, method: str) -> tuple[str, bool] | None:
    """Say how `method` did on the left-out samples, and whether that was well. Return None if it was not checked."""
    table = get.validation(validation)
    table = table[table["regime"] == table["regime"].iloc[0]].set_index("method")
    if method not in table.index:
        return None
    own, counting = table.loc[method], table.loc["cc", "error"]
    settings = get.settings(validation, key="validation")
    left_out = "whole studies" if settings.get("study_key") else count(settings["n_donors"], "labelled donor")
    text = f"in a check on {left_out}, the estimates were off by {percent(own['error'])} of the cells"
    is_worse = own["error"] > (1 + TIE) * counting
    if method != "cc":
        is_better = own["error"] < (1 - TIE) * counting
        outcome = "did better" if is_worse else "did worse" if is_better else "did about as well"
        text += f", plain counting {outcome} ({percent(counting)})"
    is_narrow = own["coverage"] < own["level"] - COVERAGE_SLACK
    text += f", and the {percent(own['level'], 0)} intervals held the truth {percent(own['coverage'], 0)} of the time"
    text += ", so they are too narrow" * bool(is_narrow)
    return text, not (is_worse or is_narrow or own["error"] > LARGE_ERROR)


def _why_unchecked(settings: dict[str, Any], validation: AnnData | None) -> str:
    if validation is not None:
        return "the check on labelled donors was of other methods"
    if settings.get("learned_from_checks"):
        return "no sample is labelled in full, so the estimates cannot be set against a known answer"
    if settings["reference_n_donors"] < 2:
        return "the reference has one donor, so none can be left out to test the estimates on"
    return "the estimates have not been tested on labelled donors that were left out of the reference"


def verdict(adata: AnnData, key: str, validation: AnnData | None) -> Verdict:
    """Judge the first method's result as a whole. The verdict names no sample, so it can go with any one of them."""
    settings = get.settings(adata, key=key)
    method = settings["methods"][0]
    flags = get.flags(adata, method=method, key=key)
    if method == UNCORRECTED:
        return Verdict(
            "unknown", "Not checked", "these are uncorrected counts of predictions, whose errors nobody measured."
        )
    if (flags["n_labelled"] == flags["n_cells"]).all():
        return Verdict(
            "good", "As far as the labels", "every cell has a label, so the shares are counts, and not estimates."
        )

    cautions = []
    if n_flagged := flags["flagged"].sum():
        cautions.append(f"{n_flagged} of {count(len(flags), 'sample')} {'is' if n_flagged == 1 else 'are'} flagged")
    check = None if validation is None else _of_check(validation, method)
    if check is None:
        return Verdict("unknown", "Not checked", "; ".join([_why_unchecked(settings, validation), *cautions]) + ".")
    assert validation is not None
    if get.adaptation(adata, key=key)["adapted"].any() and not get.settings(validation, key="validation").get(
        "study_key"
    ):
        cautions.append("your samples are of another study than those donors, so expect larger errors")
    text, did_well = check
    if flags["n_checked"].any() and method == "hierarchical":
        text += "; that check had no checked cells, so yours should do better"
    tone, answer = ("good", "Yes") if did_well and not cautions else ("care", "With care")
    return Verdict(tone, answer, "; ".join([text, *cautions]) + ".")


class PoorType(NamedTuple):
    """A type whose labelled cells the classifier mostly misses."""

    name: str
    n_cells: int
    recall: float
    taken_for: str


def _poor_types(confusion: pd.DataFrame) -> list[PoorType]:
    own_outputs = obs.positions(confusion.index, confusion.columns)
    if (own_outputs >= 0).mean() <= 0.5:  # the outputs are clusters, or other words
        return []
    poor = []
    for (name, counts), own in zip(confusion.iterrows(), own_outputs, strict=True):
        n_right = counts.iloc[own] if own >= 0 else 0
        if n_right < POOR_RECALL * counts.sum():
            wrong = counts.drop(counts.index[own]) if own >= 0 else counts
            poor.append(PoorType(str(name), int(counts.sum()), n_right / counts.sum(), wrong.idxmax()))
    return sorted(poor, key=lambda found: found.recall)


def _lineage_scores(validation: AnnData, method: str, lineages: pd.DataFrame) -> list[Any]:
    """Return how each lineage's sum did, where the validation has its types and their draws."""
    try:
        grouping = dict(zip(lineages["cell_type"], lineages["lineage"], strict=True))
        table = get.validation(validation, by="cell_type", groups=grouping)
    except ValueError:
        return []
    table = table[(table["regime"] == table["regime"].iloc[0]) & table["cell_type"].isin(lineages["lineage"])]
    counting = table[table["method"] == "cc"].set_index("cell_type")["error"]
    own = table[table["method"] == method]
    return list(own.assign(counting=own["cell_type"].map(counting)).itertuples())


def _who(flags: pd.DataFrame) -> list[str]:
    """Say which samples were labelled, and which estimated."""
    is_labelled = flags["n_labelled"] == flags["n_cells"]
    kinds = {
        "labelled in full, and counted": is_labelled,
        "labelled in part, and the other cells estimated": ~is_labelled & (flags["n_labelled"] > 0),
        "estimated": flags["n_labelled"] == 0,
    }
    sentences = []
    for text, is_member in kinds.items():
        if names := pl.natural(flags["sample"][is_member]):
            verb = "was" if len(names) == 1 else "were"
            sentences.append(f"{count(len(names), 'sample')} {verb} {text}: {listed(names, 12)}.")
    if n_checked := flags["n_checked"].sum():
        sentences.append(
            f"In {count((flags['n_checked'] > 0).sum(), 'sample')}, the true types of {count(n_checked, 'cell')} "
            "were checked."
        )
    return sentences


def _can_be_checked(settings: dict[str, Any], flags: pd.DataFrame) -> bool:
    has_donors = settings["reference_n_donors"] > 1 and not settings.get("learned_from_checks")
    return bool(has_donors and (flags["n_labelled"] < flags["n_cells"]).any())


def evidence(adata: AnnData, key: str, validation: AnnData | None, lineages: pd.DataFrame | None) -> dict[str, Any]:
    """Return what the page shows under the verdict."""
    settings = get.settings(adata, key=key)
    method = settings["methods"][0]
    flags = get.flags(adata, method=method, key=key)
    result = load(adata, key, PrevalenceResult).result
    if settings["classifier"] == "none":
        return {"has_reference": False, "findings": describe_adaptation(result)}
    pairs = get.tradeoffs(adata, method=method, key=key).query("confounded").groupby(["first", "second"]).size()
    return {
        "has_reference": True,
        "could_be_checked": validation is None and _can_be_checked(settings, flags),
        "who": _who(flags),
        "findings": describe_adaptation(result),
        "scores": [] if validation is None else _scores(validation),
        "lineage_scores": []
        if validation is None or lineages is None
        else _lineage_scores(validation, method, lineages),
        "poor_types": _poor_types(get.confusion(adata, key=key)),
        "pairs": list(pairs.sort_values(ascending=False, kind="stable").items()),
        "merges": [row for row in get.merges(adata, key=key).itertuples() if row.method == method],
    }
