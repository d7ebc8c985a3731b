"""Columns of `obs` as codes and names: samples, labels and facts about samples."""

import hashlib
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._messages import examples, warn
from .._spelling import option

MAX_TYPES = 1000
MAX_SAMPLES = 20_000
# Words that may mean "no label". They are never taken for a cell type without the user's say.
SUSPECT_LABELS = frozenset(
    {"unknown", "unassigned", "unlabeled", "unlabelled", "unannotated", "unclassified", "undetermined", "unidentified"}
    | {"not assigned", "nan", "na", "n/a", "#n/a", "<na>", "none", "null", "-", "?", "-1"}
)

Names = str | Sequence[str] | None
Grouping = Mapping[str, str] | Mapping[str, Sequence[str]]  # from types to groups, or from groups to their types


class Coded(NamedTuple):
    """Each cell's index into `names`, or -1 where it has none."""

    codes: np.ndarray
    names: np.ndarray

    def take(self, rows: np.ndarray) -> Coded:
        """Keep some cells, and the names that they use."""
        codes = self.codes[rows]
        used = np.bincount(codes + 1, minlength=len(self.names) + 1)[1:] > 0
        new_codes = np.r_[np.cumsum(used) - 1, -1]  # the last is read by a code of -1
        return Coded(new_codes[codes], self.names[used])

    def used(self) -> Coded:
        """Drop the names that no cell has."""
        return self.take(np.arange(len(self.codes)))

    def name_of(self, row: int) -> str:
        """Return one cell's name."""
        return str(self.names[self.codes[row]])

    def groups(self) -> list[np.ndarray]:
        """Return the rows of each name."""
        ends = np.bincount(self.codes + 1, minlength=len(self.names) + 1).cumsum()
        return np.split(np.argsort(self.codes, kind="stable"), ends)[1:-1]


def text(value: Any) -> str:
    """Spell a value as a name. A column of integers with gaps arrives as floats, so 1.0 is "1"."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    return unicodedata.normalize("NFC", str(value)).strip()


def folded(names: Iterable[Any]) -> list[str]:
    """Return the form in which names of types and genes are compared: without letter case or odd spaces."""
    spelled = (name if isinstance(name, str) else text(name) for name in names)
    return [" ".join(unicodedata.normalize("NFKC", name).casefold().split()) for name in spelled]


def positions(names: Iterable[Any], among: Iterable[Any]) -> np.ndarray:
    """Return where each name stands in `among`, whatever its letter case, or -1."""
    index = {name: position for position, name in enumerate(folded(among))}
    return np.array([index.get(name, -1) for name in folded(names)], dtype=int)


def located(names: Iterable[Any], types: np.ndarray, argument: str) -> np.ndarray:
    """Return where each name stands among `types`, or say which types exist."""
    names = list(names)
    places = positions(names, types)
    if unknown := [name for name, place in zip(names, places, strict=True) if place < 0]:
        raise ValueError(f"{option(argument)} names {examples(unknown)}, but the types are {examples(types, 50)}.")
    return places


def grouped(grouping: Grouping, types: np.ndarray, argument: str) -> np.ndarray:
    """Return the name of each type's group, or "" where it has none."""
    if not isinstance(grouping, Mapping):
        raise ValueError(f"`{argument}` must map types to groups, or groups to lists of types. Got {grouping!r}.")
    pairs: list[tuple[Any, Any]] = []  # of a type and its group
    for key, value in grouping.items():
        if pd.api.types.is_list_like(value):
            pairs += [(member, key) for member in value]
        else:
            pairs.append((key, value))
    places = located([member for member, _ in pairs], types, argument)
    if len(set(places)) < len(places):
        raise ValueError(f"`{argument}` puts {examples(types[np.flatnonzero(np.bincount(places) > 1)])} in two groups.")
    names = dict(zip(places.tolist(), (text(group) for _, group in pairs), strict=True))
    return np.array([names.get(place, "") for place in range(len(types))])


