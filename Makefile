# Each target sets up what it needs in $(VENV). PYTHON chooses the interpreter.
# `make bench` also runs the real cohorts in the folder COHORTS, and can be limited to some PARTS.
PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet
SNAKEMAKE := $(BIN)/python -m snakemake --cores all

.PHONY: demo test test-long lint docs paper paper-quick cohort bench
.DELETE_ON_ERROR:

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-plain: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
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
