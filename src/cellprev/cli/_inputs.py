"""The files that the command line reads."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import h5py
from anndata import AnnData

from .._messages import warn
from .._read import (
    add_sample_metadata,
    is_sheet,
    read_files,
    read_sample_sheet,
    read_store,
    with_tables,
)
from .._result import describe_cells, other_cells, other_reference
from ..tl import Reference


def is_reference(path: Path) -> bool:
    """Tell a saved reference from cells. A damaged one is known by its name."""
    try:
        with h5py.File(path, "r") as file:
            return "layout" in file
    except OSError:
        return path.name.endswith(".ref.h5")


def read_result(path: Path, name: str = "result.h5ad") -> AnnData:
    """Read the result in a folder that a command wrote, or in a file."""
    if path.is_dir() and path.suffix != ".zarr" and not (path / "obs").is_dir():
        if not (path / name).is_file():
            raise ValueError(f"The folder {str(path)!r} has no {name}.")
        path = path / name
    elif path.is_file() and (path.suffix != ".h5ad" or is_reference(path)):
        raise ValueError(f"{str(path)!r} is not an .h5ad file, or a folder that cellprev wrote.")
    return read_store(path)


def read_validation(path: Path | None) -> AnnData | None:
    """Read what `--validation` names."""
    if path is None:
        return None
    validation = read_result(path, "validation.h5ad")
    if "validation" not in validation.uns:
        raise ValueError(f"{str(path)!r} holds no validation. Pass the folder that 'cellprev validate' wrote.")
    return validation


def check_validation(validated: AnnData | None, reference: Reference) -> None:
    """Refuse, before the long work, a validation of another reference."""
    cells = describe_cells(reference.samples, reference.types, reference.sizes)
    if validated is not None and (why_not := other_cells(cells, reference.classifier_name, validated)):
        raise ValueError(f"`--validation` is of another reference: {why_not}.")


def validation_beside(path: Path, result: AnnData) -> AnnData | None:
    """Return the validation in a result's folder, if it is of that result's reference."""
    if not (path / "validation.h5ad").is_file():
        return None
    validation = read_store(path / "validation.h5ad")
    if why_not := other_reference(result, validation):
        warn(f"{str(path / 'validation.h5ad')!r} is left out. It is of another reference than the result: {why_not}.")
        return None
    return validation


def load(
    paths: Sequence[Path],
    *,
    sample_key: str,
    labels: Path | None,
    samples: Path | None,
    cell_keys: Iterable[str | None],
    sample_keys: Iterable[str | None],
    covariates: Mapping[str, bool] | None = None,
    name: str | None = None,
    layer: str | None = None,
    values: str | None = None,
) -> list[AnnData]:
    """Read each path as `read_cohort` does, but take from the tables only the columns that flags name."""
    cohorts = [read_files([path], sample_key=sample_key, layer=layer, values=values, strict=True) for path in paths]
    first = cohorts[0].adata
    if covariates and is_sheet(paths[0]):
        in_sheet = {
            column: is_group for column, is_group in covariates.items() if column in read_sample_sheet(paths[0])
        }
        add_sample_metadata([first], paths[0], "sample", [], in_sheet)
    for cohort in cohorts:
        if cohort.is_joined and layer is not None:  # which has become its X
            cohort.adata.layers[layer] = cohort.adata.X
    return with_tables(
        cohorts,
        sample_key=sample_key,
        sample_name=name,
        labels=labels,
        samples=samples,
        cell_keys=[key for key in cell_keys if key],
        sample_keys=[key for key in sample_keys if key],
        covariates=covariates,
    )
