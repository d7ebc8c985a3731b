"""Make the figures and tables of docs/pancreas.md.

python docs/guides/pancreas.py pancreas.h5ad [FOLDER_TO_WRITE]
"""

import sys
from pathlib import Path

import pandas as pd
from saving import Saver

import cellprev as cpv

path = sys.argv[1]
save = Saver("pancreas", *map(Path, sys.argv[2:]))

# [read]
cells = cpv.read_cohort(path)
atlas = cells[cells.obs["study"] == "segerstolpe2016"].copy()
query = cells[cells.obs["study"] == "baron2016"].copy()
query.obs["truth"] = query.obs.pop("cell_type")
# [adapt]
reference = cpv.tl.fit_reference(atlas, sample_key="sample", label_key="cell_type")
cpv.tl.prevalence(query, sample_key="sample", reference=reference)
adapted = cpv.pl.prevalence(query, truth_key="truth")
# [end]
save.figure(adapted, "adapted")
save.table(cpv.get.adaptation(query), "adaptation")


def beside_truth(name, **options):
    table = cpv.get.prevalence(query, **options)
    return table.merge(cpv.get.truth(query, label_key="truth", **options)).assign(method=name)


cpv.tl.prevalence(query, sample_key="sample", reference=reference, method="cc", adapt=False, key_added="counted")
others = {"samples": ["human2", "human4"]}
tables = [beside_truth("counting, without adapting", key="counted", **others), beside_truth("cellprev", **others)]

# [teach]
query.obs["mine"] = query.obs["truth"].where(query.obs["sample"] == "human1")
cpv.tl.prevalence(query, sample_key="sample", reference=reference, label_key="mine")
# [taught]
save.scores(pd.concat([*tables, beside_truth("cellprev, with one labelled donor", **others)]), "scores")

# [missing]
without_ducts = atlas[atlas.obs["cell_type"] != "ductal"].copy()
reference = cpv.tl.fit_reference(without_ducts, sample_key="sample", label_key="cell_type")
cpv.tl.prevalence(query, sample_key="sample", reference=reference)
missing = cpv.pl.prevalence(query, truth_key="truth")
found = cpv.get.not_in_reference(query)
# [done]
save.figure(missing, "missing")
save.table(found.assign(genes=found["genes"].str.split(", ").str[:8].str.join(", ")), "found")
