"""Make the figures and tables of docs/aml.md.

python docs/guides/aml.py GSE116256_RAW [FOLDER_TO_WRITE]
"""

import sys
from pathlib import Path

import pandas as pd
from saving import Saver

import cellprev as cpv

folder = sys.argv[1]
save = Saver("aml", *map(Path, sys.argv[2:]))

# [read]
adata = cpv.read_cohort(folder)
adata.obs["condition"] = adata.obs["sample"].str.startswith("BM").map({True: "healthy", False: "AML"})
labelled = ["AML210A-D0", "AML328-D0", "AML419A-D0", "AML707B-D0", "AML1012-D0", "BM3"]
adata.obs["known"] = adata.obs["CellType"].where(adata.obs["sample"].isin(labelled))

types = adata.obs["CellType"].cat.categories
lineages = {
    "Malignant": [name for name in types if name.endswith("-like")],
    "Normal myeloid": ["HSC", "Prog", "GMP", "ProMono", "Mono", "cDC", "pDC"],
    "Erythroid": ["earlyEry", "lateEry"],
    "Lymphoid": ["ProB", "B", "Plasma", "T", "CTL", "NK"],
}
# [estimate]
keys = {"sample_key": "sample", "label_key": "known"}
methods = ["hierarchical", "cc", "em", "bbs", "rir"]
cpv.tl.prevalence(adata, **keys, method=methods, merge_within=lineages)
composition = cpv.pl.composition(adata, lineages=lineages, groupby="condition")
malignant = cpv.pl.prevalence(adata, groups=lineages, types="Malignant", truth_key="CellType")
# [end]
save.figure(composition, "composition")
save.figure(malignant, "malignant")
truth = cpv.get.truth(adata, label_key="CellType", groups=lineages).query("cell_type == 'Malignant'")
estimated = sorted(set(adata.obs["sample"]) - set(labelled))
first = cpv.get.prevalence(adata, groups=lineages, samples=estimated).merge(truth)
first["method"] = first["method"].map(cpv.pl.method_name)

# [check]
picks = adata.obs[adata.obs["known"].isna()].sample(frac=1, random_state=0).groupby("sample", observed=True).head(50)
adata.obs["checked"] = picks["CellType"]  # here the authors' labels stand in for your own checks
cpv.tl.prevalence(adata, **keys, checked_key="checked")
checked = cpv.pl.prevalence(adata, groups=lineages, types="Malignant", truth_key="CellType")
# [compare]
cpv.tl.compare(adata, group_key="condition")
cpv.tl.compare(adata, group_key="condition", groups=lineages, key_added="lineage_comparison")
by_group = cpv.pl.prevalence(adata, groupby="condition", groups=lineages, comparison_key="lineage_comparison")
# [report]
cpv.tl.validate(adata, **keys)
cpv.report.write(adata, "results/aml", lineages=lineages, title="AML and healthy marrow")
# [done]
save.figure(checked, "checked")
save.figure(by_group, "groups")
second = cpv.get.prevalence(adata, groups=lineages, samples=estimated).merge(truth)
save.scores(pd.concat([first, second.assign(method="cellprev, with 50 checked cells")]), "scores")
findings = cpv.get.comparison(adata, key="lineage_comparison")
save.table(findings[["cell_type", "direction", "baseline_share", "share", "q_value"]], "comparison")
