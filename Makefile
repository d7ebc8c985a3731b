# Each target sets up what it needs in $(VENV). PYTHON chooses the interpreter, which must be 3.11 or newer.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SNAKEMAKE := $(BIN)/python -m snakemake --cores all

.PHONY: demo test lint docs paper paper-quick cohort bench

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-plain: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

demo: $(VENV)/.has-plain
	$(BIN)/cellprev demo --out results/demo

test: $(VENV)/.has-test
	$(BIN)/pytest -n 2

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
	$(BIN)/python benchmarks/speed.py
