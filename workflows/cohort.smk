# A cohort: one reference, adapted to all the biopsies together, and one report. See workflows/config/cohort.yaml.

import sys
from pathlib import Path

import cellprev as cpv

OUT = config["out"]
CELLPREV = [sys.executable, "-m", "cellprev"]
COHORT = Path(config["samples"])
IS_SHEET = COHORT.suffix.lower() in (".csv", ".tsv")
BIOPSIES = list(cpv.datasets.read_sample_sheet(COHORT)["path"]) if IS_SHEET else []
ATLAS = config.get("reference")
FITS = bool(ATLAS) and not ATLAS.endswith(".ref.h5")
REFERENCE = [f"{OUT}/reference.ref.h5"] if FITS else [ATLAS] if ATLAS else []
VALIDATION = [f"{OUT}/validation/validation.h5ad"] if FITS and config.get("validate") is not False else []
COMPARES = bool(config.get("compare"))
ESTIMATES = f"{OUT}/estimates" if COMPARES else f"{OUT}/report"
SEED = [f"--seed={config.get('seed') or 0}"]


def flags(name, value):
    """Spell one setting as command-line options. `null` leaves the default."""
    flag = name.replace("_", "-")
    if value is None:
        return []
    if isinstance(value, bool) and name in ("adapt", "validate", "report"):
        return [f"--{flag}" if value else f"--no-{flag}"]
    if value == [] and name == "unlabelled":
        return ["--unlabelled="]  # every label is a type
    return [f"--{flag}={item}" for item in (value if isinstance(value, list) else [value])]


def options(section):
    return [flag for name, value in (config.get(section) or {}).items() for flag in flags(name, value)]


localrules:
    all,


rule all:
    input:
        f"{OUT}/report/report.html",


if FITS:

    rule fit:
        input:
            ATLAS,
        output:
            REFERENCE,
        params:
            options=options("fit") + SEED,
        threads: 4
        resources:
            mem_mb=6000,
        shell:
            "{CELLPREV:q} fit {input:q} --out {output:q} {params.options:q}"

    rule validate:
        input:
            ATLAS,
        output:
            f"{OUT}/validation/validation.h5ad",
        params:
            out=subpath(output[0], parent=True),
            options=rules.fit.params.options,
        threads: 4
        resources:
            mem_mb=6000,
        shell:
            "{CELLPREV:q} validate {input:q} --out {params.out:q} {params.options:q}"


rule estimate:
    input:
        cohort=COHORT,
        biopsies=BIOPSIES,
        reference=REFERENCE,
        validation=VALIDATION,
    output:
        multiext(f"{ESTIMATES}/", "report.html", "prevalence.csv", "result.h5ad"),
    params:
        options=options("run") + SEED + [f"--reference={path}" for path in REFERENCE] + [f"--validation={path}" for path in VALIDATION],
    threads: 4
    resources:
        mem_mb=6000,
    shell:
        "{CELLPREV:q} run {input.cohort:q} --out {ESTIMATES:q} {params.options:q}"


if COMPARES:

    rule compare:
        input:
            result=f"{ESTIMATES}/result.h5ad",
            samples=config["compare"].get("samples") or ([COHORT] if IS_SHEET else []),
        output:
            multiext(f"{OUT}/report/", "report.html", "prevalence.csv", "comparison.csv"),
        params:
            out=f"{OUT}/report",
            options=([f"--samples={COHORT}"] if IS_SHEET else []) + options("compare"),
        resources:
            mem_mb=4000,
        shell:
            "{CELLPREV:q} compare {ESTIMATES:q} --out {params.out:q} {params.options:q}"
