"""HDF5 and zarr: AnnData, MuData and 10x's own format."""

import io
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import anndata
import h5py
from anndata import AnnData

from .._compiling import writable_cache
from .._files import replacing
from .._input import obs
from .._messages import examples

IN_MEMORY_BYTES = 2**28  # a larger matrix stays on disk
RNA_MODALITIES = ("rna", "gex", "gene expression")


@contextmanager
def repeated_names_allowed() -> Iterator[None]:
    """Keep anndata quiet about barcodes or genes that repeat, which cellprev handles."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* names are not unique")
        yield


def is_zarr(path: Path) -> bool:
    return (path / "obs").is_dir() and any((path / name).exists() for name in (".zgroup", "zarr.json"))


def holds_cells(path: Path) -> bool:
    """Tell an HDF5 file of cells from a saved reference, or from Cell Ranger's list of molecules."""
    if not h5py.is_hdf5(path):
        return not path.name.endswith(".ref.h5")
    with _reading(path), h5py.File(path, "r") as file:
        return "layout" not in file and "umi" not in file


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        with repeated_names_allowed():
            yield
    except MemoryError:
        raise
    except Exception as error:  # each library fails in its own ways
        raise ValueError(f"Cannot read {str(path)!r}. Is it damaged or cut short? ({error})") from error


def _n_bytes(element: Any) -> int:
    if hasattr(element, "keys"):
        return sum(_n_bytes(element[key]) for key in element.keys())  # noqa: SIM118, as zarr has it
    return int((element.size or 0) * element.dtype.itemsize)


def _on_disk(element: Any) -> Any:
    return anndata.io.sparse_dataset(element) if hasattr(element, "keys") else element


def _from_group(group: Any) -> AnnData:
    """Read an AnnData, leaving its matrices on disk if they are large."""
    if sum(_n_bytes(group[key]) for key in ("X", "layers", "raw") if key in group) <= IN_MEMORY_BYTES:
        return anndata.io.read_elem(group)
    small = {key: anndata.io.read_elem(group[key]) for key in ("obs", "var", "obsm", "uns") if key in group}
    layers = {key: _on_disk(group["layers"][key]) for key in group.get("layers", ())}
    raw = None
    if "raw" in group and hasattr(group["raw"], "keys"):
        raw = {"X": _on_disk(group["raw/X"]), "var": anndata.io.read_elem(group["raw/var"])}
    return AnnData(_on_disk(group["X"]) if "X" in group else None, layers=layers, raw=raw, **small)


def _read_h5ad(path: Path) -> AnnData:
    with h5py.File(path, "r") as file:
        sizes = {key: _n_bytes(file[key]) for key in ("X", "layers", "raw") if key in file}
    if sizes.get("layers", 0) > IN_MEMORY_BYTES:  # which anndata's backed mode would load
        return _from_group(h5py.File(path, "r"))
    return anndata.read_h5ad(path, backed="r" if sum(sizes.values()) > IN_MEMORY_BYTES else None)


def _read_h5mu(path: Path) -> AnnData:
    with _reading(path):
        file = h5py.File(path, "r")
        modalities = list(file["mod"])
    wanted = [name for name in modalities if name.casefold() in RNA_MODALITIES or len(modalities) == 1]
    if not wanted:
        raise ValueError(
            f"{str(path)!r} has the modalities {examples(modalities)}, and none is called 'rna'. Save the genes with "
            "`mudata.read_h5mu(path)[name].write_h5ad('cells.h5ad')`."
        )
    with _reading(path):
        adata = _from_group(file["mod"][wanted[0]])
        shared = anndata.io.read_elem(file["obs"])
        if shared.index.is_unique:
            adata.obs = adata.obs.join(shared[[name for name in shared if name not in adata.obs and ":" not in name]])
    return adata


def _read_10x(path: Path) -> AnnData:
    with writable_cache():
        import scanpy

    return getattr(scanpy, "io", scanpy).read_10x_h5(path, gex_only=False)  # it is in `io` from 1.13 on


def read_store(path: Path) -> AnnData:
    """Read `.h5ad`, zarr, `.h5mu` or 10x's `.h5`. A large matrix stays on disk, except for 10x's."""
    if not path.exists():
        raise ValueError(f"There is no file or folder {str(path)!r}.")
    if path.suffix == ".h5mu":
        return _read_h5mu(path)
    with _reading(path):
        if path.is_dir():
            import zarr

            return _from_group(zarr.open_group(path, mode="r"))
        with h5py.File(path, "r") as file:
            is_anndata = "obs" in file
        return _read_h5ad(path) if is_anndata else _read_10x(path)


def write_store(adata: AnnData, path: str | os.PathLike[str], amend: Callable[[h5py.File], None] | None = None) -> None:
    """Save an AnnData of our own making as `.h5ad`, whatever its `obs` holds. `amend` may edit the file first."""
    image = io.BytesIO()  # HDF5 can crash when a disk fills, and Python's own files do not
    adata.obs = obs.storable(adata.obs)
    adata.var = obs.storable(adata.var)
    with h5py.File(image, "w") as file, anndata.settings.override(allow_write_nullable_strings=True):
        anndata.io.write_elem(file, "/", adata)
        for absent in {"raw"} | ({"X"} if adata.X is None else set()):
            file.pop(absent, None)  # as `write_h5ad` leaves them out
        if amend is not None:
            amend(file)
    with replacing(path) as draft:
        draft.write_bytes(image.getvalue())
