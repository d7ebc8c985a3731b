"""Which columns of a matrix are measured genes, by what `var` says of them."""

import numpy as np
import pandas as pd

from .obs import folded, holds_text

KIND_COLUMNS = ("feature_types", "feature_type", "modality")
GENE_KINDS = ("gene expression", "gex", "rna")
SCREENED_NAMES = 500
PEAK_NAME = r"(?:chr)?\w+[:_-]\d{3,}[_-]\d{3,}"


def are_genes(var: pd.DataFrame) -> np.ndarray:
    """Mark all but the antibodies, guides and peaks that stand beside genes."""
    for name, kinds in var.items():
        if str(name).lower() in KIND_COLUMNS and holds_text(kinds):
            codes, levels = pd.factorize(kinds)
            is_gene_kind = np.isin(folded(levels), GENE_KINDS)
            if is_gene_kind.any():
                return np.append(is_gene_kind, True)[codes]  # the last is read where the kind is missing
    names = var.index.astype(str)
    if not names[:: len(names) // SCREENED_NAMES + 1].str.fullmatch(PEAK_NAME).any():  # peaks come in thousands
        return np.ones(len(names), bool)
    is_peak = np.asarray(names.str.fullmatch(PEAK_NAME), bool)
    return ~is_peak | is_peak.all()


def are_filtered(var: pd.DataFrame) -> np.ndarray:
    """Mark the genes that CELLxGENE has set to zero in `X`."""
    if "feature_is_filtered" not in var:
        return np.zeros(len(var), bool)
    is_filtered = np.asarray(var["feature_is_filtered"].astype(str).str.lower() == "true", bool)
    return is_filtered & ~is_filtered.all()
