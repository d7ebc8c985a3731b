# Copy this file and name your own data. As it stands, it runs the simulated cohort that
# workflows/scripts/example_cohort.py writes.
out: results/cohort
seed: 0

# Labelled cells, or a saved reference whose name ends in .ref.h5. With null, the biopsies' own labels or
# predictions serve, as named under `run`.
reference: results/example_cohort/atlas.h5ad
# CSV or TSV with the columns sample and path, and any others. Paths are relative to the sheet.
# Or a folder of runs or of GEO's files, with a table of their groups as `samples` under `compare`.
samples: results/example_cohort/samples.csv
# Check against counting on the reference's donors. It needs two or more.
validate: true

# Options of `cellprev fit`, `cellprev run` and `cellprev compare`. Without `compare`, no groups are compared.
fit:
  label_key: cell_type
  sample_key: sample
  donor_key: donor
run:
  method: [hierarchical]
  # batch_key: batch  # a column of the sheet, if the biopsies were not all made alike
compare:
  group_key: group
  baseline: control
