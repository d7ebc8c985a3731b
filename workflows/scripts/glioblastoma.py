from tempfile import TemporaryDirectory

import cellprev as cpv

job = snakemake  # noqa: F821
dataset, folder, seed = (job.params.settings.get(name) for name in ("dataset", "folder", "seed"))
entry = cpv.datasets.manifest()["darmanis2017_3ca" if dataset == "simulated" else dataset]
title = "Simulated data" if dataset == "simulated" else entry["title"]
if dataset == "simulated":  # through files in 3CA's layout, as the real ones would come
    simulated = cpv.datasets.simulated_glioblastoma(rng=seed)
    simulated.obs["cell_type"] = simulated.obs.pop("true_type")
    cpv.pp.log_tpm(simulated)
    with TemporaryDirectory() as scratch:
        cpv.datasets.write_3ca(simulated, scratch)
        adata = cpv.datasets.read_3ca(scratch)
elif dataset == "vangalen2019":
    adata = cpv.datasets.vangalen2019(folder)
else:
    adata = cpv.datasets.darmanis2017(folder, source=dataset.removeprefix("darmanis2017_"))

table = cpv.paper.glioblastoma.run(adata, roles=job.params.settings.get("roles") or entry["samples"], seed=seed)
cpv.report.write_csv(table.assign(data=title), job.output.table)
for name, figure in cpv.paper.glioblastoma.figures(adata, title=title).items():
    cpv.report.write_figure(figure, f"{job.output.figures}/{name}.pdf")
