"""Tables, figures, settings and the report, written to a folder."""

import io
import json
import os
import platform
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

import pandas as pd
from anndata import AnnData
from matplotlib import pyplot as plt
from matplotlib.figure import Figure

from .. import get
from .._files import replacing
from .._messages import examples, warn
from ._figures import render
from ._page import checked, page

LIBRARIES = "anndata", "jax", "numba", "numpy", "numpyro", "pandas", "scikit-learn", "scipy"
OPTIONAL = "comparison.csv", "validation.csv", "comparison.svg", "validation.svg"


def _csv(table: pd.DataFrame) -> bytes:
    def inert(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value

    text = {name: values.astype(object).map(inert) for name, values in table.items() if values.dtype.kind not in "biuf"}
    return (
        table.assign(**text)
        .rename(columns=inert)
        .to_csv(index=False, float_format="%.6g", lineterminator="\n")
        .encode()
    )


def write_csv(table: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a table's columns as UTF-8 CSV. Text that a spreadsheet would run as a formula gets a leading `'`."""
    write_all(Path(path).parent, {Path(path).name: _csv(table)})


def write_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Save a figure in the format that the name's ending gives, and close it."""
    image = io.BytesIO()
    plt.close(figure)
    figure.savefig(image, format=Path(path).suffix.lstrip("."), dpi=200, bbox_inches="tight")
    write_all(Path(path).parent, {Path(path).name: image.getvalue()})


def write_all(folder: Path, files: dict[str, bytes]) -> None:
    """Write every file under a temporary name, and rename them once all are complete."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        for name, content in files.items():
            stack.enter_context(replacing(folder / name)).write_bytes(content)


def write(
    adata: AnnData,
    folder: str | os.PathLike[str],
    *,
    validation: AnnData | None = None,
    title: str = "Cell-type composition",
    key: str = "prevalence",
) -> None:
    """Write `report.html`, `prevalence.csv`, `diagnostics.csv`, `settings.json` and the figures as SVG.

    Results of :func:`cellprev.tl.compare` and :func:`cellprev.tl.validate` are included where they exist.

    Parameters
    ----------
    adata
        With a result of :func:`cellprev.tl.prevalence`. The report describes its first method.
    folder
        It is made if need be. Files of these names are replaced, and all others are left alone.
    validation
        The AnnData on which :func:`cellprev.tl.validate` was run, if that is not `adata`.
    title
        Of the report.
    """
    validation, settings = checked(adata, validation), {"prevalence": get.settings(adata, key=key)}
    tables = {"prevalence": get.prevalence(adata, key=key), "diagnostics": get.diagnostics(adata, key=key)}
    if "comparison" in adata.uns:
        tables["comparison"], settings["comparison"] = get.comparison(adata), get.settings(adata, key="comparison")
    if validation is not None:
        tables["validation"], settings["validation"] = (
            get.validation(validation),
            get.settings(validation, key="validation"),
        )
    settings["versions"] = {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}
    images = render(adata, key, validation)
    texts = {f"{name}.svg": image for name, image in images.items()}
    texts |= {
        "settings.json": json.dumps(settings, indent=2),
        "report.html": page(adata, key, validation, title, images),
    }
    files = {f"{name}.csv": _csv(table) for name, table in tables.items()} | {n: t.encode() for n, t in texts.items()}
    write_all(Path(folder), files)
    if left := [name for name in OPTIONAL if name not in files and Path(folder, name).exists()]:
        warn(f"{examples(left)} in {os.fspath(folder)!r} come from an earlier run, and do not describe this result.")
