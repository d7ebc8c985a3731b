"""A paragraph for a paper's methods section."""

import json
from typing import Any

from anndata import AnnData

from .. import get
from .._result import UNCORRECTED
from ._groups import LINEAGE_COMPARISON

PAPER = "Ziegler and Czyż (2024)"
METHODS = {
    "hierarchical": "a hierarchical quantifier",
    "bayes": f"the Bayesian quantifier of {PAPER}",
    UNCORRECTED: "uncorrected counts of the predicted labels",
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
    compared = [name for name in ("comparison", LINEAGE_COMPARISON) if name in adata.uns]
    if compared:
        text += " " + _comparison_text(adata, compared[0])
    if len(compared) > 1:
        text += " The sums of the lineages were tested too, as a family of tests of their own."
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
    origin = f", which builds on {PAPER} and lets the classifier's errors vary between donors" * (
        method == "hierarchical"
    )
    kind = INTERVALS.get(method, "bootstrap intervals")
    return (
        f"Cell-type composition was estimated with cellprev {settings['cellprev_version']}, using {METHODS[method]}{origin}. "
        f"The reference had {settings['reference_n_cells']:,} labelled cells from {donors}. "
        f"Cells were classified by {classifier}, whose errors were measured on {held_out}. Intervals are equal-tailed "
        f"95% {kind} for the prevalence in the sampled cell suspension."
    )


def _all_labelled(adata: AnnData, test: dict[str, Any]) -> bool:
    """Tell whether a comparison's samples were all counted, so that no estimator had a say."""
    if test["key"] not in adata.uns:
        return False
    samples = json.loads(test["samples"]) if "samples" in test else None
    sizes = get.flags(adata, method=test["method"], samples=samples, key=test["key"])
    return bool((sizes["n_labelled"] == sizes["n_cells"]).all())


def _comparison_text(adata: AnnData, key: str) -> str:
    test = get.settings(adata, key=key)
    types = get.comparison(adata, key=key)["cell_type"].unique()
    against = get.yardstick_name(test, len(types))
    response = f"each type's log-ratio to {against}" if against else f"the log-ratio of {types[0]}"
    if test.get("among"):
        response += f", among {', '.join(json.loads(test['among']))},"
    terms = [test.get("design") or test["group_key"], *json.loads(test["covariates"])]
    tested = ":".join(json.loads(test["tested"])) if "tested" in test else test["group_key"]
    source = (
        "the counts of the cells' labels" if _all_labelled(adata, test) else f"estimates from {METHODS[test['method']]}"
    )
    source += ", summed into lineages" * bool(test.get("groups"))
    text = (
        f"The comparison used {source}. The effect of {tested} was tested by regressing {response} on {' + '.join(terms).lstrip('~ ')}, with "
        f"{test['n_donors']} {'donors' if test['donor_key'] else 'samples'} as the units of replication"
    )
    if "tested" in test:
        text += ", and with sandwich variances that were moderated across types"
    return f"{text}. The false discovery rate was held at {100 * test['fdr']:g}% by the Benjamini–Hochberg procedure."
