"""The table of methods. Each turns a `Query` into a `Fit` of its unlabelled cells."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from .._checks import choice
from .._input import Study
from .._messages import examples, warn
from .._spelling import option
from ..core import ESTIMATORS, check_model_size
from .checks import refuse_large_checks
from .count_methods import fit_bayes, fit_point_estimator
from .fit import Fit, Options, Settings, draws_to_keep
from .hierarchical import fit_hierarchical
from .probability_methods import fit_em, fit_gibbs, fit_pcc, fit_rir_soft
from .query import Query

MERGING = ("merge", "merge_within", "max_condition")


class Method(NamedTuple):
    """A way to estimate compositions."""

    fit: Callable[[Query, Settings], Fit]
    reads: tuple[str, ...] = ()  # among the `Options`, "evidence_key" and "checked_key"


METHODS = {
    "hierarchical": Method(fit_hierarchical, reads=("evidence_key", "checked_key")),
    "bayes": Method(fit_bayes, reads=("alpha", "beta", "prior", "sigma")),
    **{
        name: Method(partial(fit_point_estimator, name), reads=MERGING if estimator.inverts else ())
        for name, estimator in ESTIMATORS.items()
    },
    "pcc": Method(fit_pcc, reads=("calibrate",)),
    "rir_soft": Method(fit_rir_soft, reads=("calibrate", *MERGING)),
    "em": Method(fit_em, reads=("calibrate", "alpha")),
    "gibbs": Method(fit_gibbs, reads=("calibrate", "alpha")),
}


def method_names(method: str | Sequence[str]) -> list[str]:
    """Interpret the `method` option."""
    names = [method] if isinstance(method, str) else list(dict.fromkeys(method))
    if not names:
        choice("method", method, METHODS)
    for name in names:
        choice("method", name, METHODS)
    return names


def check_size(study: Study, n_types: int, methods: Sequence[str], n_draws: int | None) -> None:
    """Refuse a job that is past the limits, before any long work."""
    draws_to_keep(n_draws, len(study.samples.names), n_types)
    if "bayes" in methods and study.outputs is None:
        check_model_size(n_types, n_types)
    if "hierarchical" in methods:
        refuse_large_checks(study, n_types)


def warn_of_unread_options(methods: Sequence[str], options: Options, **keys: str | None) -> None:
    """Warn of each option that is set, but that none of the chosen methods reads."""
    given = options.changed() + [name for name, key in keys.items() if key is not None]
    for setting in given:
        readers = [name for name, method in METHODS.items() if setting in method.reads]
        if set(readers).isdisjoint(methods):
            warn(
                f"{option(setting)} has no effect on {examples(methods, len(METHODS))}. It is read only by "
                f"{examples(readers, len(METHODS))}. Leave it out, or choose such a {option('method')}."
            )
