import cellprev as cpv

job = snakemake  # noqa: F821
cpv.report.write_csv(getattr(cpv.paper, job.wildcards.experiment).run(**job.params.settings), job.output[0])
