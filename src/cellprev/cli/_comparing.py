"""The flags of a comparison, which `run` and `compare` share."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from anndata import AnnData

from .. import get, tl
from .._input import Question, obs, sample_values
from ..report import LINEAGE_COMPARISON
from ._presentation import presentation


class Comparison(NamedTuple):
    """The arguments of `tl.compare`."""

    question: Question
    options: dict[str, Any]
    donor_key: str | None  # donors are names, even where they are written as numbers

    @classmethod
    def from_flags(cls, flags: Mapping[str, Any]) -> Comparison:
        given: dict[str, Any] = {
            name: list(value) or None if isinstance(value, tuple | list) else value for name, value in flags.items()
        }
        question = Question(
            group_key=given["group_key"],
            design=given["design"],
            test=given["test"],
            covariates=given["covariate"],
            baseline=given["baseline"],
            pairs=given["pair"],
        )
        ratio = given["numerator"], given["denominator"]
        if any(ratio) and not all(ratio):
            raise ValueError("A ratio needs both `--numerator` and `--denominator`.")
        options = {name: given[name] for name in ("among", "reference_type", "fdr")}
        return cls(question, options | {"ratio": ratio if all(ratio) else None}, given["donor_key"])

    @property
    def is_wanted(self) -> bool:
        question, options = self.question, self.options
        return any(
            [question.group_key, question.design, question.test, question.pairs, options["among"], options["ratio"]]
        )

    @property
    def named(self) -> list[str]:
        """The columns that the design reads."""
        return self.question.columns() if self.is_wanted else obs.as_list(self.question.covariates)

    @property
    def measured(self) -> dict[str, bool]:
        """Those of them that may hold numbers. Each is mapped to whether it is the column of groups."""
        question = self.question
        of_names = [self.donor_key, question.group_key if question.names_groups else None]
        return {column: column == question.group_key for column in self.named if column not in of_names}

    def check(self, adata: AnnData, sample_key: str) -> None:
        """Refuse, before any long work, a column that is missing or varies within a sample."""
        sample_values(adata, sample_key, {column: self.question.argument(column) for column in self.named})

    def run(self, adata: AnnData, donor_key: str | None = None) -> None:
        """Compare the types and, unless the options are about single types, any lineages that the report has."""
        question = self.question._replace(donor_key=donor_key)._asdict()
        tl.compare(adata, **question, **self.options)
        adata.uns.pop(LINEAGE_COMPARISON, None)
        lineages = presentation(adata).get("lineages")
        is_about_types = any(self.options[name] for name in ("among", "ratio", "reference_type"))
        if lineages and not is_about_types and get.composition(adata, groups=lineages).shape[1] > 1:
            tl.compare(adata, **question, **self.options, groups=lineages, key_added=LINEAGE_COMPARISON)
