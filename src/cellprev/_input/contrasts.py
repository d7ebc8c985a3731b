"""What a test sets against what: the groups of its term, and the differences between them."""

from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._messages import examples
from .._spelling import option
from . import obs
from .controls import control

MAX_CONTRASTS = 300
MAX_OVERALL = 45  # the test over all groups takes every pair of up to ten

Pairs = str | Sequence[str | Sequence[Any]] | None
Pair = tuple[int, int]  # a level, and the one that it is set against


class Variable(NamedTuple):
    """A tested column. A trend has two levels, which are its ends."""

    column: str
    values: list[Any]
    names: list[str]
    codes: np.ndarray  # each sample's level. In a trend, all have the first
    is_trend: bool
    baseline: int = 0

    @classmethod
    def read(cls, values: pd.Series, *, is_categorical: bool) -> Variable:
        codes, levels = pd.factorize(values, sort=True)
        column = str(values.name)
        if is_categorical or len(levels) == 2:
            names = [obs.text(level) for level in levels]
            return cls(column, list(levels), names, codes, is_trend=False, baseline=control(names))
        ends = [levels.min(), levels.max()]
        return cls(column, ends, [f"{column} {end:g}" for end in ends], np.zeros_like(codes), is_trend=True)

    def against_baseline(self) -> list[Pair]:
        return [(level, self.baseline) for level in range(len(self.names)) if level != self.baseline]

    def all_pairs(self) -> list[Pair]:
        order = sorted(range(len(self.names)), key=lambda level: level != self.baseline)
        return [(later, earlier) for earlier, later in combinations(order, 2)]

    def weights(self, pair: Pair) -> np.ndarray:
        """Return the weight of each level in a difference, which for a trend is per unit."""
        levels = np.eye(len(self.names))
        span = float(self.values[1] - self.values[0]) if self.is_trend else 1
        return (levels[pair[0]] - levels[pair[1]]) / span

    def change(self, pair: Pair) -> str:
        return f"per unit of {self.column}" if self.is_trend else "{} against {}".format(*np.take(self.names, pair))


class Contrast(NamedTuple):
    """One difference between groups, or between their differences."""

    group: str
    baseline: str
    weights: np.ndarray  # of the groups
    phrase: str  # what follows "higher" or "lower"
    sides: tuple[int, int]  # the two groups that stand for it


def with_baselines(variables: list[Variable], baseline: Any) -> list[Variable]:
    """Interpret the `baseline` option: a group, one for each column of an interaction, or a mapping of those."""
    wanted = baseline.items() if isinstance(baseline, Mapping) else [(None, name) for name in obs.as_list(baseline)]
    variables = list(variables)
    for column, name in wanted:
        number, (level,) = _located([name], variables, "baseline", column)
        variables[number] = variables[number]._replace(baseline=level)
    return variables


def _located(
    names: Sequence[Any], variables: list[Variable], argument: str, column: str | None = None
) -> tuple[int, list[int]]:
    """Return the first variable that has these levels, and their places in it."""
    for number, variable in enumerate(variables):
        places = obs.positions(names, variable.names)
        if places.min() >= 0 and not variable.is_trend and column in (None, variable.column):
            return number, places.tolist()
    groups = [name for variable in variables if not variable.is_trend for name in variable.names]
    raise ValueError(
        f"{option(argument)} names {examples(names)}, which is not among the groups {examples(groups, 20)}."
    )


def _chosen_pairs(variables: list[Variable], pairs: Pairs) -> list[list[Pair]]:
    """Interpret the `pairs` option, for each variable."""
    wanted = [pairs] if isinstance(pairs, str) else list(pairs or [])
    if wanted == ["all"]:
        return [variable.all_pairs() for variable in variables]
    chosen: list[list[Pair]] = [[] for _ in variables]
    for pair in wanted:
        names = pair.split(" vs ") if isinstance(pair, str) else obs.as_list(pair)
        if len(set(obs.folded(names))) != 2 or len(names) != 2:
            raise ValueError(
                f"{option('pairs')} takes 'all', or pairs of groups such as 'severe vs mild'. Got {pair!r}."
            )
        number, (level, other) = _located(names, variables, "pairs")
        if {(level, other), (other, level)}.isdisjoint(chosen[number]):
            chosen[number].append((level, other))
    return [named or variable.against_baseline() for named, variable in zip(chosen, variables, strict=True)]


def _contrast(variables: list[Variable], pairs: Sequence[Pair]) -> Contrast:
    weights = reduce(np.kron, [variable.weights(pair) for variable, pair in zip(variables, pairs, strict=True)])
    # The first column that holds groups is the one whose groups are named. Each other stands at its later level.
    number = min(range(len(variables)), key=lambda place: variables[place].is_trend)
    main, pair = variables[number], pairs[number]
    shape = [len(variable.names) for variable in variables]
    levels = np.array(pairs)[:, [0, 0]]
    levels[number] = pair
    first, second = np.ravel_multi_index(tuple(levels), shape).tolist()
    if main.is_trend:
        group, baseline, phrase = main.change(pair), "", f"as {main.column} rises"
    else:
        group, baseline = (main.names[level] for level in pair)
        phrase = f"in {group} than in {baseline}"
    if len(variables) > 1:
        change = ", ".join(variables[place].change(pairs[place]) for place in range(len(pairs)) if place != number)
        group, phrase = f"{group} ({change})", f"change ({change}) {phrase}"
    return Contrast(group, baseline, weights, phrase, (first, second))


def contrasts(variables: list[Variable], pairs: Pairs) -> tuple[list[Contrast], np.ndarray]:
    """Return the contrasts to report, and the weights of the others that the test over all groups needs."""
    chosen = _chosen_pairs(variables, pairs)
    if (n_contrasts := np.prod([len(named) for named in chosen])) > MAX_CONTRASTS:
        raise ValueError(
            f"That is {n_contrasts:,} comparisons, and the limit is {MAX_CONTRASTS}. Name some {option('pairs')}."
        )
    reported = [_contrast(variables, combination) for combination in product(*chosen)]
    every = [variable.all_pairs() for variable in variables]
    if np.prod([len(named) for named in every]) > MAX_OVERALL:
        every = [variable.against_baseline() for variable in variables]
    covered = {tuple(map(frozenset, combination)) for combination in product(*chosen)}
    others = [combination for combination in product(*every) if tuple(map(frozenset, combination)) not in covered]
    weights = [_contrast(variables, combination).weights for combination in others]
    return reported, np.reshape(weights, (len(others), len(reported[0].weights)))
