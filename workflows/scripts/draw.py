import pandas as pd

import cellprev as cpv

job = snakemake  # noqa: F821
table = pd.concat(map(pd.read_csv, job.input), ignore_index=True)
cpv.report.write_csv(table, job.output.table)
for name, figure in getattr(cpv.paper, job.wildcards.experiment).figures(table).items():
    cpv.report.write_figure(figure, f"{job.output.figures}/{name}.pdf")
