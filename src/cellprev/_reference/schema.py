"""What a saved reference holds, name by name.

A file is a tree of records. Each record has its tag under `"class"`, and fields that hold a record, an array or a JSON
value. The tags and the fields' names below are the format. The classes and attributes beside them are not, and can be
renamed freely.

To change the format, edit `RECORDS`, raise `FORMAT_VERSION`, and add a function to `migrations.py`.
"""

from dataclasses import is_dataclass
from typing import Any, NamedTuple

from .._adapt import Profiles
from .._classify import Blend, Centroids, Classifier, Forest, Network, Projection, SklearnModel
from .._input import Genes, Keys
from .._spelling import option
from ..core import Calibration, DonorVariation
from .evidence import Evidence
from .migrations import MIGRATIONS, Tree
from .misfit import MisfitBaseline
from .reference import Reference

FORMAT_VERSION = 3
TAG = "class"


class Record(NamedTuple):
    """How one class is stored."""

    cls: type
    fields: dict[str, str]  # from the name in the file to the attribute


RECORDS = {
    "Reference": Record(
        Reference,
        {
            "types": "types",
            "outputs": "outputs",
            "confusion": "confusion",
            "sizes": "sizes",
            "classifier": "classifier",
            "samples": "samples",
            "donors": "donors",
            "keys": "keys",
            "calibration": "calibration",
            "evidence": "evidence",
            "variation": "variation",
            "norms": "misfit_baseline",
            "profiles": "profiles",
            "prior": "prior",
            "held_out_labels": "held_out_labels",
            "held_out_probabilities": "held_out_probabilities",
            "selectively_labelled": "selectively_labelled",
        },
    ),
    "Keys": Record(
        Keys,
        {
            "use_rep": "use_rep",
            "prediction_key": "prediction_key",
            "probability_key": "probability_key",
            "evidence_key": "evidence_key",
            "donor_key": "donor_key",
        },
    ),
    "Calibration": Record(Calibration, {"slopes": "slopes", "bias": "bias", "floor": "floor"}),
    "Evidence": Record(Evidence, {"levels": "levels", "logits": "logits"}),
    "DonorVariation": Record(
        DonorVariation,
        {
            "prevalence": "prevalence",
            "sizes": "sizes",
            "spread": "spread",
            "power": "power",
            "power_sd": "power_sd",
            "scales": "scales",
            "scale_weights": "scale_weights",
            "shape": "shape",
            "n_donors": "n_donors",
        },
    ),
    "Norms": Record(MisfitBaseline, {"displacement": "displacement", "limits": "limits"}),
    "Profiles": Record(
        Profiles,
        {
            "types": "types",
            "sizes": "sizes",
            "means": "means",
            "log_means": "log_means",
            "detection_rates": "detection_rates",
            "factors": "factors",
            "donor_mismatch": "donor_mismatch",
        },
    ),
    "Classifier": Record(
        Classifier,
        {
            "types": "types",
            "sizes": "sizes",
            "log_weights": "log_weights",
            "model": "model",
            "landmarks": "centroids",
            "marks": "training_hashes",
            "use_rep": "use_rep",
            "genes": "genes",
            "projection": "projection",
        },
    ),
    "Landmarks": Record(Centroids, {"means": "means", "whitener": "whitener", "detection": "detection_rates"}),
    "Genes": Record(Genes, {"spellings": "spellings", "slots": "column_genes"}),
    "Projection": Record(
        Projection,
        {
            "target": "target_sum",
            "shares": "shares",
            "selected": "selected",
            "means": "means",
            "loadings": "loadings",
            "factors": "factors",
            "noise": "noise",
        },
    ),
    "Blend": Record(
        Blend,
        {
            "centre": "centre",
            "scale": "scale",
            "network": "network",
            "slopes": "slopes",
            "intercepts": "intercepts",
            "forest_axes": "forest_axes",
            "forest": "forest",
        },
    ),
    "Network": Record(
        Network,
        {"hidden": "hidden", "hidden_bias": "hidden_bias", "output": "output", "direct": "direct", "bias": "bias"},
    ),
    "Forest": Record(
        Forest,
        {
            "roots": "roots",
            "feature": "feature",
            "threshold": "threshold",
            "children": "children",
            "vote_starts": "vote_starts",
            "vote_types": "vote_types",
            "votes": "votes",
        },
    ),
}


def to_tree(reference: Reference) -> Tree:
    """Return a reference as nested dicts of arrays and JSON values, in the current format."""
    return _to_node(reference)


def from_tree(tree: Tree, version: int) -> Reference:
    """Build a reference from a tree in that version of the format."""
    for old_version in range(version, FORMAT_VERSION):
        tree = MIGRATIONS[old_version](tree)
    reference = _from_node(tree)
    if not isinstance(reference, Reference):
        raise ValueError("The top record is not a reference.")
    return reference


def _to_node(value: Any) -> Any:
    if not is_dataclass(value):
        return value
    if isinstance(value, SklearnModel):
        raise ValueError(
            "A reference with a scikit-learn classifier of your own cannot be saved: that would need pickle, "
            f"which breaks between versions and runs code when opened. Use {option('classifier', 'blend')} or "
            f"`'paper'`, or pass your classifier's output as {option('probability_key')}."
        )
    tags = {record.cls: tag for tag, record in RECORDS.items()}
    tag = tags[type(value)]
    return {TAG: tag} | {name: _to_node(getattr(value, attribute)) for name, attribute in RECORDS[tag].fields.items()}


def _from_node(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    record = RECORDS[node[TAG]]
    if node.keys() != {TAG, *record.fields}:
        raise ValueError(f"The record {node[TAG]!r} does not have the fields of this format.")
    return record.cls(**{attribute: _from_node(node[name]) for name, attribute in record.fields.items()})
