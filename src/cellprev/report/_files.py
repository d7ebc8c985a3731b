"""Tables, figures, settings and the report, written to a folder."""

import io
import json
import os
import platform
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path

import pandas as pd
from anndata import AnnData
from matplotlib import pyplot as plt
from matplotlib.figure import Figure

from .. import get
from .._files import replacing
from .._folder import REPORT_NAMES, check_folder, replacing_folder
from .._result import PrevalenceResult, load
from ._biopsies import lineage_shares
from ._groups import LINEAGE_COMPARISON
from ._page import TITLE, Contents, page

LIBRARIES = "anndata", "jax", "numba", "numpy", "numpyro", "pandas", "scikit-learn", "scipy"
FORMULA_STARTS = "=", "+", "-", "@", "\t", "\r"


def _escape_formula(value: object) -> object:
    if isinstance(value, str) and value.startswith(FORMULA_STARTS):
        return f"'{value}"
    return value


def _csv(table: pd.DataFrame) -> bytes:
    text_columns = [name for name, values in table.items() if values.dtype.kind not in "biuf"]
    escaped = table.assign(**{name: table[name].astype(object).map(_escape_formula) for name in text_columns})
    escaped = escaped.rename(columns=_escape_formula)
    return escaped.to_csv(index=False, float_format="%.6g", lineterminator="\n").encode()


def write_csv(table: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a table's columns as UTF-8 CSV. Text that a spreadsheet would run as a formula gets a leading `'`.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> import pandas as pd
    >>> import cellprev as cpv
    >>> table = pd.DataFrame({"sample": ["=A1"], "estimate": [0.25]})
    >>> with TemporaryDirectory() as folder:
    ...     cpv.report.write_csv(table, Path(folder, "table.csv"))
    ...     print(Path(folder, "table.csv").read_text(), end="")
    sample,estimate
    '=A1,0.25
    """
    _write(Path(path), _csv(table))


def write_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Save a figure in the format that the name's ending gives, and close it.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from matplotlib import pyplot as plt
    >>> import cellprev as cpv
    >>> figure, ax = plt.subplots()
    >>> with TemporaryDirectory() as folder:
    ...     cpv.report.write_figure(figure, Path(folder, "figure.svg"))
    ...     [path.name for path in Path(folder).iterdir()]
    ['figure.svg']
    """
    image = io.BytesIO()
    plt.close(figure)
    figure.savefig(image, format=Path(path).suffix.lstrip("."), dpi=200, bbox_inches="tight")
    _write(Path(path), image.getvalue())


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        draft.write_bytes(content)


def write(
    adata: AnnData,
    folder: str | os.PathLike[str],
    *,
    validation: AnnData | None = None,
    lineages: get.Lineages | None = None,
    title: str = TITLE,
    inputs: Mapping[str, str] | None = None,
    key: str = "prevalence",
) -> None:
    """Write `report.html`, `prevalence.csv`, `diagnostics.csv`, `settings.json` and the figures as SVG.

    Results of :func:`cellprev.tl.compare` and :func:`cellprev.tl.validate` are included where they exist. So
    is a comparison of the lineages under the key `"lineage_comparison"`.

    Parameters
    ----------
    adata
        With a result of :func:`cellprev.tl.prevalence`. The report describes its first method.
    folder
        It is made if need be. An earlier report in it is replaced whole or not at all. Your own files are left alone,
        and one that has a name of the report's is an error.
    validation
        The AnnData on which :func:`cellprev.tl.validate` was run, if that is not `adata`. It must have the
        reference's labelled cells.
    lineages
        Sums of types that lead the page, such as the malignant ones. A table or its file, with a column of types and
        the column `lineage`, or a mapping or a column of `obs` as for `groups` in :func:`cellprev.get.prevalence`.
    title, inputs
        The report's heading, and what to list as its inputs, such as `{"Reference": "Atlas, release 2"}`.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 40, 20]] * 4, n_genes=200)
    >>> cpv.tl.prevalence(adata, sample_key="sample", label_key="cell_type", query_samples="sample 3")
    >>> with TemporaryDirectory() as folder:
    ...     cpv.report.write(adata, folder)
    ...     sorted(path.name for path in Path(folder).glob("*.csv"))
    ['diagnostics.csv', 'prevalence.csv']
    """
    check_folder(Path(folder), REPORT_NAMES)
    contents = Contents.gather(adata, key, validation, lineages, title, inputs)
    validation = contents.validation
    settings = {"prevalence": get.settings(adata, key=key)}
    tables = {"prevalence": get.prevalence(adata, key=key), "diagnostics": get.diagnostics(adata, key=key)}
    if "comparison" in adata.uns:
        tables["comparison"] = get.comparison(adata)
        tables["group_shares"] = get.group_shares(adata)
        settings["comparison"] = get.settings(adata, key="comparison")
    if contents.lineages is not None:
        tables["lineages"] = lineage_shares(adata, key, contents.lineages)
    if LINEAGE_COMPARISON in adata.uns:
        tables[LINEAGE_COMPARISON] = get.comparison(adata, key=LINEAGE_COMPARISON)
        settings[LINEAGE_COMPARISON] = get.settings(adata, key=LINEAGE_COMPARISON)
    if validation is not None:
        tables["validation"] = get.validation(validation)
        settings["validation"] = get.settings(validation, key="validation")
    settings["versions"] = {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}
    images = contents.figures()

    files = {f"{name}.csv": _csv(table) for name, table in tables.items()}
    files |= {f"{name}.svg": image.encode() for name, image in images.items()}
    files["settings.json"] = json.dumps(settings, indent=2).encode()
    files["report.html"] = page(contents, images).encode()
    checksum = load(adata, key, PrevalenceResult).result.checksum
    with replacing_folder(Path(folder), REPORT_NAMES, result=checksum) as draft:
        for name, content in files.items():
            (draft / name).write_bytes(content)
