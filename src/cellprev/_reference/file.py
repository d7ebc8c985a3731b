"""A reference's file: HDF5 arrays, and JSON that says how they fit together. Opening one runs no code."""

import hashlib
import io
import json
import os
from functools import partial
from typing import Any

import h5py
import numpy as np

from .._files import replacing
from .._version import __version__
from .reference import Reference
from .schema import FORMAT_VERSION, TAG, from_tree, to_tree

FORMAT = "cellprev reference"
COMPRESSED_SIZE = 1000  # larger arrays are compressed


def _checksum(layout: str, arrays: list[np.ndarray]) -> str:
    digest = hashlib.sha256(layout.encode())
    for array in arrays:
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def _encode(arrays: list[np.ndarray], value: np.ndarray | np.generic) -> Any:
    """Give JSON a stand-in for a NumPy value. An array of numbers is added to `arrays`, and pointed to."""
    if isinstance(value, np.generic):
        return value.item()
    if value.dtype.kind == "U":
        return {"text": value.tolist()}
    arrays.append(value)
    return {"array": len(arrays) - 1}


def _decode(arrays: list[np.ndarray], node: dict[str, Any]) -> Any:
    if TAG in node:
        return node
    return np.array(node["text"], str) if "text" in node else arrays[node["array"]]


def write_reference(reference: Reference, path: str | os.PathLike[str]) -> None:
    """Write a reference in the current format."""
    arrays: list[np.ndarray] = []
    layout = json.dumps(to_tree(reference), default=partial(_encode, arrays))
    image = io.BytesIO()  # HDF5 can crash when a disk fills, and Python's own files do not
    with h5py.File(image, "w") as file:
        file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION, cellprev_version=__version__)
        file.attrs["sha256"] = _checksum(layout, arrays)
        file["layout"] = np.frombuffer(layout.encode(), np.uint8)
        for number, array in enumerate(arrays):
            compression = "gzip" if array.size > COMPRESSED_SIZE else None
            file.create_dataset(f"arrays/{number}", data=array, compression=compression)
    with replacing(path) as draft:
        draft.write_bytes(image.getvalue())


def _read(file: h5py.File, version: int) -> Reference:
    layout = file["layout"][()].tobytes().decode()
    arrays = [file[f"arrays/{number}"][()] for number in range(len(file["arrays"]))]
    if file.attrs["sha256"] != _checksum(layout, arrays):
        raise ValueError("The checksum does not match.")
    return from_tree(json.loads(layout, object_hook=partial(_decode, arrays)), version)


def read_reference(path: str | os.PathLike[str]) -> Reference:
    """Open a file that :meth:`~cellprev.tl.Reference.save` wrote. A damaged one raises `ValueError`.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> import cellprev as cpv
    >>> atlas = cpv.datasets.simulate_cohort([[60, 40]] * 2, n_genes=100)
    >>> reference = cpv.tl.fit_reference(atlas, label_key="cell_type", sample_key="sample")
    >>> with TemporaryDirectory() as folder:
    ...     reference.save(f"{folder}/atlas.ref.h5")
    ...     cpv.read_reference(f"{folder}/atlas.ref.h5")
    Reference of 2 types, from 200 cells of 2 donors
    """
    name = os.fspath(path)
    if not os.path.isfile(name):
        raise ValueError(f"There is no file {name!r}.")
    try:
        with h5py.File(name, "r") as file:
            if file.attrs["format"] != FORMAT:
                raise ValueError("The file has another format.")
            version = int(file.attrs["format_version"])
            if version <= FORMAT_VERSION:
                return _read(file, version)
    except (OSError, LookupError, TypeError, ValueError, RuntimeError, AttributeError) as error:
        raise ValueError(f"{name!r} is damaged, or is not a cellprev reference. Copy or save it again.") from error
    raise ValueError(
        f"{name!r} has format version {version}, from a newer cellprev. This one reads up to version "
        f"{FORMAT_VERSION}. Upgrade cellprev."
    )
