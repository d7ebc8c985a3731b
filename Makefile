# Each target sets up what it needs in $(VENV). PYTHON chooses the interpreter, which must be 3.11 or newer.
# With LOWEST=1, a new $(VENV) gets the lowest versions of the dependencies that pyproject.toml allows.
# `make bench` also runs the real cohorts in the folder COHORTS, and can be limited to some PARTS.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CONSTRAINTS := $(if $(LOWEST),$(VENV)/lowest.txt)
INSTALL := $(BIN)/python -m pip install --quiet $(addprefix --constraint ,$(CONSTRAINTS))
SNAKEMAKE := $(BIN)/python -m snakemake --cores all

.PHONY: demo test test-long lint docs paper paper-quick cohort bench
.DELETE_ON_ERROR:

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/lowest.txt: pyproject.toml .ci/lowest.py | $(BIN)/python
	$(BIN)/python .ci/lowest.py > $@

$(VENV)/.has-plain: pyproject.toml $(CONSTRAINTS) | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

$(VENV)/.has-%: pyproject.toml $(CONSTRAINTS) | $(BIN)/python
	$(INSTALL) --editable ".[$*]"
	touch $@

demo: $(VENV)/.has-plain
	$(BIN)/cellprev demo --out results/demo

test: $(VENV)/.has-test
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile -m "not long"

test-long: $(VENV)/.has-test
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile -m long

lint: $(VENV)/.has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.has-docs
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/sphinx-build --fail-on-warning --quiet docs docs/_build

cohort: $(VENV)/.has-workflows
	$(BIN)/python workflows/scripts/example_cohort.py
	$(SNAKEMAKE) --snakefile workflows/cohort.smk --configfile workflows/config/cohort.yaml

paper-quick: cohort
	$(SNAKEMAKE) --snakefile workflows/paper.smk --configfile workflows/config/quick.yaml

paper: cohort
	$(SNAKEMAKE) --snakefile workflows/paper.smk --configfile workflows/config/paper.yaml

bench: $(VENV)/.has-bench
	$(BIN)/python benchmarks/speed.py $(if $(COHORTS),--cohorts $(COHORTS)) $(if $(PARTS),--parts $(PARTS))
