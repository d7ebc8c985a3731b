"""The HTML report."""

import base64
import json
from importlib import resources
from typing import Any

import jinja2
import numpy as np
from anndata import AnnData

from .. import get
from .._messages import warn
from .._result import UNCORRECTED, PrevalenceResult, describe_adaptation, load, other_reference
from ._figures import drawn_samples, render

PAPER = "Ziegler and Czyż (2024)"
METHODS = {
    "hierarchical": f"its hierarchical quantifier, which builds on {PAPER} and lets the classifier's errors vary between donors",
    "bayes": f"the Bayesian quantifier of {PAPER}",
    "cc": "counts of the predicted labels",
    "pcc": "the mean of the predicted probabilities",
    "acc": "the adjusted count (Forman, 2008)",
    "bbs": "the black-box shift estimator (Lipton et al., 2018)",
    "uir": "the unrestricted invariant ratio estimator (Vaz et al., 2019)",
    "rir": "the restricted invariant ratio estimator (Vaz et al., 2019)",
    "rir_soft": "the restricted invariant ratio estimator on probabilities (Vaz et al., 2019)",
    "em": "expectation-maximisation (Saerens et al., 2001)",
    "gibbs": f"the Gibbs sampler of {PAPER}",
    "ml": "maximum likelihood on the predicted labels",
    "cls": "least squares constrained to the simplex",
}
INTERVALS = {
    "hierarchical": "approximate quasi-posterior intervals",
    "bayes": "credible intervals",
    "gibbs": "credible intervals",
}
CLASSIFIERS = {
    "blend": "a blend of a neural network, a logistic regression and a forest",
    "paper": "a random forest of 20 trees",
    "supplied": "an outside classifier",
}
REFERENCES = {
    PAPER: "Ziegler A, Czyż P (2024). Bayesian quantification with black-box estimators. Transactions on Machine Learning Research.",
    "Forman": "Forman G (2008). Quantifying counts and costs via classification. Data Mining and Knowledge Discovery 17, 164–206.",
    "Lipton": "Lipton ZC, Wang Y-X, Smola AJ (2018). Detecting and correcting for label shift with black box predictors. ICML, 3128–3136.",
    "Vaz": "Vaz AF, Izbicki R, Stern RB (2019). Quantification under prior probability shift: the ratio estimator and its extensions. Journal of Machine Learning Research 20(79), 1–33.",
    "Saerens": "Saerens M, Latinne P, Decaestecker C (2001). Adjusting the outputs of a classifier to new a priori probabilities. Neural Computation 14, 21–41.",
}
TABLE_ENTRIES = 20_000


def methods_text(adata: AnnData, *, key: str = "prevalence") -> str:
    """Return a paragraph for a paper's methods section, followed by its references, one to a line.

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 40, 20]] * 4, n_genes=200)
    >>> cpv.tl.prevalence(adata, sample_key="sample", label_key="cell_type", query_samples="sample 3")
    >>> "360 labelled cells from 3 donors" in cpv.report.methods_text(adata)
    True
    """
    settings = get.settings(adata, key=key)
    method = settings["methods"][0]
    text = _counting_text(settings) if settings["classifier"] == "none" else _estimation_text(settings)
    n_checked = get.flags(adata, method=method, key=key)["n_checked"]
    if n_checked.any() and method == "hierarchical":
        text += (
            f" The true types of {n_checked.sum():,} cells from {(n_checked > 0).sum()} of the samples were checked, "
            "and corrected the estimates of the other cells."
        )
    if get.adaptation(adata, key=key)["adapted"].any():
        text += (
            " The query was from another study, so the classifier was fitted anew to it: a discriminant on the "
            "reference's marker genes, with the platform's effect on each gene, and a mixture model in the query's own "
            "principal components. The intervals were widened for differences between studies."
        )
    if len(get.not_in_reference(adata, key=key)):
        text += " Clusters whose marker genes matched no type of the reference were set apart."
    if "comparison" in adata.uns:
        text += " " + _comparison_text(adata)
    return "\n".join([text, *(reference for cited, reference in REFERENCES.items() if cited in text)])


def _counting_text(settings: dict[str, Any]) -> str:
    is_uncorrected = UNCORRECTED in settings["methods"]
    counted = "a classifier's predictions, uncorrected for its errors" if is_uncorrected else "the cells' labels"
    return (
        f"Cell-type composition was found with cellprev {settings['cellprev_version']}, by counting {counted}. Intervals "
        "are equal-tailed 95% credible intervals for the sampled cell suspension, and cover the sampling of cells alone."
    )


