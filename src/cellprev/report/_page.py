"""The report's page: its parts, put into the templates."""

import base64
import datetime
import hashlib
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import jinja2
import pandas as pd
from anndata import AnnData

from .. import get, pl
from .._messages import warn
from .._result import other_reference
from . import _words
from ._biopsies import biopsies
from ._figures import drawn_samples, render
from ._groups import comparisons
from ._methods import methods_text
from ._trust import evidence, verdict

TITLE = "Cell-type composition"
PRINTED_POINTS = 510, 700  # the width and height that a figure can have on A4 or Letter
LEGIBLE_SCALE = 0.6  # below this, a figure's labels cannot be read


class Contents(NamedTuple):
    """What a report is made from."""

    adata: AnnData
    key: str
    validation: AnnData | None
    lineages: pd.DataFrame | None
    title: str
    inputs: Mapping[str, str]

    @classmethod
    def gather(
        cls,
        adata: AnnData,
        key: str,
        validation: AnnData | None,
        lineages: get.Lineages | None,
        title: str,
        inputs: Mapping[str, str] | None,
    ) -> Contents:
        table = None if lineages is None else get.lineage_table(adata, lineages, key=key)
        return cls(adata, key, _validated(adata, validation, key), table, title, inputs or {})

    def figures(self) -> dict[str, str]:
        return render(self.adata, self.key, self.validation, self.lineages)


def _validated(adata: AnnData, validation: AnnData | None, key: str) -> AnnData | None:
    """Return the AnnData that holds the check against counting, if there is one of this result's reference."""
    if validation is None and "validation" not in adata.uns:
        return None
    why_not = other_reference(adata, adata if validation is None else validation, key)
    if not why_not:
        return adata if validation is None else validation
    if validation is not None:
        raise ValueError(f"The validation is of another reference than the result: {why_not}.")
    warn(f"`uns['validation']` is left out of the report. It is of another reference than the result: {why_not}.")
    return None


def _image(svg: str) -> dict[str, Any]:
    """Return a figure as an inert image, with its width and whether it can be printed on one page."""
    sizes = re.search(r'width="([\d.]+)pt" height="([\d.]+)pt"', svg)
    assert sizes is not None
    width, height = map(float, sizes.groups())
    scale = min(PRINTED_POINTS[0] / width, PRINTED_POINTS[1] / height)
    return {"data": base64.b64encode(svg.encode()).decode(), "points": round(width), "fits": scale >= LEGIBLE_SCALE}


def _inputs(contents: Contents, settings: dict[str, Any]) -> dict[str, str]:
    """Return what went in: the caller's files, and the reference and columns that the result records."""
    described = dict(contents.inputs)
    if settings["reference_n_cells"]:
        cells = _words.count(settings["reference_n_cells"], "labelled cell")
        described["Learned from"] = f"{cells} of {_words.count(settings['reference_n_donors'], 'donor')}"
    columns = {"sample": "samples", "donor": "donors", "batch": "batches", "label": "labels", "checked": "checks"}
    columns |= {"prediction": "predictions", "probability": "probabilities", "evidence": "evidence"}
    used = [f"{what} from “{settings[f'{name}_key']}”" for name, what in columns.items() if settings.get(f"{name}_key")]
    return described | {"Columns": ", ".join(used), "Method": pl.method_name(settings["methods"][0])}


def page(contents: Contents, figures: dict[str, str]) -> str:
    """Fill in the templates. Every value is escaped, and the one script is constant: it reads names off the page."""
    adata, key, validation, lineages, title, _ = contents
    settings = get.settings(adata, key=key)
    loader = jinja2.PackageLoader(__package__)
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"percent": _words.percent, "count_of": _words.count, "listed": _words.listed}
    style, script = (loader.get_source(environment, name)[0] for name in ("page.css", "page.js"))
    return environment.get_template("page.html").render(
        title=title,
        date=datetime.date.today().isoformat(),
        version=settings["cellprev_version"],
        is_simulated=bool(adata.uns.get("simulated", False)),
        inputs=_inputs(contents, settings),
        method=settings["methods"][0],
        verdict=verdict(adata, key, validation),
        trust=evidence(adata, key, validation, lineages),
        biopsies=biopsies(adata, key, lineages),
        drawn=drawn_samples(adata, key),
        comparisons=comparisons(adata),
        methods=methods_text(adata, key=key).split("\n"),
        images={name: _image(svg) for name, svg in figures.items()},
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def html(
    adata: AnnData,
    *,
    validation: AnnData | None = None,
    lineages: get.Lineages | None = None,
    title: str = TITLE,
    inputs: Mapping[str, str] | None = None,
    key: str = "prevalence",
) -> str:
    """Return the report as one self-contained page. The options are those of :func:`write`.

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 40, 20]] * 4, n_genes=200)
    >>> cpv.tl.prevalence(adata, sample_key="sample", label_key="cell_type", query_samples="sample 3")
    >>> "<title>My cohort</title>" in cpv.report.html(adata, title="My cohort")
    True
    """
    contents = Contents.gather(adata, key, validation, lineages, title, inputs)
    return page(contents, contents.figures())
