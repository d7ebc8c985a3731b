"""The order and the colours in which types and samples are shown."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from anndata import AnnData

from .. import get
from .._result import NOT_IN_REFERENCE
from ._colours import colours, lineage_colours


def _natural_key(name: str) -> list[tuple[int, str]]:
    return [(int(digits or -1), text) for digits, text in re.findall(r"(\d*)(\D*)", name.casefold())]


def natural(names: Iterable[str]) -> list[str]:
    """Put "G2" before "G10". Names that are not in alphabetical order were ordered on purpose, and stay so."""
    given = [str(name) for name in dict.fromkeys(names)]
    own = [name for name in given if name != NOT_IN_REFERENCE]
    if own not in (sorted(own), sorted(own, key=str.casefold)):
        return given
    return sorted(own, key=_natural_key) + [NOT_IN_REFERENCE] * (len(given) - len(own))


class Legend(NamedTuple):
    """Types in the order in which they are shown."""

    names: list[str]
    colours: list[str]
    lineages: list[str]  # of each, or "" where it has none
    lineage_colours: list[str]


def type_legend(
    adata: AnnData, names: Iterable[str], colour_key: str | None, lineages: get.Lineages | None, key: str
) -> Legend:
    """Order and colour types. Those of one lineage stand together, and before those of none."""
    names = natural(names)
    if lineages is None:
        own = colours(adata, colour_key, names)
        return Legend(names, own, [""] * len(names), own)
    table = get.lineage_table(adata, lineages, key=key)
    lineage_of = dict(zip(table["cell_type"], table["lineage"], strict=True))
    rank = {lineage: place for place, lineage in enumerate(dict.fromkeys(table["lineage"]))}
    names = sorted(names, key=lambda name: rank.get(lineage_of.get(name), np.inf))
    shades, hues = lineage_colours([lineage_of.get(name, name) for name in names])
    return Legend(names, shades, [lineage_of.get(name, "") for name in names], hues)