def _estimation_text(settings: dict[str, Any]) -> str:
    method = settings["methods"][0]
    n_donors = settings["reference_n_donors"]
    donors = f"{n_donors} donors" if n_donors > 1 else f"{n_donors} donor"
    classifier = CLASSIFIERS.get(settings["classifier"], f"scikit-learn's {settings['classifier']}")
    if settings["classifier"] == "supplied":
        held_out = "the labelled cells"
    else:
        held_out = "held-out donors" if n_donors > 1 and not settings.get("learned_from_checks") else "held-out cells"
    kind = INTERVALS.get(method, "bootstrap intervals")
    return (
        f"Cell-type composition was estimated with cellprev {settings['cellprev_version']}, using {METHODS[method]}. "
        f"The reference had {settings['reference_n_cells']:,} labelled cells from {donors}. "
        f"Cells were classified by {classifier}, whose errors were measured on {held_out}. Intervals are equal-tailed "
        f"95% {kind} for the prevalence in the sampled cell suspension."
    )


def _comparison_text(adata: AnnData) -> str:
    test = get.settings(adata, key="comparison")
    types = get.comparison(adata)["cell_type"].unique()
    against = get.yardstick_name(test, len(types))
    response = f"each type's log-ratio to {against}" if against else f"the log-ratio of {types[0]}"
    if test.get("among"):
        response += f", among {', '.join(json.loads(test['among']))},"
    terms = [test.get("design") or test["group_key"], *json.loads(test["covariates"])]
    tested = ":".join(json.loads(test["tested"])) if "tested" in test else test["group_key"]
    text = (
        f"The effect of {tested} was tested by regressing {response} on {' + '.join(terms).lstrip('~ ')}, with "
        f"{test['n_donors']} {'donors' if test['donor_key'] else 'samples'} as the units of replication"
    )
    if "tested" in test:
        text += ", and with sandwich variances that were moderated across types"
    return f"{text}. The false discovery rate was held at {100 * test['fdr']:g}% by the Benjamini–Hochberg procedure."


def validated(adata: AnnData, validation: AnnData | None, key: str) -> AnnData | None:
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


def _percent(value: float, digits: int = 1) -> str:
    return f"{value:.{digits}%}" if np.isfinite(value) else "–"


def _fold_change(log_ratio: float) -> str:
    if abs(log_ratio) < 0.05:  # as in a trend per day
        decimals = 4
    elif log_ratio > 4:
        decimals = 0
    elif log_ratio > -3:
        decimals = 2
    else:
        decimals = 4
    return f"{np.exp(log_ratio):,.{decimals}f}"


def page(adata: AnnData, key: str, validation: AnnData | None, title: str, images: dict[str, str]) -> str:
    """Fill in the template. Every value is escaped, and the figures are inert images."""
    method = get.settings(adata, key=key)["methods"][0]
    diagnostics = get.diagnostics(adata, method=method, key=key).sort_values("flagged", ascending=False, kind="stable")
    table = get.prevalence(adata, method=method, samples=diagnostics["sample"].tolist(), key=key)
    types = list(dict.fromkeys(table["cell_type"]))
    numbers = table[["estimate", "lower", "upper"]].to_numpy().reshape(len(diagnostics), len(types), 3)
    pairs = get.tradeoffs(adata, method=method, key=key).query("confounded")
    comparison, yardstick = None, ""
    if "comparison" in adata.uns:
        comparison = list(get.comparison(adata).sort_values("p_value").itertuples())
        yardstick = get.yardstick_name(
            get.settings(adata, key="comparison"), len({row.cell_type for row in comparison})
        )
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["percent"] = _percent
    environment.filters["fold"] = _fold_change
    template = environment.from_string(resources.files(__package__).joinpath("report.html").read_text("utf-8"))
    return template.render(
        title=title,
        simulated=bool(adata.uns.get("simulated", False)),
        method=method,
        uncorrected=method == UNCORRECTED,
        has_reference=get.settings(adata, key=key)["classifier"] != "none",
        samples=list(diagnostics.itertuples()),
        flagged=list(diagnostics.query("flagged").itertuples()),
        drawn=drawn_samples(adata, key),
        types=types,
        numbers=numbers[: max(1, TABLE_ENTRIES // len(types))].tolist(),
        images={name: base64.b64encode(image.encode()).decode() for name, image in images.items()},
        pairs=[(names, list(rows.itertuples())) for names, rows in pairs.groupby(["first", "second"])],
        findings=describe_adaptation(load(adata, key, PrevalenceResult).result),
        yardstick=yardstick,
        merges=list(get.merges(adata, key=key).itertuples()),
        validation=None if validation is None else list(get.validation(validation).itertuples()),
        comparison=comparison,
        methods=methods_text(adata, key=key).split("\n"),
    )


def html(
    adata: AnnData, *, validation: AnnData | None = None, title: str = "Cell-type composition", key: str = "prevalence"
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
    validation = validated(adata, validation, key)
    return page(adata, key, validation, title, render(adata, key, validation))
