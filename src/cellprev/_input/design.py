"""Facts about samples as the design of a regression."""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._messages import examples, warn
from .._spelling import option
from ..core import Replicates
from . import formula, obs
from .contrasts import Contrast, Pairs, Variable, contrasts, with_baselines

MAX_LEVELS = 200
MAX_NUMBERED_GROUPS = 5  # more are probably measurements


class Question(NamedTuple):
    """The options of `tl.compare` that say what is to be tested."""

    group_key: str | None = None
    design: str | None = None
    test: str | None = None
    covariates: obs.Names = None
    donor_key: str | None = None
    baseline: Any = None
    pairs: Pairs = None

    @property
    def names_groups(self) -> bool:
        """Whether values of `group_key` are named, which makes them groups even if they are numbers."""
        return self.design is None and (self.baseline is not None or self.pairs is not None)

    def terms(self) -> list[formula.Term]:
        """Return the terms of the regression, each once."""
        if self.group_key is None and self.design is None:
            raise ValueError(f"Name a column of groups in {option('group_key')}, or give a {option('design')}.")
        terms = [] if self.design is None else formula.parse(self.design, "design")
        keys = dict.fromkeys([*obs.as_list(self.group_key), *obs.as_list(self.covariates)])
        return [formula.term_of(key) for key in keys if key not in formula.columns_of(terms)] + terms

    def columns(self) -> list[str]:
        """Return the columns of `obs` that the terms read."""
        return formula.columns_of(self.terms())

    def tested(self) -> tuple[str, ...]:
        """Return the columns of the tested term."""
        terms = self.terms()
        test = self.group_key if self.test is None else self.test
        if test in formula.columns_of(terms):
            return (str(test),)
        if test is None:
            named = [term for term in terms if term.columns != (self.donor_key,)]
        else:
            named = formula.parse(test, "test")
        if len(named) != 1 or not any(set(named[0].columns) == set(term.columns) for term in terms):
            raise ValueError(f"{option('test')} must name one of the design's terms: {examples(terms, 20)}.")
        return named[0].columns

    def argument(self, column: str) -> str:
        """Return the option that names a column."""
        if column == self.group_key:
            return "group_key"
        return "covariates" if column in obs.as_list(self.covariates) else "design"


class Design(NamedTuple):
    """A regression on the samples that have a value in the tested columns. A group is one combination of those."""

    samples: np.ndarray
    replicates: Replicates
    groups: np.ndarray  # their names
    group_rows: np.ndarray  # the mean row of the design matrix, were all samples in that group
    n_donors: np.ndarray  # behind each group. At both ends of a trend, it counts all
    contrasts: list[Contrast]
    further_weights: np.ndarray  # of the contrasts that only the test over all groups takes

    @property
    def contrast_rows(self) -> np.ndarray:
        """The contrasts of the coefficients: first those that are reported, and then the further ones."""
        return np.vstack([*(contrast.weights for contrast in self.contrasts), self.further_weights]) @ self.group_rows


def sample_values(adata: AnnData, sample_key: str, columns: dict[str, str]) -> pd.DataFrame:
    """Return each sample's value in some columns of `obs`, which are given with the options that name them."""
    units = obs.units(adata, sample_key, "sample_key")
    return pd.DataFrame({key: obs.per_sample(obs.column(adata, key, name), units) for key, name in columns.items()})


def sample_donors(adata: AnnData, sample_key: str, donor_key: str, *, tell: bool = True) -> pd.Series:
    """Return each sample's donor."""
    samples = obs.units(adata, sample_key, "sample_key")
    donors = obs.donors(adata, donor_key, samples, tell=tell)
    return obs.per_sample(pd.Series(donors.names[donors.codes], name=donor_key), samples)


def numbers_or_groups(values: pd.Series, argument: str, *, as_groups: bool = False) -> pd.Series:
    """Return a column as floats, or else as categories. Either has NaN where a value is missing."""
    if pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values) and not as_groups:
        numbers = values.to_numpy(float, na_value=np.nan)
        return pd.Series(np.where(np.isfinite(numbers), numbers, np.nan), values.index, name=values.name)
    if pd.api.types.is_numeric_dtype(values):
        values = values.astype("category")  # so that they are in the order of their values
    coded = obs.encode(values, argument, MAX_LEVELS, fold=True)
    return pd.Series(pd.Categorical.from_codes(coded.codes, coded.names.tolist()), values.index, name=values.name)


def read_design(adata: AnnData, samples: np.ndarray, sample_key: str, question: Question) -> Design:
    """Read the named samples' facts from `obs`."""
    facts = sample_values(adata, sample_key, {key: question.argument(key) for key in question.columns()})
    if question.donor_key is not None:
        facts[question.donor_key] = sample_donors(adata, sample_key, question.donor_key)
    return design_of(facts.loc[samples], question)