def in_order(values: np.ndarray) -> Coded:
    """Code values by their first appearance."""
    codes, names = pd.factorize(values)
    return Coded(codes, np.asarray(names, values.dtype))


def tally(first: np.ndarray, second: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Count the pairs of two codes."""
    return np.bincount(first * shape[1] + second, minlength=shape[0] * shape[1]).reshape(shape)


def typed(values: pd.Series) -> pd.Series:
    """Turn a column of text into numbers if that is all it holds, and otherwise into categories."""
    numbers = pd.to_numeric(values, errors="coerce")
    return numbers if numbers.count() == values.count() else values.astype("category")


def holds_text(values: pd.Series) -> bool:
    """Tell whether a column holds names, and not numbers, lists or other objects."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.cat.categories
    return pd.api.types.infer_dtype(values, skipna=True) == "string"


def holds_objects(values: pd.Series) -> bool:
    """Tell whether a column holds lists or other objects, which can be neither compared nor saved."""
    return values.dtype == np.dtype(object) and not all(map(pd.api.types.is_scalar, values))


def storable(table: pd.DataFrame) -> pd.DataFrame:
    """Return a table that anndata can save: without columns of objects, and with categories in place of mixed text."""
    table = table.drop(columns=[name for name, values in table.items() if holds_objects(values)])
    mixed = {name: values for name, values in table.items() if values.dtype == np.dtype(object)}
    for name, values in mixed.items():
        table[name] = (values if holds_text(values) else values.map(text, na_action="ignore")).astype("category")
    return table


def frame(table: Any) -> pd.DataFrame:
    """Return `obs` or `var` as a DataFrame, also from a lazily read AnnData."""
    return table if isinstance(table, pd.DataFrame) else table.to_memory()


def column(adata: AnnData, key: str, argument: str) -> pd.Series:
    """Return a column of `obs`, or say which ones exist."""
    if not isinstance(adata, AnnData):
        raise ValueError(f"Expected an AnnData, got {type(adata).__name__}.")
    obs = frame(adata.obs)
    if not isinstance(key, str) or key not in obs.columns:
        raise ValueError(f"{option(argument, key)} is not a column of `obs`. It has: {examples(obs.columns, 40)}.")
    if obs.empty:
        raise ValueError("The AnnData has no cells.")
    return obs[key]


def encode(values: pd.Series, argument: str, limit: int, *, fold: bool, blank: Iterable[str] = ()) -> Coded:
    """Code a column. With `fold`, spellings that differ in letter case are one, named by the commonest."""
    is_categorical = isinstance(values.dtype, pd.CategoricalDtype)
    try:
        codes, levels = pd.factorize(values, sort=is_categorical)
    except TypeError:
        raise ValueError(f"{option(argument, values.name)} holds lists or other objects, and not names.") from None
    if len(levels) > limit or len(levels) > max(100, (codes >= 0).sum() / 2):
        raise ValueError(
            f"{option(argument, values.name)} has {len(levels):,} distinct values in {len(values):,} cells, such as "
            f"{examples(levels, 3)}. Is it a column of barcodes or measurements? The limit is {limit:,} values, with "
            "two cells or more to a value on average."
        )
    spellings = [text(level) for level in levels]
    keys = folded(spellings) if fold else spellings
    sizes = np.bincount(codes + 1, minlength=len(keys) + 1)[1:]
    commonest = {key: spelling for _, spelling, key in sorted(zip(sizes, spellings, keys, strict=True))}
    ordered = dict.fromkeys(keys if is_categorical else sorted(keys))
    blanks = {"", *folded(blank)}
    kept = [key for key in ordered if key not in blanks]
    code_of = {key: code for code, key in enumerate(kept)}
    new_codes = np.array([code_of.get(key, -1) for key in keys] + [-1])  # the last is read by a code of -1
    return Coded(new_codes[codes], np.array([commonest[key] for key in kept], str))


def units(adata: AnnData, key: str, argument: str) -> Coded:
    """Return the samples or the donors. Every cell must have one."""
    coded = encode(column(adata, key, argument), argument, MAX_SAMPLES, fold=False)
    if missing := int((coded.codes < 0).sum()):
        raise ValueError(
            f"{missing:,} cells have no value in {option(argument, key)}, such as "
            f"{examples(adata.obs_names[coded.codes < 0], 3)}. Fill them in or remove those cells. "
            f"`obs` has: {examples(frame(adata.obs).columns, 40)}."
        )
    return coded


def donors(adata: AnnData, key: str, samples: Coded, *, tell: bool = True) -> Coded:
    """Return the donors. A sample whose donor is missing, or is a word for that, gets one of its own."""
    coded = encode(column(adata, key, "donor_key"), "donor_key", MAX_SAMPLES, fold=False)
    codes = per_sample(pd.Series(coded.codes, name=key), samples).to_numpy()
    names = np.append(coded.names, "")[codes]
    is_unknown = np.isin(folded(names), ["", *SUSPECT_LABELS])
    if not is_unknown.any():
        return coded
    if tell and is_unknown.sum() > 1:
        warn(
            f"{option('donor_key', key)} is {examples(np.unique(names[is_unknown]))} for the samples "
            f"{examples(samples.names[is_unknown])}. They are not one donor, so each is taken to be a donor of its own."
        )
    by_sample = in_order(np.where(is_unknown, np.char.add("donor of ", samples.names), names))
    return Coded(by_sample.codes[samples.codes], by_sample.names)


def as_list(names: Names) -> list[str]:
    """Return an option that takes one name, several or none as a list."""
    if names is None:
        return []
    return [text(name) for name in np.atleast_1d(np.asarray(names, object))]


def labels(adata: AnnData, key: str, unlabelled: Names, argument: str = "label_key") -> Coded:
    """Return the cell types. Once `unlabelled` is given, even empty, every other word is taken as a type."""
    coded = encode(column(adata, key, argument), argument, MAX_TYPES, fold=True, blank=as_list(unlabelled))
    suspects = [str(name) for name in coded.names if name.casefold() in SUSPECT_LABELS]
    if suspects and unlabelled is None:
        raise ValueError(
            f"{option(argument, key)} holds {examples(suspects)}, which may not be a cell type. Pass "
            f"{option('unlabelled', suspects)} to have those cells estimated, "
            f"or {option('unlabelled', [])} to keep them as a type."
        )
    return coded


def varying(values: pd.Series, samples: Coded) -> np.ndarray:
    """Return the names of the samples within which a column has several values."""
    codes = pd.factorize(values)[0]
    last = np.zeros(len(samples.names), int)
    last[samples.codes] = codes
    return samples.names[np.unique(samples.codes[codes != last[samples.codes]])]


def per_sample(values: pd.Series, samples: Coded) -> pd.Series:
    """Return the one value that each sample has in a column, indexed by sample."""
    if len(names := varying(values, samples)):
        raise ValueError(f"`obs[{values.name!r}]` must have one value per sample, but varies within {examples(names)}.")
    _, first_cells = np.unique(samples.codes, return_index=True)
    return values.iloc[first_cells].set_axis(samples.names)


def fingerprints(adata: AnnData, samples: Coded, keys: Iterable[str]) -> np.ndarray:
    """Return a number per sample that changes with its cells and their values in `keys`, but not with their order."""
    obs = frame(adata.obs)
    cells = pd.util.hash_array(np.asarray(obs.index.astype(str), object), categorize=False)
    for key in keys:
        codes, levels = pd.factorize(obs[key])
        digests = [hashlib.sha256(name.encode()).digest()[:8] for name in [*folded(levels), ""]]
        level_hashes = np.frombuffer(b"".join(digests), "<u8")
        cells = pd.util.hash_array(cells ^ level_hashes[codes])
    totals = np.zeros(len(samples.names) + 1, np.uint64)
    np.add.at(totals, samples.codes, cells)
    return totals[:-1].view(np.int64)
