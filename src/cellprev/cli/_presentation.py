"""The title, inputs and lineages of a report, which stay with a result for the commands that write it again."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from anndata import AnnData

from .. import get

KEY = "report_options"


def presentation(adata: AnnData) -> dict[str, Any]:
    """Return the options of `report.write` that a result holds."""
    return json.loads(adata.uns.get(KEY, "{}"))


def present(
    adata: AnnData, *, title: str | None, lineages: get.Lineages | None, inputs: Mapping[str, Path | None]
) -> None:
    """Add to those options. Only the names of files are kept, since a report travels further than paths should."""
    options = presentation(adata)
    names = {role: Path(os.path.abspath(path)).name for role, path in inputs.items() if path is not None}
    options["inputs"] = options.get("inputs", {}) | names
    if title is not None:
        options["title"] = title
    if lineages is not None:
        table = get.lineage_table(adata, lineages)
        options["lineages"] = dict(zip(table["cell_type"], table["lineage"], strict=True))
    adata.uns[KEY] = json.dumps(options)