def design_of(facts: pd.DataFrame, question: Question) -> Design:
    """Lay out the regression, given a row of facts for each sample."""
    tested = question.tested()
    # Each donor has an intercept of its own anyway.
    terms = [term for term in question.terms() if question.donor_key not in set(term.columns) - set(tested)]
    table = _complete_rows(facts[formula.columns_of(terms)], question, tested)
    constant = set(table.columns[table.nunique() < 2])
    for column in constant.intersection(tested):
        raise ValueError(f"{column!r} must hold two or more groups, but has {examples(table[column].unique())}.")
    matrix = formula.ModelMatrix([term for term in terms if constant.isdisjoint(term.columns)], table)
    _check_matrix(matrix, table)

    variables = [Variable.read(table[column], is_categorical=matrix.is_categorical(column)) for column in tested]
    variables = with_baselines(variables, question.baseline)
    reported, further_weights = contrasts(variables, question.pairs)
    donors = np.arange(len(table))
    if question.donor_key is not None:
        donors, _ = pd.factorize(facts.loc[table.index, question.donor_key])

    names, rows, n_donors = [], [], []
    for levels in product(*(range(len(variable.names)) for variable in variables)):
        group = list(zip(variables, levels, strict=True))
        names.append(", ".join(variable.names[level] for variable, level in group))
        rows.append(matrix.mean_row({variable.column: variable.values[level] for variable, level in group}))
        is_member = np.all([variable.is_trend | (variable.codes == level) for variable, level in group], axis=0)
        n_donors.append(len(set(donors[is_member])))
    _, strata = np.unique([variable.codes for variable in variables], axis=1, return_inverse=True)
    replicates = Replicates(matrix.values, donors, strata.ravel())
    if replicates.residual_df < 1:
        raise ValueError("There are too few donors for these groups and covariates: none is left to measure scatter.")
    return Design(
        samples=table.index.to_numpy(str),
        replicates=replicates,
        groups=np.array(names),
        group_rows=np.array(rows),
        n_donors=np.array(n_donors),
        contrasts=reported,
        further_weights=further_weights,
    )


def _complete_rows(facts: pd.DataFrame, question: Question, tested: Sequence[str]) -> pd.DataFrame:
    """Leave out the samples that are in no group. Any other missing value is an error."""
    table = facts.copy()
    for column in facts:
        as_groups = question.names_groups and column in tested
        table[column] = numbers_or_groups(facts[column], question.argument(column), as_groups=as_groups)
    for column in tested:
        is_missing = table[column].isna()
        if is_missing.any() and table[column].nunique() > 1:
            warn(f"The samples {examples(table.index[is_missing])} have no {column!r}, and are left out.")
        table = table[~is_missing].copy()
        if not question.names_groups:
            _warn_of_numbers_as_text(table[column])
    for column, values in table.items():
        if values.isna().any():
            raise ValueError(
                f"The covariate {column!r} is missing in the samples {examples(table.index[values.isna()])}."
            )
        if isinstance(values.dtype, pd.CategoricalDtype):
            table[column] = values.cat.remove_unused_categories()
    return table


def _warn_of_numbers_as_text(values: pd.Series) -> None:
    n_values = values.nunique()
    has_many = isinstance(values.dtype, pd.CategoricalDtype) and n_values > MAX_NUMBERED_GROUPS
    if has_many and pd.to_numeric(values.cat.categories, errors="coerce").notna().all():
        warn(
            f"{values.name!r} holds numbers as text or categories, so each of its {n_values} values is a group. "
            "For a trend, convert it with `astype(float)`."
        )


def _check_matrix(matrix: formula.ModelMatrix, table: pd.DataFrame) -> None:
    is_broken = ~np.isfinite(matrix.values)
    if is_broken.any():
        raise ValueError(
            f"{examples(matrix.names[is_broken.any(0)])} is not a finite number in the samples "
            f"{examples(table.index[is_broken.any(1)])}."
        )
    # A column that those before it explain has nothing left on the diagonal.
    left = np.abs(np.linalg.qr(matrix.values).R.diagonal())
    left = np.pad(left, (0, len(matrix.names) - len(left)))
    is_redundant = left <= 1e-9 * np.linalg.norm(matrix.values, axis=0)
    if is_redundant.any():
        raise ValueError(
            f"{examples(matrix.names[is_redundant])} cannot be told apart from the groups or the other terms, or has "
            f"no samples. Leave that term out. If it names donors, pass it as {option('donor_key')}."
        )
