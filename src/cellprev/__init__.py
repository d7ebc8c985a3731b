"""Cell-type composition of unlabelled biopsies, with intervals, from a few labelled donors."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._messages import CellprevWarning
from ._version import __version__

if TYPE_CHECKING:
    from . import core, datasets, get, paper, pl, pp, report, tl
    from ._read import read_cohort
    from .tl import read_reference

__all__ = [
    "CellprevWarning",
    "__version__",
    "core",
    "datasets",
    "get",
    "paper",
    "pl",
    "pp",
    "read_cohort",
    "read_reference",
    "report",
    "tl",
]
_READERS = {"read_cohort": "._read", "read_reference": ".tl"}


def __getattr__(name: str) -> Any:
    # Namespaces load on first use, because their dependencies take seconds to import.
    if name in _READERS:
        return getattr(import_module(_READERS[name], __name__), name)
    if name in __all__:
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
