"""Formulas such as `~ arm * visit + age`, read by formulaic."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._spelling import option

# A name in backticks, a quoted string, or a name that is not that of a function, a module or a keyword.
NAME = re.compile(r"""`([^`]+)`|"[^"]*"|'[^']*'|(?<![\w.])([^\W\d]\w*)(?![\w.]|\s*\(|\s*=[^=])""")
PYTHON_WORDS = {"True", "False", "None", "and", "or", "not", "in", "if", "else"}
TERMINAL_COLOURS = re.compile(r"\x1b\[[\d;]*m")


class Term(NamedTuple):
    """One term of a formula, and the columns that it reads."""

    parsed: Any
    columns: tuple[str, ...]

    def __str__(self) -> str:
        return str(self.parsed)


@contextmanager
def _explained() -> Iterator[None]:
    from formulaic.errors import FormulaicError

    try:
        yield
    except (FormulaicError, SyntaxError) as error:
        raise ValueError(
            f"The formula cannot be read: {TERMINAL_COLOURS.sub('', str(error))}\nWrite it as '~ arm * visit + age', "
            f"with backticks around a name that has spaces, and name repeated donors in {option('donor_key')}."
        ) from error


def _columns(factor: Any) -> list[str]:
    if factor.eval_method.name == "LOOKUP":
        return [factor.expr]
    names = [quoted or plain for quoted, plain in NAME.findall(factor.expr)]
    return [name for name in names if name and name not in PYTHON_WORDS]


def parse(formula: str, argument: str) -> list[Term]:
    """Return the terms but the intercept, which every design has."""
    import formulaic

    with _explained():
        parsed = formulaic.Formula(formula) if isinstance(formula, str) else None
    if not isinstance(parsed, formulaic.SimpleFormula):
        raise ValueError(f"{option(argument, formula)} must be a formula with nothing before '~', like '~ arm + age'.")
    terms = [
        Term(term, tuple(dict.fromkeys(name for factor in term.factors for name in _columns(factor))))
        for term in parsed
    ]
    return [term for term in terms if term.columns]


def term_of(column: str) -> Term:
    """Return the term that is one column, whatever characters its name has."""
    from formulaic.parser import types

    return Term(types.Term([types.Factor(column, eval_method="lookup")]), (column,))


def columns_of(terms: Iterable[Term]) -> list[str]:
    """Return each column that the terms read, once."""
    return list(dict.fromkeys(column for term in terms for column in term.columns))


class ModelMatrix:
    """The terms, evaluated on a table with a row for each sample."""

    def __init__(self, terms: list[Term], facts: pd.DataFrame) -> None:
        import formulaic

        (intercept,) = formulaic.Formula("1")
        formula = formulaic.SimpleFormula([intercept, *dict.fromkeys(term.parsed for term in terms)])
        with _explained(), np.errstate(all="ignore"):
            matrix = formulaic.model_matrix(formula, facts, context={}, output="numpy", na_action="ignore")
        self.values = np.asarray(matrix, float)
        self.names = np.array(matrix.model_spec.column_names)
        self._spec = matrix.model_spec
        self._facts = facts
        self._factors = [factor for term in terms for factor in term.parsed.factors]

    def is_categorical(self, column: str) -> bool:
        """Tell whether a term takes the column as categories, as `C(dose)` does."""
        factors = [factor for factor in self._factors if column in _columns(factor)]
        return any(self._spec.encoder_state[factor.expr][0].name == "CATEGORICAL" for factor in factors)

    def mean_row(self, values: dict[str, Any]) -> np.ndarray:
        """Return the mean of the rows, were these the values of every sample."""
        facts = self._facts.copy()
        for column, value in values.items():
            facts[column] = pd.Series(value, facts.index, facts[column].dtype)
        return np.asarray(self._spec.get_model_matrix(facts, context={}), float).mean(0)
