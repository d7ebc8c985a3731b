"""The file format of a reference: HDF5 arrays, and JSON that says how they fit together. Opening one runs no code."""

import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from typing import Any

import h5py
import numpy as np

from .._files import replacing
from .._version import __version__

FORMAT, FORMAT_VERSION = "cellprev reference", 1


def _checksum(layout: str, arrays: list[np.ndarray]) -> str:
    digest = hashlib.sha256(layout.encode())
    for array in arrays:
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def save(value: Any, path: str | os.PathLike[str], classes: Iterable[type]) -> None:
    """Write a tree of dataclasses, which are all among `classes`."""
    arrays: list[np.ndarray] = []

    def encoded(node: Any) -> Any:
        if is_dataclass(node):
            if type(node) not in classes:
                raise ValueError(
                    "A reference with a scikit-learn classifier of your own cannot be saved: that would need pickle, "
                    "which breaks between versions and runs code when opened. Use `classifier='blend'` or `'paper'`, "
                    "or pass your classifier's output as `probability_key`."
                )
            return {"class": type(node).__name__} | {f.name: encoded(getattr(node, f.name)) for f in fields(node)}
        if not isinstance(node, np.ndarray):
            return node.item() if isinstance(node, np.generic) else node
        if node.dtype.kind == "U":
            return {"text": node.tolist()}
        arrays.append(node)
        return {"array": len(arrays) - 1}

    layout = json.dumps(encoded(value))
    with replacing(path) as draft, h5py.File(draft, "w") as file:
        file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION, cellprev_version=__version__)
        file.attrs["sha256"] = _checksum(layout, arrays)
        file["layout"] = np.frombuffer(layout.encode(), np.uint8)
        for number, array in enumerate(arrays):
            file.create_dataset(f"arrays/{number}", data=array, compression="gzip" if array.size > 1000 else None)


def load(path: str | os.PathLike[str], classes: Iterable[type]) -> Any:
    """Read what `save` wrote."""
    name, known = os.fspath(path), {cls.__name__: cls for cls in classes}
    if not os.path.isfile(name):
        raise ValueError(f"There is no file {name!r}.")
    damaged = f"{name!r} is damaged, or is not a cellprev reference. Copy or save it again."
    try:
        with h5py.File(name, "r") as file:
            attributes = dict(file.attrs)
            newer = attributes["format"] == FORMAT and attributes["format_version"] > FORMAT_VERSION
            layout = "" if newer else file["layout"][()].tobytes().decode()
            arrays = [] if newer else [file[f"arrays/{number}"][()] for number in range(len(file["arrays"]))]
    except (OSError, KeyError, TypeError, ValueError, RuntimeError, AttributeError) as error:
        raise ValueError(damaged) from error
    if newer:
        raise ValueError(
            f"{name!r} has format version {attributes['format_version']}, from a newer cellprev. This one reads up to "
            f"version {FORMAT_VERSION}. Upgrade cellprev."
        )
    if attributes.get("sha256") != _checksum(layout, arrays):
        raise ValueError(damaged)

    def decoded(node: dict[str, Any]) -> Any:
        if "class" in node:
            return known[node.pop("class")](**node)
        return np.array(node["text"], str) if "text" in node else arrays[node["array"]]

    try:
        return json.loads(layout, object_hook=decoded)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise ValueError(damaged) from error
